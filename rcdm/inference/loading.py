"""Loads a checkpoint whose network may be one of BasicSR's. BasicSR takes seconds to import, and is optional."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from rcdm_arch import RCDM
from rcdm_arch.backbones import UnknownBackboneError
from rcdm_arch.checkpoint import load_network


def load_registered_network(path: Path, steps: int | None) -> RCDM:
    """`load_network`, which imports BasicSR's architectures if the backbone in `path` is not otherwise known."""
    try:
        return load_network(path, steps)
    except UnknownBackboneError:
        if not find_spec("basicsr"):
            raise
    import_module("rcdm_model")
    return load_network(path, steps)
