"""IPTC datasets, and the Photoshop image resources in which most files store them."""

import struct
from collections.abc import Iterator

IPTC_RESOURCE, IPTC_DIGEST_RESOURCE = 1028, 1061
LAYER_RESOURCES = (1024, 1026, 1065, 1069, 1072)

Resources = dict[int, tuple[bytes, bytes]]  # the name and data of each

# The IPTC Photo Metadata Standard's XMP property for each dataset of record 2.
_XMP_PROPERTIES = {
    5: "dc:title",
    10: "photoshop:Urgency",
    15: "photoshop:Category",
    20: "photoshop:SupplementalCategories",
    25: "dc:subject",
    40: "photoshop:Instructions",
    55: "photoshop:DateCreated",
    80: "dc:creator",
    85: "photoshop:AuthorsPosition",
    90: "photoshop:City",
    92: "Iptc4xmpCore:Location",
    95: "photoshop:State",
    100: "Iptc4xmpCore:CountryCode",
    101: "photoshop:Country",
    103: "photoshop:TransmissionReference",
    105: "photoshop:Headline",
    110: "photoshop:Credit",
    115: "photoshop:Source",
    116: "dc:rights",
    120: "dc:description",
    122: "photoshop:CaptionWriter",
}
_RECORD_VERSION, _DATE_CREATED, _TIME_CREATED = 0, 55, 60


def _pad_to_even(data: bytes) -> bytes:
    return data + bytes(len(data) % 2)


def parse_resources(data: bytes) -> Resources:
    """Returns the resources in the 8BIM blocks `data`, keyed by resource ID."""
    resources, offset = {}, 0
    while data[offset : offset + 4] == b"8BIM" and offset + 12 <= len(data):
        code, name_size = struct.unpack_from(">HB", data, offset + 4)
        start = offset + 12 + name_size // 2 * 2
        size = int.from_bytes(data[start - 4 : start], "big")
        resources[code] = (data[offset + 7 : offset + 7 + name_size], data[start : start + size])
        offset = start + size + size % 2
    return resources


def pack_resources(resources: Resources) -> bytes:
    """Returns `resources` as 8BIM blocks."""
    return b"".join(
        _pad_to_even(struct.pack(">4sHB", b"8BIM", code, len(name)) + name)
        + struct.pack(">I", len(data))
        + _pad_to_even(data)
        for code, (name, data) in resources.items()
    )


def decode_text(data: bytes) -> str:
    """Returns `data` decoded as UTF-8, or else as Latin-1. Files do not declare the encoding reliably."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _iter_datasets(data: bytes) -> Iterator[tuple[int, str]]:
    """Yields the number and the value of each dataset in record 2, the application record."""
    offset = 0
    while data[offset : offset + 1] == b"\x1c" and offset + 5 <= len(data):
        record, number, size = struct.unpack_from(">BBH", data, offset + 1)
        if record == 2 and number != _RECORD_VERSION:
            yield number, decode_text(data[offset + 5 : offset + 5 + size])
        offset += 5 + size


def convert_to_xmp(data: bytes) -> tuple[dict[str, list[str]], list[str]]:
    """Returns the XMP properties for the IPTC datasets `data`, and descriptions of the datasets that have none."""
    values: dict[int, list[str]] = {}
    for number, value in _iter_datasets(data):
        values.setdefault(number, []).append(value)
    if _DATE_CREATED in values:
        date, time = values[_DATE_CREATED][0], values.pop(_TIME_CREATED, [""])[0]
        time_suffix = f"T{time[:2]}:{time[2:4]}:{time[4:9]}:{time[9:]}".rstrip(":") if time else ""
        values[_DATE_CREATED] = [f"{date[:4]}-{date[4:6]}-{date[6:]}{time_suffix}"]
    dropped = [f"its IPTC dataset 2:{number}" for number in values if number not in _XMP_PROPERTIES]
    return {_XMP_PROPERTIES[number]: value for number, value in values.items() if number in _XMP_PROPERTIES}, dropped
