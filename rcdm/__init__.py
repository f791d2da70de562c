"""RCDM denoises real photos: `rcdm.Denoiser()(image)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rcdm_core.errors import RCDMError

if TYPE_CHECKING:
    from rcdm.inference.denoiser import Denoiser
    from rcdm.inference.raw_denoiser import RawDenoiser

__all__ = ["Denoiser", "RCDMError", "RawDenoiser"]
_MODULES = {"Denoiser": "rcdm.inference.denoiser", "RawDenoiser": "rcdm.inference.raw_denoiser"}


def __getattr__(name: str) -> Any:
    """Imports a denoiser, and NumPy with it, on first access, so that `--help` is fast."""
    if name not in _MODULES:
        raise AttributeError(f"module 'rcdm' has no attribute '{name}'")
    return getattr(import_module(_MODULES[name]), name)
