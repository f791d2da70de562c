"""The entry point of `torch.hub.load`."""

import torch

from rcdm import pretrained
from rcdm_arch.checkpoint import load_network as _load_network  # torch.hub lists every public callable

dependencies = ["numpy", "safetensors", "torch"]


def rcdm(steps: int | None = None) -> torch.nn.Module:
    """Returns the pretrained sRGB network, frozen, at `steps`. It maps (b, 3, h, w) in [0, 1] to the same shape."""
    return _load_network(pretrained.WEIGHTS, steps)
