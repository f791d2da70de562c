"""Writes a linear DNG: a JPEG preview in the first directory, and losslessly compressed tiles in a subdirectory."""

import itertools
import math
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import BinaryIO

import imagecodecs
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR, SAMPLEFORMAT, TIFF

from rcdm_core.concurrency import count_available_cpus, map_ordered
from rcdm_io.backends import vips
from rcdm_io.formats.raw import development
from rcdm_io.formats.raw.description import Description, compute_crop
from rcdm_io.formats.raw.directories import get_bytes, with_bytes, with_values
from rcdm_io.image import convert_dtype
from rcdm_io.metadata.exif import Exif
from rcdm_io.metadata.tags import FieldType

_MAX_TILE_SIZE = 256
_PREVIEW_SIZE, _PREVIEW_QUALITY = 1024, 85
_PREVIEW_SRGB = 2  # a value of PreviewColorSpace
_VERSION = b"\1\4\0\0"
_MIN_BACKWARD_VERSION = b"\1\3\0\0"  # the first with opcode lists

# Integer samples are stored as 12-bit codes of a near-quadratic curve, whose steps stay far below shot noise.
_CODE_BITS = 12
_CODES = np.arange(2**_CODE_BITS)
LINEARIZATION_TABLE = np.rint(_CODES + (2**16 - 2**_CODE_BITS) * (_CODES / _CODES[-1]) ** 2).astype(np.uint16)
_NEAREST_CODES = np.searchsorted(LINEARIZATION_TABLE[:-1] + np.diff(LINEARIZATION_TABLE) / 2, np.arange(2**16))
_NEAREST_CODES = _NEAREST_CODES.astype(np.uint16)
_MAX_FLOAT_VALUE = 2**14  # LibRaw rescales floats unless their maximum is from 2¹² to just under 2¹⁵


def choose_white_level(max_value: float, is_float: bool) -> int:
    """Returns the stored value of the sensor's white, for linear data that reaches `max_value` times that white."""
    if is_float:
        return max(1, int(_MAX_FLOAT_VALUE / max_value))
    return int(LINEARIZATION_TABLE[max(1, np.searchsorted(LINEARIZATION_TABLE, (2**16 - 1) / max_value, "right") - 1)])


def _encode_integer_tile(tile: NDArray[np.uint16]) -> bytes:
    """Predictor 1 is the only one that every release of darktable decodes."""
    color_space = "RGB" if tile.shape[2] == 3 else "GRAYSCALE"
    encoded = imagecodecs.jpeg8_encode(
        _NEAREST_CODES.take(tile),
        lossless=True,
        predictor=1,
        bitspersample=_CODE_BITS,
        colorspace=color_space,
        outcolorspace=color_space,
    )
    return bytes(encoded)


def _encode_float_tile(tile: NDArray[np.float32]) -> bytes:
    """Rounds to half precision, as HDR merges are usually stored."""
    return zlib.compress(imagecodecs.floatpred_encode(tile.clip(min=0).astype(np.float16), axis=-2).tobytes(), 3)


def _choose_tile_size(size: int) -> int:
    """Returns a multiple of 16 that splits `size` evenly. LibRaw misreads a single tile, and an oversized one."""
    tile_count = max(2, math.ceil(size / _MAX_TILE_SIZE))
    return math.ceil(size / tile_count / 16) * 16


def _encode_frame(pixels: NDArray, white_level: int, frame: Exif) -> tuple[Exif, list[bytes]]:
    """Returns `frame` with the layout of (h, w, c) `pixels` but without the tiles' offsets, and the tiles."""
    height, width, channel_count = pixels.shape
    is_float = pixels.dtype.kind == "f"
    encode: Callable[[NDArray], bytes] = _encode_float_tile if is_float else _encode_integer_tile
    tile_height, tile_width = _choose_tile_size(height), _choose_tile_size(width)

    def encode_row(top: int) -> list[bytes]:
        strip = pixels[top : top + tile_height]
        strip = np.pad(strip, [(0, tile_height - len(strip)), (0, -width % tile_width), (0, 0)])
        return [encode(strip[:, left : left + tile_width]) for left in range(0, width, tile_width)]

    tiles = list(itertools.chain(*map_ordered(encode_row, range(0, height, tile_height), count_available_cpus())))
    frame = _with_layout(frame, pixels.shape, 16, PHOTOMETRIC.LINEAR_RAW, is_preview=False)
    frame = with_values(
        frame,
        FieldType.LONG,
        TileLength=tile_height,
        TileWidth=tile_width,
        TileByteCounts=[len(tile) for tile in tiles],
        WhiteLevel=[white_level] * channel_count,
    )
    if is_float:
        coding = {"Compression": COMPRESSION.ADOBE_DEFLATE, "Predictor": PREDICTOR.FLOATINGPOINT}
        return with_values(frame, FieldType.SHORT, SampleFormat=[SAMPLEFORMAT.IEEEFP] * channel_count, **coding), tiles
    return with_values(frame, FieldType.SHORT, LinearizationTable=LINEARIZATION_TABLE), tiles


