"""Atomic creation of files and directories."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rcdm_core.errors import RCDMError
from rcdm_core.temporary import create_temporary_directory, remove_abandoned_directories

# Listing a directory for every file written to it would take quadratic time.
_remove_abandoned_once = functools.cache(remove_abandoned_directories)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a hidden temporary path for a file or a directory, and renames it to `path` if the block succeeds.

    A process's first write to a directory also removes the temporary files that killed processes left there.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_once(path.parent.absolute())
        with create_temporary_directory(path.parent) as temporary_directory:
            temporary_path = temporary_directory / path.name
            yield temporary_path
            for file in temporary_path.rglob("*") if temporary_path.is_dir() else [temporary_path]:
                if file.is_file():
                    with file.open("rb+") as stream:
                        os.fsync(stream.fileno())
            temporary_path.replace(path)
    except OSError as error:
        raise RCDMError(f"cannot write {path}: {error.strerror or error}") from error
