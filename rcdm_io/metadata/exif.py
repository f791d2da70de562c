"""EXIF directories (IFDs), with each value kept as the bytes that the camera wrote.

Other libraries decode and re-serialize values, which alters text and breaks every MakerNote with absolute offsets.
"""

import struct
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Literal, NamedTuple

from rcdm_io.metadata.tags import STRUCT_FORMATS, FieldType, TagCode
from rcdm_io.orientation import get_transform

HEADER = b"Exif\0\0"
MAX_BLOCK_SIZE = 2**24
THUMBNAIL_DESCRIPTION = "its EXIF thumbnail"

_POINTER_TAGS = {TagCode.EXIF_IFD, TagCode.GPS_IFD, TagCode.INTEROPERABILITY_IFD}
_RELOCATABLE_MAKER_NOTES = (b"Nikon\0\2", b"OLYMPUS\0", b"OM SYSTEM\0", b"FUJIFILM", b"Apple iOS\0", b"PENTAX \0")
_MAX_NESTING_DEPTH = 3
_INCH, _CENTIMETER = 2, 3  # values of ResolutionUnit


class Tag(NamedTuple):
    field_type: int
    data: bytes
    offset: int = 0  # of the data in the source


@dataclass(frozen=True)
class Exif:
    """A directory and its child directories, each keyed by tag code."""

    byte_order: str = "<"
    tags: dict[int, Tag] = field(default_factory=dict)
    children: dict[int, "Exif"] = field(default_factory=dict)
    block: bytes | None = None  # the source bytes, while the directory is unmodified
    has_thumbnail: bool = False  # in the source bytes, which are its only copy

    def __bool__(self) -> bool:
        return bool(self.tags or self.children or self.block)

    @classmethod
    def from_block(cls, block: bytes) -> "Exif":
        """Parses the EXIF `block` of a JPEG, PNG, WebP or HEIF file. A damaged one has no tags, but keeps its bytes."""
        block = block.removeprefix(HEADER)
        return replace(parse_directory(block), block=block, has_thumbnail=_has_thumbnail(block))

    def get_numbers(self, code: int) -> tuple[int, ...]:
        """Returns the values of tag `code`, with two for each rational, or none if the tag is absent."""
        tag = self.tags.get(code, Tag(FieldType.BYTE, b""))
        return sum(struct.iter_unpack(self.byte_order + STRUCT_FORMATS[tag.field_type], tag.data), ())

    def get_child(self, code: int) -> "Exif":
        """Returns the directory that tag `code` points to, or an empty one."""
        return self.children.get(code, Exif(self.byte_order))

    def with_numbers(self, code: int, field_type: int, *numbers: int) -> "Exif":
        """Returns a directory in which tag `code` holds `numbers` as `field_type`."""
        tag = Tag(field_type, struct.pack(f"{self.byte_order}{len(numbers)}{STRUCT_FORMATS[field_type][0]}", *numbers))
        return self if self.get_numbers(code) == numbers else replace(self, tags=self.tags | {code: tag}, block=None)

    def with_child(self, code: int, child: "Exif") -> "Exif":
        """Returns a directory in which tag `code` points to `child`, unless `child` is empty."""
        return replace(self, children=self.children | {code: child}, block=None) if child else self

    def without_tags(self, *codes: int) -> "Exif":
        """Returns a directory with the tags `codes` removed at every level."""
        tags = {code: tag for code, tag in self.tags.items() if code not in codes}
        children = {code: child.without_tags(*codes) for code, child in self.children.items() if code not in codes}
        return replace(self, tags=tags, children=children, block=None)

    @property
    def orientation(self) -> int:
        return (self.get_numbers(TagCode.ORIENTATION) or (1,))[0]

    def with_orientation(self, orientation: int) -> "Exif":
        """Returns a directory with the given EXIF `orientation`."""
        if orientation == self.orientation:
            return self
        directory = self.with_numbers(TagCode.ORIENTATION, FieldType.SHORT, orientation)
        old, new = self.tags.get(TagCode.ORIENTATION), directory.tags[TagCode.ORIENTATION]
        if self.block and old and (old.field_type, len(old.data)) == (new.field_type, len(new.data)):
            return Exif.from_block(self.block[: old.offset] + new.data + self.block[old.offset + len(new.data) :])
        return directory

    def with_orientation_applied(self) -> "Exif":
        """Returns the directory for pixels that have been rotated and flipped as its orientation says."""
        directory = self.with_numbers(TagCode.ORIENTATION, FieldType.SHORT, 1)
        if not get_transform(self.orientation).quarter_turns % 2:
            return directory
        camera = self.get_child(TagCode.EXIF_IFD)._swap_tags(TagCode.PIXEL_X_DIMENSION, TagCode.PIXEL_Y_DIMENSION)
        directory = directory._swap_tags(TagCode.X_RESOLUTION, TagCode.Y_RESOLUTION)
        return directory.with_child(TagCode.EXIF_IFD, camera)

    def _swap_tags(self, first: int, second: int) -> "Exif":
        codes = {first: second, second: first}
        return replace(self, tags={codes.get(code, code): tag for code, tag in self.tags.items()}, block=None)

    @property
    def declares_adobe_rgb(self) -> bool:
        """Whether the file is a DCF option file, which is how cameras declare Adobe RGB without a profile."""
        interoperability = self.get_child(TagCode.EXIF_IFD).get_child(TagCode.INTEROPERABILITY_IFD)
        index = interoperability.tags.get(TagCode.INTEROPERABILITY_INDEX)
        return index is not None and index.data.startswith(b"R03")

    @property
    def dpi(self) -> tuple[float, float] | None:
        units_per_inch = {(): 1, (_INCH,): 1, (_CENTIMETER,): 2.54}.get(self.get_numbers(TagCode.RESOLUTION_UNIT))
        rationals = self.get_numbers(TagCode.X_RESOLUTION) + self.get_numbers(TagCode.Y_RESOLUTION)
        if not units_per_inch or len(rationals) != 4 or not min(rationals) > 0:
            return None
        x, x_denominator, y, y_denominator = rationals
        return units_per_inch * x / x_denominator, units_per_inch * y / y_denominator

    def with_default_dpi(self, dpi: tuple[float, float] | None) -> "Exif":
        """Returns a directory with the resolution `dpi`, unless this one already has a resolution."""
        if self.dpi or not dpi:
            return self
        x, y = (Fraction(value).limit_denominator(10).as_integer_ratio() for value in dpi)
        return (
            self.with_numbers(TagCode.X_RESOLUTION, FieldType.RATIONAL, *x)
            .with_numbers(TagCode.Y_RESOLUTION, FieldType.RATIONAL, *y)
            .with_numbers(TagCode.RESOLUTION_UNIT, FieldType.SHORT, _INCH)
        )

    def serialize(self, max_size: int = MAX_BLOCK_SIZE) -> tuple[bytes, list[str]]:
        """Returns a block of at most `max_size` bytes, and descriptions of the tags that were dropped to fit."""
        if self.block is not None and len(self.block) <= max_size:
            return self.block, []
        writer = DirectoryWriter(self)
        root_offset = writer.write_directory(self)
        if len(writer.data) <= max_size:
            signature = b"II*\0" if self.byte_order == "<" else b"MM\0*"
            block = signature + struct.pack(f"{self.byte_order}I", root_offset) + writer.data[writer.header_size :]
            return block, [THUMBNAIL_DESCRIPTION] if self.has_thumbnail else []
        tags = self.tags | self.get_child(TagCode.EXIF_IFD).tags
        code = TagCode.MAKER_NOTE if TagCode.MAKER_NOTE in tags else max(tags, key=lambda code: len(tags[code].data))
        block, dropped = self.without_tags(code).serialize(max_size)
        return block, ["its MakerNote" if code == TagCode.MAKER_NOTE else f"its EXIF tag {code}", *dropped]


