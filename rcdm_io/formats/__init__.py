"""The table of formats and their capabilities.

A new format is one row here and one module in this package. The module defines `decode_image(content) -> Image` and,
if the format has metadata or is written, a subclass of `base.Container`. A format with `has_header` also defines
`read_header(file) -> Header | None`.
"""

import importlib
import re
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from rcdm_core.errors import RCDMError
from rcdm_io.formats.base import Container, Header


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    signature: bytes | None  # a regular expression for the first bytes; None if only the suffix identifies the format
    module_name: str
    container_name: str | None = None  # the module's subclass of `Container`
    max_dtype: str = "uint8"  # the widest dtype of decoded pixels
    max_bit_depth: int = 8
    max_size: int = 2**31 - 1  # of the width and of the height, in pixels
    supports_alpha: bool = True
    supports_extra_channels: bool = False
    supports_cicp: bool = False  # and so PQ and HLG
    supports_orientation: bool = True  # False if browsers ignore the tag
    has_header: bool = False  # some of its images cannot be written in it, and the header tells which
    is_raw: bool = False  # holds a sensor's linear data, which must be developed for display
    writable: bool = False
    writes_lossless: bool = False  # whatever the source and the options

    def can_hold(self, header: Header) -> bool:
        """Returns whether the format, with default options, keeps everything that `header` describes."""
        return (
            header.max_size <= self.max_size
            and header.bit_depth <= self.max_bit_depth
            and (self.supports_alpha or not header.has_alpha)
            and (self.writes_lossless or not header.is_lossless)
            and (self.supports_cicp or not header.requires_cicp)
        )

    def import_module(self) -> ModuleType:
        """Returns the format's module. It is imported on demand, so that a JPEG loads no other format's libraries."""
        return importlib.import_module(f"{__name__}.{self.module_name}")

    def import_container(self) -> type[Container]:
        """Returns the format's subclass of `Container`."""
        assert self.container_name, f"{self.name} has no container"
        return getattr(self.import_module(), self.container_name)


_RAW_EXTENSIONS = "3fr arw cr2 cr3 crw dcr erf gpr iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f"

# Signatures are tried in this order.
FORMATS = (
    JPEG := Format(
        "JPEG",
        (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
        rb"\xff\xd8",
        "jpeg",
        "JpegContainer",
        max_size=65500,
        has_header=True,
        supports_alpha=False,
        writable=True,
    ),
    PNG := Format(
        "PNG",
        (".png",),
        rb"\x89PNG",
        "png",
        "PngContainer",
        max_dtype="uint16",
        max_bit_depth=16,
        supports_cicp=True,
        writable=True,
        writes_lossless=True,
    ),
    TIFF := Format(
        "TIFF",
        (".tif", ".tiff"),
        rb"II[*+]\0|MM\0[*+]",
        "tiff",
        "TiffContainer",
        max_dtype="float64",
        max_bit_depth=64,
        supports_extra_channels=True,
        writable=True,
        writes_lossless=True,
    ),
    WEBP := Format(
        "WebP",
        (".webp",),
        rb"RIFF....WEBP",
        "webp",
        "WebpContainer",
        max_size=16383,
        supports_orientation=False,
        writable=True,
    ),
    AVIF := Format(
        "AVIF",
        (".avif",),
        rb"....ftyp(....){0,8}avi[fs]",
        "heif",
        "HeifContainer",
        max_dtype="uint16",
        max_bit_depth=12,
        max_size=16384,
        supports_cicp=True,
        writable=True,
    ),
    HEIC := Format(
        "HEIC",
        (".heic", ".heif", ".hif"),
        rb"....ftyp(....){0,8}(he[iv].|m[is]f[1-3])",
        "heif",
        "HeifContainer",
        supports_cicp=True,
        has_header=True,
        max_dtype="uint16",
        max_bit_depth=16,
    ),
    BMP := Format("BMP", (".bmp",), rb"BM....\0\0", "bmp"),
    PPM := Format(
        "PPM", (".ppm", ".pgm"), rb"P[2356]\s", "ppm", max_dtype="uint16", max_bit_depth=16, supports_alpha=False
    ),
    DNG := Format(
        "DNG",
        (".dng",),
        None,
        "raw",
        "RawContainer",
        max_dtype="float32",
        max_bit_depth=16,
        supports_alpha=False,
        is_raw=True,
        writable=True,
        writes_lossless=True,
    ),
    RAW := Format(
        "raw",
        tuple(f".{extension}" for extension in _RAW_EXTENSIONS.split()),
        None,
        "raw",
        "RawContainer",
        max_dtype="uint16",
        max_bit_depth=16,
        supports_alpha=False,
        is_raw=True,
    ),
)
FORMATS_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}

# Image formats that have no decoder here.
UNSUPPORTED_SUFFIXES = (".exr", ".gif", ".hdr", ".jp2", ".jxl", ".psd", ".tga")


def detect_format(content: bytes) -> Format:
    """Returns the format whose signature matches `content`, or raises `RCDMError`."""
    for format in FORMATS:
        if format.signature and re.match(format.signature, content, re.DOTALL):
            return format
    raise RCDMError("the file is not an image in a supported format" if content else "the file is empty")


def get_format_by_suffix(path: Path) -> Format | None:
    """Returns the format that the extension of `path` names, if any."""
    return FORMATS_BY_SUFFIX.get(path.suffix.lower())


def has_raw_suffix(path: Path) -> bool:
    """Returns whether the extension of `path` names a raw format."""
    format = get_format_by_suffix(path)
    return format is not None and format.is_raw
