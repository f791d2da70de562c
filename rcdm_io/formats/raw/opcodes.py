"""The opcode lists of DNG, which hold lens corrections and defect lists. They are big-endian in every file."""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rcdm_io.sensor_data import GainAxis, GainMap

_HEADER = struct.Struct(">I4sII")  # the ID, the DNG version, flags, and the size of the parameters
_GAIN_MAP_HEADER = struct.Struct(">10I4dI")
_OPTIONAL_FLAG = 1


class OpcodeId(IntEnum):
    WarpRectilinear = 1
    WarpFisheye = 2
    FixVignetteRadial = 3
    FixBadPixelsConstant = 4
    FixBadPixelsList = 5
    TrimBounds = 6
    MapTable = 7
    MapPolynomial = 8
    GainMap = 9
    DeltaPerRow = 10
    DeltaPerColumn = 11
    ScalePerRow = 12
    ScalePerColumn = 13
    WarpRectilinear2 = 14


class Opcode(NamedTuple):
    id: int
    parameters: bytes
    flags: int = _OPTIONAL_FLAG
    version: bytes = b"\1\3\0\0"

    @property
    def name(self) -> str:
        return next((known.name for known in OpcodeId if known == self.id), f"number {self.id}")

    @property
    def is_optional(self) -> bool:
        return bool(self.flags & _OPTIONAL_FLAG)


class Warp(NamedTuple):
    """The parameters of WarpRectilinear, which maps each corrected position to a stored one."""

    coefficients: NDArray[np.float64]  # (1 or 3, 6): for each plane, four radial and two tangential ones
    center: tuple[float, float]  # x and y, as fractions of the frame

    @classmethod
    def parse(cls, parameters: bytes) -> "Warp":
        values = np.frombuffer(parameters, ">f8", offset=4).astype(np.float64)
        return cls(values[:-2].reshape(-1, 6), (float(values[-2]), float(values[-1])))

    def to_opcode(self) -> Opcode:
        values = np.append(self.coefficients, self.center).astype(">f8")
        return Opcode(OpcodeId.WarpRectilinear, struct.pack(">I", len(self.coefficients)) + values.tobytes())


def parse_opcodes(data: bytes) -> list[Opcode]:
    """Returns the opcodes in the `data` of an OpcodeList tag, which may be empty."""
    opcodes, offset = [], 4
    for _ in range(int.from_bytes(data[:4], "big")):
        opcode_id, version, flags, size = _HEADER.unpack_from(data, offset)
        offset += _HEADER.size + size
        opcodes.append(Opcode(opcode_id, data[offset - size : offset], flags, version))
    return opcodes


def pack_opcodes(opcodes: Sequence[Opcode]) -> bytes:
    """Returns the data of an OpcodeList tag, which is empty if there are no `opcodes`."""
    parts = [
        _HEADER.pack(each.id, each.version, each.flags, len(each.parameters)) + each.parameters for each in opcodes
    ]
    return struct.pack(">I", len(parts)) + b"".join(parts) if parts else b""


def parse_gain_map(parameters: bytes, height: int, width: int) -> GainMap:
    """Returns the map in the `parameters` of a GainMap opcode, for a frame of `height` × `width`."""
    top, left, bottom, right, first_channel, channel_count, row_step, column_step, *grid = _GAIN_MAP_HEADER.unpack_from(
        parameters
    )
    row_count, column_count, row_spacing, column_spacing, row_origin, column_origin, map_channel_count = grid
    gains = np.frombuffer(parameters, ">f4", offset=_GAIN_MAP_HEADER.size).astype(np.float32)
    if not np.isfinite(gains).all():
        raise ValueError("a gain map holds NaN or infinity")
    if bottom <= top or right <= left:  # an empty area means the whole frame
        top, left, bottom, right = 0, 0, height, width
    return GainMap(
        gains.reshape(row_count, column_count, map_channel_count).transpose(2, 0, 1),
        GainAxis(range(top, min(bottom, height), row_step), row_origin * height, row_spacing * height or 1),
        GainAxis(range(left, min(right, width), column_step), column_origin * width, column_spacing * width or 1),
        range(first_channel, first_channel + channel_count),
    )


def repair_bad_pixels(mosaic: NDArray, opcode: Opcode) -> None:
    """Applies FixBadPixelsConstant or FixBadPixelsList to an (h, w) Bayer `mosaic`, in place.

    Each bad sample becomes the mean of the good ones that are two pixels away.
    """
    numbers = np.frombuffer(opcode.parameters, ">u4").astype(np.int64)
    if opcode.id == OpcodeId.FixBadPixelsConstant:
        is_bad = mosaic == numbers[0]
    else:
        points, rectangles = np.split(numbers[3:], [2 * numbers[1]])
        is_bad = np.zeros(mosaic.shape, bool)
        is_bad[points[::2], points[1::2]] = True
        for top, left, bottom, right in rectangles.reshape(-1, 4):
            is_bad[top:bottom, left:right] = True
    rows, columns = np.nonzero(is_bad)
    neighbor_rows, neighbor_columns = (
        np.where((moved >= 0) & (moved < size), moved, indices)
        for indices, offsets, size in zip((rows, columns), ([-2, 2, 0, 0], [0, 0, -2, 2]), mosaic.shape, strict=True)
        for moved in [indices + np.array(offsets)[:, None]]
    )
    is_good = ~is_bad[neighbor_rows, neighbor_columns]
    sums = mosaic[neighbor_rows, neighbor_columns].sum(0, np.float64, where=is_good)
    mosaic[rows, columns] = np.where(is_good.any(0), sums / is_good.sum(0).clip(min=1), mosaic[rows, columns])
