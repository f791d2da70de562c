"""A user's own modules, which register their classes when they are imported."""

import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from rcdm_core.errors import RCDMError


def import_plugins(modules: Sequence[str]) -> None:
    """Imports each of `modules` from the environment or the working directory."""
    sys.path.append(str(Path.cwd()))
    for module in modules:
        try:
            importlib.import_module(module.removesuffix(".py"))
        except ModuleNotFoundError as error:
            raise RCDMError(f"--plugin {module}: {error}") from error
