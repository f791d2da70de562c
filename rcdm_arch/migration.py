"""Converts checkpoints of earlier formats, and those without a configuration, to the current format."""

import math
import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

TIMESTEP_PREDICTOR_KEY = "time_predictor.hidden.weight"  # identifies the state dict of an `RCDM`
_FORMAT_3_ARGUMENTS: dict[str, dict[str, Any]] = {"FastUNet": {"additive": False}, "PhotoNet": {"padding": "reflect"}}


def rename_format_1_keys(_: nn.Module, state_dict: dict[str, Tensor], prefix: str, *__: Any) -> None:
    """A `load_state_dict` pre-hook that renames `unet.*` to `backbone.*` under `prefix`, in place."""
    for key in [key for key in state_dict if key.startswith(f"{prefix}unet.")]:
        state_dict[f"{prefix}backbone.{key.removeprefix(f'{prefix}unet.')}"] = state_dict.pop(key)


def add_missing_additive_head(network: nn.Module, state_dict: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """A `load_state_dict` pre-hook of a `FastUNet`. Weights from before format 4 get a head of zeros, in place."""
    for name, weight in network.named_parameters():
        if name.startswith("additive_head."):
            state_dict.setdefault(prefix + name, weight.new_zeros(weight.shape))


def upgrade_config(config: dict[str, Any], format_version: int) -> dict[str, Any]:
    """Returns the arguments of `RCDM` for the `config` of a file of `format_version`."""
    if format_version == 1:  # always a three-channel `FastUNet`, with its arguments at the top level
        sampler = {key: value for key, value in config.items() if key in ("steps", "times")}
        arguments = {key: value for key, value in config.items() if key not in sampler}
        config = {"backbone": {"type": "FastUNet", **arguments}, "channels": 3, **sampler}
    if format_version < 3:  # always sRGB, and every `PhotoNet` accepted a noise-level offset
        backbone = config.get("backbone")
        is_photonet = isinstance(backbone, Mapping) and backbone.get("type") == "PhotoNet"
        config = {"domain": "srgb", "noise_level_offset": is_photonet} | config
    if format_version < 4 and isinstance(backbone := config.get("backbone"), Mapping):
        backbone_type = str(backbone.get("type"))
        # A `PhotoNet` was trained on simulated sRGB. Any other network may have been trained on a part of the range.
        value_range = None if backbone_type == "PhotoNet" else [0.0, 1.0]
        config = config | {
            "backbone": {**backbone, **_FORMAT_3_ARGUMENTS.get(backbone_type, {})},
            "value_range": value_range,
        }
    return config


def infer_config(state_dict: Mapping[str, Tensor]) -> dict[str, Any]:
    """Returns the arguments of `RCDM` for a `FastUNet` that BasicSR's `SRModel` saved, or {} for any other network."""
    bias_sizes = {key.partition(".")[2]: len(tensor) for key, tensor in state_dict.items() if key.endswith(".bias")}
    block_levels = [
        int(match[1]) for key in bias_sizes if (match := re.fullmatch(r"encoders\.(\d+)\.\d+\.reduce\.bias", key))
    ]
    if not block_levels or TIMESTEP_PREDICTOR_KEY not in state_dict:
        return {}
    channels, levels = state_dict[TIMESTEP_PREDICTOR_KEY].shape[1] // 2 - 1, sorted(set(block_levels))
    backbone = {
        "type": "FastUNet",
        "widths": [bias_sizes[f"encoders.{level}.0.reduce.bias"] for level in levels],
        "blocks": [block_levels.count(level) for level in levels],
        "patch": math.isqrt(bias_sizes["head.bias"] // channels),
        "channels": channels,
        "additive": "additive_head.bias" in bias_sizes,
    }
    return {"backbone": backbone, "channels": channels, "value_range": [0.0, 1.0]}
