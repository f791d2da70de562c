"""The Python interface: takes an array or a tensor, and returns the same type."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar, get_args

from numpy.typing import DTypeLike, NDArray

from rcdm.inference import images
from rcdm.inference.base import BaseDenoiser, ProgressCallback
from rcdm.inference.hidden_pixels import Mask, fill_hidden_pixels, find_visible_pixels
from rcdm.inference.strength import Strength
from rcdm_core import tiling
from rcdm_core.arrays import Array, get_namespace
from rcdm_core.concurrency import map_ordered
from rcdm_core.errors import RCDMError
from rcdm_core.pixels import from_float32, get_white_level, to_float32
from rcdm_core.range_mapping import IDENTITY, RangeMapping, Transfer, ValueRange, measure_mapping, validate_value_range
from rcdm_core.samples import sample_pixels
from rcdm_core.tiling import Region

if TYPE_CHECKING:
    import torch

Image = TypeVar("Image", NDArray, "torch.Tensor")

_NETWORK_RANGE = (-0.5, 1.5)  # what exceeds it, such as the core of a bright star, bypasses the network


@dataclass(frozen=True)
class Preprocessing:
    """How one image is presented to the network. It is fixed for the whole image, so that tiles agree."""

    mapping: RangeMapping = IDENTITY
    is_visible: Mask | None = None

    def apply(self, tile: Array, region: Region) -> Array:
        """Returns the network's input for the float (c, h, w) `tile` at `region`."""
        return self.mapping.apply(
            tile if self.is_visible is None else fill_hidden_pixels(tile, self.is_visible[region])
        )

    def invert(self, result: Array, tile: Array, region: Region) -> Array:
        """Returns the network's `result` in the units of `tile`, and with the hidden pixels of `tile`."""
        xp, result = get_namespace(tile), self.mapping.invert(result)
        if self.is_visible is None:
            return result
        return xp.where(xp.asarray(self.is_visible[region], device=tile.device), result, tile)


class Denoiser(BaseDenoiser):
    """Denoises developed images of any size. `BaseDenoiser` describes the arguments."""

    domain = "srgb"

    def __call__(
        self,
        image: Image,
        strength: float = 1.0,
        progress: ProgressCallback | None = None,
        *,
        luminance: float | None = None,
        colour: float | None = None,
        transfer: Transfer = "srgb",
        value_range: ValueRange | None = None,
        dtype: DTypeLike | None = None,
        out: NDArray | None = None,
    ) -> Image:
        """Denoises an image or a batch. Alpha, and the pixels where it is 0, are copied unchanged.

        Args:
            image: An (h, w) or (h, w, c) array, or a (c, h, w) or (b, c, h, w) tensor. The channels are gray, gray and
                alpha, RGB, or RGBA. The dtype is uint8, uint16 or a float type, and the values may have any range.
            strength: From 0, which returns the input, through 1 to 2.
            progress: Called with the fraction that is done.
            luminance: Overrides `strength` for luma noise.
            colour: Overrides `strength` for chroma noise.
            transfer: The curve of `image` and of the result: `srgb`, `linear`, or `unknown` for either.
            value_range: The values of black and white, where an integer dtype spans 0 to 1. By default it is measured.
            dtype: The dtype of an array's result, by default that of `image`. White is 255, 65535, or 1 for floats.
            out: An array to write the result to, which may be `image` itself.

        Returns:
            An array or a tensor, as `image` is, of the same shape.
        """
        strengths = Strength.from_options(strength, luminance, colour)
        if transfer not in get_args(Transfer):
            raise RCDMError(f"transfer must be 'srgb', 'linear' or 'unknown', not {transfer!r}")
        batch = images.to_batch(image)
        color_count = images.count_color_channels(batch, self.engine.channel_count)
        result = images.allocate_result(image, dtype, out)
        output, has_alpha = images.to_batch(result), color_count < batch.shape[1]
        preprocessing = [
            self.analyze_image(planes[:color_count], planes[-1] if has_alpha else None, transfer, value_range)
            for planes in batch
        ]
        images.validate_output_dtype(batch[0, :color_count], output.dtype)
        images.copy_pixels(batch[:, color_count:], output[:, color_count:])
        self.denoise_batch(batch[:, :color_count], output[:, :color_count], preprocessing, strengths, progress)
        return result

    def analyze_image(
        self, colors: Array, alpha: Array | None, transfer: Transfer, value_range: ValueRange | None = None
    ) -> Preprocessing:
        """Returns the preprocessing of (c, h, w) `colors` and any (h, w) `alpha`. The rest is as in a call."""
        is_visible = None if alpha is None else find_visible_pixels(alpha)
        images.validate_finite(colors)
        if value_range is not None:
            return Preprocessing(RangeMapping(validate_value_range(value_range), transfer), is_visible)
        if get_white_level(colors.dtype) == 255 and transfer == "srgb" and not self.engine.value_range:
            return Preprocessing(IDENTITY, is_visible)  # fast path: `measure_mapping` gives the same for uint8
        samples = sample_pixels(colors, is_visible)
        return Preprocessing(measure_mapping(samples, transfer, self.engine.value_range), is_visible)

    def denoise_batch(
        self,
        batch: Array,
        output: Array,
        preprocessing: Sequence[Preprocessing],
        strength: Strength,
        progress: ProgressCallback | None = None,
    ) -> None:
        """Writes the result for the color channels `batch`, with each image's `preprocessing`, to `output`.

        Both are (b, c, h, w) and of one library, and may be the same object.
        """
        self._validate_strength(strength)
        if not strength.maximum:
            images.copy_pixels(batch, output)
            return
        batch_size, _, height, width = batch.shape
        regions = tiling.compute_tiles(height, width, self.tile)
        micro_batch_size = max(1, self.tile**2 // (height * width))
        worker_count = min(len(regions), self.engine.worker_count)
        with images.redirect_output(output, batch := self.engine.import_array(batch)) as output:
            for start in range(0, batch_size, micro_batch_size):
                selected = slice(start, start + micro_batch_size)
                denoise_region = partial(self._denoise_region, batch[selected], preprocessing[selected], strength)
                results = map_ordered(denoise_region, regions, worker_count)
                for done_count, (region, tile) in enumerate(tiling.stitch_tiles(regions, results), 1):
                    for channel, plane in enumerate(from_float32(tile, output.dtype).swapaxes(0, 1)):
                        output[(selected, channel, *region)] = plane  # NumPy interleaves single planes much faster
                    if progress:
                        progress((start + len(tile) * done_count / len(regions)) / batch_size)

    def _denoise_region(
        self, batch: Array, preprocessing: Sequence[Preprocessing], strength: Strength, region: Region
    ) -> Array:
        """Returns the result for `region` of (b, c, h, w) `batch` of any dtype, as float32 with a white level of 1."""
        xp, tiles = get_namespace(batch), to_float32(batch[(..., *region)])
        is_identity = all(entry.mapping == IDENTITY and entry.is_visible is None for entry in preprocessing)
        if is_identity and get_white_level(batch.dtype) > 1:
            return strength.blend(tiles, self._run_engine(tiles, strength))
        mapped = xp.stack([entry.apply(tile, region) for entry, tile in zip(preprocessing, tiles, strict=True)])
        clipped = mapped.clip(*_NETWORK_RANGE)
        results = strength.blend(clipped, self._run_engine(clipped, strength)) + (mapped - clipped)
        results = results.clip(mapped.clip(max=0), mapped.clip(min=1))
        return xp.stack(
            [
                entry.invert(result, tile, region)
                for entry, result, tile in zip(preprocessing, results, tiles, strict=True)
            ]
        )
