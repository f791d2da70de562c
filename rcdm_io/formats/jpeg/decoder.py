"""Decodes a JPEG, and tells damaged scans from the harmless deviations of cameras and scanners.

libjpeg reports both as warnings, and only the first one. A file with a warning is therefore decoded again with those
deviations removed, so that none of them hides damage further on.
"""

import math
import re
from collections.abc import Sequence
from typing import BinaryIO

import simplejpeg
from numpy.typing import NDArray

from rcdm_core.errors import is_out_of_memory
from rcdm_io.errors import DamagedFileError, UnsupportedFeatureError
from rcdm_io.formats.base import Header
from rcdm_io.formats.jpeg.segments import (
    ADOBE,
    DHP,
    DHT,
    DNL,
    DRI,
    EOI,
    EOI_MARKER,
    JFIF,
    SOI_MARKER,
    SOS,
    Frame,
    Segment,
    iter_segments,
    parse_frame,
)
from rcdm_io.image import Image, validate_size

_HEADER_SEARCH_SIZE = 2**17
_COEFFICIENT_COUNT = 64
_SEQUENTIAL_SCAN_PARAMETERS = bytes([0, _COEFFICIENT_COUNT - 1, 0])
_RESTART_MARKER = re.compile(rb"(\xff[\xd0-\xd7])")
# Some encoders flush their whole bit buffer. A decoder that has lost synchronization typically leaves more unread.
_MAX_UNREAD_BYTE_COUNT = 8
_UNREAD_BYTES_WARNING = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")


def read_header(file: BinaryIO) -> Header | None:
    """Returns the header of the JPEG `file` if it is lossless, which the encoder is not."""
    file.seek(0)
    frame = parse_frame(file.read(_HEADER_SEARCH_SIZE))
    if not frame.is_lossless:
        return None
    return Header(
        max(frame.width, frame.height), frame.precision, has_alpha=False, is_lossless=True, requires_cicp=False
    )


def decode_image(content: bytes) -> Image:
    """Returns the primary image in the JPEG file `content`."""
    frame = parse_frame(content)
    _validate_frame(frame)
    try:
        return Image.from_pixels(_decode_pixels(content, frame))
    except DamagedFileError:
        segments = list(iter_segments(content))
    _validate_segments(frame, segments)
    segments = _remove_surplus_intervals(frame, segments)
    segments = [_normalize_segment(frame, segment) for segment in segments if _affects_pixels(segment)]
    try:
        return Image.from_pixels(_decode_pixels(_serialize(segments), frame))
    except DamagedFileError as error:
        if not (unread := _UNREAD_BYTES_WARNING.search(str(error))):
            raise
    content = _serialize([_strip_padding(segment, marker_code=int(unread[2], 16)) for segment in segments])
    try:
        return Image.from_pixels(_decode_pixels(content, frame))
    except DamagedFileError as error:
        if not _is_flushed_buffer(str(error), segments):
            raise
    return Image.from_pixels(_decode_pixels(_serialize(segments), frame, is_strict=False))


def _serialize(segments: Sequence[Segment]) -> bytes:
    return b"".join([SOI_MARKER, *map(bytes, segments), EOI_MARKER])


def _decode_pixels(content: bytes, frame: Frame, is_strict: bool = True) -> NDArray:
    """Returns (h, w, 1 or 3) pixels. Unlike libvips, TurboJPEG reads on to EOI, and so notices unread coded data."""
    try:
        return simplejpeg.decode_jpeg(content, "GRAY" if frame.component_count == 1 else "RGB", strict=is_strict)
    except ValueError as error:
        if is_out_of_memory(error):
            raise MemoryError(str(error)) from error
        if "subsampling" not in str(error):
            raise DamagedFileError(str(error).rpartition("(): ")[2]) from error
    from rcdm_io.backends import vips  # TurboJPEG supports only the common sampling factors

    return vips.decode_pixels("jpeg", content, "warning" if is_strict else "error", unlimited=True)


def _validate_frame(frame: Frame) -> None:
    validate_size(frame.width, frame.height)
    if frame.component_count not in (1, 3):
        model = "CMYK" if frame.component_count == 4 else f"with {frame.component_count} components"
        raise UnsupportedFeatureError(f"the color model {model}", "convert the image to RGB")
    if frame.precision == 12 or (frame.is_lossless and frame.precision != 8):
        raise UnsupportedFeatureError(f"{frame.precision}-bit JPEG")
    for factors in zip(*frame.sampling_factors, strict=True):
        if any(factor and max(factors) % factor for factor in factors):
            raise UnsupportedFeatureError("chroma subsampling by a fractional ratio")


