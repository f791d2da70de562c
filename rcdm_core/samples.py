"""A small sample of an image's pixels, from which its range and its noise are estimated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rcdm_core.arrays import Array, to_numpy
from rcdm_core.pixels import to_float32

LOW_QUANTILE, _PEAK_QUANTILE = 0.001, 0.9999
_NEIGHBOR_DISTANCE = 2  # a camera's noise is correlated between adjacent pixels


@dataclass(frozen=True)
class Samples:
    """n pixels and a diagonal neighbor of each, both (c, n) with a white level of 1."""

    values: NDArray[np.float32]
    neighbors: NDArray[np.float32]

    @classmethod
    def concatenate(cls, parts: Sequence["Samples"]) -> "Samples":
        """Returns the samples of all `parts`, which have the same channels."""
        return cls(np.hstack([part.values for part in parts]), np.hstack([part.neighbors for part in parts]))

    @cached_property
    def is_8_bit(self) -> bool:
        """Whether all values are levels of an 8-bit image, in whatever dtype they were stored."""
        levels = np.rint(self.values.clip(0, 1) * 255) / 255
        return bool((np.abs(self.values - levels) <= 1e-6 * levels).all())

    @cached_property
    def extent(self) -> tuple[float, float]:
        """Nearly the lowest and the highest value. A hot pixel does not count, because its neighbor is darker."""
        low = float(np.quantile(self.values, LOW_QUANTILE))
        return low, max(low, float(np.quantile(np.minimum(self.values, self.neighbors), _PEAK_QUANTILE)))

    def estimate_noise(self) -> float:
        """Returns about the standard deviation of the noise."""
        return float(np.median(np.abs(self.values - self.neighbors)))


def sample_pixels(image: Array, is_visible: NDArray[np.bool_] | None = None, sample_count: int = 2**15) -> Samples:
    """Takes up to about `sample_count` pixels of (c, h, w) `image` on a grid, where the (h, w) `is_visible` is true."""
    channel_count, height, width = image.shape
    pixel_count = height * width if is_visible is None else np.count_nonzero(is_visible)
    stride = math.ceil(math.sqrt(pixel_count / sample_count)) | 1  # odd, to see every phase of a mosaic
    dy, dx = (min(_NEIGHBOR_DISTANCE, size - 1) for size in (height, width))
    grids = np.s_[..., : height - dy : stride, : width - dx : stride], np.s_[..., dy::stride, dx::stride]
    selected = np.s_[:] if is_visible is None else np.logical_and(*(is_visible[grid] for grid in grids))
    return Samples(*(to_numpy(to_float32(image[grid]))[:, selected].reshape(channel_count, -1) for grid in grids))
