"""Finds the input files that the paths on the command line denote."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rcdm.batch import provenance
from rcdm.batch.settings import FALLBACK_FORMATS
from rcdm_core.errors import RCDMError, import_extra
from rcdm_io import Format, formats

# Directories in which a NAS or an operating system keeps thumbnails, snapshots or deleted files, in lower case.
_SYSTEM_DIRECTORY_NAMES = frozenset(
    ("@eadir", "#recycle", "#snapshot", "@sharesnap", "@tmp")  # Synology
    + ("@recycle", "@recently-snapshot", "@__thumb", "@transcode", "network recycle bin")  # QNAP
    + ("~snapshot",)  # NetApp
    + ("$recycle.bin", "recycler", "system volume information")  # Windows
    + ("__macosx", "network trash folder", "temporary items")  # macOS
    + ("lost+found",)  # Unix
)


def is_input_format(format: Format | None) -> bool:
    """Returns whether `rcdm denoise` accepts `format`, which requires a format to write the result in."""
    return format is not None and (format.writable or format in FALLBACK_FORMATS)


def has_image_suffix(path: Path) -> bool:
    """Returns whether the extension of `path` names an image format, supported or not."""
    return formats.get_format_by_suffix(path) is not None or path.suffix.lower() in formats.UNSUPPORTED_SUFFIXES


def _is_excluded(name: str) -> bool:
    """Returns whether a scan skips the file or directory `name`, which does not hold the user's photos."""
    return name.startswith(".") or name.lower() in _SYSTEM_DIRECTORY_NAMES


def get_skip_reason(path: Path) -> str | None:
    """Returns why the file `path` must not be opened, or None if it can be."""
    format = formats.get_format_by_suffix(path)
    if has_image_suffix(path) and not is_input_format(format):
        return f"{path.suffix[1:].upper()} files are not supported: convert the file to PNG or TIFF"
    if not stat.S_ISREG(path.stat().st_mode):
        return "the path is a pipe or a device, not a regular file"
    if format and format.is_raw:
        try:
            import_extra("rawpy", "raw")
        except RCDMError as error:
            return f"raw files cannot be read, because {error}"
    return None


@dataclass
class InputScanner:
    """Selects input files, and records each path that it rejects, with the reason."""

    failures: list[tuple[Path, str]] = field(default_factory=list)
    ignored: list[tuple[Path, str]] = field(default_factory=list)
    earlier_result_count: int = 0

    def validate_input(self, path: Path, is_explicit: bool) -> bool:
        """Returns whether to denoise `path`. If it `is_explicit` on the command line, a rejection is a failure."""
        try:
            if reason := get_skip_reason(path):
                (self.failures if is_explicit else self.ignored).append((path, reason))
            elif not is_explicit and (provenance.has_legacy_marker(path) or provenance.read_marker(path)):
                self.earlier_result_count += 1
            else:
                return True
        except OSError as error:
            self.failures.append((path, str(error.strerror)))
        return False

    def scan_directory(self, directory: Path) -> Iterator[Path]:
        """Yields the input files under `directory` in sorted order, except hidden ones and the system's."""

        def record_failure(error: OSError) -> None:
            self.failures.append((Path(error.filename), str(error.strerror)))

        for parent, directory_names, file_names in os.walk(directory, onerror=record_failure):
            directory_names[:] = sorted(name for name in directory_names if not _is_excluded(name))
            for path in (Path(parent, name) for name in directory_names):
                if path.is_symlink():
                    self.ignored.append((path, "a symbolic link to a directory is followed only as an argument"))
            for path in (Path(parent, name) for name in sorted(file_names) if not _is_excluded(name)):
                if has_image_suffix(path) and self.validate_input(path, is_explicit=False):
                    yield path
