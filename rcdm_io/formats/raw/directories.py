"""Reads and sets the tags of a TIFF directory by their names in the DNG specification."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike, NDArray
from tifffile import TIFF

from rcdm_io.metadata.exif import Exif, Tag
from rcdm_io.metadata.tags import FieldType

_RATIONAL_TYPES = (FieldType.RATIONAL, FieldType.SRATIONAL)
_MAX_DENOMINATOR = 100_000


def get_codes(names: str) -> set[int]:
    """Returns the codes of the tags in the whitespace-separated `names`."""
    return {TIFF.TAGS[name] for name in names.split()}


def get_bytes(directory: Exif, name: str) -> bytes:
    """Returns the data of the tag `name`, which is empty if the tag is absent."""
    tag = directory.tags.get(TIFF.TAGS[name])
    return tag.data if tag else b""


def get_text(directory: Exif, name: str) -> str:
    """Returns the text of the tag `name` without its padding, which is empty if the tag is absent."""
    return get_bytes(directory, name).partition(b"\0")[0].decode(errors="replace").strip()


def get_values(directory: Exif, tag: str | int, default: ArrayLike = ()) -> NDArray[np.float64]:
    """Returns the (n,) values of `tag`, a name or a code, or `default` if it is absent. A rational n/0 counts as 0."""
    code = TIFF.TAGS[tag] if isinstance(tag, str) else tag
    if code not in directory.tags:
        return np.array(default, np.float64).ravel()
    values = np.array(directory.get_numbers(code), np.float64)
    if directory.tags[code].field_type not in _RATIONAL_TYPES:
        return values
    return values[::2] / np.where(values[1::2] == 0, np.inf, values[1::2])


def with_values(directory: Exif, field_type: FieldType, **values: ArrayLike) -> Exif:
    """Returns `directory` with a tag of `field_type` for each of `values`, which are keyed by name."""
    for name, value in values.items():
        numbers = np.ravel(value).tolist()
        if field_type in _RATIONAL_TYPES:
            fractions = [Fraction(number).limit_denominator(_MAX_DENOMINATOR) for number in numbers]
            numbers = [part for fraction in fractions for part in fraction.as_integer_ratio()]
        directory = directory.with_numbers(TIFF.TAGS[name], field_type, *numbers)
    return directory


def with_bytes(directory: Exif, field_type: FieldType, **values: bytes) -> Exif:
    """Returns `directory` with a tag of `field_type` for each of `values`. An empty value removes its tag."""
    tags = directory.tags | {TIFF.TAGS[name]: Tag(field_type, value) for name, value in values.items()}
    return replace(directory, tags={code: tag for code, tag in tags.items() if tag.data}, block=None)


def select_tags(directory: Exif, codes: set[int]) -> Exif:
    """Returns `directory` with only the tags `codes`, and with all of its children."""
    tags = {code: tag for code, tag in directory.tags.items() if code in codes}
    return Exif(directory.byte_order, tags, directory.children)
