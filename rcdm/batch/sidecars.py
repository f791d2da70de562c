"""`.xmp` sidecar files, in which editors store a photo's rating, keywords and adjustments."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from rcdm_core.atomic import atomic_write
from rcdm_io import Metadata
from rcdm_io.formats import get_format_by_suffix, has_raw_suffix


def copy_sidecars(input_path: Path, output_path: Path) -> list[str]:
    """Copies the sidecars of `input_path` beside `output_path`, and returns notes on what was not copied.

    A raw file's sidecar loses the edits that would render the result incorrectly.
    An existing sidecar is never replaced.
    """
    notes = []
    input_format, output_format = get_format_by_suffix(input_path), get_format_by_suffix(output_path)
    for sidecar, destination in _find_sidecars(input_path, output_path):
        content = sidecar.read_bytes()
        if has_raw_suffix(input_path):
            from rcdm_io.metadata.xmp import remove_raw_edits

            content, dropped = remove_raw_edits(content, has_raw_suffix(output_path))
            if dropped:
                notes.append(f"not copied from {sidecar.name}: {', '.join(dropped)}")
        if output_format and not output_format.supports_orientation and output_format is not input_format:
            (content,) = Metadata(xmp=[content]).with_orientation_applied().xmp
        if destination.exists():
            if destination.read_bytes() != content:
                notes.append(f"{destination} already exists, and was not replaced")
        elif content:
            with atomic_write(destination) as temporary_path:
                temporary_path.write_bytes(content)
                shutil.copystat(sidecar, temporary_path)
                temporary_path.chmod(output_path.stat().st_mode)  # a memory card's files may be read-only
    return notes


def _find_sidecars(input_path: Path, output_path: Path) -> Iterator[tuple[Path, Path]]:
    """Yields each sidecar and its destination. Adobe uses `photo.xmp`; darktable and digiKam use `photo.jpg.xmp`."""
    for input_name, output_name in ((input_path.stem, output_path.stem), (input_path.name, output_path.name)):
        for suffix in (".xmp", ".XMP"):
            sidecar = input_path.with_name(input_name + suffix)
            if os.path.isfile(sidecar):  # noqa: PTH113 - pathlib raises if the name is too long
                yield sidecar, output_path.with_name(output_name + suffix)
                break
