"""TIFF and BigTIFF."""

from rcdm_io.formats.tiff.container import TiffContainer
from rcdm_io.formats.tiff.decoder import decode_image

__all__ = ["TiffContainer", "decode_image"]
