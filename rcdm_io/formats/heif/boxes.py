"""The boxes of the ISO base media file format (ISO/IEC 14496-12)."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

from rcdm_io.errors import DamagedFileError


def pack_box(box_type: bytes, *parts: bytes) -> bytes:
    """Returns a box of `box_type` whose body is the concatenation of `parts`."""
    return b"".join([struct.pack(">I4s", 8 + sum(map(len, parts)), box_type), *parts])


def iter_boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields the type and the body of each top-level box in `data`."""
    offset = 0
    while offset + 8 <= len(data):
        (size, box_type), header_size = struct.unpack_from(">I4s", data, offset), 8
        if size == 1:
            (size,), header_size = struct.unpack_from(">Q", data, offset + 8), 16
        end = offset + max(size, header_size) if size else len(data)
        yield box_type, data[offset + header_size : end]
        offset = end


def read_through_box(file: BinaryIO, box_type: bytes) -> bytes:
    """Returns the content of `file` up to the end of the first top-level box of `box_type`, or else all of it."""
    file_size, end = file.seek(0, io.SEEK_END), 0
    while file.seek(end) < file_size:
        size, actual_type, large_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        end = min(file_size, end + ((large_size if size == 1 else size) or file_size))
        if actual_type == box_type:
            break
    file.seek(0)
    return file.read(end)


class FullBoxReader(io.BytesIO):
    """Reads the body of a box that starts with a version and flags."""

    def __init__(self, body: bytes) -> None:
        super().__init__(body)
        self.version, self.flags = self.read_uint(1), self.read_uint(3)

    def read_uint(self, size: int) -> int:
        """Returns the next big-endian integer of `size` bytes."""
        if len(data := self.read(size)) < size:
            raise DamagedFileError("a box ends early")
        return int.from_bytes(data, "big")

    def read_versioned_uint(self, wide_version: int) -> int:
        """Returns the next integer, which has 4 bytes from `wide_version` on, and 2 before."""
        return self.read_uint(4 if self.version >= wide_version else 2)
