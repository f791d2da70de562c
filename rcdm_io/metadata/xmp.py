"""The edits that XMP needs for another format. A packet that needs none is kept byte for byte."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from xml.dom import XMLNS_NAMESPACE, minidom
from xml.parsers.expat import ExpatError
from xml.sax.saxutils import escape

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "text": "urn:rcdm:text/",
}
_ARRAY_TYPES = {"dc:subject": "Bag", "photoshop:SupplementalCategories": "Bag", "dc:creator": "Seq"}
_ARRAY_TYPES |= dict.fromkeys(["dc:title", "dc:rights", "dc:description"], "Alt")
_EMPTY_PACKET = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_RDF}"/></x:xmpmeta>'.encode()
_WRAPPER = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{}<?xpacket end="w"?>'
# Properties that point at other parts of their file: a video, a gain map, a depth map, or more XMP.
_FILE_REFERENCE = re.compile(
    r"http://ns\.(google\.com/photos/(1\.0/container/|dd/|1\.0/camera/(MicroVideo|MotionPhoto))"
    r"|adobe\.com/(hdr-gain-map/|xmp/note/HasExtendedXMP)|apple\.com/HDRGainMap/)"
)
# By namespace. darktable's history includes the sensor's black and white levels, which no result shares.
_DARKTABLE_EDITS = {"http://darktable.sf.net/": "its darktable history"}
_DARKTABLE_LABELS = "http://darktable.sf.net/colorlabels"
_ADOBE_EDITS = {
    f"http://ns.adobe.com/camera-raw-{name}/1.0/": "its Camera Raw settings" for name in ("settings", "saved-settings")
}

Property = minidom.Attr | minidom.Element


class _Packet:
    def __init__(self, data: bytes) -> None:
        self.document = minidom.parseString(data.strip(b"\0 \n"))
        self.rdf = self.document.getElementsByTagNameNS(_RDF, "RDF")[0]

    def __bytes__(self) -> bytes:
        root = self.document.documentElement
        return _WRAPPER.format(root.toxml() if root else "").encode()

    @property
    def descriptions(self) -> list[minidom.Element]:
        return [node for node in self.rdf.childNodes if isinstance(node, minidom.Element)]

    @property
    def properties(self) -> dict[str, Property]:
        """The attributes and elements that are properties, keyed by namespace URI and local name."""
        nodes = [
            node
            for description in self.descriptions
            for node in (*description.attributes.values(), *description.childNodes)
        ]
        return {
            f"{node.namespaceURI}{node.localName}": node
            for node in nodes
            if isinstance(node, Property) and node.namespaceURI not in (_RDF, XMLNS_NAMESPACE)
        }

    def remove_property(self, name: str) -> None:
        match self.properties[name]:
            case minidom.Attr(ownerElement=minidom.Element() as owner) as attribute:
                owner.removeAttributeNode(attribute)
            case minidom.Element(parentNode=minidom.Element() as owner) as element:
                owner.removeChild(element)

    def extend(self, other: "_Packet") -> None:
        inherited = [
            node
            for ancestor in (other.rdf, other.document.documentElement)
            if ancestor
            for node in ancestor.attributes.items()
        ]
        for description in other.descriptions:
            for name, value in inherited:
                if name.startswith("xmlns:") and not description.hasAttribute(name):
                    description.setAttributeNS(XMLNS_NAMESPACE, name, value)
            self.rdf.appendChild(description)

    def add_property(self, name: str, values: Sequence[str]) -> None:
        """Adds the property `name` with `values`, unless the packet already has it."""
        prefix, local_name = name.split(":")
        if _NAMESPACES[prefix] + local_name in self.properties:
            return
        texts = [escape(re.sub("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", value)) for value in values]
        body = "\n".join(texts)
        if array_type := _ARRAY_TYPES.get(name):
            item = '<rdf:li xml:lang="x-default">' if array_type == "Alt" else "<rdf:li>"
            body = f"<rdf:{array_type}>{''.join(f'{item}{text}</rdf:li>' for text in texts)}</rdf:{array_type}>"
        description = f'<rdf:Description rdf:about="" xmlns:{prefix}="{_NAMESPACES[prefix]}"><{name}>{body}</{name}>'
        self.extend(_Packet(f'<rdf:RDF xmlns:rdf="{_RDF}">{description}</rdf:Description></rdf:RDF>'.encode()))


def get_text_property(keyword: str) -> str:
    """Returns the name of the XMP property that stores the comment or PNG text `keyword`."""
    return "text:" + re.sub(r"^(?=\d|$)|\W", "_", keyword, flags=re.ASCII)


def merge_packets(packets: Sequence[bytes], additions: Mapping[str, Sequence[str]]) -> tuple[bytes, list[str]]:
    """Merges packets into one, without the properties that refer to other parts of the source file.

    Args:
        packets: A main packet, then its extensions.
        additions: Values by property name, added where the packets lack the property.

    Returns:
        The packet, and descriptions of what was dropped.
    """
    first, *extensions = packets or [_EMPTY_PACKET]
    try:
        packet = _Packet(first)
        for extension in extensions:
            packet.extend(_Packet(extension))
    except (ExpatError, IndexError):
        return first, ["the properties to be merged into its malformed XMP"] if extensions or additions else []
    file_references = [name for name in packet.properties if _FILE_REFERENCE.match(name)]
    for name in file_references:
        packet.remove_property(name)
    for name, values in additions.items():
        packet.add_property(name, values)
    return (bytes(packet) if extensions or file_references or additions else first), []


def remove_raw_edits(data: bytes, is_raw_target: bool) -> tuple[bytes, list[str]]:
    """Removes the edits of a raw file that would misrender a file made from it. Ratings, keywords and GPS stay.

    Args:
        data: The raw file's packet or sidecar.
        is_raw_target: Whether that file is a linear DNG, to which Adobe's settings still apply.

    Returns:
        The packet, which is empty if it has edits and cannot be parsed, and descriptions of what was removed.
    """
    edits = _DARKTABLE_EDITS if is_raw_target else _DARKTABLE_EDITS | _ADOBE_EDITS
    try:
        packet = _Packet(data)
    except (ExpatError, IndexError):
        has_edits = any(namespace.encode() in data for namespace in edits)
        return (b"", ["its malformed XMP"]) if has_edits else (data, [])
    removed = []
    for namespace, description in edits.items():
        for name in [name for name in packet.properties if name.startswith(namespace) and name != _DARKTABLE_LABELS]:
            while name in packet.properties:  # each description may have it
                packet.remove_property(name)
            removed.append(description)
    return (bytes(packet), list(dict.fromkeys(removed))) if removed else (data, [])


def split_packet(data: bytes, max_size: int) -> tuple[bytes, bytes, bytes]:
    """Splits `data` into a packet of at most `max_size` bytes, an extension with the rest, and its GUID."""
    try:
        packet, extension = _Packet(data), _Packet(data)
    except (ExpatError, IndexError):
        packet, extended = _Packet(_EMPTY_PACKET), data
    else:
        sizes = {
            name: len(node.value if isinstance(node, minidom.Attr) else node.toxml())
            for name, node in packet.properties.items()
        }
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            is_too_large = len(bytes(packet)) > max_size - 512  # leaves room for HasExtendedXMP
            (packet if is_too_large else extension).remove_property(name)
        if not extension.properties:  # the rest was padding
            return bytes(packet), b"", b""
        extended = re.sub(rb"<\?xpacket .*?\?>", b"", bytes(extension))
    guid = hashlib.md5(extended, usedforsecurity=False).hexdigest().upper()
    packet.add_property("xmpNote:HasExtendedXMP", [guid])
    return bytes(packet), extended, guid.encode()
