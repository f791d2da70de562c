"""The band decomposition that normalizes the input of `FastUNet` and `PhotoNet`, and denormalizes their output.

The network receives the high band divided by a function of its local amplitude, and its output is scaled by that
amplitude. So all noise levels have a similar range inside the network, bf16 and int8 round only the noise estimate
and never the image, and a constant region stays constant.
"""

import torch.nn.functional as F
from torch import Tensor

_TYPICAL_AMPLITUDE = 0.03


def apply_binomial_blur(planes: Tensor) -> Tensor:
    """Returns (b, c, h, w) `planes` filtered by a 5×5 binomial kernel, with replicated borders."""
    planes = F.pad(planes, (2, 2, 2, 2), mode="replicate")
    for _ in range(4):
        planes = planes[:, :, 1:] + planes[:, :, :-1]
        planes = planes[..., 1:] + planes[..., :-1]
    return planes / 256


def normalize_level(level: Tensor) -> Tensor:
    """Maps image levels in [0, 1], of any shape, to about zero mean and unit variance."""
    return 4 * (level - 0.4)


class Bands:
    """An image as its local mean and a high band.

    Args:
        subpixels: (b, c, n, h, w): the image after a pixel unshuffle with n subpixels per position.

    Attributes:
        local_mean: (b, c, h, w).
        high_band: (b, c·n, h, w): the image less `local_mean`.
        amplitude: (b, 1, h, w): the local mean of the high band's magnitude.
        normalization_scale: (b, 1, h, w): the geometric mean of `amplitude` and a typical one.
    """

    def __init__(self, subpixels: Tensor) -> None:
        self.local_mean = apply_binomial_blur(subpixels.mean(2))
        self.high_band = (subpixels - self.local_mean[:, :, None]).flatten(1, 2)
        self.amplitude = apply_binomial_blur(self.high_band.abs().sum(1, keepdim=True) / self.high_band.shape[1])
        self.normalization_scale = (_TYPICAL_AMPLITUDE * (self.amplitude + 0.002)).sqrt()

    def normalize_high_band(self) -> Tensor:
        """Returns the (b, c·n, h, w) high band as features of order 1."""
        return self.high_band / self.normalization_scale

    def normalize_amplitude(self) -> Tensor:
        """Returns the (b, 1, h, w) log amplitude as a feature of order 1."""
        return (self.amplitude + 0.004).log() + 3.5

    def estimate_high_band_noise(self, noise_fraction: Tensor, residual: Tensor, gain: Tensor | float = 1) -> Tensor:
        """Returns a (b, c·n, h, w) noise estimate that vanishes with the amplitude.

        Args:
            noise_fraction: (b, 1, h, w): the fraction of the high band that is noise, less one half.
            residual: (b, c·n, h, w): an unconstrained correction, in normalized units.
            gain: Scales the estimate. A tensor is (b, 1, 1, 1).
        """
        residual_scale = _TYPICAL_AMPLITUDE / 2 * (gain * self.amplitude) / self.normalization_scale
        return self.high_band * (gain * (0.5 + noise_fraction)) + residual * residual_scale
