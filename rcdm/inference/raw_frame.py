"""Takes regions of a raw frame to the network's input x₁, and the network's result back to camera RGB."""

import numpy as np
from numpy.typing import NDArray

from rcdm.inference.hot_pixels import repair_hot_pixels
from rcdm.inference.strength import Strength
from rcdm_core import mosaic
from rcdm_core.errors import RCDMError
from rcdm_core.mosaic import INTERPOLATION_MARGIN, MAX_EXPOSURE_GAIN, Pattern
from rcdm_core.tiling import Region
from rcdm_io.sensor_data import SensorData

_BLOCK_SIZE, _MAX_BLOCKS_PER_AXIS = 12, 64  # of the blocks that measure exposure; 12 is a multiple of every period
_BRIGHT_QUANTILE, _BRIGHT_LEVEL = 0.95, 0.5  # the exposure gain takes that quantile to that level
_GRAY_WORLD_GAINS = (1, 4)  # the limits of an estimated white balance
_MAX_WHITE_BALANCE_GAIN = 8  # beyond it, a channel is mostly noise
_MIN_HOT_PIXEL_EXCESS = 0.1  # after the exposure gain
_MIN_CLIPPED_LEVEL = 0.5  # a clipped sample that the network puts below this is a hot pixel
_MIN_CLIPPED_FRACTION = 0.7  # of its measured neighbors, for an interpolated value to count as clipped


def _wrap_indices(start: int, stop: int, size: int, period: int) -> NDArray[np.int64]:
    """Returns `range(start, stop)`, with indices outside `range(size)` moved inside by whole periods."""
    indices = np.arange(start, stop)
    indices = np.where(indices < 0, indices % period, indices)
    return np.where(indices < size, indices, size - 1 - (size - 1 - indices) % period)


