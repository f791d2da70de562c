"""The raw network's input x₁: a color filter array (CFA) mosaic, interpolated and companded.

The simulator and the denoiser both build it here, so that training and inference agree.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rcdm_core.errors import RCDMError

Array = TypeVar("Array", bound=Any)  # a NumPy array or a torch tensor
Pattern = NDArray[np.integer]  # (rows, columns): one period of a CFA, with 0 for red, 1 for green and 2 for blue

BAYER: Pattern = np.array([[0, 1], [1, 2]])
XTRANS: Pattern = np.array(
    [
        [1, 1, 0, 1, 1, 2],
        [1, 1, 2, 1, 1, 0],
        [2, 0, 1, 0, 2, 1],
        [1, 1, 2, 1, 1, 0],
        [1, 1, 0, 1, 1, 2],
        [0, 2, 1, 2, 0, 1],
    ]
)
SECOND_GREEN = 3  # LibRaw's index for the other green of a Bayer pattern
INTERPOLATION_MARGIN = 2  # pixels that `interpolate_mosaic` consumes on each edge
MAX_EXPOSURE_GAIN = 16  # the largest gain applied to a dark frame before the network
_TOE = 0.002  # the companding curve is about linear below this level


def compand(linear: Array) -> Array:
    """Returns an odd square root of `linear`, of any shape. Noise below the black level keeps its sign."""
    return linear / ((abs(linear) + _TOE) ** 0.5 + _TOE**0.5)


def expand(companded: Array) -> Array:
    """Returns the linear values of `companded`, of any shape: the inverse of `compand`."""
    return companded * (abs(companded) + 2 * _TOE**0.5)


def shift_pattern(pattern: Pattern, top: int, left: int) -> Pattern:
    """Returns the pattern of a crop that starts at row `top` and column `left`. Both may be negative."""
    return np.roll(pattern, (-top, -left), (0, 1))


def find_pattern_offset(pattern: Pattern) -> tuple[int, int]:
    """Returns the parity of the row and of the column at which `pattern` has a phase that training shows.

    Those are `BAYER` and the even shifts of `XTRANS`. Any other pattern raises `RCDMError`.
    """
    for known in (BAYER, XTRANS):
        for top, left in np.ndindex(known.shape):
            if np.array_equal(shift_pattern(pattern, top, left), known):
                return top % 2, left % 2
    rows = "/".join("".join("RGB"[color] if 0 <= color < 3 else "?" for color in row[:8]) for row in pattern[:8])
    raise RCDMError(f"the color filter pattern {rows} is neither Bayer nor X-Trans")


def tile_pattern(period: NDArray, height: int, width: int) -> NDArray:
    """Repeats a (..., rows, columns) `period` to (..., height, width)."""
    rows, columns = period.shape[-2:]
    return np.tile(period, (-(-height // rows), -(-width // columns)))[..., :height, :width]


def compute_masks(pattern: Pattern) -> NDArray[np.float32]:
    """Returns (3, rows, columns) masks that are 1 where `pattern` measures each channel."""
    return (pattern == np.arange(3)[:, None, None]).astype(np.float32)


def sample_mosaic(rgb: NDArray[np.float32], pattern: Pattern) -> NDArray[np.float32]:
    """Returns the (..., h, w) samples that `pattern` measures of (..., 3, h, w) `rgb`."""
    return (rgb * tile_pattern(compute_masks(pattern), *rgb.shape[-2:])).sum(-3)


def _sum_neighbors(planes: NDArray[np.float32]) -> NDArray[np.float32]:
    """A 3×3 binomial filter with weights that sum to 16: (..., h + 2, w + 2) to (..., h, w)."""
    for _ in range(2):
        planes = planes[..., 1:, :] + planes[..., :-1, :]
        planes = planes[..., 1:] + planes[..., :-1]
    return planes


def interpolate_channel(samples: NDArray[np.float32], mask: NDArray[np.float32]) -> NDArray[np.float32]:
    """Fills in one channel by normalized convolution, and keeps its measured samples.

    Args:
        samples: (..., h + 2, w + 2). Values outside the mask are ignored.
        mask: One period, from the first pixel of `samples`. Every 3×3 window must contain a 1.

    Returns:
        (..., h, w), without the outermost pixels.
    """
    height, width = samples.shape[-2:]
    weights = (1 - mask) / _sum_neighbors(np.pad(mask, 1, "wrap"))
    measured = samples * tile_pattern(mask, height, width)
    filled = _sum_neighbors(measured)
    filled *= tile_pattern(weights, height, width)[1:-1, 1:-1]
    filled += measured[..., 1:-1, 1:-1]
    return filled


def interpolate_mosaic(mosaic: NDArray[np.float32], pattern: Pattern) -> NDArray[np.float32]:
    """Interpolates green, and then the color differences. Every measured sample is kept.

    Args:
        mosaic: (..., h + 4, w + 4), linear and white-balanced.
        pattern: The CFA, from the first pixel of `mosaic`.

    Returns:
        (..., 3, h, w), without `INTERPOLATION_MARGIN` pixels on each edge.
    """
    green = interpolate_channel(mosaic, compute_masks(pattern)[1])
    differences, inner_masks = mosaic[..., 1:-1, 1:-1] - green, compute_masks(shift_pattern(pattern, 1, 1))
    rgb = np.repeat(green[..., None, 1:-1, 1:-1], 3, -3)
    for channel in (0, 2):
        rgb[..., channel, :, :] += interpolate_channel(differences, inner_masks[channel])
    return rgb
