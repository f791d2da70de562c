"""The sampler's schedules. Timesteps are (b, steps + 1), and decrease from 1 to 0."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MIN_STEP_SIZE = 0.01


def make_uniform_timesteps(images: Tensor, steps: int) -> Tensor:
    """Returns `steps` equal steps for each of the (b, ...) `images`, on their device."""
    return torch.linspace(1, 0, steps + 1, device=images.device).expand(images.shape[0], -1)


def skip_short_steps(timesteps: Tensor) -> Tensor:
    """Returns `timesteps` with each step under `MIN_STEP_SIZE` merged into a neighbor. The last one stays 0."""
    merged = [timesteps[:, 0]]
    for t in torch.where(timesteps < MIN_STEP_SIZE, 0, timesteps).T[1:]:
        merged.append(torch.where(merged[-1] - t < MIN_STEP_SIZE, merged[-1], t))
    return torch.stack(merged, 1)


def attach_surrogate_gradient(timesteps: Tensor, nonuniformity: Tensor) -> Tensor:
    """Returns the values of `timesteps`, with a straight-through gradient that can restore a skipped step.

    Skipping has no gradient. Where an image skips a step and a more uniform schedule would lower its loss, the
    surrogate lowers `nonuniformity`, which is (b, 1) and 0 for a uniform schedule. It never raises it.
    """
    nonuniformity.register_hook(lambda gradient: gradient.clamp(min=0))
    has_skipped_step = (timesteps.diff() == 0).any(1, keepdim=True)
    offset = (timesteps - make_uniform_timesteps(timesteps, timesteps.shape[1] - 1)).detach()
    return timesteps + torch.where(has_skipped_step, offset, 0) * (nonuniformity - nonuniformity.detach())


def compute_noise_statistics(noisy: Tensor) -> Tensor:
    """Returns (b, 2c + 1) features of order 1 for (b, c, h, w) `noisy`.

    They are each channel's log mean absolute difference at lags of 1 and 3 pixels, and the mean level.
    """
    padded = F.pad(noisy, (3, 0, 0, 0), mode="replicate")
    differences = [(noisy - padded[..., 3 - lag : -lag]).abs().mean((2, 3)) for lag in (1, 3)]
    return torch.cat([(torch.cat(differences, 1) + 0.002).log() + 3.5, 4 * noisy.mean((1, 2, 3))[:, None] - 1.6], 1)


class TimestepPredictor(nn.Module):
    """Predicts the exponents of t(u) = (1 − uᵃ)ᵇ from an image's noise, and evaluates it at uniformly spaced u.

    The curve decreases for any positive a and b, and serves any number of steps. At initialization a = b = 1, which
    is the uniform schedule.
    """

    def __init__(self, channels: int = 3, width: int = 32) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * channels + 2, width)
        self.exponents = nn.Linear(width, 2)
        nn.init.zeros_(self.exponents.weight)
        nn.init.zeros_(self.exponents.bias)

    def forward(self, noisy: Tensor, steps: int) -> Tensor:
        """Returns (b, steps + 1) timesteps for (b, c, h, w) `noisy`."""
        with torch.autocast(noisy.device.type, enabled=False):
            features = F.pad(compute_noise_statistics(noisy), (0, 1), value=2 / steps)
            log_exponents = self.exponents(F.silu(self.hidden(features)))
            a, b = (3 * (log_exponents / 3).tanh()).exp().split(1, 1)
            u = torch.arange(1, steps, device=noisy.device) / steps
            timesteps = skip_short_steps(torch.cat([torch.ones_like(a), (1 - u**a) ** b, torch.zeros_like(a)], 1))
            if self.training and timesteps.requires_grad:
                return attach_surrogate_gradient(timesteps, log_exponents.norm(dim=1, keepdim=True))
            return timesteps
