"""AVIF and HEIC, which share the HEIF container. Only AVIF is written."""

from rcdm_io.formats.heif.codec import decode_image
from rcdm_io.formats.heif.container import HeifContainer, read_header

__all__ = ["HeifContainer", "decode_image", "read_header"]
