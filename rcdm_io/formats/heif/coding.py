"""What a coded image's own headers say about it."""

from typing import NamedTuple

from rcdm_io.color.cicp import ColorDescription


class Coding(NamedTuple):
    bit_depth: int
    is_gray: bool
    color: ColorDescription
    is_lossless: bool
