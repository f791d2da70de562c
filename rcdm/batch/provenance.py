"""The marker by which a later run recognizes a result. docs/formats.md gives its layout."""

import hashlib
import os
import zlib
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rcdm.batch.settings import DenoiseSettings
from rcdm_io.marker import HEAD_SIZE, PNG_CHUNK_TYPE, SIGNATURE, TAIL_SIZE

_DIGEST_SIZE, _FILE_DIGEST_SIZE = 8, 16
_READ_SIZE = 2**20
_LEGACY_SIGNATURE, _LEGACY_MARKER_SIZE = b"\0\0\0\x1cfreeRCDM", 28

# The payload that a result is written with, for `write_marker` to overwrite.
BLANK_PAYLOAD = bytes(2 * _DIGEST_SIZE + _FILE_DIGEST_SIZE)


class Provenance(NamedTuple):
    input_digest: bytes
    settings_digest: bytes


def compute_digest(content: bytes) -> bytes:
    """Returns the first 8 bytes of the SHA-256 of `content`."""
    return hashlib.sha256(content).digest()[:_DIGEST_SIZE]


# The settings digest of every contact sheet, so that each replaces the previous one.
PREVIEW_DIGEST = compute_digest(b"preview")


def compute_settings_digest(settings: DenoiseSettings, steps: int | None, weights: Path) -> bytes:
    """Returns the digest of `settings`, the requested `steps`, and the content of the file `weights`."""
    strength = settings.resolve_strength()
    # This string is part of the file format: any change makes every existing result look stale.
    description = (
        f"Strength(luminance={strength.luma!r}, colour={strength.chroma!r}) "
        f"{steps} {settings.quality} {settings.bit_depth}{settings.transfer or ''}"
    )
    return compute_digest(description.encode() + weights.read_bytes())


def write_marker(path: Path, provenance: Provenance) -> None:
    """Stores `provenance` and the file's digest in `path`, which was written with `BLANK_PAYLOAD` as its marker."""
    with path.open("rb+") as file:
        offset = _find_marker(file)
        assert offset is not None, f"{path} has no blank marker"
        marker = _build_marker(file, offset, provenance)
        file.seek(offset)
        file.write(marker)


def read_marker(path: Path) -> Provenance | None:
    """Returns the provenance of `path`, or None if it has no marker or was modified after it was written."""
    with path.open("rb") as file:
        if (offset := _find_marker(file)) is None:
            return None
        file.seek(offset + len(SIGNATURE))
        provenance = Provenance(file.read(_DIGEST_SIZE), file.read(_DIGEST_SIZE))
        expected = _build_marker(file, offset, provenance)
        file.seek(offset)
        return provenance if file.read(len(expected)) == expected else None


def strip_legacy_marker(content: bytes) -> bytes:
    """Returns `content` without the trailing marker of version 0.1, which has no file digest."""
    has_marker = content[-_LEGACY_MARKER_SIZE:].startswith(_LEGACY_SIGNATURE)
    return content[:-_LEGACY_MARKER_SIZE] if has_marker else content


def has_legacy_marker(path: Path) -> bool:
    """Returns whether `path` ends with the marker of version 0.1."""
    with path.open("rb") as file:
        tail = _read_tail(file)
    return strip_legacy_marker(tail) != tail


def _read_tail(file: BinaryIO) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_SIZE))
    return file.read()


def _find_marker(file: BinaryIO) -> int | None:
    """Returns the offset of the marker."""
    if (offset := file.read(HEAD_SIZE).find(SIGNATURE)) >= 0:
        return offset
    tail = _read_tail(file)
    return file.tell() - len(tail) + tail.find(SIGNATURE) if SIGNATURE in tail else None


def _build_marker(file: BinaryIO, offset: int, provenance: Provenance) -> bytes:
    """Returns the bytes for `offset`: `provenance`, a digest of the rest of the file, and in a PNG the chunk's CRC."""
    digests = provenance.input_digest + provenance.settings_digest
    file_hash = hashlib.sha256(digests)

    def hash_range(start: int, end: int) -> None:
        for position in range(file.seek(start), end, _READ_SIZE):
            file_hash.update(file.read(min(_READ_SIZE, end - position)))

    file.seek(max(0, offset - len(PNG_CHUNK_TYPE)))
    crc_size = 4 if file.read(len(PNG_CHUNK_TYPE)) == PNG_CHUNK_TYPE else 0
    hash_range(0, offset)
    hash_range(offset + len(SIGNATURE) + len(BLANK_PAYLOAD) + crc_size, file.seek(0, os.SEEK_END))
    marker = SIGNATURE + digests + file_hash.digest()[:_FILE_DIGEST_SIZE]
    return marker + zlib.crc32(PNG_CHUNK_TYPE + marker).to_bytes(4, "big")[:crc_size]
