"""Three demosaicing methods, each with its own noise correlation. They map (b, 1, h, w) RGGB to (b, 3, h, w)."""

from collections.abc import Mapping
from functools import partial

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from rcdm_model.degradations.rng import BatchRNG
from rcdm_model.degradations.sensor import get_bayer_masks

# The kernels that estimate a channel from its neighbors in a cross, in a row, in a column and on the diagonals.
Kernels = tuple[NDArray, NDArray, NDArray, NDArray]
# For each of those kernels, the channels that it estimates, and the row and column parity at which it does.
_TARGETS = (((1, 0, 0), (1, 1, 1)), ((0, 0, 1), (2, 1, 0)), ((0, 1, 0), (2, 0, 1)), ((0, 1, 1), (2, 0, 0)))


def _make_kernels(*quadrants: list[list[float]]) -> Kernels:
    """Returns normalized symmetric 5×5 kernels from the lower right 3×3 `quadrants` of cross, row and diagonal."""
    indices = [2, 1, 0, 1, 2]
    kernels = (np.array(quadrant, np.float32)[indices][:, indices] for quadrant in quadrants)
    cross, row, diagonal = (kernel / kernel.sum() for kernel in kernels)
    return cross, row, row.T, diagonal


_BILINEAR = _make_kernels(
    [[0, 1, 0], [1, 0, 0], [0, 0, 0]], [[0, 1, 0], [0, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 1, 0], [0, 0, 0]]
)
_MALVAR = _make_kernels(
    [[4, 2, -1], [2, 0, 0], [-1, 0, 0]], [[5, 4, -1], [0, -1, 0], [0.5, 0, 0]], [[6, 0, -1.5], [0, 2, 0], [-1.5, 0, 0]]
)


def _apply_kernels(kernels: Kernels, mosaic: Tensor) -> Tensor:
    result = mosaic.repeat(1, 3, 1, 1)
    for plane, rgb in zip(mosaic[:, 0].contiguous().numpy(), result.numpy(), strict=True):
        for kernel, targets in zip(kernels, _TARGETS, strict=True):
            estimate = cv2.filter2D(plane, -1, kernel)
            for channel, row, column in targets:
                rgb[channel, row::2, column::2] = estimate[row::2, column::2]
    return result


def demosaic_bilinear(mosaic: Tensor) -> Tensor:
    """Interpolates each channel of `mosaic` separately."""
    return _apply_kernels(_BILINEAR, mosaic)


def demosaic_malvar(mosaic: Tensor) -> Tensor:
    """Interpolates `mosaic` with gradient correction (Malvar, He and Cutler, 2004)."""
    return _apply_kernels(_MALVAR, mosaic)


def _interpolate_along_rows(mosaic: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the horizontal estimate of green and the gradient magnitude, both in the shape of `mosaic`."""
    far_left, left, center, right, far_right = F.pad(mosaic, (2, 2, 0, 0), mode="reflect").unfold(3, 5, 1).unbind(4)
    curvature = 2 * center - far_left - far_right
    return (left + right) / 2 + curvature / 4, (left - right).abs() + curvature.abs()


def demosaic_directional(mosaic: Tensor) -> Tensor:
    """Interpolates green along the smaller gradient, and then the color differences (Hamilton and Adams, 1997)."""
    horizontal, horizontal_gradient = _interpolate_along_rows(mosaic)
    vertical, vertical_gradient = (plane.mT for plane in _interpolate_along_rows(mosaic.mT))
    is_green = get_bayer_masks(*mosaic.shape[2:])[1].bool()
    green = torch.where(is_green, mosaic, torch.where(horizontal_gradient < vertical_gradient, horizontal, vertical))
    return green + demosaic_bilinear(mosaic - green)


METHODS = {"malvar": demosaic_malvar, "directional": demosaic_directional, "bilinear": demosaic_bilinear}


def demosaic_pairs(mosaics: Tensor, weights: Mapping[str, float], batch_rng: BatchRNG) -> Tensor:
    """Converts (b, 2, 1, h, w) `mosaics` to (b, 2, 3, h, w), each pair by one of `METHODS` drawn with `weights`."""

    def apply_method(name: str, _: BatchRNG, indices: list[int]) -> Tensor:
        return METHODS[name](mosaics[indices].flatten(0, 1)).unflatten(0, (-1, 2))

    return batch_rng.random_choice([(weight, partial(apply_method, name)) for name, weight in weights.items()])
