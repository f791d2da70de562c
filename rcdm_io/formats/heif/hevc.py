"""Parses the parameter sets of an HEVC image. Comments name the syntax elements of ITU-T H.265, section 7.3."""

import io

from rcdm_io.color.cicp import ColorDescription
from rcdm_io.formats.heif.bits import BitReader
from rcdm_io.formats.heif.coding import Coding

_SPS, _PPS = 33, 34  # NAL unit types
_CHROMA_FORMAT_OFFSET, _BIT_DEPTH_OFFSET, _ARRAYS_OFFSET = 16, 17, 22  # in `hvcC`
_PROFILE_BIT_COUNT, _LEVEL_BIT_COUNT = 88, 8
_EXTENDED_ASPECT_RATIO = 255


def parse_coding(configuration: bytes) -> Coding:
    """Returns the coding of the image whose `hvcC` property is `configuration`."""
    parameter_sets = _read_parameter_sets(configuration)
    return Coding(
        bit_depth=8 + (configuration[_BIT_DEPTH_OFFSET] & 7),
        is_gray=not configuration[_CHROMA_FORMAT_OFFSET] & 3,
        color=_parse_color(parameter_sets[_SPS]) if _SPS in parameter_sets else ColorDescription(),
        is_lossless=_PPS in parameter_sets and _bypasses_quantization(parameter_sets[_PPS]),
    )


def _read_parameter_sets(configuration: bytes) -> dict[int, BitReader]:
    """Returns the payload of the first NAL unit of each type."""
    stream, parameter_sets = io.BytesIO(configuration[_ARRAYS_OFFSET:]), {}

    def read_uint(size: int) -> int:
        return int.from_bytes(stream.read(size), "big")

    for _ in range(read_uint(1)):
        unit_type = read_uint(1) & 63
        if units := [stream.read(read_uint(2)) for _ in range(read_uint(2))]:
            parameter_sets[unit_type] = BitReader(units[0][2:].replace(b"\0\0\3", b"\0\0"))
    return parameter_sets


def _bypasses_quantization(pps: BitReader) -> bool:
    pps.skip_golombs(2)  # IDs
    pps.read(7)
    pps.skip_golombs(3)  # reference counts, init_qp_minus26
    pps.read(2)
    pps.skip_golombs(pps.read() + 2)  # diff_cu_qp_delta_depth, chroma offsets
    pps.read(3)
    return bool(pps.read())  # transquant_bypass_enabled_flag


def _parse_color(sps: BitReader) -> ColorDescription:
    _skip_to_vui(sps)
    if not sps.read():  # vui_parameters_present_flag
        return ColorDescription()
    if sps.read() and sps.read(8) == _EXTENDED_ASPECT_RATIO:
        sps.read(32)
    sps.read(sps.read())  # overscan
    if not sps.read():  # video_signal_type_present_flag
        return ColorDescription()
    _, is_full_range = sps.read(3), bool(sps.read())  # video_format
    color = ColorDescription(sps.read(8), sps.read(8), sps.read(8)) if sps.read() else ColorDescription()
    return color._replace(is_full_range=is_full_range)


def _skip_to_vui(sps: BitReader) -> None:
    _, sublayer_count, _ = sps.read(4), sps.read(3), sps.read()
    sps.read(_PROFILE_BIT_COUNT + _LEVEL_BIT_COUNT)
    sublayer_bit_count = sum(
        _PROFILE_BIT_COUNT * sps.read() + _LEVEL_BIT_COUNT * sps.read() for _ in range(sublayer_count)
    )
    sps.read(2 * (8 - sublayer_count) + sublayer_bit_count if sublayer_count else 0)
    sps.read_golomb()  # sps_seq_parameter_set_id
    if sps.read_golomb() == 3:  # chroma_format_idc
        sps.read()
    sps.skip_golombs(2)  # size
    sps.skip_golombs(4 * sps.read() + 2)  # conformance window, bit depths
    order_bit_count = sps.read_golomb() + 4
    sps.skip_golombs(3 * (sublayer_count + 1 if sps.read() else 1) + 6)  # buffering, block sizes
    if sps.read() and sps.read():  # sps_scaling_list_data_present_flag
        for size_id, matrix_count in enumerate((6, 6, 6, 2)):
            for _ in range(matrix_count):
                sps.skip_golombs((16, 64, 65, 65)[size_id] if sps.read() else 1)
    sps.read(2)
    if sps.read():  # pcm_enabled_flag
        sps.read(8)
        sps.skip_golombs(2)
        sps.read()
    _skip_short_term_reference_sets(sps)
    if sps.read():  # long_term_ref_pics_present_flag
        sps.read(sps.read_golomb() * (order_bit_count + 1))
    sps.read(2)


def _skip_short_term_reference_sets(sps: BitReader) -> None:
    picture_count = 0
    for index in range(sps.read_golomb()):
        if index and sps.read():  # inter_ref_pic_set_prediction_flag
            sps.read()
            sps.read_golomb()
            picture_count = sum(sps.read() or sps.read() for _ in range(picture_count + 1))
        else:
            picture_count = sps.read_golomb() + sps.read_golomb()
            for _ in range(picture_count):
                sps.read_golomb()
                sps.read()
