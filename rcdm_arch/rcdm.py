"""RCDM as one module: the sampler and its schedule around any backbone f(x_t, t)."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from rcdm_arch import path
from rcdm_arch.backbones import build_backbone
from rcdm_arch.migration import rename_format_1_keys
from rcdm_arch.modes import preserve_buffers
from rcdm_arch.timesteps import TimestepPredictor, make_uniform_timesteps
from rcdm_core.errors import RCDMError
from rcdm_core.range_mapping import ValueRange, validate_value_range
from rcdm_core.steps import validate_steps

DOMAINS = ("srgb", "raw")
# A stored state dict has `config` under this name too, for loaders such as spandrel that read nothing else of a file.
EMBEDDED_CONFIG_KEY = "rcdm_config"


def _remove_embedded_config(_: nn.Module, state_dict: dict[str, Tensor], prefix: str, *__: Any) -> None:
    state_dict.pop(prefix + EMBEDDED_CONFIG_KEY, None)


class RCDM(nn.Module):
    """A denoiser of float32 (b, channels, h, w) images in [0, 1]. Its output is not clamped.

    Args:
        backbone: A registered `type`, and the arguments of that class.
        channels: The number of image channels.
        steps: The default number of sampling steps. The weights serve any number.
        times: The schedule: `learned`, or `even` for uniform timesteps. The weights serve both.
        domain: What the weights are trained on: `srgb` images, or `raw` sensor data as in `rcdm_core.mosaic`.
        noise_level_offset: Whether the weights are trained with that conditioning, which the backbone must support.
        value_range: The values of the training data that were scaled to 0 and 1, which a caller must scale likewise.
            None for weights that were trained on 8-bit or simulated photos.

    Attributes:
        config: The arguments above as JSON data, which a checkpoint records.
        activation_checkpointing: Whether the backward pass recomputes each step's activations.
    """

    def __init__(
        self,
        backbone: Mapping[str, Any],
        channels: int = 3,
        steps: int = 4,
        times: str = "learned",
        domain: str = "srgb",
        noise_level_offset: bool = False,
        value_range: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        validate_steps(steps)
        if times not in ("learned", "even"):
            raise RCDMError(f"times must be 'learned' or 'even', not {times!r}")
        if not isinstance(channels, int) or channels < 1:
            raise RCDMError(f"channels must be a positive integer, not {channels!r}")
        if domain not in DOMAINS:
            raise RCDMError(f"domain must be 'srgb' or 'raw', not {domain!r}")
        if not isinstance(noise_level_offset, bool):
            raise RCDMError(f"noise_level_offset must be true or false, not {noise_level_offset!r}")
        self.backbone, backbone_config = build_backbone(backbone, channels)
        if noise_level_offset and not getattr(self.backbone, "supports_noise_level_offset", False):
            raise RCDMError(
                "noise_level_offset=true needs a backbone that declares supports_noise_level_offset, "
                f"and {backbone_config['type']} does not"
            )
        self.time_predictor = TimestepPredictor(channels)
        self.config: dict[str, Any] = {
            "backbone": backbone_config,
            "channels": channels,
            "steps": steps,
            "times": times,
            "domain": domain,
            "noise_level_offset": noise_level_offset,
            "value_range": value_range and list(validate_value_range(value_range)),
        }
        self.activation_checkpointing = False
        self.register_load_state_dict_pre_hook(rename_format_1_keys)
        self.register_load_state_dict_pre_hook(_remove_embedded_config)

    @property
    def supports_noise_level_offset(self) -> bool:
        """Whether the weights were trained with `noise_level_offset`, which a strength above 1 needs."""
        return bool(self.config["noise_level_offset"])

    @property
    def value_range(self) -> ValueRange | None:
        """The argument `value_range`."""
        return self.config["value_range"] and validate_value_range(self.config["value_range"])

    def forward(
        self,
        image: Tensor,
        t: Tensor | None = None,
        steps: int | None = None,
        return_all_steps: bool = False,
        **conditioning: Any,
    ) -> Tensor:
        """Runs the sampler, or evaluates the backbone once. Both go through `forward`, the only method that DDP wraps.

        Args:
            image: x₁, or x_t if `t` is given.
            t: (b,). Selects one evaluation of f(x_t, t), as in stage 1.
            steps: Overrides `config["steps"]`.
            return_all_steps: Selects every step's prediction of x₀, as in stage 2.
            **conditioning: Passed to the backbone.

        Returns:
            The shape of `image`, or (steps, b, c, h, w) with `return_all_steps`.
        """
        if t is not None:
            return self.predict_derivative(image, t, **conditioning)
        sample = path.predict_x0_per_step if return_all_steps else path.run_sampler
        return sample(partial(self.predict_derivative, **conditioning), image, self.compute_timesteps(image, steps))

    def predict_derivative(self, x: Tensor, t: Tensor, **conditioning: Any) -> Tensor:
        """Returns f(x_t, t) in the shape and dtype of (b, c, h, w) `x`, for `t` of shape (b,)."""
        f = partial(self.backbone, **conditioning)
        if self.activation_checkpointing:  # the recomputation must not update BatchNorm's statistics again
            f = partial(checkpoint, f, use_reentrant=False, context_fn=lambda: (nullcontext(), preserve_buffers(self)))
        return f(x, t).to(x.dtype)

    def compute_timesteps(self, noisy: Tensor, steps: int | None = None) -> Tensor:
        """Returns (b, steps + 1) timesteps from 1 to 0 for (b, c, h, w) `noisy`."""
        if noisy.shape[1] != self.config["channels"]:
            raise RCDMError(f"the network takes {self.config['channels']} channels, but the image has {noisy.shape[1]}")
        steps = self.config["steps"] if steps is None else validate_steps(steps)
        # One step has no free timestep, but DDP requires a gradient for every trainable parameter.
        if self.config["times"] == "even" or (steps == 1 and not self.training):
            return make_uniform_timesteps(noisy, steps)
        return self.time_predictor(noisy, steps)
