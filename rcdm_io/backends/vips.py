"""Decoding with libvips, and conversion from NumPy arrays to its images."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcdm_core.errors import RCDMError, is_out_of_memory
from rcdm_io.backends.libvips import pyvips
from rcdm_io.errors import DamagedFileError
from rcdm_io.image import iter_row_strips, validate_size

pyvips.cache_set_max(0)  # otherwise libvips keeps recent images in memory


@contextmanager
def _convert_errors(create_error: Callable[[str], RCDMError]) -> Iterator[None]:
    try:
        yield
    except pyvips.Error as error:
        # libvips appends each message to a buffer, and libheif's may end with a line that holds only a code.
        lines = [line.strip() for line in str(error.detail or "").splitlines() if any(map(str.isalpha, line))]
        error_summary = lines[-1] if lines else "the codec rejected its data"
        if is_out_of_memory(error):
            raise MemoryError(error_summary) from error
        raise create_error(error_summary) from error


def translate_errors(message: str) -> AbstractContextManager[None]:
    """Converts a libvips error to `MemoryError`, or to an `RCDMError` with `message` and the error's last line."""
    return _convert_errors(lambda error_summary: RCDMError(f"{message} ({error_summary})"))


def decode_pixels(loader: str, content: bytes | bytearray, fail_on: str = "error", **options: Any) -> NDArray:
    """Decodes a file in the calling thread, because libvips's worker threads hang in a forked process.

    Args:
        loader: The prefix of the libvips operation, such as "jpeg".
        content: The whole file.
        fail_on: The lowest severity of a decoder's message that raises `DamagedFileError`.
        options: Further arguments of the operation.

    Returns:
        (h, w, c) in the stored dtype.
    """
    with _convert_errors(DamagedFileError):
        source = pyvips.Source.new_from_memory(content)
        image = pyvips.Operation.call(f"{loader}load_source", source, access="sequential", fail_on=fail_on, **options)
        validate_size(image.width, image.height)
        if image.interpretation == "cmyk":
            raise RCDMError("the color model CMYK is not supported: convert the image to RGB")
        pixels = np.empty((image.height, image.width, image.bands), pyvips.vimage.FORMAT_TO_TYPESTR[image.format])
        region = pyvips.Region.new(image)
        for rows in iter_row_strips(pixels):
            strip = region.fetch(0, rows.start, image.width, rows.stop - rows.start)
            pixels[rows] = np.frombuffer(strip, pixels.dtype).reshape(pixels[rows].shape)
    return pixels


def wrap_pixels(pixels: NDArray) -> pyvips.Image:
    """Returns (h, w, c) gray or RGB `pixels`, with optional alpha, as an image that shares contiguous memory."""
    height, width, band_count = pixels.shape
    band_format = pyvips.vimage.TYPESTR_TO_FORMAT[pixels.dtype.str]
    image = pyvips.Image.new_from_memory(np.ascontiguousarray(pixels).data, width, height, band_count, band_format)
    gray, rgb = ("grey16", "rgb16") if band_format == "ushort" else ("b-w", "srgb")
    return image.copy(interpretation=rgb if band_count > 2 else gray)
