"""Hidden temporary directories, which a later process removes if their owner was killed.

The owner holds a lock file in the directory, which the operating system releases however the process ends.
Unlike a process ID, a lock is valid across containers, hosts and restarts.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_NAME_PREFIX, _RANDOM_BYTE_COUNT = ".partial-rcdm-", 8
_NAME_PATTERN = re.compile(f"{re.escape(_NAME_PREFIX)}[0-9a-f]{{{2 * _RANDOM_BYTE_COUNT}}}")
_LOCK_NAME = ".lock"
_MAX_ATTEMPTS = 5

if sys.platform == "win32":

    def _acquire_lock(file: BinaryIO) -> None:
        """Does nothing: an open file cannot be deleted."""

    def _delete_if_unlocked(path: Path) -> None:
        path.unlink()

else:
    import fcntl

    def _acquire_lock(file: BinaryIO) -> None:
        with suppress(OSError):  # on a file system without locks, `_delete_if_unlocked` fails too
            fcntl.flock(file, fcntl.LOCK_EX)

    def _delete_if_unlocked(path: Path) -> None:
        with path.open("rb+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yields a new directory in `parent` that inherits its permissions, and removes it afterwards.

    On Windows, `tempfile` would set an owner-only ACL, which a file keeps when it is renamed, and would retry almost
    without end in a read-only `parent` (CPython issues 118486 and 66305).
    """
    # Until it is locked, a directory looks abandoned, so another process may remove it.
    for _ in range(_MAX_ATTEMPTS):
        directory = parent / f"{_NAME_PREFIX}{os.urandom(_RANDOM_BYTE_COUNT).hex()}"
        lock_path = directory / _LOCK_NAME
        directory.mkdir()
        try:
            try:
                lock_file = lock_path.open("xb")
            except FileNotFoundError:
                continue
            with lock_file:
                _acquire_lock(lock_file)
                if lock_path.exists():
                    yield directory
                    return
        finally:
            shutil.rmtree(directory, ignore_errors=True)
    raise OSError(f"another process removed {_MAX_ATTEMPTS} new temporary directories in {parent}")


def remove_abandoned_directories(parent: Path) -> None:
    """Removes each directory of `create_temporary_directory` in `parent` whose owner has ended, where permitted."""
    with suppress(OSError), os.scandir(parent) as entries:
        for entry in entries:
            if _NAME_PATTERN.fullmatch(entry.name) and entry.is_dir(follow_symlinks=False):
                with suppress(OSError):
                    _remove_if_unlocked(Path(entry.path))


def _remove_if_unlocked(directory: Path) -> None:
    """Removes `directory`, or raises `OSError` if it is in use."""
    was_locked = any(path.name != _LOCK_NAME for path in directory.iterdir())  # the owner locks before it writes
    with suppress(FileNotFoundError):
        _delete_if_unlocked(directory / _LOCK_NAME)
    if was_locked:
        shutil.rmtree(directory)
    else:
        directory.rmdir()  # fails if a live owner has just created its lock file
