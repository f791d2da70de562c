"""The metadata and the auxiliary images of a HEIF file, and the replacement of its primary image."""

import struct
from dataclasses import dataclass
from typing import BinaryIO

from rcdm_io.color import icc
from rcdm_io.color.cicp import BT601_MATRIX, UNSPECIFIED, ColorDescription
from rcdm_io.formats import AVIF
from rcdm_io.formats.base import DEFAULT_QUALITY, Container, EncodeOptions, Header
from rcdm_io.formats.heif.boxes import pack_box, read_through_box
from rcdm_io.formats.heif.codec import encode_av1
from rcdm_io.formats.heif.items import HeifFile, Item, Property
from rcdm_io.image import Image
from rcdm_io.metadata import Metadata, c2pa, exif
from rcdm_io.metadata.exif import Exif
from rcdm_io.orientation import get_transform

_XMP_CONTENT_TYPE = b"application/rdf+xml"
_CODING_PROPERTIES = (b"av1C", b"ispe", b"pixi", b"a1lx", b"a1op", b"lsel")

_PROPERTY_DESCRIPTIONS = {
    b"clli": "its HDR light levels",
    b"mdcv": "its HDR mastering display",
    b"amve": "its HDR viewing environment",
    b"cclv": "its HDR color volume",
    b"udes": "its description",
}
_AV1_BIT_DEPTHS = (8, 10, 12)
_SRGB_CICP, _UNSPECIFIED_CICP = (1, 13), (UNSPECIFIED, UNSPECIFIED)
_BT601_FULL_RANGE = ColorDescription(matrix=BT601_MATRIX)  # libheif's default


def read_header(file: BinaryIO) -> Header:
    """Returns the header of the HEIC `file`, from its `meta` box alone."""
    heif = HeifFile.parse(read_through_box(file, b"meta"))
    return Header(
        max(heif.primary.size),
        heif.coded_item.parse_coding().bit_depth,
        has_alpha=heif.alpha is not None,
        is_lossless=heif.is_lossless,
        requires_cicp=not icc.can_represent_cicp(heif.color.cicp),
    )


