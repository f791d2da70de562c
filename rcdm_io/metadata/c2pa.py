"""Where each format stores Content Credentials (C2PA). They sign a hash of the file, so they are always dropped."""

import re

DESCRIPTION = "its Content Credentials"

JUMBF_TYPE = b"jumdc2pa\x00\x11\x00\x10\x80\x00\x00\xaa\x00\x38\x9b\x71"  # the description box of a manifest store
PNG_CHUNK_TYPE = b"caBX"
WEBP_CHUNK_TYPE = b"C2PA"
TIFF_TAG = 52545
HEIF_BOX_UUID = bytes.fromhex("d8fec3d6 1b0e 483c 9297 5828877ec481")

_XMP_REFERENCE = (
    rb"""(?s)(?<=\s)dcterms:provenance\s*=\s*("[^"]*"|'[^']*')"""
    rb"|<dcterms:provenance\b[^>]*/>|<dcterms:provenance\b.*?</dcterms:provenance>"
)


def remove_reference(packet: bytes, dropped: list[str]) -> bytes:
    """Removes the XMP property that points to an embedded or a remote manifest.

    Args:
        packet: XMP, or a block that contains it.
        dropped: Receives `DESCRIPTION` if `packet` has the property.

    Returns:
        `packet` with spaces in place of the property, so that its size and every other byte are unchanged.
    """
    if b"dcterms:provenance" not in packet:
        return packet
    dropped.append(DESCRIPTION)
    return re.sub(_XMP_REFERENCE, lambda match: b" " * len(match[0]), packet)
