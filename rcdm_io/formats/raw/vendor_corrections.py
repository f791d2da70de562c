"""Translates the corrections that vendors store outside the MakerNote to DNG tags."""

import math
import struct

import numpy as np
from numpy.typing import NDArray

from rcdm_io.formats.raw.description import Description, compute_crop
from rcdm_io.formats.raw.directories import get_codes, get_values, with_bytes, with_values
from rcdm_io.formats.raw.opcodes import Warp, pack_opcodes
from rcdm_io.formats.raw.vendor_metadata import CR3_SIGNATURE, PANASONIC_SIGNATURE
from rcdm_io.metadata.exif import parse_directory
from rcdm_io.metadata.tags import FieldType

_PANASONIC_DISTORTION, _PANASONIC_CHROMATIC_ABERRATION = 0x119, 0x11B
_FUJI_DIRECTORY, _FUJI_DISTORTION, _FUJI_CHROMATIC_ABERRATION, _FUJI_VIGNETTING = 0xF000, 0xF00B, 0xF00F, 0xF010
_FUJI_EXPOSURE_BIAS = 0x9650
# Each of Sony's three parameter tags follows the tag that says whether it is enabled.
_SONY_LENS_TAGS = {
    code - offset
    for code in get_codes("VignettingCorrParams ChromaticAberrationCorrParams DistortionCorrParams")
    for offset in (0, 1)
}
_RADII = np.linspace(0.02, 1, 50)  # as fractions of half the crop's diagonal


def _add_warp(description: Description, corrected_radii: NDArray, size: tuple[int, int]) -> None:
    """Adds the WarpRectilinear that moves `_RADII` to `corrected_radii`, in a frame of `size`, width first."""
    rows, columns = compute_crop(description.frame, *size[::-1])
    crop_size = np.array([columns.stop - columns.start, rows.stop - rows.start])
    center = [columns.start, rows.start] + crop_size / 2
    # DNG's unit of radius is the distance to the farthest corner of the uncropped frame.
    unit = np.hypot(*np.maximum(center, size - center)) / np.hypot(*crop_size / 2)
    is_visible = corrected_radii <= 1.02
    powers = (corrected_radii[is_visible, None] / unit) ** [1, 3, 5, 7]
    radial = np.linalg.lstsq(powers, _RADII[is_visible] / unit)[0]
    warp = Warp(np.append(radial, [0, 0])[None], tuple(center / size))
    description.frame = with_bytes(description.frame, FieldType.UNDEFINED, OpcodeList3=pack_opcodes([warp.to_opcode()]))


def _add_panasonic(description: Description, content: bytes, size: tuple[int, int]) -> None:
    tags = parse_directory(content).tags
    if _PANASONIC_CHROMATIC_ABERRATION in tags:
        description.dropped_metadata.append("its chromatic aberration data")
    if (tag := tags.get(_PANASONIC_DISTORTION)) and len(tag.data) == 32:
        words = np.frombuffer(tag.data, "<i2")
        if words[7] & 0xF == 1:  # the correction is enabled
            scale, cubic, quintic, septic = words[[5, 8, 4, 11]] / 2**15
            distortion = cubic * _RADII**3 + quintic * _RADII**5 + septic * _RADII**7
            _add_warp(description, _RADII + distortion / (1 + scale), size)


def _read_fuji_exposure_bias(content: bytes) -> float:
    """Returns the exposure bias in EV, from the list of records that the header points to."""
    (offset,) = struct.unpack_from(">I", content, 92)
    (record_count,), offset = struct.unpack_from(">I", content, offset), offset + 4
    for _ in range(record_count):
        code, size = struct.unpack_from(">HH", content, offset)
        if code == _FUJI_EXPOSURE_BIAS:
            numerator, denominator = struct.unpack_from(">hh", content, offset + 4)
            return numerator / denominator if denominator else 0
        offset += 4 + size
    return 0


def _add_fuji(description: Description, content: bytes, size: tuple[int, int]) -> None:
    # The bias is a fixed fraction of a stop, plus the whole stops by which DR200 and DR400 underexpose.
    if (stops := math.floor(-_read_fuji_exposure_bias(content))) > 0:
        description.root = with_values(description.root, FieldType.SRATIONAL, BaselineExposure=stops)
    (start,) = struct.unpack_from(">I", content, 100)
    header = content[start : start + 2**16]
    offsets = parse_directory(header).get_numbers(_FUJI_DIRECTORY)
    directory = parse_directory(header, offsets[0] if offsets else 0)
    if directory.tags.keys() & {_FUJI_CHROMATIC_ABERRATION, _FUJI_VIGNETTING}:
        description.dropped_metadata.append("its vignetting and chromatic aberration data")
    knots, percentages = get_values(directory, _FUJI_DISTORTION)[1:].reshape(2, -1)
    if percentages.any():
        corrected_radii = _RADII / (1 + np.interp(_RADII, [0, *knots], [0, *percentages]) / 100)
        # The camera scales the corrected frame until it has no empty border.
        is_on_border = min(size) / np.hypot(*size) <= _RADII
        _add_warp(description, corrected_radii / (corrected_radii / _RADII)[is_on_border].min(), size)


def _add_sony(description: Description, content: bytes) -> None:
    """Editors read these tags from a DNG as they do from an ARW file, so they are copied."""
    for offset in get_values(parse_directory(content), "SubIFDs")[:1]:
        tags = parse_directory(content, int(offset)).tags
        description.frame.tags.update({code: tags[code] for code in tags.keys() & _SONY_LENS_TAGS})


def add_vendor_corrections(description: Description, content: bytes, make: str, size: tuple[int, int]) -> None:
    """Adds a raw file's lens data and exposure bias to `description`, and names the data that DNG cannot hold.

    Args:
        description: Modified in place. It already has the crop.
        content: The raw file.
        make: Its Make tag, in upper case.
        size: The width and height of the uncropped frame.
    """
    if content.startswith(PANASONIC_SIGNATURE):
        _add_panasonic(description, content, size)
    elif content.startswith(b"FUJIFILM"):
        _add_fuji(description, content, size)
    elif content[4:12] == CR3_SIGNATURE:
        description.dropped_metadata.append("its CTMD track, with Canon's color and lens data")
    elif make.startswith("SONY"):
        _add_sony(description, content)
