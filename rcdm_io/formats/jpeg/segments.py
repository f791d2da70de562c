"""The marker segments of a JPEG (ITU-T T.81, Annex B)."""

import math
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from rcdm_io.errors import DamagedFileError, UnsupportedFeatureError

# Marker codes, from Table B.1.
APP0, APP1, APP2, APP11, APP13, APP14, APP15 = 0xE0, 0xE1, 0xE2, 0xEB, 0xED, 0xEE, 0xEF
DHT, EOI, SOS, DQT, DNL, DRI, DHP, COM = 0xC4, 0xD9, 0xDA, 0xDB, 0xDC, 0xDD, 0xDE, 0xFE
SOF_CODES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
SOI_MARKER, EOI_MARKER = b"\xff\xd8", b"\xff\xd9"
HEADER_SIZE = 4

_JPEG_LS_FRAME = 0xF7
_MAX_BODY_SIZE = 65533
_MARKER_PATTERN = re.compile(rb"\xff[^\0\1\xd0-\xd8\xff]")


class Segment(NamedTuple):
    code: int
    body: bytes
    offset: int = 0  # of the body in the source file
    scan_data: bytes = b""  # the entropy-coded data after SOS, with its restart markers

    def __bytes__(self) -> bytes:
        if self.code == EOI:
            return EOI_MARKER
        return struct.pack(">BBH", 0xFF, self.code, len(self.body) + 2) + self.body + self.scan_data

    @property
    def size(self) -> int:
        return HEADER_SIZE + len(self.body) + len(self.scan_data)

    @property
    def is_metadata(self) -> bool:
        return APP0 <= self.code <= APP15 or self.code == COM

    def has_type(self, segment_type: "SegmentType") -> bool:
        """Returns whether the segment has the code and the identifier of `segment_type`."""
        return self.code == segment_type.code and self.body.startswith(segment_type.identifier)


class SegmentType(NamedTuple):
    code: int
    identifier: bytes  # the first bytes of the body

    @property
    def max_payload_size(self) -> int:
        return _MAX_BODY_SIZE - len(self.identifier)

    def create_segment(self, *payload: bytes) -> Segment:
        """Returns a segment of this type whose identifier is followed by the parts of `payload`."""
        return Segment(self.code, b"".join([self.identifier, *payload]))


JFIF = SegmentType(APP0, b"JFIF\0")
ADOBE = SegmentType(APP14, b"Adobe")


class Frame(NamedTuple):
    code: int
    precision: int
    height: int
    width: int
    component_ids: bytes
    sampling_factors: list[tuple[int, int]]  # horizontal and vertical, of each component

    @classmethod
    def parse(cls, segment: Segment) -> "Frame":
        """Returns the frame header in the SOF `segment`."""
        body = segment.body
        if len(body) < 9 or len(body) != 6 + 3 * body[5]:
            raise DamagedFileError("its frame header has the wrong length")
        precision, height, width = struct.unpack_from(">BHH", body)
        factors = [divmod(value, 16) for value in body[7::3]]
        return cls(segment.code, precision, height, width, body[6::3], factors)

    @property
    def component_count(self) -> int:
        return len(self.component_ids)

    @property
    def mcu_count(self) -> int:
        """The number of minimum coded units in a scan of all components."""
        horizontal, vertical = (
            map(max, zip(*self.sampling_factors, strict=True)) if self.component_count > 1 else (1, 1)
        )
        return math.ceil(self.width / (8 * horizontal)) * math.ceil(self.height / (8 * vertical))

    @property
    def is_progressive(self) -> bool:
        return self.code & 3 == 2

    @property
    def is_lossless(self) -> bool:
        return self.code & 3 == 3

    @property
    def is_arithmetic(self) -> bool:
        return bool(self.code & 8)


def iter_segments(content: bytes) -> Iterator[Segment]:
    """Yields the segments of the JPEG `content` up to and including EOI, skipping extraneous bytes between them."""
    match = _MARKER_PATTERN.search(content, len(SOI_MARKER))
    while match:
        code, start = match[0][1], match.end()
        if code == EOI:
            yield Segment(EOI, b"", start)
            return
        end = start + max(2, int.from_bytes(content[start : start + 2], "big"))
        match = _MARKER_PATTERN.search(content, end)
        scan_data = content[end : match.start() if match else None] if code == SOS else b""
        yield Segment(code, content[start + 2 : end], start + 2, scan_data)


def parse_frame(content: bytes) -> Frame:
    """Returns the first frame header of the JPEG `content`, or raises `DamagedFileError`."""
    for segment in iter_segments(content):
        if segment.code in SOF_CODES:
            return Frame.parse(segment)
        if segment.code == _JPEG_LS_FRAME:
            raise UnsupportedFeatureError("JPEG-LS")
    raise DamagedFileError("it has no frame header")
