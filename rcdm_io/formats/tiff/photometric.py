"""Converts a page's samples to gray or RGB, as its PhotometricInterpretation says."""

import numpy as np
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, TiffPage

from rcdm_core.pixels import LUMA_WEIGHTS, from_float32, get_white_level
from rcdm_io.errors import DamagedFileError
from rcdm_io.formats.tiff.samples import holds_ycbcr
from rcdm_io.formats.tiff.tags import LayoutTag
from rcdm_io.image import convert_dtype, iter_row_strips

_FULL_RANGE_REFERENCES = (0, 255, 128, 255, 128, 255)


def convert_samples(samples: NDArray, page: TiffPage) -> NDArray:
    """Returns the (h, w, c) pixels for the (h, w, n) `samples` of `page`, which may be overwritten."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = _read_palette(page)
        extra_samples = convert_dtype(_scale_to_dtype(samples[..., 1:], page.bitspersample), palette.dtype)
        return np.dstack([palette[samples[..., 0]], extra_samples])
    pixels = _scale_to_dtype(samples, page.bitspersample)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        np.subtract(get_white_level(pixels.dtype), pixels[..., 0], out=pixels[..., 0])
    elif holds_ycbcr(page):
        _convert_ycbcr(pixels[..., :3], page)
    return pixels


def _scale_to_dtype(samples: NDArray, bit_depth: int) -> NDArray:
    if bit_depth == 8 * samples.itemsize:
        return samples
    return from_float32(np.linspace(0, 1, 2**bit_depth), samples.dtype)[samples]


def _read_palette(page: TiffPage) -> NDArray:
    """Returns (entries, 3) colors, as uint8 if that loses nothing."""
    if page.colormap is None or page.colormap.size < 3 * 2**page.bitspersample:
        raise DamagedFileError("its ColorMap is missing or too short")
    palette = page.colormap.reshape(3, -1).T.astype(np.uint16)
    if palette.max() < 256:  # some writers do not scale to 16 bits
        return palette.astype(np.uint8)
    is_8_bit = not (palette % 257).any() or not (palette % 256).any()
    return (palette >> 8).astype(np.uint8) if is_8_bit else palette


def _get_rationals(page: TiffPage, code: int, default: tuple[float, ...]) -> NDArray[np.float32]:
    """Returns (len(default),) values of tag `code`, which some writers store as integers."""
    values = np.array(page.tags.valueof(code, default), np.float32)
    return values if len(values) == len(default) else values[::2] / values[1::2]


def _convert_ycbcr(pixels: NDArray[np.uint8], page: TiffPage) -> None:
    """Converts (h, w, 3) `pixels` to RGB in place."""
    red_weight, green_weight, blue_weight = _get_rationals(page, LayoutTag.YCBCR_COEFFICIENTS, LUMA_WEIGHTS)
    black, white = _get_rationals(page, LayoutTag.REFERENCE_BLACK_WHITE, _FULL_RANGE_REFERENCES).reshape(3, 2).T
    scale = np.array([1, 127 / 255, 127 / 255], np.float32) / (white - black)
    for rows in iter_row_strips(pixels):
        luma, cb, cr = np.moveaxis((pixels[rows] - black) * scale, 2, 0)
        red, blue = luma + (2 - 2 * red_weight) * cr, luma + (2 - 2 * blue_weight) * cb
        green = (luma - red_weight * red - blue_weight * blue) / green_weight
        pixels[rows] = from_float32(np.dstack([red, green, blue]), np.uint8)
