"""What the I/O package and its tests import."""

import subprocess
import sys

from tests.support.shared_data import REPOSITORY_ROOT


def list_imported_packages(code):
    """Runs `code` in a new interpreter, and returns the top-level packages that it imported."""
    report = "import sys; print(*{name.partition('.')[0] for name in sys.modules})"
    output = subprocess.check_output([sys.executable, "-c", f"{code}\n{report}"], cwd=REPOSITORY_ROOT, text=True)
    return set(output.splitlines()[-1].split())


def test_the_package_imports_only_rcdm_core():
    code = "from rcdm_io import formats\nfor format in formats.FORMATS: format.import_module()"
    packages = list_imported_packages(code)
    assert {name for name in packages if name.startswith("rcdm")} == {"rcdm_io", "rcdm_core"}
    assert not packages & {"torch", "onnxruntime"}


def test_io_tests_import_no_torch():
    """Collects every module of the directory, and runs one test that uses the command."""
    args = ["tests/rcdm_io", "-n0", "-p", "no:cacheprovider", "-k", "test_content_decides_the_format"]
    assert "torch" not in list_imported_packages(f"import pytest; assert pytest.main({args}) == 0")