def _measure_blocks(data: SensorData) -> NDArray[np.float32]:
    """Returns the (color_count, n) linear means of blocks that are spread over the frame."""
    period = 1 if data.pattern is None else len(data.pattern)
    indices = []
    for size in data.samples.shape[:2]:
        block_count = max(1, size // _BLOCK_SIZE)
        blocks = np.linspace(0, block_count - 1, min(block_count, _MAX_BLOCKS_PER_AXIS)).astype(int)
        offsets = _wrap_indices(0, _BLOCK_SIZE, size, period)
        indices.append(np.add.outer(blocks * _BLOCK_SIZE, offsets).ravel())
    planes, _ = data.read_linear(*indices)
    if data.pattern is not None:
        masks = mosaic.compute_masks(data.pattern)
        planes = planes * mosaic.tile_pattern(masks / masks.mean((1, 2), keepdims=True), *planes.shape[1:])
    blocks = planes.reshape(len(planes), -1, _BLOCK_SIZE, planes.shape[2] // _BLOCK_SIZE, _BLOCK_SIZE)
    return blocks.mean((2, 4)).reshape(len(planes), -1)


class RawFrame:
    """Sensor data with the gains that bring it into the network's range. They are fixed, so that tiles agree."""

    def __init__(self, data: SensorData) -> None:
        self.data = data
        self.period = 1 if data.pattern is None else len(data.pattern)
        self.offset = (0, 0) if data.pattern is None else mosaic.find_pattern_offset(data.pattern)
        if min(data.samples.shape[:2]) < self.period:
            raise RCDMError(f"a mosaic of {data.samples.shape[:2]} is smaller than its pattern of {self.period} pixels")
        means = _measure_blocks(data)
        if data.color_count == 1:
            white_balance = np.ones(1)
        elif data.white_balance is None:
            channel_means = means.mean(1).clip(min=1e-6)
            white_balance = (channel_means[1] / channel_means).clip(*_GRAY_WORLD_GAINS)
        else:
            white_balance = (data.white_balance / data.white_balance.min()).clip(max=_MAX_WHITE_BALANCE_GAIN)
        self.block_levels = (means * white_balance[:, None]).mean(0)
        self.gains = (white_balance * self.compute_exposure_gain(MAX_EXPOSURE_GAIN)).astype(np.float32)

    def compute_exposure_gain(self, max_gain: float) -> float:
        """Returns the gain from 1 to `max_gain` that gives the frame a normal brightness."""
        bright_level = float(np.quantile(self.block_levels, _BRIGHT_QUANTILE))
        return _BRIGHT_LEVEL / float(np.clip(bright_level, _BRIGHT_LEVEL / max_gain, _BRIGHT_LEVEL))


class RawTile:
    """One `region` of `frame`, extended upwards and to the left until its pattern has the phase seen in training."""

    def __init__(self, frame: RawFrame, region: Region) -> None:
        data, self.gains = frame.data, frame.gains
        margin = 0 if data.pattern is None else INTERPOLATION_MARGIN
        self.extension = [(span.start - offset) % 2 for span, offset in zip(region, frame.offset, strict=True)]
        top, left = (span.start - extension - margin for span, extension in zip(region, self.extension, strict=True))
        height, width, _ = data.samples.shape
        self.samples, self.is_clipped = data.read_linear(
            _wrap_indices(top, region[0].stop + margin, height, frame.period),
            _wrap_indices(left, region[1].stop + margin, width, frame.period),
        )
        # This pattern starts at the first sample, margin included.
        self.pattern: Pattern | None = None if data.pattern is None else mosaic.shift_pattern(data.pattern, top, left)
        if self.pattern is not None:
            repair_hot_pixels(self.samples[0], self.pattern, _MIN_HOT_PIXEL_EXCESS / self.gains.min())

    def _interpolate(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        """Applies the gains to `samples`, which are shaped as `self.samples`, and returns (color_count, h, w)."""
        if self.pattern is None:
            return samples * self.gains[:, None, None]
        balanced = samples[0] * mosaic.tile_pattern(self.gains[self.pattern], *samples.shape[1:])
        return mosaic.interpolate_mosaic(balanced, self.pattern)

    def _sample(self, rgb: NDArray[np.float32]) -> NDArray[np.float32]:
        """Returns what the sensor would measure of (color_count, h, w) `rgb`, shaped as `self.samples`."""
        if self.pattern is None:
            return rgb
        padded = np.pad(rgb, [(0, 0), *[(INTERPOLATION_MARGIN, INTERPOLATION_MARGIN)] * 2], "edge")
        return mosaic.sample_mosaic(padded, self.pattern)[None]

    def create_input(self) -> NDArray[np.float32]:
        """Returns x₁, (1, color_count, h, w)."""
        return mosaic.compand(self._interpolate(self.samples))[None]

    def to_camera_rgb(self, denoised: NDArray[np.float32], strength: Strength) -> NDArray[np.float32]:
        """Converts the network's (1, color_count, h, w) result to linear values of the region, with white at 1."""
        gains = self.gains[:, None, None]
        rgb = mosaic.expand(denoised[0]) / gains
        is_clipped = self._find_clipped_values(rgb) if self.is_clipped.any() else None
        if min(strength.luma, strength.chroma) < 1:
            # Only the noise is interpolated, so a low strength keeps the network's demosaicing.
            noise = self._interpolate(self.samples - self._sample(rgb))
            rgb += strength.blend(noise[None], np.zeros_like(denoised))[0] / gains
        if is_clipped is not None:
            np.maximum(rgb, 1, out=rgb, where=is_clipped)
        return rgb[None, :, self.extension[0] :, self.extension[1] :]

    def _find_clipped_values(self, rgb: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Returns where the (color_count, h, w) estimate `rgb` must be white, for an editor to see it as clipped."""
        is_clipped = self.is_clipped & (self._sample(rgb) > _MIN_CLIPPED_LEVEL)
        if self.pattern is None:
            return is_clipped
        clipped = is_clipped[0, 1:-1, 1:-1].astype(np.float32)
        masks = mosaic.compute_masks(mosaic.shift_pattern(self.pattern, 1, 1))
        return np.stack([mosaic.interpolate_channel(clipped, mask) > _MIN_CLIPPED_FRACTION for mask in masks])
