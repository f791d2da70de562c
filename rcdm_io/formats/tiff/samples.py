"""Assembles a page's samples from its strips or tiles (TIFF 6.0, sections 3, 14, 15 and 21)."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, FILLORDER, PHOTOMETRIC, PLANARCONFIG, PREDICTOR, SAMPLEFORMAT, TiffPage

from rcdm_io.errors import DamagedFileError, UnsupportedFeatureError
from rcdm_io.formats.tiff import compression
from rcdm_io.formats.tiff.tags import LayoutTag
from rcdm_io.image import validate_size

_BATCH_PIXEL_COUNT = 2**20  # of the segments that are decompressed in one call
_REVERSED_BITS = bytes(int(f"{value:08b}"[::-1], 2) for value in range(256))


def read_samples(content: bytes, page: TiffPage) -> NDArray:
    """Returns the (h, w, c) samples of `page` in the file `content`, unscaled and with chroma at full resolution."""
    height, width = page.imagelength, page.imagewidth
    segment_height, segment_width = _get_segment_shape(page)
    validate_size(segment_width, segment_height)
    plane_count = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
    tops, lefts = range(0, height, segment_height), range(0, width, segment_width)
    count_per_plane = len(tops) * len(lefts)
    if (count := min(len(page.dataoffsets), len(page.databytecounts))) < plane_count * count_per_plane:
        raise DamagedFileError(f"it has {count} of {plane_count * count_per_plane} strips or tiles")
    batch_size = max(1, _BATCH_PIXEL_COUNT // (segment_height * segment_width))
    samples = np.empty((height, width, page.samplesperpixel), _get_dtype(page))
    for plane_index, plane in enumerate(np.split(samples, plane_count, axis=2)):
        corners = ((top, left) for top in tops for left in lefts)
        regions = {
            index: plane[top : top + segment_height, left : left + segment_width]
            for index, (top, left) in enumerate(corners, plane_index * count_per_plane)
        }
        all_indices = list(regions)
        for start in range(0, count_per_plane, batch_size):
            indices = all_indices[start : start + batch_size]
            segments = [_read_segment(content, page, index) for index in indices]
            row_counts = [segment_height if page.is_tiled else len(regions[index]) for index in indices]
            decoded = _decode_segments(page, segments, row_counts, (segment_width, plane.shape[2]))
            for position, region in enumerate(regions[index] for index in indices):
                region[:] = decoded[position * segment_height :][: len(region), : region.shape[1]]
    return samples


def holds_ycbcr(page: TiffPage) -> bool:
    """Returns whether `read_samples` returns YCbCr for `page`. The JPEG decoder converts interleaved samples."""
    is_converted = page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    return page.photometric == PHOTOMETRIC.YCBCR and page.samplesperpixel >= 3 and not is_converted


def _get_segment_shape(page: TiffPage) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return min(page.rowsperstrip or page.imagelength, page.imagelength), page.imagewidth


def _get_dtype(page: TiffPage) -> np.dtype:
    return np.dtype(f"{'f' if page.sampleformat == SAMPLEFORMAT.IEEEFP else 'u'}{math.ceil(page.bitspersample / 8)}")


def _read_segment(content: bytes, page: TiffPage, index: int) -> memoryview:
    offset, size = page.dataoffsets[index], page.databytecounts[index]
    if not (offset or size):
        raise UnsupportedFeatureError(f"a sparse TIFF (strip or tile {index} is omitted)", "save every tile")
    if not (offset and (data := memoryview(content)[offset : offset + size])):
        raise DamagedFileError(f"strip or tile {index} is missing")
    is_reversed = page.fillorder == FILLORDER.LSB2MSB and page.compression != COMPRESSION.JPEG
    return memoryview(bytes(data).translate(_REVERSED_BITS)) if is_reversed else data


def _decode_segments(
    page: TiffPage, segments: Sequence[memoryview], row_counts: Sequence[int], row_shape: tuple[int, int]
) -> NDArray:
    """Returns the rows of all `segments`, as (rows, *row_shape), with any padding at the bottom and on the right."""
    width, sample_count = row_shape
    subsampling = page.tags.valueof(LayoutTag.YCBCR_SUB_SAMPLING, (2, 2)) if holds_ycbcr(page) else (1, 1)
    predictor = PREDICTOR.NONE if page.compression == COMPRESSION.NONE else page.predictor  # as in libtiff
    if subsampling != (1, 1):
        if sample_count != 3 or predictor != PREDICTOR.NONE:
            raise UnsupportedFeatureError("subsampled YCbCr with planes, alpha or a predictor", "save the image as RGB")
        return _decode_subsampled(page, segments, row_counts, width, subsampling)
    if page.compression in compression.IMAGE_COMPRESSIONS:
        decoded = compression.decode_samples(page, segments, row_counts, width)
        if decoded.shape[1:] != row_shape or len(decoded) < sum(row_counts):
            raise DamagedFileError("the size of a strip or tile contradicts its tags")
        return decoded
    row_size = math.ceil(width * sample_count * page.bitspersample / 8)
    rows, dtype = compression.decompress_bytes(page, segments, row_counts, row_size), _get_dtype(page)
    if predictor == PREDICTOR.FLOATINGPOINT and dtype.kind == "f":
        # Adobe's Technical Note 3: a row holds differences of bytes, grouped from the most significant down.
        grouped = rows.reshape(len(rows), -1, sample_count).cumsum(axis=1, dtype=np.uint8)
        interleaved = grouped.reshape(len(rows), dtype.itemsize, -1).transpose(0, 2, 1).copy()
        return interleaved.view(dtype.newbyteorder(">")).reshape(-1, *row_shape)
    if predictor != PREDICTOR.NONE and (predictor != PREDICTOR.HORIZONTAL or page.bitspersample % 8):
        feature = f"Predictor={int(predictor)} with {page.bitspersample}-bit samples"
        raise UnsupportedFeatureError(feature, "save the image with no predictor")
    if page.bitspersample % 8:
        return _unpack_bits(rows, page.bitspersample, width * sample_count).reshape(-1, *row_shape)
    words = rows.view(f"{page.parent.byteorder}u{dtype.itemsize}").reshape(-1, *row_shape)
    if predictor == PREDICTOR.HORIZONTAL:
        words = words.cumsum(axis=1, dtype=f"u{dtype.itemsize}")
    return words.view(dtype.newbyteorder(words.dtype.byteorder))


def _unpack_bits(rows: NDArray[np.uint8], bit_depth: int, sample_count: int) -> NDArray[np.uint16]:
    """Returns (h, sample_count) samples of `bit_depth` from the (h, bytes) `rows`."""
    bits = np.unpackbits(rows, axis=1, count=sample_count * bit_depth)
    samples = np.zeros((len(rows), sample_count), np.uint16)
    for position in range(bit_depth):
        samples <<= 1
        samples |= bits[:, position::bit_depth]
    return samples


def _decode_subsampled(
    page: TiffPage, segments: Sequence[memoryview], row_counts: Sequence[int], width: int, subsampling: tuple[int, int]
) -> NDArray[np.uint8]:
    """Returns (rows, columns, 3) YCbCr. Each stored unit is a block of luma, then one Cb and one Cr sample."""
    unit_width, unit_height = subsampling
    unit_size, units_per_row = unit_width * unit_height + 2, math.ceil(width / unit_width)
    unit_row_counts = [math.ceil(row_count / unit_height) for row_count in row_counts]
    rows = compression.decompress_bytes(page, segments, unit_row_counts, units_per_row * unit_size)
    units = rows.reshape(len(rows), units_per_row, unit_size)
    luma = units[..., :-2].reshape(len(rows), units_per_row, unit_height, unit_width).swapaxes(1, 2)
    chroma = units[..., -2:].repeat(unit_height, axis=0).repeat(unit_width, axis=1)
    return np.dstack([luma.reshape(chroma.shape[:2]), chroma])
