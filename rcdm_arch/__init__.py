"""The method and its networks, in plain torch. Nothing here imports BasicSR.

path.py        Eq. 1, the path, and Eq. 5, the sampler
losses.py      Eq. 6, the loss of stage 1, and the loss of stage 2
timesteps.py   the uniform and the learned schedule
rcdm.py        `RCDM`: the sampler and its schedule around a backbone
backbones/     the networks f(x_t, t)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rcdm_arch.nrtnet import RCDM, NRTNet

__all__ = ["RCDM", "NRTNet"]


def __getattr__(name: str) -> Any:
    """Defers the import of torch until a network class is accessed."""
    if name not in __all__:
        raise AttributeError(f"module 'rcdm_arch' has no attribute '{name}'")
    return getattr(import_module("rcdm_arch.nrtnet"), name)
