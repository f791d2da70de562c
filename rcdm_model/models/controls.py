"""Trains PhotoNet's two controls: a strength above 1 removes more, and several steps preserve more texture."""

import torch
from basicsr.utils.registry import MODEL_REGISTRY
from torch import Tensor, nn

from rcdm_arch import RCDM, path
from rcdm_arch.backbones.photonet_bands import extend_borders
from rcdm_core.errors import RCDMError
from rcdm_model.filters import apply_differentiable_blur, compute_luma
from rcdm_model.models.model import RCDMModel
from rcdm_model.models.random_streams import RandomStream
from rcdm_model.models.step import LossTerms

_OFFSET_FRACTION, _MULTISTEP_FRACTION = 0.1, 0.1  # of the pairs in a batch
_RETAINED_LUMA_NOISE = 0.06  # the fraction in a multi-step target, since real photos are never perfectly smooth
# By each band's Gaussian sigma in pixels: the minimum noise that an offset of 1 assumes in it, in 8-bit levels.
_MIN_BAND_NOISE = {1.0: 3.0, 2.0: 2.0, 4.0: 1.2}


def compute_masked_detail(noisy: Tensor, clean: Tensor, noise_level_offset: Tensor) -> Tensor:
    """Returns the detail of `clean` that noise 1 + `noise_level_offset` times as strong would mask.

    Args:
        noisy: (b, 3, n, n).
        clean: (b, 3, n, n), the shape of the result.
        noise_level_offset: (b, 2), for luma and chroma.
    """
    blur, offset = apply_differentiable_blur, noise_level_offset[:, [0, 1, 1, 1], None, None]
    signal, noise = (torch.cat([compute_luma(x), x - compute_luma(x)], 1) for x in (clean, noisy - clean))
    masked = torch.zeros_like(signal)
    for sigma, min_noise in _MIN_BAND_NOISE.items():
        low_signal, low_noise = blur(signal, sigma), blur(noise, sigma)
        band = signal - low_signal
        added_variance = ((1 + offset) ** 2 - 1) * blur((noise - low_noise) ** 2, 4) + offset * (min_noise / 255) ** 2
        masked += band * added_variance**2 / (added_variance**2 + blur(band**2, 2.5) ** 2 + 1e-20)
        signal, noise = low_signal, low_noise
    return masked[:, :1] + masked[:, 1:]


def _map_draws_to_offsets(draws: Tensor) -> Tensor:
    """Returns (b, 2) offsets for (b,) uniform `draws`. A quarter are for luma alone, and a quarter for chroma alone."""
    quarter, level = (4 * draws).floor(), (4 * draws).frac().sqrt()
    return torch.stack([level * (quarter != 0), level * (quarter != 1)], 1)


@MODEL_REGISTRY.register()
class PhotoControlsModel(RCDMModel):
    """Stage 2 at one step, except that some pairs get a noise-level offset and others take `unroll_steps`.

    A multi-step pair backpropagates through its last step only, and `perceptual_opt` is weighted by the fraction of
    such pairs. So one step keeps the highest PSNR.
    """

    def prepare_network(self, network: nn.Module) -> None:
        super().prepare_network(network)
        assert isinstance(network, RCDM)
        if not self.is_train:
            return
        stage, times, backbone = self.settings.stage, network.config["times"], network.config["backbone"]["type"]
        if stage != 2 or times != "even":
            raise RCDMError(f"PhotoControlsModel needs train:stage=2 and network_g:times=even, not {stage} and {times}")
        if not getattr(network.backbone, "supports_noise_level_offset", False):
            raise RCDMError(
                f"PhotoControlsModel needs a backbone that declares supports_noise_level_offset, not {backbone}"
            )
        network.config["noise_level_offset"] = True
        torch.backends.cudnn.benchmark = False  # BasicSR enables it, but it is slow to start and inflates memory

    def loss(self, noisy: Tensor, clean: Tensor, draws: Tensor) -> LossTerms:
        """The first pairs get an offset and the last take several steps, so that few shapes are ever compiled."""
        # Trimming exposes the network to sizes that it must pad.
        full_size = noisy.shape[-1]
        size = full_size - max(0, int(self.make_rng(RandomStream.CROP_TRIM).integers(-8, 8)))
        padding = getattr(self.get_bare_model(self.net_g).backbone, "padding", "symmetric")
        x = extend_borders(noisy[..., :size, :size], padding)[..., :full_size, :full_size].contiguous()
        t, target, offset = torch.ones_like(draws), clean.clone(), draws.new_zeros(len(draws), 2)
        rounding = self.make_rng(RandomStream.CONTROL_COUNTS).random()
        offset_count = int(_OFFSET_FRACTION * len(draws) + rounding)
        multistep_count = int(_MULTISTEP_FRACTION * len(draws) + 1 - rounding)

        if offset_count:
            first = slice(offset_count)
            offset[first] = _map_draws_to_offsets(draws[first])
            with torch.autocast(clean.device.type, enabled=False):
                target[first] -= compute_masked_detail(noisy[first], clean[first], offset[first])
        last = slice(-max(multistep_count, 1), None)  # never empty, since every rank must log the same terms
        if multistep_count:
            x[last], t[last] = self._advance_to_last_step(x[last].clone())
            target[last] += _RETAINED_LUMA_NOISE * compute_luma(noisy[last] - clean[last])

        prediction = path.take_euler_step(x, self.net_g(x, t, noise_level_offset=offset), t)
        prediction, target = prediction[..., :size, :size], target[..., :size, :size]
        perceptual_terms = self.compute_perceptual_terms(prediction[last], target[last])
        weighted_terms = {name: multistep_count / len(draws) * term for name, term in perceptual_terms.items()}
        return {"l_pix": self.cri_pix(prediction, target)} | weighted_terms

    @torch.no_grad()
    def _advance_to_last_step(self, noisy: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the (b, 3, h, w) input of the sampler's last step for `noisy`, and its (b,) time."""
        network = self.networks["params"]
        timesteps = network.compute_timesteps(noisy, self.sample_unroll_steps())[:, :-1]
        x = path.run_sampler(network.predict_derivative, noisy, timesteps)
        torch.clear_autocast_cache()  # it now holds copies of the weights without a gradient
        return x, timesteps[:, -1]
