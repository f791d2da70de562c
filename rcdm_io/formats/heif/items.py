"""The structure of a HEIF file (ISO/IEC 23008-12): items, their properties, and the references between them."""

import struct
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from rcdm_core.errors import RCDMError
from rcdm_io.color.cicp import ColorDescription
from rcdm_io.errors import ANIMATED_FILE, DamagedFileError, UnsupportedFeatureError
from rcdm_io.formats.heif import av1, hevc
from rcdm_io.formats.heif.boxes import FullBoxReader, iter_boxes, pack_box
from rcdm_io.formats.heif.coding import Coding
from rcdm_io.orientation import TRANSFORMS

_ALPHA_URNS = (b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1")
_STRUCTURAL_BOXES = (b"ftyp", b"meta", b"mdat", b"free", b"skip")
_REQUIRED_META_BOXES = (b"hdlr", b"pitm", b"iinf", b"iloc", b"iprp")
_CODEC_NAMES = {
    b"avc1": "H.264",
    b"j2k1": "JPEG 2000",
    b"jpeg": "JPEG",
    b"lhv1": "layered HEVC",
    b"unci": "uncompressed (ISO/IEC 23001-17)",
    b"vvc1": "VVC",
}
_NCLX = struct.Struct(">HHHB")
_FULL_RANGE_FLAG = 0x80


@dataclass(frozen=True)
class Property:
    box_type: bytes
    body: bytes
    essential: bool = False

    def __bytes__(self) -> bytes:
        return pack_box(self.box_type, self.body)

    @classmethod
    def from_color(cls, color: ColorDescription) -> "Property":
        """Returns the `colr` property of type `nclx` for `color`."""
        return cls(b"colr", b"nclx" + _NCLX.pack(*color[:3], _FULL_RANGE_FLAG if color.is_full_range else 0))


@dataclass
class Item:
    item_type: bytes
    data: bytes = b""
    label: bytes = b"\0"  # the item's name and, for the type `mime`, its content type
    flags: int = 0
    properties: list[Property] = field(default_factory=list)
    references: dict[bytes, list[int]] = field(default_factory=dict)  # item IDs by reference type

    def find_property(self, box_type: bytes, prefix: bytes = b"") -> bytes | None:
        """Returns the body after `prefix` of the first property of `box_type` that starts with `prefix`."""
        bodies = (entry.body for entry in self.properties if entry.box_type == box_type)
        return next((body.removeprefix(prefix) for body in bodies if body.startswith(prefix)), None)

    @property
    def is_alpha(self) -> bool:
        return (self.find_property(b"auxC") or b"")[4:].startswith(_ALPHA_URNS)

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height, before any transforms."""
        if (extents := self.find_property(b"ispe")) is None:
            raise DamagedFileError("an image has no ispe property")
        return struct.unpack_from(">4xII", extents)

    @property
    def color(self) -> ColorDescription | None:
        """The item's `nclx` property."""
        if (payload := self.find_property(b"colr", b"nclx")) is None:
            return None
        primaries, transfer, matrix, flags = _NCLX.unpack_from(payload)
        return ColorDescription(primaries, transfer, matrix, bool(flags & _FULL_RANGE_FLAG))

    def set_color(self, color: ColorDescription) -> None:
        """Replaces the item's `nclx` property by one for `color`."""
        others = [entry for entry in self.properties if (entry.box_type, entry.body[:4]) != (b"colr", b"nclx")]
        self.properties = [Property.from_color(color), *others]

    def parse_coding(self) -> Coding:
        """Returns what the bitstream's headers say, or raises `UnsupportedFeatureError` for another codec."""
        if self.item_type == b"av01":
            return av1.parse_coding((self.find_property(b"av1C") or b"")[4:] + self.data)
        if self.item_type == b"hvc1":
            return hevc.parse_coding(self.find_property(b"hvcC") or b"")
        name = _CODEC_NAMES.get(self.item_type, repr(self.item_type.decode("latin-1")))
        raise UnsupportedFeatureError(f"HEIF with {name} coding")

    @property
    def transforms(self) -> list[Property]:
        return [entry for entry in self.properties if entry.box_type in (b"clap", b"irot", b"imir")]

    @property
    def orientation(self) -> int:
        """The EXIF orientation that is equivalent to the item's rotation and flip."""
        quarter_turns, flip = (self.find_property(b"irot") or b"\0")[0] & 3, self.find_property(b"imir")
        flip_axis = flip[0] & 1 if flip else None
        equivalents = [(quarter_turns, flip_axis)]
        if flip_axis is not None:
            equivalents.append(((quarter_turns + 2) % 4, 1 - flip_axis))
        return next(orientation for orientation, transform in TRANSFORMS.items() if transform in equivalents)


@dataclass
class HeifFile:
    brands: bytes
    primary_id: int
    items: dict[int, Item]
    meta_boxes: dict[bytes, bytes]  # the boxes in `meta` that do not describe items
    extra_boxes: list[tuple[bytes, bytes]]  # other top-level boxes, such as a motion photo's video
    groups: dict[int, Item] = field(default_factory=dict)  # the properties of entity groups, such as a stereo pair

    @property
    def primary(self) -> Item:
        return self.items[self.primary_id]

    @property
    def coded_item(self) -> Item:
        """The primary item, or the first that it is derived from."""
        return self.list_coded_items(self.primary)[0]

    @property
    def color(self) -> ColorDescription:
        """The primary image's color description. The container's overrides the bitstream's."""
        return self.primary.color or self.coded_item.color or self.coded_item.parse_coding().color

    @property
    def icc_profile(self) -> bytes:
        return self.get_color_property(b"prof") or self.get_color_property(b"rICC")

    @property
    def is_lossless(self) -> bool:
        return all(item.parse_coding().is_lossless for item in self.list_coded_items(self.primary))

    def list_coded_items(self, item: Item) -> list[Item]:
        """Returns the items that `item` is derived from, such as a grid's tiles, or else `item` itself."""
        sources, visited_ids = [item], set()
        for source in sources:
            for item_id in source.references.get(b"dimg", []):
                if item_id not in visited_ids:
                    visited_ids.add(item_id)
                    sources.append(self.items[item_id])
        if not (coded_items := [source for source in sources if b"dimg" not in source.references]):
            raise DamagedFileError("an image is derived from itself")
        return coded_items

    @property
    def alpha(self) -> Item | None:
        return next((item for item in self.find_referrers(self.primary_id, b"auxl").values() if item.is_alpha), None)

    def get_color_property(self, color_type: bytes) -> bytes:
        """Returns the primary image's `colr` payload of `color_type` (`nclx`, `prof` or `rICC`), or empty bytes."""
        # Some cameras attach it only to the tiles.
        payloads = (item.find_property(b"colr", color_type) for item in (self.primary, self.coded_item))
        return next(filter(None, payloads), b"")

    def add_item(self, item: Item) -> int:
        """Adds `item`, and returns its ID, which no other item or entity group has."""
        group_ids = [int.from_bytes(body[4:8], "big") for _, body in iter_boxes(self.meta_boxes.get(b"grpl", b""))]
        item_id = max([*self.items, *group_ids]) + 1
        self.items[item_id] = item
        return item_id

    def remove_item(self, item_id: int) -> None:
        """Removes the item `item_id` and its auxiliary images."""
        for removed_id in (item_id, *self.find_referrers(item_id, b"auxl")):
            self.items.pop(removed_id, None)

    def find_referrers(self, item_id: int, reference_type: bytes) -> dict[int, Item]:
        """Returns the items that have a reference of `reference_type` to `item_id`, keyed by ID."""
        return {key: item for key, item in self.items.items() if item_id in item.references.get(reference_type, ())}

    @classmethod
    def parse(cls, content: bytes) -> "HeifFile":
        """Returns the structure of the file `content`."""
        top_boxes = list(iter_boxes(content))
        if b"moov" in dict(top_boxes):
            raise RCDMError(ANIMATED_FILE)
        if b"mini" in dict(top_boxes):
            raise UnsupportedFeatureError("HEIF with a low-overhead header (the mini box)")
        if b"meta" not in dict(top_boxes):
            raise DamagedFileError("it has no meta box")
        meta_boxes = dict(iter_boxes(dict(top_boxes)[b"meta"][4:]))
        if missing_types := [box_type for box_type in _REQUIRED_META_BOXES if box_type not in meta_boxes]:
            raise DamagedFileError(f"it has no {missing_types[0].decode()} box")
        items = _parse_item_infos(FullBoxReader(meta_boxes.pop(b"iinf")))
        _load_item_data(items, FullBoxReader(meta_boxes.pop(b"iloc")), content, meta_boxes.pop(b"idat", b""))
        entities = defaultdict(lambda: Item(b""), items)  # any other ID is an entity group's
        _load_references(entities, FullBoxReader(meta_boxes.pop(b"iref", bytes(4))))
        _load_properties(entities, meta_boxes.pop(b"iprp"))
        groups = {entity_id: entity for entity_id, entity in entities.items() if entity_id not in items}
        primary_id = FullBoxReader(meta_boxes.pop(b"pitm")).read_versioned_uint(1)
        extra_boxes = [(box_type, body) for box_type, body in top_boxes if box_type not in _STRUCTURAL_BOXES]
        return cls(top_boxes[0][1], primary_id, items, meta_boxes, extra_boxes, groups)

    def serialize(self, after_ftyp: bytes = b"") -> bytes:
        """Returns the whole file, with the boxes `after_ftyp` inserted before `meta`."""
        header = pack_box(b"ftyp", self.brands) + after_ftyp
        media_data = pack_box(b"mdat", *(item.data for item in self.items.values()))
        meta = self._pack_meta(len(header) + len(self._pack_meta(0)) + 8)
        return b"".join([header, meta, media_data, *(pack_box(*box) for box in self.extra_boxes)])

    def _pack_meta(self, data_offset: int) -> bytes:
        """Returns the `meta` box for item data that is stored contiguously from `data_offset`."""
        entities = self.items | self.groups
        properties = list(dict.fromkeys(bytes(entry) for item in entities.values() for entry in item.properties))
        locations, infos, references, associations = [], [], [], []
        for item_id, item in self.items.items():
            locations.append(struct.pack(">HHHII", item_id, 0, 1, data_offset, len(item.data)))
            data_offset += len(item.data)
            info = struct.pack(">IHH4s", 2 << 24 | item.flags, item_id, 0, item.item_type)
            infos.append(pack_box(b"infe", info, item.label))
        for item_id, item in entities.items():
            for reference_type, ids in item.references.items():
                references.append(pack_box(reference_type, struct.pack(f">HH{len(ids)}H", item_id, len(ids), *ids)))
            if indices := [entry.essential << 15 | properties.index(bytes(entry)) + 1 for entry in item.properties]:
                associations.append(struct.pack(f">HB{len(indices)}H", item_id, len(indices), *indices))
        ipma = pack_box(b"ipma", struct.pack(">II", 1, len(associations)), *sorted(associations))  # by item ID
        return pack_box(
            b"meta",
            bytes(4),
            pack_box(b"hdlr", self.meta_boxes[b"hdlr"]),
            pack_box(b"pitm", struct.pack(">IH", 0, self.primary_id)),
            pack_box(b"iloc", struct.pack(">IBBH", 0, 0x44, 0, len(locations)), *locations),
            pack_box(b"iinf", struct.pack(">IH", 0, len(infos)), *infos),
            pack_box(b"iref", bytes(4), *references) if references else b"",
            pack_box(b"iprp", pack_box(b"ipco", *properties), ipma),
            *(pack_box(box_type, body) for box_type, body in self.meta_boxes.items() if box_type != b"hdlr"),
        )


def _parse_item_infos(iinf: FullBoxReader) -> dict[int, Item]:
    iinf.read_versioned_uint(1)  # the entry count
    items = {}
    for _, body in iter_boxes(iinf.read()):
        infe = FullBoxReader(body)
        item_id, _, item_type = infe.read_versioned_uint(3), infe.read_uint(2), infe.read(4)
        items[item_id] = Item(item_type, label=infe.read(), flags=infe.flags)
    return items


def _load_item_data(items: dict[int, Item], iloc: FullBoxReader, content: bytes, idat: bytes) -> None:
    offset_size, length_size = divmod(iloc.read_uint(1), 16)
    base_offset_size, index_size = divmod(iloc.read_uint(1), 16)
    for _ in range(iloc.read_versioned_uint(2)):
        item = items[iloc.read_versioned_uint(2)]
        storage = idat if iloc.version and iloc.read_uint(2) & 15 else content
        if iloc.read_uint(2):
            raise UnsupportedFeatureError("HEIF with its data in another file")
        base_offset = iloc.read_uint(base_offset_size)
        for _ in range(iloc.read_uint(2)):
            iloc.read_uint(index_size if iloc.version else 0)
            start = base_offset + iloc.read_uint(offset_size)
            item.data += storage[start : start + (iloc.read_uint(length_size) or len(storage))]
            if len(item.data) > len(content):
                raise DamagedFileError("an item is larger than the file")


def _load_references(items: Mapping[int, Item], iref: FullBoxReader) -> None:
    for reference_type, body in iter_boxes(iref.read()):
        reader = FullBoxReader(bytes([iref.version, 0, 0, 0]) + body)
        referenced_ids = items[reader.read_versioned_uint(1)].references.setdefault(reference_type, [])
        referenced_ids += [reader.read_versioned_uint(1) for _ in range(reader.read_uint(2))]


def _load_properties(items: Mapping[int, Item], iprp: bytes) -> None:
    properties = list(iter_boxes(dict(iter_boxes(iprp))[b"ipco"]))
    for ipma in (FullBoxReader(body) for box_type, body in iter_boxes(iprp) if box_type == b"ipma"):
        entry_size = 2 if ipma.flags & 1 else 1
        for _ in range(ipma.read_uint(4)):
            item = items[ipma.read_versioned_uint(1)]
            for _ in range(ipma.read_uint(1)):
                essential, index = divmod(ipma.read_uint(entry_size), 2 ** (8 * entry_size - 1))
                if index:
                    box_type, body = properties[index - 1]
                    item.properties.append(Property(box_type, body, bool(essential)))
