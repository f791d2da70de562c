"""PhotoNet, the backbone of the pretrained weights: a convolutional U-Net gated by a smooth map of the local noise.

Its receptive field has a radius of at most 192 pixels, and its convolutions form one chain that runs in int8.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rcdm_arch.backbones.layers import MIN_T, BlockSequence, pixel_shuffle_nhwc, validate_unet_sizes, zero_init
from rcdm_arch.backbones.photonet_bands import PADDING_OFFSETS, PhotoBands
from rcdm_core.errors import RCDMError

_POOLING_RADIUS = 8  # of the noise map's triangular filter, in positions of the deepest level
_HEAD_COUNT, _STATISTICS_PER_HEAD, _NOISE_MAP_WIDTH = 4, 8, 64
_CONDITIONING_WIDTH = 4  # two functions of t, and the two noise-level offsets


class ResidualBlock(nn.Module):
    """Two 3×3 convolutions of (b, width, h, w) features with a skip connection, initialized as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.expand = nn.Conv2d(width, width * 3 // 2, 3, padding=1)
        self.reduce = zero_init(nn.Conv2d(width * 3 // 2, width, 3, padding=1))

    def _compute_residual(self, x: Tensor) -> Tensor:
        return self.reduce(self.expand(x).relu_())

    def forward(self, x: Tensor) -> Tensor:
        return self._compute_residual(x).add_(x)


class GatedBlock(ResidualBlock):
    """A residual block whose input channels are scaled by a noise map at 1 / `scale` of its resolution."""

    def __init__(self, width: int, scale: int) -> None:
        super().__init__(width)
        self.scale = scale
        self.gate = zero_init(nn.Conv2d(_NOISE_MAP_WIDTH, width, 1), bias=1)

    def forward(self, x: Tensor, noise_map: Tensor) -> Tensor:  # type: ignore[override]
        gate = self.gate(noise_map).permute(0, 2, 3, 1)[:, :, None, :, None]
        gate = gate.expand(-1, -1, self.scale, -1, self.scale, -1).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
        return self._compute_residual(x * gate).add_(x)


class NoiseMap(nn.Module):
    """Local noise statistics: a normalized convolution of the features, with a learned confidence per position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Conv2d(width, _NOISE_MAP_WIDTH, 1)
        self.statistics = nn.Conv2d(_NOISE_MAP_WIDTH, _HEAD_COUNT * _STATISTICS_PER_HEAD, 1)
        self.trust = zero_init(nn.Conv2d(_NOISE_MAP_WIDTH, _HEAD_COUNT, 1))  # the confidence logits
        self.mix = nn.Conv2d(_HEAD_COUNT * _STATISTICS_PER_HEAD + _CONDITIONING_WIDTH, _NOISE_MAP_WIDTH, 1)

    def forward(self, x: Tensor, conditioning: Tensor) -> Tensor:
        """Returns a (b, _NOISE_MAP_WIDTH, h, w) map for (b, width, h, w) `x` and (b, 4) `conditioning`."""
        hidden = self.hidden(x).relu_()
        confidence = self.trust(hidden).sigmoid() + 1e-3
        weighted = self.statistics(hidden).unflatten(1, (_HEAD_COUNT, -1)) * confidence[:, :, None]
        sums = torch.cat([weighted.flatten(1, 2), confidence], 1).contiguous(memory_format=torch.channels_last)
        distance = torch.arange(-_POOLING_RADIUS, _POOLING_RADIUS + 1, device=x.device).abs()
        kernel = (_POOLING_RADIUS + 1 - distance).to(x).expand(sums.shape[1], 1, 1, -1)
        sums = F.conv2d(sums, kernel, padding=(0, _POOLING_RADIUS), groups=len(kernel))
        sums = F.conv2d(sums, kernel.mT, padding=(_POOLING_RADIUS, 0), groups=len(kernel))
        means = (sums[:, :-_HEAD_COUNT].unflatten(1, (_HEAD_COUNT, -1)) / sums[:, -_HEAD_COUNT:, None]).flatten(1, 2)
        broadcast = conditioning[:, :, None, None].to(x).expand(-1, -1, *x.shape[2:])
        return self.mix(torch.cat([means, broadcast], 1).contiguous(memory_format=torch.channels_last)).relu_()


class PhotoNet(nn.Module):
    """f(x_t, t) for RGB. Its levels, at 1/2, 1/4 and 1/8 resolution, have `widths` channels and `blocks` blocks.

    `padding` extends an image to a multiple of 8: `symmetric`, or `reflect`, which is worse at the border.
    """

    supports_noise_level_offset = True

    def __init__(
        self, widths: Sequence[int] = (32, 64, 96), blocks: Sequence[int] = (1, 1, 3), padding: str = "symmetric"
    ) -> None:
        super().__init__()
        validate_unet_sizes(widths, blocks)
        if len(widths) != 3:
            raise RCDMError(f"PhotoNet needs three widths and three blocks, not {widths} and {blocks}")
        if padding not in PADDING_OFFSETS:
            raise RCDMError(f"padding must be 'symmetric' or 'reflect', not {padding!r}")
        self.padding = padding
        self.stem = nn.Conv2d(PhotoBands.FEATURE_CHANNELS, widths[0], 3, padding=1)
        self.encoders = nn.ModuleList(
            BlockSequence(ResidualBlock(width) for _ in range(block_count))
            for width, block_count in zip(widths[:-1], blocks[:-1], strict=True)
        )
        self.downs = nn.ModuleList(nn.Conv2d(upper, lower, 2, 2) for upper, lower in pairwise(widths))
        self.noise_map = NoiseMap(widths[-1])
        self.shift = zero_init(nn.Conv2d(_NOISE_MAP_WIDTH, widths[-1], 1))
        self.decoders = nn.ModuleList(
            BlockSequence(GatedBlock(width, scale) for _ in range(block_count))
            for width, block_count, scale in zip(widths, blocks, (4, 2, 1), strict=True)
        )
        self.ups = nn.ModuleList(nn.Conv2d(lower, 4 * upper, 1) for upper, lower in pairwise(widths))
        head_channels = PhotoBands.RESIDUAL_CHANNELS + PhotoBands.FRACTION_CHANNELS
        self.head = zero_init(nn.Conv2d(widths[0], head_channels, 3, padding=1))
        self.to(memory_format=torch.channels_last)

    def forward(self, image: Tensor, t: Tensor, noise_level_offset: Tensor | None = None) -> Tensor:
        """Returns the (b, 3, h, w) derivative x₁ − x₀.

        Args:
            image: x_t, (b, 3, h, w), of any size.
            t: (b,).
            noise_level_offset: (b, 2) in [0, 1]. Raises the assumed level of luma noise and of chroma noise.
        """
        bands = PhotoBands(image, self.padding)
        noise_level_offset = t.new_zeros(t.shape[0], 2) if noise_level_offset is None else noise_level_offset
        conditioning = torch.cat([1 - t[:, None], (t[:, None] < 1).to(t), noise_level_offset], 1)
        features = bands.compute_features().to(self.stem.weight.dtype, memory_format=torch.channels_last)
        head_output = self._run_head(self._run_unet(self.stem(features), 2 * conditioning))
        return bands.estimate_noise(head_output, 1 / t.clamp(min=MIN_T))  # x_t contains t times the noise

    def _run_unet(self, x: Tensor, conditioning: Tensor) -> Tensor:
        """Maps (b, widths[0], h, w) `x` to the same shape."""
        skips = []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skips.append(encoder(x))
            x = down(skips[-1])
        noise_map = self.noise_map(x, conditioning)
        x = self.decoders[-1](x + self.shift(noise_map), noise_map)
        for level in reversed(range(len(skips))):
            upsampled = pixel_shuffle_nhwc(self.ups[level](x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            x = self.decoders[level](upsampled + skips[level], noise_map)
        return x

    def _run_head(self, x: Tensor) -> Tensor:
        """Applies `head` to (b, widths[0], h, w) `x`, with the gain of the fractions folded into its parameters."""
        assert self.head.bias is not None
        gains = F.pad(  # built on the device, since a copy from the host would wait for it
            self.head.weight.new_ones(PhotoBands.RESIDUAL_CHANNELS),
            (0, PhotoBands.FRACTION_CHANNELS),
            value=PhotoBands.FRACTION_GAIN,
        )
        return F.conv2d(x, self.head.weight * gains.view(-1, 1, 1, 1), self.head.bias * gains, padding=1)
