"""Decompresses a TIFF's segments, which are its strips or tiles.

libvips misreads several layouts, and reports a damaged segment only if every warning is an error. It is therefore given
a minimal striped TIFF around the segments, which has no other cause for a warning.
"""

import itertools
import lzma
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffPage

from rcdm_io.backends import vips
from rcdm_io.errors import DamagedFileError, UnsupportedFeatureError
from rcdm_io.formats import JPEG, WEBP
from rcdm_io.formats.tiff.tags import LayoutTag
from rcdm_io.metadata.exif import Exif, Tag
from rcdm_io.metadata.tags import FieldType

_DECOMPRESSORS: dict[int, Callable[[], Any]] = {
    COMPRESSION.ADOBE_DEFLATE: isal_zlib.decompressobj,
    COMPRESSION.DEFLATE: isal_zlib.decompressobj,
    COMPRESSION.LZMA: lzma.LZMADecompressor,
}
_FAX_COMPRESSIONS = (COMPRESSION.CCITTRLE, COMPRESSION.CCITT_T4, COMPRESSION.CCITT_T6)
# These decode to samples. The others decode to bytes, which still have to be unpacked.
IMAGE_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.WEBP, *_FAX_COMPRESSIONS)
_BYTE_COMPRESSIONS = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS, *_DECOMPRESSORS)
_MAX_PADDING_SIZE = 2**24  # some writers pad the last strip to the height of the others
_MAX_TIFF_SIZE = 2**32


def validate_compression(page: TiffPage) -> None:
    """Raises `UnsupportedFeatureError` unless the segments of `page` can be decompressed."""
    remedy = "save the image with Deflate or LZW"
    if page.compression == COMPRESSION.OJPEG:
        raise UnsupportedFeatureError("the compression OJPEG (old-style JPEG)", remedy)
    if page.compression not in (*IMAGE_COMPRESSIONS, *_BYTE_COMPRESSIONS):
        name = getattr(page.compression, "name", page.compression)
        raise UnsupportedFeatureError(f"the compression {name}", remedy)
    if page.compression == COMPRESSION.JPEG and page.bitspersample != 8:
        raise UnsupportedFeatureError(f"{page.bitspersample}-bit JPEG compression", remedy)


def decompress_bytes(
    page: TiffPage, segments: Sequence[memoryview], row_counts: Sequence[int], row_size: int
) -> NDArray[np.uint8]:
    """Decompresses segments whose compression is not in `IMAGE_COMPRESSIONS`.

    Args:
        page: The page that the segments belong to.
        segments: The stored bytes of each segment.
        row_counts: The rows in each segment. Only the last may differ.
        row_size: The bytes in one row.

    Returns:
        The rows of all segments, as (sum(row_counts), row_size).
    """
    if page.compression in (COMPRESSION.LZW, COMPRESSION.PACKBITS):
        # libtiff always warns about the bit order of LZW from before TIFF 5.0.
        is_legacy_lzw = page.compression == COMPRESSION.LZW and segments[0][0] == 0 and segments[0][1] & 1
        strips = _wrap_strips(page, segments, row_counts, row_size, {})
        return vips.decode_pixels("tiff", strips, "error" if is_legacy_lzw else "warning", unlimited=True)[..., 0]
    parts = []
    for segment, row_count in zip(segments, row_counts, strict=True):
        size = row_count * row_size
        data = segment if page.compression == COMPRESSION.NONE else _decompress_stream(page, segment, size)
        if len(data) < size:
            raise DamagedFileError(f"a strip or tile has {len(data)} of {size} bytes")
        parts.append(memoryview(data)[:size])
    return np.frombuffer(b"".join(parts) if len(parts) > 1 else parts[0], np.uint8).reshape(-1, row_size)


