"""Baselines: any supervised denoiser, and DDPM and DDIM on RCDM's backbone for the paper's Table III."""

from pathlib import Path
from typing import Any

import torch
from basicsr.utils.registry import ARCH_REGISTRY, MODEL_REGISTRY
from torch import Tensor, nn

from rcdm_arch import RCDM
from rcdm_arch.backbones import build_backbone
from rcdm_arch.backbones.image_to_image import find_size_multiple, run_padded
from rcdm_arch.checkpoint import read_checkpoint
from rcdm_arch.migration import rename_format_1_keys
from rcdm_arch.nrtnet import resolve_preset
from rcdm_core.errors import RCDMError, import_extra
from rcdm_core.range_mapping import UNIT_RANGE
from rcdm_model.models.model import RCDMModel
from rcdm_model.models.random_streams import RandomStream
from rcdm_model.models.self_supervision import sample_neighbor_pairs
from rcdm_model.models.step import LossTerms
from rcdm_model.options.networks import get_channel_count


@ARCH_REGISTRY.register()
class GaussianDiffusionNet(nn.Module):
    """Gaussian diffusion conditioned on the noisy image. It predicts x₀, which beats ε-prediction in short runs.

    Args:
        preset: The backbone, as in `NRTNet`.
        timesteps: The length of the forward process.
        sampler: `ddpm`, which takes every timestep, or `ddim`.
        steps: The number of DDIM steps.
    """

    def __init__(self, preset: str | None = None, timesteps: int = 1000, sampler: str = "ddim", steps: int = 4) -> None:
        super().__init__()
        if sampler not in ("ddpm", "ddim"):
            raise RCDMError(f"sampler must be 'ddpm' or 'ddim', not {sampler!r}")
        config = resolve_preset(preset, {"guide_channels": 3})
        if config["type"] == "FastUNet":
            config["additive"] = False  # its checkpoints are rebuilt from options, and those of format 3 have none
        self.backbone, backbone_config = build_backbone(config, 3)
        self.config = {"backbone": backbone_config, "channels": 3}
        self.register_load_state_dict_pre_hook(rename_format_1_keys)
        self.timesteps, self.steps = timesteps, timesteps if sampler == "ddpm" else steps
        self.scheduler: Any = getattr(import_extra("diffusers", "ablate"), f"{sampler.upper()}Scheduler")(
            timesteps, beta_schedule="squaredcos_cap_v2", prediction_type="sample", timestep_spacing="trailing"
        )

    def forward(self, noisy: Tensor, x: Tensor | None = None, timestep: Tensor | None = None) -> Tensor:
        """Denoises (b, 3, h, w) `noisy`. Given a diffused `x` in [-1, 1] and its (b,) `timestep`, predicts x₀ once."""
        if timestep is not None:
            return noisy - self.backbone(noisy, timestep / self.timesteps, guide=x)
        generator = torch.Generator().manual_seed(0)
        x = torch.randn(noisy.shape, generator=generator).to(noisy)
        self.scheduler.set_timesteps(self.steps)
        for t in self.scheduler.timesteps:
            prediction = self.forward(noisy, x, t.to(noisy.device).expand(len(noisy)))
            x = self.scheduler.step(2 * prediction - 1, t, x, generator=generator).prev_sample
        return (x + 1) / 2


@MODEL_REGISTRY.register()
class SupervisedModel(RCDMModel):
    """Trains any image-to-image network with `RCDMModel`'s optimizers, precision, checkpointing and validation."""

    def prepare_network(self, network: nn.Module) -> None:
        """Accepts any `network`, and trains all of its parameters."""
        self.is_plain = not isinstance(network, RCDM | GaussianDiffusionNet)
        self.channels = get_channel_count(self.opt)
        self.size_multiple = find_size_multiple(network, self.channels) if self.is_plain else 1

    def describe_network(self) -> dict[str, Any]:
        """A plain network is recorded as the `RCDM` of one step that equals it, which every command can load."""
        weights_path = self.opt["path"].get("pretrain_network_g")
        # Weights with no configuration were trained on unscaled values.
        stored_range = weights_path and read_checkpoint(Path(weights_path)).config.get("value_range", UNIT_RANGE)
        if not self.is_plain:
            config = super().describe_network()
            return config | {"value_range": config.get("value_range") or stored_range}
        backbone = {"type": "ImageToImage", "network": self.opt["network_g"]}
        return {
            "backbone": backbone,
            "channels": self.channels,
            "steps": 1,
            "times": "even",
            "value_range": stored_range,
        }

    def run_network(self, network: nn.Module, noisy: Tensor) -> Tensor:
        return run_padded(network, noisy, self.size_multiple)

    def loss(self, noisy: Tensor, clean: Tensor, draws: Tensor) -> LossTerms:
        if self.settings.self_supervised:
            noisy, clean = sample_neighbor_pairs(noisy)
        prediction = self.predict_x0(noisy, clean, draws)
        return {"l_pix": self.cri_pix(prediction, clean)} | self.compute_perceptual_terms(prediction, clean)

    def predict_x0(self, noisy: Tensor, clean: Tensor, draws: Tensor) -> Tensor:
        """Returns the (b, c, h, w) prediction of `clean`. The arguments are those of `loss`."""
        return self.run_network(self.net_g, noisy)


@MODEL_REGISTRY.register()
class GaussianDiffusionModel(SupervisedModel):
    """Trains a `GaussianDiffusionNet`."""

    def predict_x0(self, noisy: Tensor, clean: Tensor, draws: Tensor) -> Tensor:
        """Predicts `clean` after diffusing it to the timesteps that `draws` select."""
        network = self.get_bare_model(self.net_g)
        timestep = (draws * network.timesteps).long()
        rng = self.make_rng(RandomStream.DIFFUSION_NOISE + int(timestep[0]))  # differs between ranks and micro-batches
        noise = torch.from_numpy(rng.standard_normal(clean.shape, "float32")).to(clean)
        return self.net_g(noisy, network.scheduler.add_noise(2 * clean - 1, noise, timestep), timestep)
