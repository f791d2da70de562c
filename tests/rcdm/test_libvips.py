"""The libvips that the command loads: its version and its threads."""

import os
import re
import runpy
import subprocess
import sys

import pytest
import pyvips

from rcdm import RCDMError
from rcdm_io.backends import libvips
from tests.support.images import make_noisy_pair, write_rgb
from tests.support.shared_data import REPOSITORY_ROOT


def run_python(code, *args):
    environment = {name: value for name, value in os.environ.items() if name != "VIPS_CONCURRENCY"}
    return subprocess.run([sys.executable, "-c", code, *args], env=environment, capture_output=True, text=True)


def test_the_minimum_version_is_that_of_the_declared_binary():
    declared = re.search(r"pyvips-binary>=(\d+)\.(\d+)", (REPOSITORY_ROOT / "pyproject.toml").read_text())
    assert tuple(map(int, declared.groups())) == libvips.MIN_VERSION


def test_an_old_version_is_named_and_the_file_is_not_called_damaged():
    write_rgb("a.webp", make_noisy_pair()[0])
    code = "import pyvips, rcdm.cli; pyvips.version = pyvips.base.version = (8, 16, 1).__getitem__; rcdm.cli.main()"
    process = run_python(code, "denoise", "a.webp")
    assert process.returncode == 1
    assert re.fullmatch(r"error: a.webp: libvips 8.16 is too old, .* pyvips-binary\n", process.stderr)


def test_a_library_that_cannot_be_loaded_is_named(monkeypatch, tmp_path):
    (tmp_path / "pyvips.py").write_text("raise OSError('cannot load library libvips.so.42')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, pyvips.__name__)
    with pytest.raises(RCDMError, match="libvips cannot be loaded: .* pyvips-binary"):
        runpy.run_path(libvips.__file__)


def test_its_threads_stay_within_the_quota():
    code = """
from rcdm_core import concurrency
concurrency.read_cpu_quota = lambda: 1.0
from rcdm_io.backends import vips
print(vips.pyvips.concurrency_get())
"""
    assert run_python(code).stdout == "1\n"