def decode_samples(page: TiffPage, segments: Sequence[memoryview], row_counts: Sequence[int], width: int) -> NDArray:
    """Decodes segments whose compression is in `IMAGE_COMPRESSIONS`.

    Args:
        page: The page that the segments belong to.
        segments: The stored bytes of each segment.
        row_counts: The rows in each segment. Only the last may differ.
        width: The width of a segment.

    Returns:
        The rows of all segments, as (at least sum(row_counts), width, samples). Interleaved YCbCr becomes RGB.
    """
    if page.compression == COMPRESSION.WEBP:
        return np.concatenate([_decode_webp(segment, page.samplesperpixel) for segment in segments])
    if page.compression == COMPRESSION.CCITT_T4 and segments[0][0]:  # an EOL code starts with 11 zero bits
        raise UnsupportedFeatureError("Group 3 fax compression without EOL codes")
    tags: dict[LayoutTag, list[int]]
    if page.compression in _FAX_COMPRESSIONS:
        options = page.tags.valueof(LayoutTag.T4_OPTIONS, 0) if page.compression == COMPRESSION.CCITT_T4 else 0
        tags = {LayoutTag.BITS_PER_SAMPLE: [1]} | ({LayoutTag.T4_OPTIONS: [options]} if options else {})
        strips = _wrap_strips(page, segments, row_counts, width, tags)
        return vips.decode_pixels("tiff", strips, "warning", unlimited=True) >> 7
    frame = JPEG.import_module().parse_frame(bytes(segments[-1]))
    tags = {LayoutTag.SAMPLES_PER_PIXEL: [frame.component_count]}
    if page.photometric == PHOTOMETRIC.YCBCR and page.planarconfig == PLANARCONFIG.CONTIG and frame.component_count > 1:
        tags[LayoutTag.PHOTOMETRIC_INTERPRETATION] = [PHOTOMETRIC.YCBCR]
        tags[LayoutTag.YCBCR_SUB_SAMPLING] = list(frame.sampling_factors[0])
    elif frame.component_count > 1:
        tags[LayoutTag.EXTRA_SAMPLES] = [0] * (frame.component_count - 1)
    padded_counts = [*row_counts[:-1], max(row_counts[-1], frame.height)]
    return vips.decode_pixels(
        "tiff", _wrap_strips(page, segments, padded_counts, width, tags), "warning", unlimited=True
    )


def _decompress_stream(page: TiffPage, segment: memoryview, size: int) -> bytes:
    """Reads to the end of the stream, so that its checksum is verified."""
    name, decompressor = COMPRESSION(page.compression).name, _DECOMPRESSORS[page.compression]()
    try:
        data = decompressor.decompress(segment, size + _MAX_PADDING_SIZE)
    except (isal_zlib.error, lzma.LZMAError) as error:  # type: ignore[misc]
        raise DamagedFileError(f"{name}: {error}") from error
    if len(data) > size and not decompressor.eof:
        raise DamagedFileError(f"{name}: the stream of a strip or tile has no end")
    return data


def _decode_webp(segment: memoryview, sample_count: int) -> NDArray[np.uint8]:
    """Returns (h, w, sample_count). The encoder omits alpha if it is opaque."""
    pixels = WEBP.import_module().decode_image(bytes(segment)).pixels
    return np.pad(pixels, ((0, 0), (0, 0), (0, 1)), constant_values=255)[..., :sample_count]


def _wrap_strips(
    page: TiffPage,
    segments: Sequence[memoryview],
    row_counts: Sequence[int],
    width: int,
    tags: dict[LayoutTag, list[int]],
) -> bytes:
    """Returns a TIFF with `segments` as its strips, which is 8-bit gray unless `tags` says otherwise."""
    sizes = [len(segment) for segment in segments]

    def serialize_header(data_offset: int) -> bytes:
        directory = Exif(
            tags={LayoutTag.JPEG_TABLES: Tag(FieldType.UNDEFINED, page.jpegtables)} if page.jpegtables else {}
        )
        defaults: dict[LayoutTag, list[int]] = {
            LayoutTag.IMAGE_WIDTH: [width],
            LayoutTag.IMAGE_LENGTH: [sum(row_counts)],
            LayoutTag.BITS_PER_SAMPLE: [8],
            LayoutTag.COMPRESSION: [page.compression],
            LayoutTag.PHOTOMETRIC_INTERPRETATION: [PHOTOMETRIC.MINISBLACK],
            LayoutTag.STRIP_OFFSETS: list(itertools.accumulate(sizes[:-1], initial=data_offset)),
            LayoutTag.ROWS_PER_STRIP: [row_counts[0]],
            LayoutTag.STRIP_BYTE_COUNTS: sizes,
        }
        for code, numbers in (defaults | tags).items():
            directory = directory.with_numbers(code, FieldType.LONG, *numbers)
        return directory.serialize(_MAX_TIFF_SIZE)[0]

    return b"".join([serialize_header(len(serialize_header(0))), *segments])
