"""The registry of backbones.

A backbone is a module f(x, t) that maps (b, c, h, w) `x` of any size and (b,) `t` to the shape of `x`. One that also
takes a (b, 2) `noise_level_offset` declares the class attribute `supports_noise_level_offset = True`. A module
that takes only `x` is wrapped in `ImageToImage`.
"""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import nn

from rcdm_arch.backbones.fast_unet import FastUNet
from rcdm_arch.backbones.image_to_image import ImageToImage, SpandrelNet, accepts_time
from rcdm_arch.backbones.photonet import PhotoNet
from rcdm_arch.backbones.transformer import TransformerUNet
from rcdm_core.errors import RCDMError

Constructor = Callable[..., nn.Module]

BUILT_IN_BACKBONES: dict[str, Constructor] = {
    "FastUNet": FastUNet,
    "PhotoNet": PhotoNet,
    "TransformerUNet": TransformerUNet,
}
# Searched in order. Importing `rcdm_model` appends BasicSR's architectures.
REGISTRIES: list[Iterable[tuple[str, Constructor]]] = [BUILT_IN_BACKBONES.items(), [("SpandrelNet", SpandrelNet)]]


class UnknownBackboneError(RCDMError):
    """No registry has the backbone's type."""


def _find_constructor(name: object) -> Constructor:
    for registry in REGISTRIES:
        for registered_name, constructor in registry:
            if registered_name == name:
                return constructor
    raise UnknownBackboneError(
        f"no backbone is registered as '{name}': import the module that defines it, with --plugin MODULE"
    )


def _build_module(config: Mapping[str, Any]) -> tuple[nn.Module, dict[str, Any]]:
    """Instantiates `config`, a registered `type` and its arguments. Returns the module, and `config` as JSON data."""
    arguments = dict(config)
    constructor = _find_constructor(name := arguments.pop("type", None))
    try:
        bound = inspect.signature(constructor).bind(**arguments)
    except TypeError as error:
        raise RCDMError(f"the backbone {name} cannot be built: {error}") from error
    if name in BUILT_IN_BACKBONES:  # recorded defaults keep a checkpoint valid if the defaults change
        bound.apply_defaults()
        arguments = bound.arguments
    return constructor(**arguments), json.loads(json.dumps({"type": name, **arguments}))


def build_backbone(config: Mapping[str, Any], channels: int) -> tuple[nn.Module, dict[str, Any]]:
    """Builds f(x, t) for images of `channels`.

    Args:
        config: A registered `type` and its arguments. `{type: ImageToImage, network: ...}` wraps that network even if
            it has an optional second argument.
        channels: The number of image channels.

    Returns:
        The backbone, and `config` as JSON data.
    """
    if config.get("type") == "ImageToImage":
        network, recorded = _build_module(config.get("network") or {})
        return ImageToImage(network, channels), {"type": "ImageToImage", "network": recorded}
    network, recorded = _build_module(config)
    return network if accepts_time(network) else ImageToImage(network, channels), recorded