def _validate_segments(frame: Frame, segments: Sequence[Segment]) -> None:
    codes = {segment.code for segment in segments}
    if DHP in codes:
        raise UnsupportedFeatureError("hierarchical JPEG")
    if not frame.height and DNL in codes:
        raise UnsupportedFeatureError("a JPEG whose height follows its first scan (DNL)")
    if frame.is_lossless and frame.is_arithmetic:
        raise UnsupportedFeatureError("lossless JPEG with arithmetic coding")
    # An arithmetic decoder continues past the end of its data without a warning.
    if EOI not in codes and (frame.is_arithmetic or not _has_all_scans(frame, segments)):
        raise DamagedFileError("it ends before its last scan does")
    if frame.is_progressive and SOS in codes and all(any(s.body[-3:-2]) for s in segments if s.code == SOS):
        raise UnsupportedFeatureError("a progressive JPEG with no DC scan")


def _is_flushed_buffer(warning: str, segments: Sequence[Segment]) -> bool:
    """Returns whether `warning` is about a few unread bytes before EOI, or in Motion JPEG before a restart marker."""
    match = _UNREAD_BYTES_WARNING.search(warning)
    is_motion_jpeg = all(segment.code != DHT for segment in segments)
    return bool(match and int(match[1]) <= _MAX_UNREAD_BYTE_COUNT and (int(match[2], 16) == EOI or is_motion_jpeg))


def _has_all_scans(frame: Frame, segments: Sequence[Segment]) -> bool:
    """Returns whether the scan headers cover the last bit of every coefficient of every component."""
    covered: set[tuple[int, int]] = set()
    for body in (segment.body for segment in segments if segment.code == SOS and segment.scan_data):
        first, last, approximation = body[-3:] if frame.is_progressive else _SEQUENTIAL_SCAN_PARAMETERS
        if not approximation % 16:
            covered.update((component, index) for component in body[1:-3:2] for index in range(first, last + 1))
    return len(covered) >= frame.component_count * _COEFFICIENT_COUNT


def _remove_surplus_intervals(frame: Frame, segments: list[Segment]) -> list[Segment]:
    """Some sheet-fed scanners reduce the frame's height afterwards, and leave the restart intervals below it."""
    scan_count = sum(segment.code == SOS for segment in segments)
    interval_sizes = [int.from_bytes(segment.body, "big") for segment in segments if segment.code == DRI]
    if scan_count != 1 or frame.is_lossless or not any(interval_sizes[-1:]):
        return segments
    part_count = 2 * math.ceil(frame.mcu_count / interval_sizes[-1]) - 1  # intervals, and the markers between them
    return [
        segment._replace(scan_data=b"".join(_RESTART_MARKER.split(segment.scan_data)[:part_count]))
        for segment in segments
    ]


def _affects_pixels(segment: Segment) -> bool:
    return segment.has_type(JFIF) or segment.has_type(ADOBE) or not (segment.is_metadata or segment.code == EOI)


def _normalize_segment(frame: Frame, segment: Segment) -> Segment:
    """Returns `segment` with standard values in the fields that libjpeg warns about but does not use."""
    if segment.code == SOS and not (frame.is_progressive or frame.is_lossless):
        return segment._replace(body=segment.body[:-3] + _SEQUENTIAL_SCAN_PARAMETERS)
    if segment.has_type(JFIF):
        return JFIF.create_segment(b"\1", segment.body[6:])  # the major version
    if segment.has_type(ADOBE):
        return segment._replace(body=segment.body[:11] + bytes([any(segment.body[11:12])]))  # RGB or YCbCr
    return segment


def _strip_padding(segment: Segment, marker_code: int) -> Segment:
    """Removes the zeros at the end of a scan and, if `marker_code` is a restart marker's, of every interval.

    If the zeros have replaced coded data, the decoder then runs out of data and reports it.
    """

    def strip_zeros(data: bytes) -> bytes:
        stripped = data.rstrip(b"\0")
        return stripped + b"\0" if stripped != data and stripped.endswith(b"\xff") else stripped  # byte stuffing

    is_restart = _RESTART_MARKER.match(bytes([0xFF, marker_code]))
    *parts, last = _RESTART_MARKER.split(segment.scan_data) if is_restart else [segment.scan_data]
    # Coded data may end in a zero byte, and libjpeg reads a few bytes ahead at the end of a scan without a warning.
    return segment._replace(scan_data=b"".join([*map(strip_zeros, parts), last[: len(strip_zeros(last)) + 2]]))
