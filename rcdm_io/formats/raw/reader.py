"""From any raw file to its sensor data and its description."""

from dataclasses import replace

from rcdm_core.errors import RCDMError
from rcdm_core.mosaic import find_pattern_offset
from rcdm_io.formats.raw import color
from rcdm_io.formats.raw.clipping import find_clipping_level
from rcdm_io.formats.raw.description import Description
from rcdm_io.formats.raw.directories import get_bytes, with_bytes, with_values
from rcdm_io.formats.raw.dng_reader import read_dng
from rcdm_io.formats.raw.vendor_reader import read_vendor_raw
from rcdm_io.metadata.exif import parse_directory
from rcdm_io.metadata.tags import FieldType
from rcdm_io.sensor_data import SensorData


def read_raw(content: bytes) -> tuple[SensorData, Description]:
    """Returns the samples of the raw file `content` with their true levels, and its tags for a linear DNG."""
    is_dng = get_bytes(parse_directory(content), "DNGVersion")
    data, description = read_dng(content) if is_dng else read_vendor_raw(content)
    if data.pattern is not None:
        find_pattern_offset(data.pattern)  # refuses an unknown pattern before any work
    if not data.white_level > (black_level := float(data.black_level.max())):
        raise RCDMError(f"the white level {data.white_level:g} is not above the black level {black_level:g}")
    data = replace(data, white_level=find_clipping_level(data.samples, data.pattern, black_level, data.white_level))
    if data.color_count == 1:
        return data, description

    color.compute_camera_to_srgb(description.root)  # refuses a missing matrix
    neutral = color.compute_neutral(description.root)
    if not get_bytes(description.root, "AsShotNeutral"):  # LibRaw ignores AsShotWhiteXY, and DNG allows only one
        root = with_bytes(description.root, FieldType.RATIONAL, AsShotWhiteXY=b"")
        description.root = with_values(root, FieldType.RATIONAL, AsShotNeutral=neutral)
    return replace(data, white_balance=1 / neutral), description