def _encode_preview(pixels: NDArray, white_level: int, description: Description) -> tuple[Exif, bytes]:
    """Returns the root directory with the layout of a preview but without its offset, and that preview's JPEG."""
    rows, columns = compute_crop(description.frame, *pixels.shape[:2])
    height, width = rows.stop - rows.start, columns.stop - columns.start
    factor = min(max(2, -(-max(height, width) // _PREVIEW_SIZE)), height, width)
    reduced = vips.wrap_pixels(pixels).crop(columns.start, rows.start, width, height).shrink(factor, factor).numpy()
    srgb = convert_dtype(development.render_srgb(np.atleast_3d(reduced), white_level, description.root), np.uint8)
    rgb = np.ascontiguousarray(np.broadcast_to(srgb, (*srgb.shape[:2], 3)))
    jpeg = simplejpeg.encode_jpeg(rgb, _PREVIEW_QUALITY, colorsubsampling="420")
    root = _with_layout(description.root, rgb.shape, 8, PHOTOMETRIC.YCBCR, is_preview=True)
    root = with_values(root, FieldType.SHORT, YCbCrSubSampling=(2, 2), YCbCrPositioning=1)
    root = with_values(root, FieldType.RATIONAL, ReferenceBlackWhite=(0, 255, 128, 255, 128, 255))
    strip = {"RowsPerStrip": len(rgb), "StripByteCounts": len(jpeg)}
    return with_values(root, FieldType.LONG, PreviewColorSpace=_PREVIEW_SRGB, **strip), jpeg


def _with_layout(directory: Exif, shape: Sequence[int], bit_depth: int, photometric: int, is_preview: bool) -> Exif:
    height, width, channel_count = shape
    return with_values(
        with_values(directory, FieldType.LONG, NewSubfileType=int(is_preview), ImageLength=height, ImageWidth=width),
        FieldType.SHORT,
        BitsPerSample=[bit_depth] * channel_count,
        Compression=COMPRESSION.JPEG,
        PhotometricInterpretation=photometric,
        SamplesPerPixel=channel_count,
        PlanarConfiguration=1,
    )


def _serialize_directories(root: Exif, frame: Exif, block_sizes: Sequence[int], data_offset: int) -> bytes:
    """Returns the start of a file whose preview and tiles, of `block_sizes`, follow from `data_offset`."""
    preview_offset, *tile_offsets = itertools.accumulate(block_sizes[:-1], initial=data_offset)
    frame = with_values(frame, FieldType.LONG, TileOffsets=tile_offsets)
    root = with_values(root, FieldType.LONG, StripOffsets=preview_offset).with_child(TIFF.TAGS["SubIFDs"], frame)
    return root.serialize(max_size=2**31)[0]


def write_dng(file: BinaryIO, pixels: NDArray, white_level: int, description: Description) -> None:
    """Writes a whole linear DNG.

    Args:
        file: An empty stream.
        pixels: (h, w, 1 or 3) linear camera RGB with black at 0 and no white balance, uint16 or float32.
        white_level: The result of `choose_white_level`.
        description: The tags to keep.
    """
    frame, tiles = _encode_frame(pixels, white_level, description.frame)
    root, preview = _encode_preview(pixels, white_level, description)
    required_version = _VERSION if pixels.dtype.kind == "f" else _MIN_BACKWARD_VERSION
    root = with_bytes(
        root,
        FieldType.BYTE,
        DNGVersion=max(_VERSION, get_bytes(root, "DNGVersion")),
        DNGBackwardVersion=max(required_version, get_bytes(root, "DNGBackwardVersion")),
    )
    serialize = partial(_serialize_directories, root, frame, [len(block) for block in (preview, *tiles)])
    file.writelines([serialize(len(serialize(0))), preview, *tiles])
