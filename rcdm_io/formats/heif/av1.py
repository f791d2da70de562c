"""Parses the headers of an AV1 image. Comments name the syntax elements of the AV1 specification, section 5."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from rcdm_io.color.cicp import ColorDescription
from rcdm_io.errors import DamagedFileError
from rcdm_io.formats.heif.bits import BitReader
from rcdm_io.formats.heif.coding import Coding

_SEQUENCE_HEADER, _FRAME_HEADER, _FRAME = 1, 3, 6  # OBU types
_MAX_HEADER_SIZE = 1024
_PER_FRAME = 2  # a tool that each frame header enables or disables
_SRGB_IDENTITY = (1, 13, 0)  # implies full range and 4:4:4
_MAX_TILE_WIDTH, _MAX_TILE_AREA, _MAX_TILE_COUNT = 4096, 4096 * 2304, 64


def parse_coding(data: bytes) -> Coding:
    """Returns the coding of the image whose OBUs are `data`."""
    sequence = None
    for obu_type, reader in _iter_obus(data):
        if obu_type == _SEQUENCE_HEADER:
            sequence = _Sequence.parse(reader)
        elif sequence and obu_type in (_FRAME_HEADER, _FRAME):
            return Coding(sequence.bit_depth, sequence.is_gray, sequence.color, _is_frame_lossless(reader, sequence))
    raise DamagedFileError("its AV1 data has no sequence header and frame")


def _iter_obus(data: bytes) -> Iterator[tuple[int, BitReader]]:
    """Yields the type of each OBU, and a reader for the start of its payload."""
    offset = 0
    while offset < len(data):
        obu_type, has_extension, has_size = data[offset] >> 3 & 15, data[offset] >> 2 & 1, data[offset] >> 1 & 1
        offset += 1 + has_extension
        size = 0 if has_size else len(data)
        for index, byte in enumerate(data[offset : offset + 8 * has_size]):  # LEB128
            size, offset = size | (byte & 127) << 7 * index, offset + 1
            if byte < 128:
                break
        yield obu_type, BitReader(data[offset : offset + min(size, _MAX_HEADER_SIZE)])
        offset += size


@dataclass
class _Sequence:
    is_reduced: bool = False
    has_decoder_model: bool = False
    size_bit_counts: tuple[int, ...] = ()  # of the width and the height
    size: tuple[int, ...] = ()
    frame_id_bit_count: int = 0
    order_hint_bit_count: int = 0
    superblock_size: int = 64
    screen_content_tools: int = _PER_FRAME
    integer_motion_vectors: int = _PER_FRAME
    enables_superres: bool = False
    bit_depth: int = 8
    is_gray: bool = False
    color: ColorDescription = ColorDescription()

    @classmethod
    def parse(cls, reader: BitReader) -> "_Sequence":
        profile, _ = reader.read(3), reader.read()  # still_picture
        sequence = cls(is_reduced=bool(reader.read()))
        if sequence.is_reduced:
            reader.read(5)  # seq_level_idx
        else:
            sequence.has_decoder_model = _skip_operating_points(reader)
        sequence.size_bit_counts = (reader.read(4) + 1, reader.read(4) + 1)
        sequence.size = tuple(reader.read(count) + 1 for count in sequence.size_bit_counts)
        if not sequence.is_reduced and reader.read():  # frame_id_numbers_present_flag
            sequence.frame_id_bit_count = reader.read(4) + reader.read(3) + 3
        sequence.superblock_size = 64 << reader.read()
        reader.read(2)  # intra tools
        if not sequence.is_reduced:
            sequence._parse_inter_tools(reader)
        sequence.enables_superres = bool(reader.read())
        reader.read(2)  # enable_cdef, enable_restoration
        sequence._parse_color_config(reader, profile)
        return sequence

    def _parse_inter_tools(self, reader: BitReader) -> None:
        reader.read(4)  # compound prediction, warped motion and dual filter
        if has_order_hint := reader.read():
            reader.read(2)  # enable_jnt_comp, enable_ref_frame_mvs
        self.screen_content_tools = _PER_FRAME if reader.read() else reader.read()
        if self.screen_content_tools:
            self.integer_motion_vectors = _PER_FRAME if reader.read() else reader.read()
        if has_order_hint:
            self.order_hint_bit_count = reader.read(3) + 1

    def _parse_color_config(self, reader: BitReader, profile: int) -> None:
        if reader.read():  # high_bitdepth
            self.bit_depth = 12 if profile == 2 and reader.read() else 10
        self.is_gray = profile != 1 and bool(reader.read())
        color = ColorDescription(reader.read(8), reader.read(8), reader.read(8)) if reader.read() else self.color
        is_implied = color[:3] == _SRGB_IDENTITY and not self.is_gray
        self.color = color._replace(is_full_range=is_implied or bool(reader.read()))


def _skip_operating_points(reader: BitReader) -> bool:
    """Returns decoder_model_info_present_flag."""
    delay_bit_count = 0
    if reader.read():  # timing_info_present_flag
        reader.read(64)
        reader.skip_golombs(reader.read())  # equal_picture_interval
        if reader.read():  # decoder_model_info_present_flag
            delay_bit_count, _ = reader.read(5) + 1, reader.read(42)
    has_display_delay = reader.read()
    for _ in range(reader.read(5) + 1):
        reader.read(12)  # operating_point_idc
        if reader.read(5) > 7:  # seq_level_idx
            reader.read()  # seq_tier
        if delay_bit_count and reader.read():
            reader.read(2 * delay_bit_count + 1)  # operating_parameters_info
        if has_display_delay and reader.read():
            reader.read(4)
    return bool(delay_bit_count)


def _is_frame_lossless(reader: BitReader, sequence: _Sequence) -> bool:
    """Returns whether the header is that of a shown key frame with a quantizer index of 0."""
    # show_existing_frame, frame_type and show_frame. A decoder model belongs to video, and is not parsed.
    if not sequence.is_reduced and (reader.read(4) != 0b0001 or sequence.has_decoder_model):
        return False
    disables_cdf_update = reader.read()
    has_screen_tools = reader.read() if sequence.screen_content_tools == _PER_FRAME else sequence.screen_content_tools
    if has_screen_tools and sequence.integer_motion_vectors == _PER_FRAME:
        reader.read()  # force_integer_mv
    reader.read(sequence.frame_id_bit_count)
    overrides_size = not sequence.is_reduced and reader.read()
    reader.read(sequence.order_hint_bit_count)
    size = [reader.read(count) + 1 for count in sequence.size_bit_counts] if overrides_size else sequence.size
    if sequence.enables_superres and reader.read():
        return False
    if reader.read():  # render_and_frame_size_different
        reader.read(32)
    if has_screen_tools:
        reader.read()  # allow_intrabc
    if not (sequence.is_reduced or disables_cdf_update):
        reader.read()  # disable_frame_end_update_cdf
    column_count, row_count = (math.ceil(length / sequence.superblock_size) for length in size)
    _skip_tile_info(reader, column_count, row_count, sequence.superblock_size)
    return reader.read(8) == 0  # base_q_idx


def _skip_tile_info(reader: BitReader, column_count: int, row_count: int, superblock_size: int) -> None:
    """`column_count` and `row_count` are the size of the frame in superblocks."""

    def compute_log2(count: int, unit: int = 1) -> int:
        return (math.ceil(count / unit) - 1).bit_length()

    def read_uniform_log2(log2: int, count: int) -> int:
        while log2 < compute_log2(min(count, _MAX_TILE_COUNT)) and reader.read():
            log2 += 1
        return log2

    def read_sizes(count: int, max_size: int) -> list[int]:
        sizes: list[int] = []
        while (limit := min(count - sum(sizes), max_size)) > 0:  # each is a non-symmetric code, ns(limit)
            value, threshold = reader.read(limit.bit_length() - 1), (1 << limit.bit_length()) - limit
            sizes.append(1 + (value if value < threshold else 2 * value - threshold + reader.read()))
        return sizes

    max_width, area = _MAX_TILE_WIDTH // superblock_size, column_count * row_count
    min_column_log2 = compute_log2(column_count, max_width)
    min_log2 = max(min_column_log2, compute_log2(area, _MAX_TILE_AREA // superblock_size**2))
    if reader.read():  # uniform_tile_spacing_flag
        column_log2 = read_uniform_log2(min_column_log2, column_count)
        row_log2 = read_uniform_log2(max(min_log2 - column_log2, 0), row_count)
    else:
        widths = read_sizes(column_count, max_width)
        heights = read_sizes(row_count, max((area >> min_log2 + 1 if min_log2 else area) // max(widths), 1))
        column_log2, row_log2 = compute_log2(len(widths)), compute_log2(len(heights))
    if column_log2 or row_log2:
        reader.read(column_log2 + row_log2 + 2)  # context_update_tile_id, tile_size_bytes_minus_1
