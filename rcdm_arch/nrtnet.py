"""NRTNet: RCDM around the paper's transformer, or around one of its fast variants."""

from collections.abc import Mapping, Sequence
from typing import Any

from rcdm_arch.rcdm import RCDM
from rcdm_core.errors import RCDMError

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {"type": "FastUNet", "widths": [32, 64, 96], "blocks": [1, 1, 3]},
    "small": {"type": "FastUNet", "widths": [48, 96, 144, 192], "blocks": [1, 2, 2, 2]},
    "base": {"type": "FastUNet", "widths": [96, 160, 256, 320], "blocks": [2, 2, 2, 3]},
    "paper": {"type": "TransformerUNet", "widths": [48, 96, 192, 384], "blocks": [4, 6, 6, 8]},
}


def resolve_preset(preset: str | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the backbone configuration of `preset` (default `base`), with those `overrides` that are not None."""
    if (preset := preset or "base") not in PRESETS:
        raise RCDMError(f"there is no preset '{preset}': choose from {', '.join(PRESETS)}")
    return PRESETS[preset] | {key: value for key, value in overrides.items() if value is not None}


class NRTNet(RCDM):
    """`RCDM` with a backbone from `PRESETS`.

    `widths` and `blocks` override any preset, `patch` a `FastUNet`, and `window` a `TransformerUNet`. The other
    arguments are those of `RCDM`.
    """

    def __init__(
        self,
        preset: str | None = None,
        widths: Sequence[int] | None = None,
        blocks: Sequence[int] | None = None,
        patch: int | None = None,
        steps: int = 4,
        times: str = "learned",
        channels: int = 3,
        window: int | None = None,
        domain: str = "srgb",
        value_range: Sequence[float] | None = None,
    ) -> None:
        overrides = {"widths": widths, "blocks": blocks, "patch": patch, "window": window, "channels": channels}
        super().__init__(resolve_preset(preset, overrides), channels, steps, times, domain, value_range=value_range)
