"""Runs any image-to-image network, such as NAFNet, Restormer or SwinIR, on any size and as a backbone."""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rcdm_arch.backbones.layers import MIN_T, compute_padding
from rcdm_arch.modes import use_eval_mode
from rcdm_core.errors import RCDMError, import_extra, summarize_error

_SIZE_MULTIPLES = (*range(1, 17), 24, 28, 32, 48, 56, 64, 96, 112, 128)  # strides, times any attention window
_MIN_PROBE_SIZE = 32


def SpandrelNet(name: str, **arguments: Any) -> nn.Module:
    """Returns spandrel's architecture `name`, such as NAFNet, built with `arguments`."""
    package, extra = ("spandrel_extra_arches", "restormer") if name == "Restormer" else ("spandrel", "compare")
    architectures = import_extra(f"{package}.architectures", extra)
    if name not in {module.name for module in pkgutil.iter_modules(architectures.__path__)}:
        raise RCDMError(f"spandrel has no architecture named {name!r}")
    network: nn.Module = getattr(import_extra(f"{package}.architectures.{name}", extra), name)(**arguments)
    return network


def accepts_time(network: nn.Module) -> bool:
    """Returns whether `network` can be called with two arguments, as f(x, t)."""
    try:
        inspect.signature(network.forward).bind(None, None)
    except TypeError:
        return False
    return True


def find_size_multiple(network: nn.Module, channels: int) -> int:
    """Returns the number that must divide the height and the width of an input of `network`, which has `channels`.

    Few networks declare it, so each candidate is tried on two sizes that have no other common divisor.
    """
    device, failure = next(network.parameters()).device, ""
    for multiple in _SIZE_MULTIPLES:
        count = _MIN_PROBE_SIZE // multiple | 1
        image = torch.zeros(1, channels, multiple * count, multiple * (count + 2), device=device)
        try:
            with use_eval_mode(network):
                shape = network(image).shape
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            failure = summarize_error(error)
            continue
        if shape == image.shape:
            return multiple
        failure = f"it maps {tuple(image.shape)} to {tuple(shape)}"
        if shape[:2] != image.shape[:2] or shape.numel() >= 4 * image.numel():  # no padding would help
            break
    raise RCDMError(f"{type(network).__name__} must map an image of {channels} channels to its own shape: {failure}")


def run_padded(network: Callable[[Tensor], Tensor], image: Tensor, size_multiple: int) -> Tensor:
    """Returns the output of `network` for (b, c, h, w) `image`, which is padded to `size_multiple` for the call."""
    if size_multiple == 1:
        return network(image)
    height, width = image.shape[2:]
    bottom, right = (compute_padding(size, size_multiple) for size in (height, width))
    return network(F.pad(image, (0, right, 0, bottom), mode="replicate"))[..., :height, :width]


class ImageToImage(nn.Module):
    """f(x_t, t) = (x_t − `network`(x_t)) / t, for a `network` that predicts x₀ of `channels` and does not receive t."""

    def __init__(self, network: nn.Module, channels: int) -> None:
        super().__init__()
        self.network, self.size_multiple = network, find_size_multiple(network, channels)

    def forward(self, image: Tensor, t: Tensor) -> Tensor:
        """Returns the derivative for (b, c, h, w) `image` of any size and (b,) `t`, in the shape of `image`."""
        return (image - run_padded(self.network, image, self.size_multiple)) / t.clamp(min=MIN_T).view(-1, 1, 1, 1)
