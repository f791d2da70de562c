"""The fast f(x_t, t): a U-Net of dense convolutions and subsampled channel attention. Features are (b, h, w, c)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rcdm_arch.backbones.bands import Bands, normalize_level
from rcdm_arch.backbones.layers import (
    TIME_EMBEDDING_WIDTH,
    BlockSequence,
    ConvNHWC,
    build_time_embedding,
    compute_padding,
    pixel_shuffle_nhwc,
    validate_unet_sizes,
    zero_init,
)
from rcdm_arch.migration import add_missing_additive_head

_ATTENTION_STRIDE = 8  # in image pixels
_ADDITIVE_GAIN = 0.5


class ChannelAttention(nn.Module):
    """Attention across channels. Queries and keys only collect statistics, so they are subsampled by `stride`."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.width, self.stride = width, stride
        self.query_key = nn.Linear(width, 2 * width, bias=False)
        self.temperature = nn.Parameter(torch.tensor(2.0))
        self.project = zero_init(nn.Linear(width, width, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        """Returns the (b, c, c) matrix to apply at every position of (b, h, w, c) `x`."""
        c = self.width
        query_key = self.query_key(x[:, :: self.stride, :: self.stride]).flatten(1, 2)
        gram = query_key.mT @ query_key  # contains every q·k, and the squared norms on its diagonal
        inverse_norm = (gram.diagonal(dim1=1, dim2=2) + 1e-6).rsqrt()
        cosine = gram[:, :c, c:] * inverse_norm[:, :c, None] * inverse_norm[:, None, c:]
        return self.project((cosine * self.temperature).softmax(1))


class FastBlock(nn.Module):
    """A residual block of channel attention, modulation by t and two convolutions, initialized as the identity."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.attention = ChannelAttention(width, stride)
        self.time = zero_init(nn.Linear(TIME_EMBEDDING_WIDTH, 2 * width))
        self.expand = ConvNHWC(width, width * 3 // 2, 3)
        self.reduce = zero_init(ConvNHWC(width * 3 // 2, width, 3))

    def forward(self, x: Tensor, time_embedding: Tensor) -> Tensor:
        """Maps (b, h, w, c) `x` to the same shape. `time_embedding` is (b, TIME_EMBEDDING_WIDTH)."""
        y = F.layer_norm(x, x.shape[-1:], eps=1e-3)
        scale, shift = self.time(time_embedding).chunk(2, 1)
        # Attention and modulation are both linear in y, so one matrix product applies them.
        y = torch.baddbmm(shift[:, None], y.flatten(1, 2), self.attention(y) + torch.diag_embed(1 + scale))
        return self.reduce(self.expand(y.view_as(x)).relu_()).add_(x)


class FastUNet(nn.Module):
    """A U-Net on the `Bands` of an image.

    Args:
        widths: The channels of each level.
        blocks: The number of blocks in each level's encoder, and in its decoder.
        patch: The factor of the pixel unshuffle before the first level.
        channels: The number of image channels.
        guide_channels: The channels of `guide` in `forward`.
        additive: Adds a head whose output is not scaled by the local amplitude. Without it, a flat area never changes.
    """

    def __init__(
        self,
        widths: Sequence[int],
        blocks: Sequence[int],
        patch: int = 2,
        channels: int = 3,
        guide_channels: int = 0,
        additive: bool = True,
    ) -> None:
        super().__init__()
        validate_unet_sizes(widths, blocks, patch=patch)
        self.patch, self.size_multiple = patch, patch * 2 ** (len(widths) - 1)

        def build_level(level: int) -> BlockSequence:
            stride = max(1, _ATTENTION_STRIDE // (patch * 2**level))
            return BlockSequence(FastBlock(widths[level], stride) for _ in range(blocks[level]))

        self.time = build_time_embedding()
        self.stem = ConvNHWC((channels + guide_channels) * patch**2 + channels + 1, widths[0], 3)
        self.encoders = nn.ModuleList(map(build_level, range(len(widths))))
        self.downs = nn.ModuleList(ConvNHWC(upper, lower, 2) for upper, lower in pairwise(widths))
        self.ups = nn.ModuleList(nn.Linear(lower, 4 * upper) for upper, lower in pairwise(widths))
        self.decoders = nn.ModuleList(map(build_level, range(len(widths) - 1)))
        self.head = zero_init(ConvNHWC(widths[0], channels * patch**2 + 1, 3))
        self.additive_head = zero_init(ConvNHWC(widths[0], channels * patch**2, 1)) if additive else None
        self.register_load_state_dict_pre_hook(add_missing_additive_head)

    def forward(self, image: Tensor, t: Tensor, guide: Tensor | None = None) -> Tensor:
        """Returns the derivative for (b, c, h, w) `image` of any size and (b,) `t`, in the shape of `image`.

        `guide`, (b, guide_channels, h, w), is the second input of the Gaussian diffusion baseline.
        """
        height, width = image.shape[2:]
        bands = Bands(self._pad_and_unshuffle(image).unflatten(1, (-1, self.patch**2)))
        inputs = [bands.normalize_high_band(), normalize_level(bands.local_mean), bands.normalize_amplitude()]
        if guide is not None:
            inputs.append(self._pad_and_unshuffle(guide))

        dtype = self.stem.weight.dtype
        features = torch.cat(inputs, 1).to(dtype).permute(0, 2, 3, 1).contiguous()
        x = self._run_unet(self.stem(features), self.time(t[:, None].to(dtype)))
        head_output = self.head(x).permute(0, 3, 1, 2).contiguous().to(image.dtype)
        noise = bands.estimate_high_band_noise(head_output[:, -1:], head_output[:, :-1])
        if self.additive_head:
            noise = noise + _ADDITIVE_GAIN * self.additive_head(x).permute(0, 3, 1, 2).to(image.dtype)
        return F.pixel_shuffle(noise, self.patch)[..., :height, :width]

    def _pad_and_unshuffle(self, image: Tensor) -> Tensor:
        """Pads (b, c, h, w) `image` to `size_multiple`, and returns it as (b, c·patch², h / patch, w / patch)."""
        bottom, right = (compute_padding(size, self.size_multiple) for size in image.shape[2:])
        return F.pixel_unshuffle(F.pad(image.contiguous(), (0, right, 0, bottom), mode="replicate"), self.patch)

    def _run_unet(self, x: Tensor, time_embedding: Tensor) -> Tensor:
        """Maps (b, h, w, widths[0]) `x` to the same shape."""
        skips = []
        for encoder, down in zip(self.encoders, self.downs, strict=False):
            skips.append(encoder(x, time_embedding))
            x = down(skips[-1])
        x = self.encoders[-1](x, time_embedding)
        for decoder, up in zip(reversed(self.decoders), reversed(self.ups), strict=True):
            x = decoder(pixel_shuffle_nhwc(up(x)) + skips.pop(), time_embedding)
        return x