@dataclass
class HeifContainer(Container):
    heif: HeifFile

    @classmethod
    def parse(cls, content: bytes) -> "HeifContainer":
        heif = HeifFile.parse(content)
        container = cls(heif, is_lossless=heif.is_lossless)
        container._drop_content_credentials()
        return container

    def _drop_content_credentials(self) -> None:
        boxes = self.heif.extra_boxes
        self.heif.extra_boxes = [box for box in boxes if (box[0], box[1][:16]) != (b"uuid", c2pa.HEIF_BOX_UUID)]
        if len(self.heif.extra_boxes) < len(boxes):
            self.dropped_metadata.append(c2pa.DESCRIPTION)
        for item in self.heif.items.values():
            if _XMP_CONTENT_TYPE in item.label:
                item.data = c2pa.remove_reference(item.data, self.dropped_metadata)

    def extract_metadata(self) -> Metadata:
        heif, cicp = self.heif, self.heif.color.cicp
        metadata = Metadata(icc_profile=heif.icc_profile)
        if cicp != _UNSPECIFIED_CICP and not (metadata.icc_profile and icc.can_represent_cicp(cicp)):
            metadata.cicp, is_gray = cicp, heif.coded_item.parse_coding().is_gray
            metadata.icc_profile = metadata.icc_profile or icc.build_cicp_profile(cicp, is_gray)
        for item_id, item in heif.items.items():
            describes_primary = heif.primary_id in item.references.get(b"cdsc", [heif.primary_id])
            if item.item_type == b"Exif" and describes_primary and metadata.exif:
                metadata.format_specific.append("its second EXIF block")
            elif item.item_type == b"Exif" and describes_primary:
                metadata.exif = Exif.from_block(item.data[4 + int.from_bytes(item.data[:4], "big") :])
            elif _XMP_CONTENT_TYPE in item.label and describes_primary:
                metadata.xmp.append(item.data)
            elif description := self._describe_auxiliary_item(item_id, item):
                metadata.format_specific.append(description)
        for box_type, description in _PROPERTY_DESCRIPTIONS.items():
            if heif.primary.find_property(box_type):
                metadata.format_specific.append(description)
        for box_type, _ in heif.extra_boxes:
            metadata.format_specific.append("its video" if box_type == b"mpvd" else "its trailing data")
        metadata.exif = metadata.exif.with_orientation(heif.primary.orientation)  # HEIF viewers ignore the EXIF tag
        return metadata

    def _describe_auxiliary_item(self, item_id: int, item: Item) -> str | None:
        """Returns None for the primary image, a tile, an alpha plane, a thumbnail, or EXIF or XMP."""
        auxiliary_type = item.find_property(b"auxC") or b""
        if item.item_type == b"tmap" or b"gainmap" in auxiliary_type:
            return "its gain map"
        is_primary_or_tile = item_id == self.heif.primary_id or self.heif.find_referrers(item_id, b"dimg")
        is_metadata = item.item_type == b"Exif" or _XMP_CONTENT_TYPE in item.label
        if is_primary_or_tile or item.is_alpha or b"thmb" in item.references or is_metadata:
            return None
        if auxiliary_type:
            return "its depth map or mattes"
        return "its other frames" if item.find_property(b"ispe") else "its vendor data"

    @classmethod
    def from_metadata(cls, metadata: Metadata) -> "HeifContainer":
        primary, primary_id, handler = Item(b"av01"), 1, bytes(8) + b"pict" + bytes(13)
        heif = HeifFile(b"avif\0\0\0\0avifmif1miaf", primary_id, {primary_id: primary}, {b"hdlr": handler}, [])
        container = cls(heif)
        cicp = metadata.cicp or (_UNSPECIFIED_CICP if metadata.icc_profile else _SRGB_CICP)
        primary.set_color(ColorDescription(*cicp))
        if metadata.icc_profile:
            primary.properties.append(Property(b"colr", b"prof" + metadata.icc_profile))
        quarter_turns, flip_axis = get_transform(metadata.exif.orientation)
        if quarter_turns:
            primary.properties.append(Property(b"irot", bytes([quarter_turns]), essential=True))
        if flip_axis is not None:
            primary.properties.append(Property(b"imir", bytes([flip_axis]), essential=True))
        if directory := metadata.exif.with_default_dpi(metadata.dpi):
            data = struct.pack(">I", len(exif.HEADER)) + exif.HEADER + container._serialize_exif(directory)
            heif.add_item(Item(b"Exif", data, references={b"cdsc": [primary_id]}))
        if packet := container._build_xmp(metadata, metadata.texts, include_iptc=True):
            heif.add_item(Item(b"mime", packet, b"\0" + _XMP_CONTENT_TYPE + b"\0", references={b"cdsc": [primary_id]}))
        return container

    def _needs_rebuild(self, bit_depth: int, options: EncodeOptions) -> bool:
        """Encoded again with its crop applied, or at another depth, the primary image no longer matches other items."""
        if options.reuse_coded_data:
            return False
        coded_item = self.heif.coded_item
        changes_depth = bool(coded_item.data) and coded_item.parse_coding().bit_depth != _select_bit_depth(bit_depth)
        return changes_depth or bool(self.heif.primary.find_property(b"clap"))

    def preserves_pixels(self, options: EncodeOptions) -> bool:
        return options.reuse_coded_data or (self.is_lossless and options.quality is None)

    def list_dropped_metadata(self, bit_depth: int, options: EncodeOptions) -> list[str]:
        dropped = super().list_dropped_metadata(bit_depth, options)
        if self._needs_rebuild(bit_depth, options):
            metadata = self.extract_metadata()
            dropped += metadata.format_specific + self.from_metadata(metadata).dropped_metadata
        return dropped

    def write(self, file: BinaryIO, image: Image, options: EncodeOptions, marker: bytes) -> None:
        bit_depth = _select_bit_depth(image.bit_depth)
        if self._needs_rebuild(bit_depth, options):
            self.heif = self.from_metadata(self.extract_metadata()).heif
        if not options.reuse_coded_data:
            quality = None if self.preserves_pixels(options) else options.quality or DEFAULT_QUALITY
            self._replace_primary(encode_av1(image.color_pixels, bit_depth, quality))
        if image.alpha_index is not None and not self.heif.alpha:
            alpha = encode_av1(image.pixels[..., image.alpha_index, None], bit_depth, quality=None)
            self._add_alpha(alpha, image.premultiplied)
        file.write(self.heif.serialize(after_ftyp=pack_box(b"free", marker) if marker else b""))

    def _replace_primary(self, encoded: Item) -> None:
        heif, primary = self.heif, self.heif.primary
        colors = {color_type: heif.get_color_property(color_type) for color_type in (b"prof", b"rICC")}
        color = ColorDescription(*heif.color.cicp, *(encoded.color or _BT601_FULL_RANGE)[2:])
        primary.item_type, primary.data = encoded.item_type, encoded.data
        primary.properties = [
            *(entry for entry in encoded.properties if entry.box_type in _CODING_PROPERTIES),
            *(Property(b"colr", color_type + payload) for color_type, payload in colors.items() if payload),
            *(entry for entry in primary.properties if entry.box_type not in (*_CODING_PROPERTIES, b"colr")),
        ]
        primary.set_color(color)
        for tile_id in primary.references.pop(b"dimg", []):
            heif.remove_item(tile_id)
        heif.brands = heif.brands.replace(b"MA1A", b"").replace(b"MA1B", b"")  # these profiles limit size and chroma

    def _add_alpha(self, alpha: Item, premultiplied: bool) -> None:
        primary = self.heif.primary
        alpha.properties += primary.transforms
        alpha.references = {b"auxl": [self.heif.primary_id]}
        alpha_id = self.heif.add_item(alpha)
        if premultiplied:
            primary.references[b"prem"] = [alpha_id]


def _select_bit_depth(bit_depth: int) -> int:
    """Returns the smallest depth of AV1 that holds `bit_depth`, or else the largest."""
    return next((depth for depth in _AV1_BIT_DEPTHS if depth >= bit_depth), AVIF.max_bit_depth)
