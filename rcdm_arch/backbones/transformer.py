"""The paper's f(x_t, t): a U-Net of transformer blocks that attend across channels. Features are (b, h, w, c)."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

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
from rcdm_core.errors import RCDMError

WindowGrid = tuple[int | torch.SymInt, int | torch.SymInt]  # the numbers of rows and columns of attention windows
Crop = tuple[slice, slice, slice]  # indexes (b, h, w, c) features

_WHOLE: Crop = (slice(None),) * 3
_MAX_CACHED_SIZE = 2**20  # the number of values above which features and their expansions exceed a CPU's cache
_FEED_FORWARD_WINDOW = (32, 128)


def _build_separable_conv(in_channels: int, out_channels: int) -> nn.Module:
    """Returns a pointwise convolution followed by a 3×3 depthwise one."""
    return nn.Sequential(
        nn.Linear(in_channels, out_channels, bias=False), ConvNHWC(out_channels, out_channels, 3, groups=out_channels)
    )


def _apply_adaptive_norm(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Layer-normalizes (b, h, w, c) `x`, and modulates it by (b, 1, 1, c) `scale` and `shift`."""
    return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:]), 1 + scale)


class Attention(nn.Module):
    """Multi-head attention in which each channel is a token, and its values over one window are its features."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count, self.head_width = head_count, width // head_count
        self.query_key_value = _build_separable_conv(width, 3 * width)
        self.temperature = nn.Parameter(torch.ones(head_count, 1, 1))
        self.project = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, grid: WindowGrid, crop: Crop = _WHOLE) -> Tensor:
        """Returns (b, h, w, c) for the `crop` of `x` that has that shape. `grid` must divide h and w."""
        (b, h, w, c), (rows, columns) = x[crop].shape, grid
        window, heads = (h // rows, w // columns), (self.head_count, self.head_width)
        projected = self.query_key_value(x)[crop].reshape(b, rows, window[0], columns, window[1], 3, *heads)
        # Each is (b, rows, columns, head_count, positions, head_width).
        query, key, value = projected.permute(5, 0, 1, 3, 6, 2, 4, 7).flatten(5, 6).contiguous()
        query_norm, key_norm = (((y * y).sum(-2, keepdim=True) + 1e-12).sqrt() for y in (query, key))
        cosine = query.mT @ key / (query_norm.mT * key_norm)
        attended = value @ (cosine * self.temperature).softmax(-1).to(value.dtype).mT
        attended = attended.reshape(b, rows, columns, self.head_count, *window, self.head_width)
        return self.project(attended.permute(0, 1, 4, 2, 5, 3, 6).reshape(b, h, w, c))


class FeedForward(nn.Module):
    """A GEGLU layer. Its expansion of 8/3 gives it as many weights as an ungated layer with an expansion of 4."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden_width = 8 * width // 3
        self.gate = _build_separable_conv(width, hidden_width)
        self.expand = _build_separable_conv(width, hidden_width)
        self.reduce = nn.Linear(hidden_width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Maps (b, h, w, c) `x` to the same shape."""
        return self.reduce(F.gelu(self.gate(x)) * self.expand(x))


def _add_by_window(compute_residual: Callable[[Tensor, Crop], Tensor], x: Tensor, height: int, width: int) -> Tensor:
    """Returns (b, h, w, c) `x` plus its residual, which is computed for `height` × `width` positions at a time.

    `compute_residual` takes a window with a margin of one position for its 3×3 convolution, and the crop to return.
    """
    result = torch.empty_like(x)
    for top, left in product(range(0, x.shape[1], height), range(0, x.shape[2], width)):
        top_margin, left_margin = min(top, 1), min(left, 1)
        window = x[:, top - top_margin : top + height + 1, left - left_margin : left + width + 1]
        crop = slice(None), slice(top_margin, top_margin + height), slice(left_margin, left_margin + width)
        result[:, top : top + height, left : left + width] = window[crop] + compute_residual(window, crop)
    return result


class TransformerBlock(nn.Module):
    """The paper's NRD block: residual attention and feed-forward layers, each after a norm that t modulates."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.time = zero_init(nn.Linear(TIME_EMBEDDING_WIDTH, 4 * width))
        self.attention, self.feed_forward = Attention(width, head_count), FeedForward(width)

    def forward(self, x: Tensor, time_embedding: Tensor, grid: WindowGrid) -> Tensor:
        """Maps (b, h, w, c) `x` to the same shape. `time_embedding` is (b, TIME_EMBEDDING_WIDTH)."""
        modulation = self.time(time_embedding)[:, None, None].chunk(4, 3)

        def attend(features: Tensor, crop: Crop, windows: WindowGrid = (1, 1)) -> Tensor:
            return self.attention(_apply_adaptive_norm(features, *modulation[:2]), windows, crop)

        def feed_forward(features: Tensor, crop: Crop) -> Tensor:
            return self.feed_forward(_apply_adaptive_norm(features, *modulation[2:]))[crop]

        is_cpu_inference = x.is_cpu and not (torch.is_grad_enabled() or torch.compiler.is_compiling())
        if is_cpu_inference and x.numel() > _MAX_CACHED_SIZE:
            x = _add_by_window(attend, x, x.shape[1] // int(grid[0]), x.shape[2] // int(grid[1]))
            return _add_by_window(feed_forward, x, *_FEED_FORWARD_WINDOW)
        x = x + attend(x, _WHOLE, grid)
        return x + feed_forward(x, _WHOLE)


def _build_level(width: int, block_count: int, head_count: int) -> BlockSequence:
    return BlockSequence(TransformerBlock(width, head_count) for _ in range(block_count))


class TransformerUNet(nn.Module):
    """A 3×3 convolution, a U-Net whose first level has the image's resolution, and a 3×3 convolution.

    Args:
        widths: The channels of each level. A level has one head for every `widths[0]` channels.
        blocks: The number of blocks in each level's encoder, and in its decoder.
        window: The approximate size of the attention windows in image pixels: that of a training crop.
        channels: The number of image channels.
        guide_channels: The channels of `guide` in `forward`.
    """

    def __init__(
        self,
        widths: Sequence[int],
        blocks: Sequence[int],
        window: int = 128,
        channels: int = 3,
        guide_channels: int = 0,
    ) -> None:
        super().__init__()
        validate_unet_sizes(widths, blocks, window=window)
        if any(width % widths[0] for width in widths):
            raise RCDMError(f"widths must be multiples of widths[0], the width of one head, not {list(widths)}")
        self.window, self.size_multiple = window, 2 ** (len(widths) - 1)
        head_counts = [width // widths[0] for width in widths]
        # The top decoder takes the concatenated skip connection as it is. The others project it to their width.
        decoder_widths = [2 * widths[0], *widths[1:-1]] if len(widths) > 1 else []
        self.time = build_time_embedding()
        self.stem = ConvNHWC(channels + guide_channels, widths[0], 3)
        self.encoders = nn.ModuleList(map(_build_level, widths, blocks, head_counts))
        self.downs = nn.ModuleList(ConvNHWC(upper, lower, 2) for upper, lower in pairwise(widths))
        self.ups = nn.ModuleList(ConvNHWC(lower, 4 * upper, 3) for upper, lower in pairwise(widths))
        self.merges = nn.ModuleList([nn.Identity(), *(nn.Linear(2 * width, width) for width in decoder_widths[1:])])
        self.decoders = nn.ModuleList(map(_build_level, decoder_widths, blocks, head_counts))
        self.head = zero_init(ConvNHWC((decoder_widths or widths)[0], channels, 3))

    def forward(self, image: Tensor, t: Tensor, guide: Tensor | None = None) -> Tensor:
        """Returns the derivative for (b, c, h, w) `image` of any size and (b,) `t`, in the shape of `image`.

        `guide`, (b, guide_channels, h, w), is the second input of the Gaussian diffusion baseline.
        """
        image = image if guide is None else torch.cat([image, guide], 1)
        height, width = image.shape[2:]
        rows, columns = (torch.sym_max(1, (size + self.window // 2) // self.window) for size in (height, width))
        bottom = compute_padding(height, rows * self.size_multiple)
        right = compute_padding(width, columns * self.size_multiple)
        dtype = self.stem.weight.dtype
        padded = F.pad(image, (0, right, 0, bottom), mode="replicate").to(dtype).permute(0, 2, 3, 1).contiguous()

        full_precision = torch.autocast(image.device.type, enabled=False)  # bf16 would round the image to 8 bits
        with full_precision:
            x = self.stem(padded)
        x = self._run_unet(x, self.time(t[:, None].to(dtype)), (rows, columns))
        with full_precision:
            return self.head(x.to(dtype)).permute(0, 3, 1, 2)[..., :height, :width]

    def _run_unet(self, x: Tensor, time_embedding: Tensor, grid: WindowGrid) -> Tensor:
        """Maps (b, h, w, widths[0]) `x` to the input of `head`."""
        skips = []
        for encoder, down in zip(self.encoders, self.downs, strict=False):
            skips.append(encoder(x, time_embedding, grid))
            x = down(skips[-1])
        x = self.encoders[-1](x, time_embedding, grid)
        for level in reversed(range(len(skips))):
            concatenated = torch.cat([pixel_shuffle_nhwc(self.ups[level](x)), skips.pop()], 3)
            x = self.decoders[level](self.merges[level](concatenated), time_embedding, grid)
        return x
