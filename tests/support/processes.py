"""Runs the `rcdm` command or a script in a subprocess, and simulates a process's CPU quota."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rcdm_core import cgroups

_PIPE_SETTINGS = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}


def start_command(*args, launcher=(), **settings):
    """Starts `rcdm` with `args` in a new process group."""
    command = [sys.executable, *launcher, "-m", "rcdm", *map(str, args)]
    return subprocess.Popen(command, **_PIPE_SETTINGS | settings)


def wait_for_exit(process, status=0):
    text = process.communicate(timeout=180)[0]
    assert process.returncode == status, text
    return text


def wait_for_output(process, text):
    for line in process.stdout:
        if text in line:
            return
    pytest.fail(f"the process ended without printing {text!r}")


def run_script(code, *args):
    """Runs `code` as a file, so that `multiprocessing` can import it, and returns its output.

    On a timeout, the script's children are killed with it.
    """
    Path("script.py").write_text(code)
    with subprocess.Popen([sys.executable, "script.py", *map(str, args)], **_PIPE_SETTINGS) as process:
        try:
            return wait_for_exit(process)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise


def simulate_cgroups(monkeypatch, membership, files):
    """Substitutes `membership` for /proc/self/cgroup, and `files`, keyed by relative path, for /sys/fs/cgroup."""
    monkeypatch.setattr(cgroups, "_MEMBERSHIP_FILE", Path("membership").absolute())
    monkeypatch.setattr(cgroups, "_MOUNT_POINT", Path("cgroup").absolute())
    if membership:
        Path("membership").write_text(membership)
    for name, content in files.items():
        Path("cgroup", name).parent.mkdir(parents=True, exist_ok=True)
        Path("cgroup", name).write_text(content)
