"""Color spaces as the code points of ITU-T H.273, and its limited range."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rcdm_core.pixels import from_float32
from rcdm_io.image import iter_row_strips

UNSPECIFIED = 2
BT601_MATRIX = 6


class ColorDescription(NamedTuple):
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    matrix: int = UNSPECIFIED
    is_full_range: bool = True

    @property
    def cicp(self) -> tuple[int, int]:
        """The codes that still apply after conversion to RGB."""
        return self.primaries, self.transfer


def expand_limited_range(pixels: NDArray, bit_depth: int) -> None:
    """Maps limited-range luma or RGB to the whole range of its dtype, in place.

    Args:
        pixels: (h, w, c) integers, with the samples in the most significant bits.
        bit_depth: The number of bits in a sample. Black is 16 and white is 235, times 2 ** (bit_depth - 8).
    """
    codes = np.arange(np.iinfo(pixels.dtype).max + 1) >> (8 * pixels.itemsize - bit_depth)
    table = from_float32((codes / 2 ** (bit_depth - 8) - 16) / 219, pixels.dtype)
    for rows in iter_row_strips(pixels):
        pixels[rows] = table[pixels[rows]]
