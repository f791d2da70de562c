"""Decoding with Pillow."""

import io

import numpy as np
from PIL.ImageFile import ImageFile

from rcdm_core.errors import RCDMError
from rcdm_io.errors import ANIMATED_FILE
from rcdm_io.image import Image, validate_size

_EXPANDED_MODES = {"1": "L", "P": "RGB", "I": "I;16"}


def decode_image(reader_class: type[ImageFile], content: bytes) -> Image:
    """Returns the image that `reader_class` decodes from `content`, with palette and bilevel pixels expanded."""
    with reader_class(io.BytesIO(content)) as reader:
        validate_size(*reader.size)
        if getattr(reader, "is_animated", False):
            raise RCDMError(ANIMATED_FILE)
        expanded = reader.convert(_EXPANDED_MODES.get(reader.mode, reader.mode))
        return Image.from_pixels(np.atleast_3d(np.array(expanded)))
