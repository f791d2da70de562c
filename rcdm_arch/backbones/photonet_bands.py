"""PhotoNet's floating-point preprocessing and postprocessing, which surround its int8 convolutions."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rcdm_arch.backbones.bands import Bands, apply_binomial_blur, normalize_level
from rcdm_arch.backbones.layers import compute_padding

_SIZE_MULTIPLE = 8
PADDING_OFFSETS = {"symmetric": 1, "reflect": 2}  # of the first mirrored pixel, from the end


def extend_borders(image: Tensor, padding: str) -> Tensor:
    """Appends 8 mirrored rows and columns to (b, c, h, w) `image`, by the mode `padding` of `np.pad`.

    F.pad has no symmetric mode, and rejects a reflection that is longer than the image.
    """
    for dim in (2, 3):
        indices = image.shape[dim] - PADDING_OFFSETS[padding] - torch.arange(_SIZE_MULTIPLE, device=image.device)
        image = torch.cat([image, image.index_select(dim, indices.clamp(min=0))], dim)
    return image


def pad_and_unshuffle(image: Tensor, padding: str) -> Tensor:
    """Pads (b, c, h, w) `image` to multiples of 8, as in `extend_borders`, and returns it as (b, c, 4, h / 2, w / 2).

    ONNX Runtime runs this and `shuffle_subpixels` three times as fast as pixel_unshuffle and pixel_shuffle.
    """
    height, width = (size + compute_padding(size, _SIZE_MULTIPLE) for size in image.shape[2:])
    padded = extend_borders(image, padding)
    return torch.stack([padded[..., y:height:2, x:width:2] for y in (0, 1) for x in (0, 1)], 2)


def shuffle_subpixels(subpixels: Tensor) -> Tensor:
    """Rearranges (b, c, 4, h, w) to (b, c, 2h, 2w)."""
    phases = [phase[:, :, 0, :, :, None] for phase in subpixels.split(1, 2)]
    rows = [torch.cat(pair, 4).flatten(3) for pair in (phases[:2], phases[2:])]
    return torch.stack(rows, 3).flatten(2, 3)


class PhotoBands(Bands):
    """`Bands` of a (b, 3, h, w) image at half resolution, with the local mean split into `mid_band` and `low_band`."""

    FEATURE_CHANNELS = 20  # a multiple of 4, as the fast int8 kernels require
    # The head outputs a residual, and the noise fractions of the high band and of each channel's mid band.
    RESIDUAL_CHANNELS, FRACTION_CHANNELS = 12, 4
    FRACTION_GAIN = 8  # the head has one int8 scale, so it outputs the small fractions multiplied by this

    @torch._disable_dynamo  # fusing the padding into the blurs takes Inductor minutes
    def __init__(self, image: Tensor, padding: str) -> None:
        super().__init__(pad_and_unshuffle(image, padding))
        self.height, self.width = image.shape[2:]
        downsampled = apply_binomial_blur(F.avg_pool2d(self.local_mean, 4))
        self.low_band = F.interpolate(downsampled, scale_factor=4, mode="bilinear")
        self.mid_band = self.local_mean - self.low_band

    def compute_features(self) -> Tensor:
        """Returns the network's (b, FEATURE_CHANNELS, h / 2, w / 2) input, of order 1."""
        log_amplitude = self.normalize_amplitude()
        # Saturates at ±6, or edges would determine the int8 range.
        mid_band = self.mid_band / (self.normalization_scale + self.mid_band.abs() / 6)
        constant = torch.ones_like(log_amplitude)
        return torch.cat(
            [self.normalize_high_band(), normalize_level(self.low_band), log_amplitude, mid_band, constant], 1
        )

    def estimate_noise(self, head_output: Tensor, gain: Tensor) -> Tensor:
        """Returns the (b, 3, h, w) noise for the (b, 16, h / 2, w / 2) `head_output`, times the (b,) `gain`."""
        residual, high_fraction, mid_fraction = (
            head_output.contiguous().float().split([self.RESIDUAL_CHANNELS, 1, 3], 1)
        )
        gain = gain.view(-1, 1, 1, 1)
        high_noise = self.estimate_high_band_noise(high_fraction / self.FRACTION_GAIN, residual, gain)
        # Bounded by the amplitude, so that a noise-free gradient is unchanged.
        saturated = self.mid_band / (self.amplitude + self.mid_band.abs() + 1e-6)
        mid_noise = mid_fraction * saturated * (gain * self.amplitude / self.FRACTION_GAIN)
        noise = shuffle_subpixels(high_noise.unflatten(1, (3, 4)) + mid_noise[:, :, None])
        return noise[..., : self.height, : self.width]
