"""Edits after capture. `pairs` is (b, 2, 3, h, w), input first, and a result has the same shape unless stated."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from rcdm_model.degradations import ranges
from rcdm_model.degradations.rng import BatchRNG
from rcdm_model.filters import compute_luma


def quantize_to_8_bits(images: Tensor) -> Tensor:
    """Rounds `images`, of any shape, to multiples of 1/255."""
    return (images * 255).round_().div_(255)


def to_grayscale(pairs: Tensor, _: BatchRNG) -> Tensor:
    """Replaces every channel of `pairs` with luma."""
    return compute_luma(pairs).expand_as(pairs)


def grade_colors(pairs: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Lifts the shadows of `pairs`, clips both ends, and changes the white balance and the saturation."""
    pairs, lift = pairs.clamp(0, 1), batch_rng.log_uniform(*ranges.SHADOW_LIFT)[:, None]
    pairs = lift * pairs / (1 + (lift - 1) * pairs)
    black_point = batch_rng.uniform_or_zero(ranges.BLACK_POINT_PROBABILITY, *ranges.BLACK_POINT)[:, None]
    pairs = (pairs - black_point) * (batch_rng.uniform(*ranges.GRADE_TINT, 3)[:, None] + 1.5 * black_point)
    return torch.lerp(compute_luma(pairs), pairs, batch_rng.uniform(*ranges.GRADE_SATURATION)[:, None]).clamp(0, 1)


def crop_and_resize(pairs: Tensor, size: int, batch_rng: BatchRNG) -> Tensor:
    """Crops each of `pairs` to a random size above `size` / 2, and resamples it. Returns (b, 2, 3, size, size)."""
    crop_sizes = [int(rng.integers(size // 2, pairs.shape[-1])) + 1 for rng in batch_rng]
    crops = [pair[..., :n, :n] for pair, n in zip(pairs, crop_sizes, strict=True)]
    return torch.stack([F.interpolate(crop, (size, size), mode="bicubic", antialias=True) for crop in crops])


def modulate_noise(pairs: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Scales the noise of `pairs` by a smooth field, as vignetting correction and local tone mapping do."""
    noisy, clean = pairs.unbind(1)
    log_gain = ranges.NOISE_MODULATION_LOG_SIGMA * batch_rng.normal(1, 2, 2)
    gain = F.interpolate(log_gain, clean.shape[2:], mode="bilinear", align_corners=True).exp()
    return torch.stack([torch.lerp(clean, noisy, gain), clean], 1)


def _sample_overlay_mask(size: int, batch_rng: BatchRNG) -> Tensor:
    """Returns a (b, 1, size, size) half-plane, or the exclusive or of two perpendicular ones."""
    coordinate, quarter_turns = torch.linspace(-1, 1, size), batch_rng.uniform(0, 4)
    is_axis_aligned = batch_rng.bernoulli(ranges.OVERLAY_AXIS_ALIGNED_PROBABILITY)
    angle = torch.where(is_axis_aligned, quarter_turns.floor(), quarter_turns) * math.pi / 2
    u = coordinate * angle.cos() + coordinate[:, None] * angle.sin()
    v = coordinate[:, None] * angle.cos() - coordinate * angle.sin()
    mask = u > batch_rng.uniform(*ranges.OVERLAY_EDGE_OFFSET)
    has_second_edge = batch_rng.bernoulli(ranges.OVERLAY_SECOND_EDGE_PROBABILITY)
    return torch.where(has_second_edge, mask ^ (v > batch_rng.uniform(*ranges.OVERLAY_EDGE_OFFSET)), mask)


def add_overlay(pairs: Tensor, insets: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Replaces a region of square `pairs` with a solid color, or with the noise-free (b, 3, h, w) `insets`."""
    mask = _sample_overlay_mask(pairs.shape[-1], batch_rng)
    solid_color = torch.where(
        batch_rng.bernoulli(ranges.OVERLAY_ACHROMATIC_PROBABILITY),
        batch_rng.bernoulli(ranges.OVERLAY_WHITE_PROBABILITY).float(),
        batch_rng.uniform(0, 1, 3),
    )
    overlay = torch.where(batch_rng.bernoulli(ranges.OVERLAY_SOLID_PROBABILITY), solid_color, insets)
    return torch.where(mask[:, None], quantize_to_8_bits(overlay)[:, None], pairs)
