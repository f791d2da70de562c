"""Layers that the backbones share. NHWC is (b, h, w, c), the layout in which convolutions run fastest."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from rcdm_core.errors import RCDMError

Layer = TypeVar("Layer", bound=nn.Module)

TIME_EMBEDDING_WIDTH = 32
MIN_T = 0.05  # bounds the gain 1 / t of a network that estimates the noise in x_t
_MAX_BLOCK_COUNT = 1000


class ConvNHWC(nn.Conv2d):
    """A convolution of (b, h, w, c) features. An odd `kernel_size` keeps h and w, and an even one is the stride."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, groups: int = 1) -> None:
        stride = 1 if kernel_size % 2 else kernel_size
        super().__init__(in_channels, out_channels, kernel_size, stride, (kernel_size - 1) // 2, groups=groups)
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class BlockSequence(nn.ModuleList):
    """Like `nn.Sequential`, for blocks that all take the same conditioning arguments."""

    def forward(self, x: Tensor, *conditioning: Any) -> Tensor:
        for block in self:
            x = block(x, *conditioning)
        return x


def zero_init(layer: Layer, bias: float = 0) -> Layer:
    """Initializes `layer` so that its output is the constant `bias`, and returns it."""
    for name, parameter in layer.named_parameters():
        nn.init.constant_(parameter, bias if name == "bias" else 0)
    return layer


def build_time_embedding() -> nn.Module:
    """Returns an MLP from (b, 1) to (b, TIME_EMBEDDING_WIDTH)."""
    width = TIME_EMBEDDING_WIDTH
    return nn.Sequential(nn.Linear(1, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())


def pixel_shuffle_nhwc(x: Tensor) -> Tensor:
    """Rearranges (b, h, w, 4c) to (b, 2h, 2w, c)."""
    return x.unflatten(3, (2, -1)).transpose(2, 3).flatten(1, 2).unflatten(3, (2, -1)).flatten(2, 3)


def compute_padding(size: int, multiple: int) -> int:
    """Returns the padding that rounds `size` up to a multiple of `multiple`."""
    return (size + multiple - 1) // multiple * multiple - size  # no negative operand: ONNX's Div truncates


def validate_unet_sizes(widths: Sequence[int], blocks: Sequence[int], **other_sizes: int) -> None:
    """Raises unless `widths` and `blocks` have one entry per level, and they and `other_sizes` are positive."""
    is_aligned = isinstance(widths, Sequence) and isinstance(blocks, Sequence) and len(widths) == len(blocks) > 0
    is_positive = is_aligned and all(isinstance(n, int) and n > 0 for n in (*widths, *blocks, *other_sizes.values()))
    if not is_positive or sum(blocks) > _MAX_BLOCK_COUNT:
        raise RCDMError(
            f"widths and blocks must be lists of equal length, with at most {_MAX_BLOCK_COUNT} blocks, and every size "
            f"a positive integer: {dict(widths=widths, blocks=blocks, **other_sizes)}"
        )
