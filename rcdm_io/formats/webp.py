"""WebP: the RIFF chunks around the bitstream."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from rcdm_io.backends import vips
from rcdm_io.color import icc
from rcdm_io.formats.base import DEFAULT_QUALITY, Container, EncodeOptions
from rcdm_io.image import Image
from rcdm_io.marker import WEBP_CHUNK_TYPE
from rcdm_io.metadata import Metadata, c2pa
from rcdm_io.metadata.exif import Exif

Chunk = tuple[bytes, bytes]  # type and body

_BITSTREAM_CHUNKS = (b"ALPH", b"VP8 ", b"VP8L")
_METADATA_FLAGS = {b"ICCP": 0x20, b"EXIF": 0x08, b"XMP ": 0x04}  # in the VP8X chunk
_ALPHA_FLAG = 0x10  # in the VP8X chunk, and in the fifth byte of a VP8L chunk


def decode_image(content: bytes) -> Image:
    """Returns the image in the WebP file `content`."""
    from PIL.WebPImagePlugin import WebPImageFile

    from rcdm_io.backends import pillow

    return pillow.decode_image(WebPImageFile, content)


@dataclass
class WebpContainer(Container):
    metadata_chunks: list[Chunk] = field(default_factory=list)
    bitstream_chunks: list[Chunk] = field(default_factory=list)

    @classmethod
    def parse(cls, content: bytes) -> "WebpContainer":
        container = cls()
        for chunk_type, body in _iter_chunks(content):
            if chunk_type in _BITSTREAM_CHUNKS:
                container.bitstream_chunks.append((chunk_type, body))
            elif chunk_type == c2pa.WEBP_CHUNK_TYPE:
                container.dropped_metadata.append(c2pa.DESCRIPTION)
            elif chunk_type == b"XMP ":
                container.metadata_chunks.append((chunk_type, c2pa.remove_reference(body, container.dropped_metadata)))
            elif chunk_type not in (b"VP8X", WEBP_CHUNK_TYPE):
                container.metadata_chunks.append((chunk_type, body))
        container.is_lossless = b"VP8L" in dict(container.bitstream_chunks)
        if any(content[_get_riff_end(content) :]):
            container.dropped_metadata.append("its trailing data")
        return container

    def extract_metadata(self) -> Metadata:
        bodies = dict(self.metadata_chunks)
        unknown_types = [chunk_type.decode("latin-1") for chunk_type in bodies if chunk_type not in _METADATA_FLAGS]
        return Metadata(
            exif=Exif.from_block(bodies.get(b"EXIF", b"")),
            xmp=[body for chunk_type, body in self.metadata_chunks if chunk_type == b"XMP "],
            icc_profile=bodies.get(b"ICCP", b""),
            format_specific=[f"its {chunk_type} chunk" for chunk_type in unknown_types],
        )

    @classmethod
    def from_metadata(cls, metadata: Metadata) -> "WebpContainer":
        container, exif = cls(), metadata.exif.with_default_dpi(metadata.dpi)
        bodies = {
            b"ICCP": icc.fit_profile(metadata.require_icc_profile("WebP"), gray=False),
            b"EXIF": container._serialize_exif(exif) if exif else b"",
            b"XMP ": container._build_xmp(metadata, metadata.texts, include_iptc=True),
        }
        container.metadata_chunks = [(chunk_type, body) for chunk_type, body in bodies.items() if body]
        return container

    def preserves_pixels(self, options: EncodeOptions) -> bool:
        return options.reuse_coded_data or (self.is_lossless and options.quality is None)

    def _encode_image(self, image: Image, options: EncodeOptions) -> list[Chunk]:
        with vips.translate_errors("WebP encoding failed"):
            content = vips.wrap_pixels(image.pixels).webpsave_buffer(
                Q=options.quality or DEFAULT_QUALITY,
                lossless=self.preserves_pixels(options),
                exact=True,
                smart_subsample=True,
                effort=2,
                keep="none",
            )
        return [(chunk_type, body) for chunk_type, body in _iter_chunks(content) if chunk_type in _BITSTREAM_CHUNKS]

    def write(self, file: BinaryIO, image: Image, options: EncodeOptions, marker: bytes) -> None:
        bitstream = self.bitstream_chunks if options.reuse_coded_data else self._encode_image(image, options)
        flags = sum(_METADATA_FLAGS.get(chunk_type, 0) for chunk_type in dict(self.metadata_chunks))
        if any(name == b"ALPH" or (name == b"VP8L" and body[4] & _ALPHA_FLAG) for name, body in bitstream):
            flags |= _ALPHA_FLAG
        height, width, _ = image.pixels.shape
        header = struct.pack("<I", flags) + (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
        profile_chunks = [chunk for chunk in self.metadata_chunks if chunk[0] == b"ICCP"]
        other_chunks = [chunk for chunk in self.metadata_chunks if chunk[0] != b"ICCP"]
        chunks = [(b"VP8X", header), *profile_chunks, *bitstream, *other_chunks]
        if marker:
            chunks.append((WEBP_CHUNK_TYPE, marker))
        data = b"".join(struct.pack("<4sI", name, len(body)) + body + bytes(len(body) % 2) for name, body in chunks)
        file.writelines([struct.pack("<4sI4s", b"RIFF", 4 + len(data), b"WEBP"), data])


def _get_riff_end(content: bytes) -> int:
    return 8 + int.from_bytes(content[4:8], "little")


def _iter_chunks(content: bytes) -> Iterator[Chunk]:
    offset, end = 12, min(len(content), _get_riff_end(content))
    while offset + 8 <= end:
        chunk_type, size = struct.unpack_from("<4sI", content, offset)
        yield chunk_type, content[offset + 8 : offset + 8 + size]
        offset += 8 + size + size % 2
