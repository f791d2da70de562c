"""Decoded pixels, the meaning of their channels, and operations that need no second copy of a whole image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rcdm_core.errors import RCDMError
from rcdm_core.pixels import from_float32, to_float32

MAX_PIXEL_COUNT = 500_000_000
_STRIP_PIXEL_COUNT = 2**17


@dataclass(frozen=True)
class Image:
    pixels: NDArray  # (h, w, c) with no orientation applied: the color channels, then alpha or extra channels
    color_count: int  # 1 or 3
    bit_depth: int  # of the file's samples; `pixels` spans the range of its dtype regardless
    alpha_index: int | None = None
    premultiplied: bool = False
    next_pages: tuple["Image", ...] = ()  # of a multi-page TIFF, whose first page this is

    @classmethod
    def from_pages(cls, pages: Sequence["Image"]) -> "Image":
        """Returns the first of `pages`, followed by the others."""
        return replace(pages[0], next_pages=tuple(pages[1:]))

    @property
    def pages(self) -> list["Image"]:
        """Every page on its own."""
        return [replace(self, next_pages=()), *self.next_pages]

    @classmethod
    def from_pixels(cls, pixels: NDArray, bit_depth: int | None = None) -> "Image":
        """Wraps (h, w, c) gray or RGB `pixels`, with optional straight alpha. `bit_depth` defaults to the dtype's."""
        channel_count = pixels.shape[2]
        alpha_index = None if channel_count % 2 else channel_count - 1
        return cls(pixels, 3 if channel_count > 2 else 1, bit_depth or 8 * pixels.itemsize, alpha_index)

    @property
    def color_pixels(self) -> NDArray:
        """A (h, w, 1 or 3) view of the color channels."""
        return self.pixels[..., : self.color_count]

    @property
    def visible_channels(self) -> list[int]:
        """The indices of the color and alpha channels."""
        return [*range(self.color_count), *([] if self.alpha_index is None else [self.alpha_index])]

    @property
    def has_extra_channels(self) -> bool:
        return self.pixels.shape[2] > len(self.visible_channels)


def validate_size(width: int, height: int) -> None:
    """Raises `RCDMError` if `width` × `height` exceeds `MAX_PIXEL_COUNT`."""
    if width * height > MAX_PIXEL_COUNT:
        raise RCDMError(f"the size {width}×{height} exceeds the limit of {MAX_PIXEL_COUNT // 10**6} megapixels")


def iter_row_strips(pixels: NDArray) -> Iterator[slice]:
    """Yields slices that partition the rows of (h, w, c) `pixels`, to bound the size of temporary arrays."""
    height, row_count = len(pixels), max(1, _STRIP_PIXEL_COUNT // pixels.shape[1])
    return (slice(top, min(top + row_count, height)) for top in range(0, height, row_count))


def convert_dtype(pixels: NDArray, dtype: DTypeLike) -> NDArray:
    """Returns (h, w, c) `pixels` rescaled to the white level of `dtype`, or `pixels` itself if it has that dtype."""
    if pixels.dtype == dtype:
        return pixels
    result = np.empty(pixels.shape, dtype)
    for rows in iter_row_strips(pixels):
        result[rows] = from_float32(to_float32(pixels[rows]), dtype)
    return result


def premultiply_alpha(image: Image) -> None:
    """Multiplies the color channels of `image` by its alpha in place, except where alpha is 0."""
    _scale_by_alpha(image, exponent=1)


def unpremultiply_alpha(image: Image) -> None:
    """Divides the color channels of `image` by its alpha in place, except where alpha is 0."""
    _scale_by_alpha(image, exponent=-1)


def _scale_by_alpha(image: Image, exponent: Literal[1, -1]) -> None:
    colors = image.color_pixels
    for rows in iter_row_strips(colors):
        alpha = to_float32(image.pixels[rows, :, image.alpha_index, None])
        factor = np.where(alpha > 0, alpha, 1) ** exponent
        colors[rows] = from_float32(to_float32(colors[rows]) * factor, colors.dtype)