class _Layout(NamedTuple):
    """The binary layout of a directory's fields."""

    entry_count: struct.Struct
    entry: struct.Struct
    offset: struct.Struct


def _get_layout(byte_order: str, is_bigtiff: bool) -> _Layout:
    formats = ("Q", "HHQ8s", "Q") if is_bigtiff else ("H", "HHI4s", "I")
    return _Layout(*(struct.Struct(byte_order + format) for format in formats))


def parse_directory(content: bytes, offset: int | None = None, nesting_depth: int = 0) -> Exif:
    """Parses a directory and its children, skipping entries that point outside `content`.

    Args:
        content: A TIFF structure, from its header on.
        offset: The position of the directory, by default the first one's.
        nesting_depth: The number of directories above this one.

    Returns:
        The directory, which is empty if `content` or `offset` is invalid.
    """
    byte_order = {b"II": "<", b"MM": ">"}.get(content[:2])
    if byte_order is None or len(content) < 16:
        return Exif()
    layout = _get_layout(byte_order, is_bigtiff=b"+" in content[2:4])
    start = layout.offset.unpack_from(content, layout.offset.size)[0] if offset is None else offset
    directory = Exif(byte_order)
    if not 8 <= start <= len(content) - layout.entry_count.size:
        return directory
    (entry_count,), table_start = layout.entry_count.unpack_from(content, start), start + layout.entry_count.size
    table_end = min(table_start + layout.entry.size * entry_count, len(content))
    for position in range(table_start, table_end - layout.entry.size + 1, layout.entry.size):
        code, field_type, value_count, value = layout.entry.unpack_from(content, position)
        size = value_count * struct.calcsize(byte_order + STRUCT_FORMATS.get(field_type, ""))
        is_inline = size <= layout.offset.size
        data_offset = position + layout.entry.size - layout.offset.size if is_inline else layout.offset.unpack(value)[0]
        if size and data_offset + size <= len(content):
            directory.tags[code] = Tag(field_type, content[data_offset : data_offset + size], data_offset)
    for code in directory.tags.keys() & _POINTER_TAGS:
        child_offset = int(directory.get_numbers(code)[0])
        del directory.tags[code]
        if nesting_depth < _MAX_NESTING_DEPTH and (child := parse_directory(content, child_offset, nesting_depth + 1)):
            directory.children[code] = child
    return directory


