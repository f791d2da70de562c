"""Finds the EXIF, MakerNote and XMP of a raw file that is not a DNG."""

import re
from dataclasses import replace

from rcdm_io.formats.heif.boxes import iter_boxes
from rcdm_io.formats.jpeg import JpegContainer
from rcdm_io.formats.raw.directories import get_codes, select_tags, with_bytes
from rcdm_io.metadata import c2pa
from rcdm_io.metadata.exif import Exif, Tag, parse_directory
from rcdm_io.metadata.tags import FieldType, TagCode

# The other tags of a first directory describe a thumbnail or the vendor's encoding.
DESCRIPTIVE_TAGS = get_codes(
    "ImageDescription Make Model Orientation XResolution YResolution ResolutionUnit Software DateTime Artist Copyright"
    " PrintImageMatching"
) | {TagCode.RATING, TagCode.XMP, TagCode.IPTC, TagCode.PHOTOSHOP_RESOURCES, c2pa.TIFF_TAG}
CR3_SIGNATURE = b"ftypcrx "  # from offset 4
PANASONIC_SIGNATURE = b"IIU\0"
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"IIR", b"MMOR")  # the last two are Olympus's
_CANON_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_TIFF_HEADER_SIZE = 8


def _read_cr3(content: bytes) -> Exif:
    """Canon stores each directory as a TIFF structure in a box of its own."""
    boxes = list(iter_boxes(content))
    boxes += iter_boxes(dict(boxes)[b"moov"])
    by_uuid = {body[:16]: body[16:] for box_type, body in boxes if box_type == b"uuid"}
    blocks = dict(iter_boxes(by_uuid.get(_CANON_UUID, b"")))
    root, camera, gps = (parse_directory(blocks.get(name, b"")) for name in (b"CMT1", b"CMT2", b"CMT4"))
    if maker_note := blocks.get(b"CMT3", b"")[_TIFF_HEADER_SIZE:]:  # its offsets stay valid at the same position
        camera.tags[TagCode.MAKER_NOTE] = Tag(FieldType.UNDEFINED, maker_note, _TIFF_HEADER_SIZE)
    root = root.with_child(TagCode.EXIF_IFD, camera).with_child(TagCode.GPS_IFD, gps)
    return with_bytes(root, FieldType.BYTE, XMP=by_uuid.get(_XMP_UUID, b""))


def _read_embedded_jpeg(content: bytes) -> Exif:
    """Fujifilm and Panasonic store their metadata in a preview."""
    if not (start := re.search(rb"\xff\xd8\xff\xe1..Exif", content, re.DOTALL)):
        return Exif()
    metadata = JpegContainer.parse(content[start.start() :]).extract_metadata()
    return with_bytes(metadata.exif, FieldType.BYTE, XMP=metadata.build_xmp({})[0])


def _read_minolta(content: bytes) -> Exif:
    """One block of an MRW file's header is a TIFF structure."""
    return parse_directory(content[content.index(b"\0TTW") + 8 :])


def read_root_directory(content: bytes) -> Exif:
    """Returns the descriptive tags of the raw file `content` with their children, or nothing if none are found."""
    if content[4:12] == CR3_SIGNATURE:
        root = _read_cr3(content)
    elif content.startswith(_TIFF_SIGNATURES):
        root = parse_directory(content)
    elif content.startswith(b"\0MRM"):
        root = _read_minolta(content)
    else:
        root = _read_embedded_jpeg(content)
    if content.startswith(PANASONIC_SIGNATURE) and (own := parse_directory(content)).byte_order == root.byte_order:
        # Taggers write to the file's own directory.
        edited = select_tags(own, {TagCode.XMP, TagCode.IPTC, TagCode.ARTIST, TagCode.COPYRIGHT})
        root = replace(root, tags=root.tags | edited.tags, children=edited.children | root.children)
    return select_tags(root, DESCRIPTIVE_TAGS)
