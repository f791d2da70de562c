"""PPM and PGM, which are read without metadata."""

import re

import numpy as np
from PIL.PpmImagePlugin import PpmImageFile

from rcdm_core.pixels import from_float32
from rcdm_io.backends import pillow
from rcdm_io.image import Image

_BINARY_HEADER = re.compile(rb"P([56])" + 3 * rb"(?:\s|#.*\n)+(\d+)" + rb"\s")
_CHANNEL_COUNTS = {5: 1, 6: 3}  # by the header's magic number


def decode_image(content: bytes) -> Image:
    """Returns the image in the file `content`. 16-bit files are decoded here, since Pillow reduces them to 8 bits."""
    header = _BINARY_HEADER.match(content)
    if not header or int(header[4]) < 256:
        return pillow.decode_image(PpmImageFile, content)
    magic_number, width, height, white_level = map(int, header.groups())
    samples = np.frombuffer(content, ">u2", height * width * _CHANNEL_COUNTS[magic_number], header.end())
    return Image.from_pixels(from_float32(samples.reshape(height, width, -1) / np.float32(white_level), np.uint16))
