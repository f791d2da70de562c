"""PNG: the ancillary chunks, and an encoder that trades some compression for speed."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from rcdm_core.errors import RCDMError
from rcdm_io.backends import vips
from rcdm_io.color import icc
from rcdm_io.color.cicp import UNSPECIFIED
from rcdm_io.errors import ANIMATED_FILE
from rcdm_io.formats.base import Container, EncodeOptions
from rcdm_io.image import Image, iter_row_strips
from rcdm_io.marker import PNG_CHUNK_TYPE
from rcdm_io.metadata import Metadata, c2pa, iptc
from rcdm_io.metadata.exif import Exif

Chunk = tuple[bytes, bytes]  # type and body

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by channel count
_COLOR_FLAG = 2  # in the color type
_FILTER_UP = 2
_REGENERATED_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"hIST", b"iDOT", PNG_CHUNK_TYPE)
_PIXEL_FORMAT_CHUNKS = (b"sBIT", b"bKGD")  # valid only for one bit depth and color type
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_KNOWN_CHUNKS = (b"eXIf", b"iCCP", b"cICP", b"sRGB", b"gAMA", b"cHRM", b"pHYs", b"tIME", *_PIXEL_FORMAT_CHUNKS)
_XMP_KEYWORD, _RAW_PROFILE_PREFIX = "XML:com.adobe.xmp", "Raw profile type "
_METERS_PER_INCH = 0.0254
_MAX_INFLATED_SIZE = 2**27
_CHUNK_ERRORS = (ValueError, IndexError, struct.error, zlib.error)


def decode_image(content: bytes) -> Image:
    """Returns the image in the PNG file `content`, with any palette expanded."""
    return Image.from_pixels(vips.decode_pixels("png", content, unlimited=True))


@dataclass
class PngContainer(Container):
    leading_chunks: list[Chunk] = field(default_factory=list)  # before IDAT
    trailing_chunks: list[Chunk] = field(default_factory=list)
    pixel_format: bytes = b""  # the source's bit depth and color type

    @classmethod
    def parse(cls, content: bytes) -> "PngContainer":
        container = cls(pixel_format=content[24:26], is_lossless=True)
        offset, chunk_type, after_pixels = len(_SIGNATURE), b"", False
        while chunk_type != b"IEND" and offset + 12 <= len(content):
            size, chunk_type = struct.unpack_from(">I4s", content, offset)
            if chunk_type == b"acTL":
                raise RCDMError(ANIMATED_FILE)
            after_pixels |= chunk_type == b"IDAT"
            body = content[offset + 8 : offset + 8 + size]
            if chunk_type == c2pa.PNG_CHUNK_TYPE:
                container.dropped_metadata.append(c2pa.DESCRIPTION)
            elif chunk_type not in _REGENERATED_CHUNKS:
                is_trailing = after_pixels and chunk_type != b"eXIf"  # the third edition requires eXIf before IDAT
                chunks = container.trailing_chunks if is_trailing else container.leading_chunks
                chunks.append(container._remove_manifest_reference(chunk_type, body))
            offset += 12 + size
        if content[offset:].strip(b"\0"):
            container.dropped_metadata.append("its trailing data")
        return container

    def _remove_manifest_reference(self, chunk_type: bytes, body: bytes) -> Chunk:
        if chunk_type in _TEXT_CHUNKS and body.startswith(_XMP_KEYWORD.encode()):
            with suppress(*_CHUNK_ERRORS):
                packet = _parse_text_chunk(chunk_type, body)[1].encode()
                if (edited := c2pa.remove_reference(packet, self.dropped_metadata)) != packet:
                    return _create_text_chunk(_XMP_KEYWORD, edited)
        return chunk_type, body

    def extract_metadata(self) -> Metadata:
        chunks = self.leading_chunks + self.trailing_chunks
        bodies = dict(chunks)
        metadata = Metadata(exif=Exif.from_block(bodies.get(b"eXIf", b"")))
        for chunk_type, body in chunks:
            try:
                _merge_chunk(metadata, chunk_type, body)
            except _CHUNK_ERRORS:
                metadata.format_specific.append(f"its damaged {chunk_type.decode()} chunk")
        is_gray = not self.pixel_format[1] & _COLOR_FLAG
        if metadata.cicp and not metadata.requires_cicp:  # cICP outranks iCCP, sRGB, and gAMA with cHRM, in this order
            metadata.icc_profile = icc.build_cicp_profile(metadata.cicp, is_gray)
        elif not (metadata.cicp or metadata.icc_profile or b"sRGB" in bodies):
            metadata.icc_profile = _build_gamma_profile(bodies.get(b"gAMA", b""), bodies.get(b"cHRM", b""), is_gray)
        return metadata

    @classmethod
    def from_metadata(cls, metadata: Metadata) -> "PngContainer":
        container = cls()
        chunks = container.leading_chunks
        if metadata.cicp and metadata.requires_cicp:
            chunks.append((b"cICP", bytes([*metadata.cicp, 0, 1])))
        if metadata.icc_profile:
            chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc_profile)))
        if dpi := metadata.dpi or metadata.exif.dpi:
            pixels_per_meter = (min(round(value / _METERS_PER_INCH), 2**31 - 1) for value in dpi)
            chunks.append((b"pHYs", struct.pack(">IIB", *pixels_per_meter, 1)))
        if metadata.exif:
            chunks.append((b"eXIf", container._serialize_exif(metadata.exif)))
        if packet := container._build_xmp(metadata, texts={}):
            chunks.append(_create_text_chunk(_XMP_KEYWORD, packet.rstrip(b"\0")))
        if resources := iptc.pack_resources(metadata.resources):
            hex_lines = resources.hex("\n", -36)
            raw_profile = f"\niptc\n{len(resources):8}\n{hex_lines}\n"
            chunks.append((b"zTXt", f"{_RAW_PROFILE_PREFIX}iptc\0\0".encode() + zlib.compress(raw_profile.encode())))
        for keyword, texts in metadata.texts.items():
            chunks += [_create_text_chunk(keyword, text.replace("\0", "").encode()) for text in texts]
        return container

    def write(self, file: BinaryIO, image: Image, options: EncodeOptions, marker: bytes) -> None:
        file.write(_SIGNATURE)
        for chunk_type, body in self._iter_chunks(image.pixels, marker):
            crc = isal_zlib.crc32(body, isal_zlib.crc32(chunk_type))
            file.writelines([struct.pack(">I4s", len(body), chunk_type), body, struct.pack(">I", crc)])

    def _iter_chunks(self, pixels: NDArray, marker: bytes) -> Iterator[Chunk]:
        height, width, channel_count = pixels.shape
        pixel_format = bytes([8 * pixels.itemsize, _COLOR_TYPES[channel_count]])
        yield b"IHDR", struct.pack(">II2s3x", width, height, pixel_format)
        for chunk_type, body in self.leading_chunks:
            if pixel_format == self.pixel_format or chunk_type not in _PIXEL_FORMAT_CHUNKS:
                yield chunk_type, body
        yield from ((b"IDAT", data) for data in _compress_pixels(pixels) if data)
        yield from self.trailing_chunks
        if marker:
            yield PNG_CHUNK_TYPE, marker
        yield b"IEND", b""


def _compress_pixels(pixels: NDArray) -> Iterator[bytes]:
    """Yields the zlib stream of (h, w, c) `pixels`, with the Up filter on every row."""
    compressor, previous_row = isal_zlib.compressobj(1), np.zeros((1, pixels[0].nbytes), np.uint8)
    for rows in iter_row_strips(pixels):
        samples = pixels[rows].astype(pixels.dtype.newbyteorder(">"), order="C")
        scanlines = samples.view(np.uint8).reshape(-1, previous_row.size)
        filtered = np.insert(np.diff(scanlines, axis=0, prepend=previous_row), 0, _FILTER_UP, axis=1)
        yield compressor.compress(filtered.data)
        previous_row = scanlines[-1:]
    yield compressor.flush()


def _inflate(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, _MAX_INFLATED_SIZE)


def _create_text_chunk(keyword: str, utf8_text: bytes) -> Chunk:
    return b"iTXt", keyword.encode("latin-1") + bytes(5) + utf8_text


def _parse_text_chunk(chunk_type: bytes, body: bytes) -> tuple[str, str]:
    """Returns the keyword and the text."""
    keyword, payload = body.split(b"\0", 1)
    if chunk_type == b"iTXt":
        is_compressed, data = payload[0], payload[2:].split(b"\0", 2)[2]
        payload = _inflate(data) if is_compressed else data
    elif chunk_type == b"zTXt":
        payload = _inflate(payload[1:])
    return keyword.decode("latin-1"), iptc.decode_text(payload)


def _merge_chunk(metadata: Metadata, chunk_type: bytes, body: bytes) -> None:
    if chunk_type in _TEXT_CHUNKS:
        _merge_text(metadata, *_parse_text_chunk(chunk_type, body))
    elif chunk_type == b"iCCP":
        metadata.icc_profile = _inflate(body.split(b"\0", 1)[1][1:])
    elif chunk_type == b"pHYs" and body[8] == 1:
        x, y = struct.unpack_from(">II", body)
        metadata.dpi = (x * _METERS_PER_INCH, y * _METERS_PER_INCH) if x and y else None
    elif chunk_type == b"cICP":
        primaries, transfer, _, is_full_range = body
        metadata.is_limited_range = not is_full_range
        if UNSPECIFIED not in (primaries, transfer):
            metadata.cicp = (primaries, transfer)
    elif chunk_type not in _KNOWN_CHUNKS:
        metadata.format_specific.append(f"its {chunk_type.decode('latin-1')} chunk")


def _merge_text(metadata: Metadata, keyword: str, text: str) -> None:
    """ImageMagick, GIMP and ExifTool also store binary blocks as text: a name, a length, then hexadecimal lines."""
    block_name = keyword.removeprefix(_RAW_PROFILE_PREFIX).lower() if keyword.startswith(_RAW_PROFILE_PREFIX) else None
    data = bytes.fromhex("".join(text.lstrip("\n").split("\n")[2:])) if block_name else text.encode()
    if keyword == _XMP_KEYWORD or block_name == "xmp":
        metadata.xmp.append(data)
    elif block_name in ("exif", "app1"):
        metadata.exif = metadata.exif or Exif.from_block(data)
    elif block_name in ("iptc", "8bim"):
        metadata.resources |= iptc.parse_resources(data) or {iptc.IPTC_RESOURCE: (b"", data)}
    elif block_name in ("icc", "icm"):
        metadata.icc_profile = data
    else:
        metadata.texts.setdefault(keyword, []).append(text)


def _build_gamma_profile(gama: bytes, chrm: bytes, is_gray: bool) -> bytes:
    """Returns the profile of a gAMA and a cHRM body. Empty for sRGB, which many programs declare as gamma 2.2."""
    gamma = 1e5 / int.from_bytes(gama, "big") if any(gama) and len(gama) == 4 else 2.2
    chromaticities = np.frombuffer(chrm, ">u4") / 1e5 if len(chrm) == 32 and any(chrm[4:8]) else np.array(icc.SRGB)
    if abs(gamma - 2.2) < 0.01 and np.allclose(chromaticities, icc.SRGB, atol=0.001):
        return b""
    return icc.build_profile(f"Gamma {gamma:.2f}", chromaticities.tolist(), icc.build_gamma_curve(gamma), is_gray)
