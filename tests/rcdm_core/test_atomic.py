"""Atomic writes: their permissions, and the removal of what a killed process left."""

import errno
import fcntl
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from rcdm_core import temporary
from rcdm_core.atomic import atomic_write
from rcdm_core.errors import RCDMError
from rcdm_core.temporary import remove_abandoned_directories

WRITER = """
from pathlib import Path
from rcdm_core.atomic import atomic_write
with atomic_write(Path("theirs.txt")) as path:
    path.write_text("theirs")
    print(flush=True)
    input()
"""


@contextmanager
def start_writer():
    """Yields a process that is inside `atomic_write` until it reads a line."""
    with subprocess.Popen([sys.executable, "-c", WRITER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def write_text(name):
    with atomic_write(Path(name)) as path:
        path.write_text("ours")


def list_names():
    return {path.name for path in Path().iterdir()}


def test_the_temporary_directory_has_default_permissions():
    """Windows replaces the inherited ACL if, and only if, a directory is created with mode 0o700."""
    Path("reference").mkdir()
    Path("reference.txt").touch()
    with atomic_write(Path("a.txt")) as path:
        path.touch()
        assert path.parent.stat().st_mode == Path("reference").stat().st_mode
    assert Path("a.txt").stat().st_mode == Path("reference.txt").stat().st_mode


def test_a_read_only_directory_fails_on_the_first_attempt(monkeypatch):
    attempts, mkdir = [], os.mkdir

    def deny_access(path, mode):
        if Path(path) == Path():
            return mkdir(path, mode)
        attempts.append(path)
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(os, "mkdir", deny_access)
    with pytest.raises(RCDMError, match="cannot write a.txt: Access is denied"):
        write_text("a.txt")
    assert len(attempts) == 1


def test_a_write_removes_a_killed_writers_files_and_keeps_a_live_writers():
    with start_writer() as live:
        live_names = list_names()
        with start_writer() as killed:
            killed.kill()
        assert len(list_names()) == 2
        write_text("a.txt")
        assert list_names() == live_names | {"a.txt"}
        live.communicate(b"\n")
    assert live.returncode == 0 and list_names() == {"a.txt", "theirs.txt"}


def test_a_write_of_the_same_process_is_kept():
    with atomic_write(Path("a.txt")) as path:
        path.write_text("ours")
        remove_abandoned_directories(Path())
    assert list_names() == {"a.txt"}


@pytest.mark.parametrize("names", [(), (".lock",), ("a.txt",)])
def test_a_directory_is_removed_if_its_owner_died_while_creating_or_removing_it(names):
    (directory := Path(".partial-rcdm-0123456789abcdef")).mkdir()
    for name in names:
        (directory / name).touch()
    remove_abandoned_directories(Path())
    assert not list_names()


@pytest.mark.parametrize(("owner", "attribute"), [(Path, "open"), (temporary, "_acquire_lock")])
def test_a_write_survives_a_removal_before_it_has_its_lock(monkeypatch, owner, attribute):
    original = getattr(owner, attribute)

    def remove_first(*args):
        monkeypatch.setattr(owner, attribute, original)
        remove_abandoned_directories(Path())
        assert not list_names()
        return original(*args)

    monkeypatch.setattr(owner, attribute, remove_first)
    write_text("a.txt")
    assert list_names() == {"a.txt"}


def test_without_locks_writes_succeed_and_nothing_is_removed(monkeypatch):
    def refuse_lock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse_lock)
    test_a_write_of_the_same_process_is_kept()


def test_the_users_files_are_never_removed():
    for name in (".partial-download", ".partial-rcdm-notes", ".partial-rcdm-0123456789abcdef copy", "photos"):
        Path(name).mkdir()
        Path(name, "a.jpg").touch()
        Path(name, ".lock").touch()
    Path(".partial-rcdm-0123456789abcdef").symlink_to("photos")
    Path(".partial-rcdm-fedcba9876543210").touch()
    before = set(Path().rglob("*"))
    remove_abandoned_directories(Path())
    assert set(Path().rglob("*")) == before
