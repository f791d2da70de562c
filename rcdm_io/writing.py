"""From an image and its metadata to a file."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from rcdm_core.errors import RCDMError
from rcdm_io.color.cicp import expand_limited_range
from rcdm_io.formats import Format
from rcdm_io.formats.base import DEFAULT_OPTIONS, Container, EncodeOptions
from rcdm_io.image import Image
from rcdm_io.marker import SIGNATURE
from rcdm_io.metadata import Metadata
from rcdm_io.orientation import TRANSFORMS, apply_orientation


@dataclass(frozen=True)
class Target:
    """Everything about a file to be written, except its pixels."""

    format: Format
    container: Container
    options: EncodeOptions = DEFAULT_OPTIONS
    # What `write_image` applies to the pixels, because the container does not declare it.
    orientation: int = 1
    expands_range: bool = False

    @classmethod
    def from_metadata(cls, format: Format, metadata: Metadata, options: EncodeOptions = DEFAULT_OPTIONS) -> "Target":
        """Returns a target with a new container of `format` that holds `metadata`, to be encoded with `options`."""
        if not format.writable:
            raise RCDMError(f"the format {format.name} is read-only")
        orientation = 1
        if not format.supports_orientation and metadata.exif.orientation in TRANSFORMS.keys() - {1}:
            orientation, metadata = metadata.exif.orientation, metadata.with_orientation_applied()
        container = format.import_container().from_metadata(metadata)
        return cls(format, container, options, orientation, metadata.is_limited_range)


def write_image(destination: Path | BinaryIO, image: Image, target: Target | Format, marker: bytes = b"") -> None:
    """Encodes an image file, with as many of the image's channels as the format supports.

    Args:
        destination: A path, or an empty seekable binary stream.
        image: The pixels as the source stores them, in a dtype that the format supports.
        target: The result of `create_target`, or a format for a file with no metadata.
        marker: At most 64 opaque bytes, stored where decoders ignore them. See `rcdm_io.marker`.
    """
    if isinstance(target, Format):
        target = Target.from_metadata(target, Metadata())
    if image.has_extra_channels and not target.format.supports_extra_channels:
        image = Image.from_pixels(image.pixels.take(image.visible_channels, axis=2), image.bit_depth)
    image = replace(image, pixels=apply_orientation(image.pixels, target.orientation))
    if target.expands_range:
        image = replace(image, pixels=image.pixels.copy())
        expand_limited_range(image.color_pixels, 8 * image.pixels.itemsize)
    with destination.open("wb") if isinstance(destination, Path) else nullcontext(destination) as file:
        target.container.write(file, image, target.options, SIGNATURE + marker if marker else b"")
