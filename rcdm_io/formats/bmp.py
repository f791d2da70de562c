"""BMP, which is read without metadata."""

from PIL.BmpImagePlugin import BmpImageFile

from rcdm_io.backends import pillow
from rcdm_io.image import Image


def decode_image(content: bytes) -> Image:
    """Returns the image in the BMP file `content`."""
    return pillow.decode_image(BmpImageFile, content)
