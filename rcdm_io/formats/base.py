"""The interface between a format's module and the rest of the package."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import BinaryIO

from rcdm_io.image import Image
from rcdm_io.metadata import Metadata
from rcdm_io.metadata.exif import MAX_BLOCK_SIZE, Exif

DEFAULT_QUALITY = 95


@dataclass(frozen=True)
class EncodeOptions:
    quality: int | None = None  # from 1 to 100 for a lossy format; None selects the format's default
    reuse_coded_data: bool = False  # the pixels are unchanged, so a lossy format copies its bitstream


DEFAULT_OPTIONS = EncodeOptions()


@dataclass(frozen=True)
class Header:
    """What another format must support to hold an image. It is known without decoding."""

    max_size: int  # the larger of the width and the height
    bit_depth: int
    has_alpha: bool
    is_lossless: bool
    requires_cicp: bool  # no ICC profile can represent the color space


@dataclass(kw_only=True)
class Container(ABC):
    """Everything in a file except its decoded pixels."""

    dropped_metadata: list[str] = field(default_factory=list)  # what `parse` or `from_metadata` had to leave out
    is_lossless: bool = False  # whether the parsed file's pixels are coded losslessly, so new ones are too if possible

    @classmethod
    @abstractmethod
    def parse(cls, content: bytes) -> "Container":
        """Returns the container of the file `content`, with its metadata blocks kept byte for byte."""

    @classmethod
    @abstractmethod
    def from_metadata(cls, metadata: Metadata) -> "Container":
        """Returns a new container that holds as much of `metadata` as the format supports."""

    @abstractmethod
    def extract_metadata(self) -> Metadata:
        """Returns the container's metadata in format-independent form."""

    @abstractmethod
    def write(self, file: BinaryIO, image: Image, options: EncodeOptions, marker: bytes) -> None:
        """Writes the whole `file`: this container, `image` encoded with `options`, and `marker` unless it is empty."""

    def list_dropped_metadata(self, bit_depth: int, options: EncodeOptions) -> list[str]:
        """Returns the metadata that is missing after `write` with `options` and an image of `bit_depth`."""
        return list(self.dropped_metadata)

    def preserves_pixels(self, options: EncodeOptions) -> bool:
        """Returns whether `write` with `options` is exact, in a format that is not always lossless."""
        return options.reuse_coded_data

    def _serialize_exif(self, exif: Exif, max_size: int = MAX_BLOCK_SIZE) -> bytes:
        block, dropped = exif.serialize(max_size)
        self.dropped_metadata += dropped
        return block

    def _build_xmp(self, metadata: Metadata, texts: Mapping[str, list[str]], include_iptc: bool = False) -> bytes:
        packet, dropped = metadata.build_xmp(texts, include_iptc)
        self.dropped_metadata += dropped
        return packet
