"""JPEG."""

from rcdm_io.formats.jpeg.container import JpegContainer
from rcdm_io.formats.jpeg.decoder import decode_image, read_header
from rcdm_io.formats.jpeg.segments import parse_frame

__all__ = ["JpegContainer", "decode_image", "parse_frame", "read_header"]
