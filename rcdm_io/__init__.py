"""Reads and writes image files with their metadata, using only NumPy and codecs.

    source = read_image(Path("a.jpg"))
    target = create_target(source, formats.PNG)
    losses = find_conversion_losses(source, target)
    write_image(Path("a.png"), source.image, target)

`formats.FORMATS` is the table of formats. A format's libraries are imported when it is first used.
"""

from rcdm_io import formats
from rcdm_io.conversion import create_target, find_conversion_losses
from rcdm_io.formats import Format
from rcdm_io.formats.base import EncodeOptions, Header
from rcdm_io.image import Image
from rcdm_io.metadata import Metadata
from rcdm_io.reading import ImageFile, read_header, read_image, read_pixels
from rcdm_io.writing import Target, write_image

__all__ = [
    "EncodeOptions",
    "Format",
    "Header",
    "Image",
    "ImageFile",
    "Metadata",
    "Target",
    "create_target",
    "find_conversion_losses",
    "formats",
    "read_header",
    "read_image",
    "read_pixels",
    "write_image",
]