def _has_thumbnail(block: bytes) -> bool:
    """Returns whether the second directory of the EXIF `block` points to an image."""
    byte_order: Literal["little", "big"] = "little" if block.startswith(b"II") else "big"

    def read_uint(offset: int, size: int) -> int:
        return int.from_bytes(block[offset : offset + size], byte_order)

    first_offset = read_uint(4, 4)
    second_offset = read_uint(first_offset + 2 + 12 * read_uint(first_offset, 2), 4)
    return bool(parse_directory(block, second_offset).tags.keys() & {TagCode.STRIP_OFFSETS, TagCode.THUMBNAIL_OFFSET})


class DirectoryWriter:
    """Serializes directories after a blank TIFF header. A MakerNote with absolute offsets keeps its position."""

    def __init__(self, root: Exif, is_bigtiff: bool = False) -> None:
        self._byte_order, self._layout = root.byte_order, _get_layout(root.byte_order, is_bigtiff)
        self._pointer_type = FieldType.LONG8 if is_bigtiff else FieldType.LONG
        self.header_size = self._free_offset = 2 * self._layout.offset.size
        self.data = bytearray(self.header_size)
        note = root.get_child(TagCode.EXIF_IFD).tags.get(TagCode.MAKER_NOTE)
        is_pinned = note and note.offset >= self.header_size and not note.data.startswith(_RELOCATABLE_MAKER_NOTES)
        self._pinned_note = note if is_pinned else None

    def _write_bytes(self, data: bytes, offset: int | None = None) -> int:
        """Writes `data` at `offset`, by default the next free even one, and returns the offset."""
        if offset is None:
            if (note := self._pinned_note) and self._free_offset + len(data) > note.offset:
                self._free_offset = max(self._free_offset, note.offset + len(note.data))
            offset = self._free_offset + self._free_offset % 2
            self._free_offset = offset + len(data)
        self.data += bytes(max(0, offset - len(self.data)))
        self.data[offset : offset + len(data)] = data
        return offset

    def write_children(self, directory: Exif) -> dict[int, Tag]:
        """Writes the children of `directory`, and returns the tags that point to them."""
        return {
            code: Tag(self._pointer_type, self._layout.offset.pack(self.write_directory(child)))
            for code, child in directory.children.items()
        }

    def write_directory(self, directory: Exif) -> int:
        """Writes `directory` and its children, and returns its offset."""
        layout, entry_count = self._layout, len(directory.tags) + len(directory.children)
        start = self._write_bytes(bytes(layout.entry_count.size + entry_count * layout.entry.size + layout.offset.size))
        table = [layout.entry_count.pack(entry_count)]
        for code, tag in sorted((directory.tags | self.write_children(directory)).items()):
            value = tag.data
            if len(value) > layout.offset.size:
                value = layout.offset.pack(self._write_bytes(value, tag.offset if tag is self._pinned_note else None))
            value_count = len(tag.data) // struct.calcsize(self._byte_order + STRUCT_FORMATS[tag.field_type])
            table.append(layout.entry.pack(code, tag.field_type, value_count, value))
        return self._write_bytes(b"".join(table), start)
