"""Merges `network_g` and a checkpoint's configuration into the arguments of `RCDM`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rcdm_arch.checkpoint import read_checkpoint
from rcdm_arch.nrtnet import PRESETS, resolve_preset
from rcdm_core.errors import RCDMError
from rcdm_model.options.domains import preserve_mosaic_phase, resolve_domain
from rcdm_model.options.parsing import Options

RCDM_TYPES = ("RCDM", "NRTNet")
_PRESET_BACKBONE_TYPES = {preset["type"] for preset in PRESETS.values()}
_TOP_LEVEL_KEYS = ("channels", "steps", "times", "domain", "noise_level_offset", "value_range")  # of `RCDM`


def resolve_network_config(network: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `network`, of type RCDM or NRTNet, as `type: RCDM`. Omitted keys come from the `stored` config."""
    explicit = {key: value for key, value in network.items() if value is not None and key != "type"}
    top_level = {key: source[key] for source in (stored, explicit) for key in _TOP_LEVEL_KEYS if key in source}
    if stored.get("backbone", {}).get("type") == "PhotoNet" and top_level.get("channels") == 1:
        top_level["channels"] = 3  # it is always RGB, and a grayscale image is repeated for it
    remaining = {key: value for key, value in explicit.items() if key not in _TOP_LEVEL_KEYS}
    stored_backbone = stored.get("backbone", {})
    if network["type"] == "RCDM":
        backbone = remaining.pop("backbone", {})
        if remaining or not isinstance(backbone, Mapping) or not (backbone or stored_backbone):
            raise RCDMError("option 'network_g:backbone' must hold the backbone's type and all of its arguments")
    elif stored_backbone and (
        not remaining or ("preset" not in remaining and stored_backbone["type"] in _PRESET_BACKBONE_TYPES)
    ):
        backbone = remaining
    else:
        backbone = resolve_preset(remaining.pop("preset", None), remaining | {"channels": top_level.get("channels")})
    if backbone.get("type") in (None, stored_backbone.get("type")):
        backbone = {**stored_backbone, **backbone}
    elif "noise_level_offset" not in explicit:
        top_level.pop("noise_level_offset", None)  # it describes the weights of the stored backbone
    return {"type": "RCDM", "backbone": dict(backbone), **top_level}


def get_channel_count(options: Options) -> int:
    """Returns the `channels` of `network_g`, or else of the first dataset that has them, or else 3."""
    sections = options["network_g"], *options["datasets"].values()
    return next((section["channels"] for section in sections if section.get("channels")), 3)


def merge_checkpoint_config(options: Options) -> None:
    """Requires `path:pretrain_network_g` if the run needs it, and completes an RCDM's `network_g` from it, in place."""
    paths, network = options["path"], options.get("network_g", {})
    if (weights_path := paths.get("pretrain_network_g")) is None:
        # At one step, stage 2 is plain regression, which can start from random weights.
        if not options["is_train"] or (options["train"].get("stage") == 2 and network.get("steps") != 1):
            cause = "stage 2 starts from stage 1's checkpoint" if options["is_train"] else "testing needs a checkpoint"
            raise RCDMError(f"{cause}: add --force_yml path:pretrain_network_g=FILE")
    elif not Path(weights_path).is_file():
        raise RCDMError(f"there is no checkpoint {weights_path}: train it first, or change path:pretrain_network_g")
    if not options["is_train"]:
        paths["param_key_g"] = paths.get("param_key_g") or "params_ema"  # BasicSR falls back to `params`
    if network.get("type") in RCDM_TYPES:
        stored = _read_config(Path(weights_path)) if weights_path else {}
        domain = resolve_domain(options, stored.get("domain"))
        options["network_g"] = resolve_network_config(network, stored) | {"domain": domain}
        if domain == "raw" and options["is_train"]:
            preserve_mosaic_phase(options["datasets"]["train"])


def _read_config(path: Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(path)
    checkpoint.validate_architecture()
    return checkpoint.config
