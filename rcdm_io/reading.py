"""From a file in any format to its image and metadata."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from numpy.typing import NDArray

from rcdm_core.errors import RCDMError, import_extra
from rcdm_io import formats
from rcdm_io.errors import translate_parse_errors
from rcdm_io.formats import Format
from rcdm_io.formats.base import Container, Header
from rcdm_io.image import Image, unpremultiply_alpha
from rcdm_io.metadata import Metadata
from rcdm_io.orientation import apply_orientation

_SIGNATURE_SIZE = 64


@dataclass
class ImageFile:
    format: Format
    image: Image
    metadata: Metadata = field(default_factory=Metadata)
    container: Container | None = None  # None if the format has none, or the metadata was not read


def read_image(source: Path | bytes, suffix: str = "", with_metadata: bool = True) -> ImageFile:
    """Decodes an image file. Its content determines its format.

    Args:
        source: The path or the content of the file.
        suffix: The file's extension, by default that of `source`. Only a raw file needs it, since many look like TIFFs.
        with_metadata: False skips the container, and leaves the metadata empty.

    Returns:
        The format, the image as stored, the metadata and the container.

    Raises:
        RCDMError: The file is unreadable, damaged, or uses an unsupported feature.
    """
    if isinstance(source, Path):
        suffix = suffix or source.suffix
    content = _read_content(source)
    with translate_parse_errors():
        if content and (format := formats.FORMATS_BY_SUFFIX.get(suffix.lower())) and format.is_raw:
            return _read_raw(content, format)
        format = formats.detect_format(content)
        image = format.import_module().decode_image(content)
        if not (with_metadata and format.container_name):
            return ImageFile(format, image)
        container = format.import_container().parse(content)
        metadata = container.extract_metadata()
        metadata.fit_icc_profile(is_gray=image.color_count == 1)
        return ImageFile(format, image, metadata, container)


def read_header(path: Path) -> Header | None:
    """Returns the header of the file `path`, or None if its own format can hold it, or if it cannot be read."""
    with suppress(RCDMError, OSError), path.open("rb") as file, translate_parse_errors():
        format = formats.detect_format(file.read(_SIGNATURE_SIZE))
        if format.has_header:
            return format.import_module().read_header(file)
    return None


def read_pixels(source: Path | bytes, oriented: bool = False) -> NDArray:
    """Decodes only the pixels of an image file that is not a raw file.

    Args:
        source: The path or the content of the file.
        oriented: Whether to apply the file's orientation.

    Returns:
        (h, w, c) in the stored dtype, with every channel, and with straight alpha.
    """
    file = read_image(_read_content(source), with_metadata=oriented)
    if file.image.next_pages:
        raise RCDMError(f"the file has {len(file.image.pages)} pages: save each page as a separate file")
    if file.image.premultiplied:
        unpremultiply_alpha(file.image)
    return apply_orientation(file.image.pixels, file.metadata.exif.orientation)


def _read_raw(content: bytes, format: Format) -> ImageFile:
    """The image holds the sensor's samples. The container interprets them."""
    for module in ("rawpy", "imagecodecs"):
        import_extra(module, "raw")
    from rcdm_io.formats.raw import RawContainer

    container = RawContainer.parse(content)
    return ImageFile(format, Image.from_pixels(container.sensor_data.samples), container.extract_metadata(), container)


def _read_content(source: Path | bytes) -> bytes:
    try:
        return source if isinstance(source, bytes) else source.read_bytes()
    except OSError as error:
        raise RCDMError(str(error.strerror)) from error
