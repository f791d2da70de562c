"""The Python interface for raw data: from a sensor's samples to demosaiced camera RGB."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rcdm.inference.base import BaseDenoiser, ProgressCallback
from rcdm.inference.raw_arrays import create_sensor_data
from rcdm.inference.raw_frame import RawFrame, RawTile
from rcdm.inference.strength import Strength
from rcdm_core import tiling
from rcdm_core.concurrency import map_ordered
from rcdm_core.tiling import Region


class RawDenoiser(BaseDenoiser):
    """Denoises and demosaics raw data of any size. It takes the arguments of `Denoiser`, and weights for raw data."""

    domain = "raw"

    def __call__(
        self,
        samples: NDArray,
        pattern: str | ArrayLike | None,
        black_level: float | Sequence[float],
        white_level: float,
        white_balance: Sequence[float] | None = None,
        *,
        strength: float = 1.0,
        luminance: float | None = None,
        colour: float | None = None,
        progress: ProgressCallback | None = None,
    ) -> NDArray[np.float32]:
        """Denoises one frame.

        Args:
            samples: An (h, w) mosaic as the sensor recorded it, with its values below `black_level`. Without a
                pattern, (h, w) monochrome or (h, w, 3) camera RGB.
            pattern: The CFA from the first pixel: a name such as "RGGB", or a 2×2 or 6×6 array with 0 for red, 1 or 3
                for green and 2 for blue. None if `samples` is not a mosaic.
            black_level: One value, or one for each color index.
            white_level: The value at which the sensor clips.
            white_balance: The gains of red, green and blue, by default estimated. They are not applied to the result.
            strength: From 0, which only demosaics, through 1 to 2.
            luminance: Overrides `strength` for luma noise.
            colour: Overrides `strength` for chroma noise.
            progress: Called with the fraction that is done.

        Returns:
            (h, w, 3) linear camera RGB, or (h, w) if monochrome, with black at 0 and white at 1, not clamped.
        """
        frame = RawFrame(create_sensor_data(samples, pattern, black_level, white_level, white_balance))
        result = self.denoise_frame(frame, Strength.from_options(strength, luminance, colour), progress=progress)
        return result if frame.data.color_count == 3 else result.reshape(samples.shape)

    def denoise_frame(
        self,
        frame: RawFrame,
        strength: Strength,
        dtype: DTypeLike = np.float32,
        white_level: float = 1,
        progress: ProgressCallback | None = None,
    ) -> NDArray:
        """Returns (h, w, color_count) camera RGB of `frame` in `dtype`, with black at 0 and white at `white_level`."""
        height, width, _ = frame.data.samples.shape
        result = np.empty((height, width, frame.data.color_count), dtype)
        regions = tiling.compute_tiles(height, width, self.tile)
        worker_count = min(len(regions), self.engine.worker_count)
        tiles = map_ordered(lambda region: self.denoise_region(frame, region, strength), regions, worker_count)
        for done_count, (region, tile) in enumerate(tiling.stitch_tiles(regions, tiles), 1):
            for channel, plane in enumerate(tile[0] * np.float32(white_level)):
                if result.dtype.kind == "u":
                    plane.clip(0, np.iinfo(result.dtype).max, out=plane).round(out=plane)
                result[(*region, channel)] = plane
            if progress:
                progress(done_count / len(regions))
        return result

    def denoise_region(self, frame: RawFrame, region: Region, strength: Strength) -> NDArray[np.float32]:
        """Returns (1, color_count, h, w) camera RGB with white at 1, for a `region` of `frame` that fits in a tile."""
        self._validate_strength(strength)
        tile = RawTile(frame, region)
        return tile.to_camera_rgb(self._run_engine(tile.create_input(), strength), strength)
