"""Data in ../shared, which is not part of the repository."""

import functools
import os
from pathlib import Path

import pytest

from tests.support.images import read_rgb

REPOSITORY_ROOT = Path(__file__).parents[2]


def _require_shared(relative_path):
    """Skips the test if the path is missing, or fails it if RCDM_REQUIRE_SHARED is set."""
    path = REPOSITORY_ROOT.parent / "shared" / relative_path
    if not path.exists():
        report = pytest.fail if os.environ.get("RCDM_REQUIRE_SHARED") else pytest.skip
        report(f"../shared/{relative_path} does not exist")
    return path


def get_shared_data(name):
    return _require_shared(f"data/{name}")


def get_shared_case(name):
    return _require_shared(f"cases/{name}")


@functools.cache
def load_real_pairs(name):
    """Returns the (noisy, clean) uint8 images of a dataset, each (h, w, 3)."""
    directory = get_shared_data(name)
    noisy_files = sorted((directory / "noisy").iterdir())
    return [(read_rgb(file), read_rgb(directory / "clean" / file.name)) for file in noisy_files]
