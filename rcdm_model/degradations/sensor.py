"""The sRGB simulator's sensor: Bayer sampling and Poisson-Gaussian noise."""

import functools
import math

import torch
from torch import Tensor

from rcdm_core import mosaic
from rcdm_model.degradations import ranges
from rcdm_model.degradations.rng import BatchRNG

# Clipping at the black level biases the mean of shadows upwards. Real ground truth contains most of that bias.
_RETAINED_CLIPPING_BIAS = 0.88
_HOT_PIXEL_THRESHOLD = 3.4  # in standard deviations: about one pixel in three thousand


@functools.lru_cache(8)
def get_bayer_masks(height: int, width: int) -> Tensor:
    """Returns (3, height, width) masks that are 1 where an RGGB sensor measures each channel."""
    return torch.from_numpy(mosaic.tile_pattern(mosaic.compute_masks(mosaic.BAYER), height, width))


def sample_bayer(rgb: Tensor) -> Tensor:
    """Returns the (b, 1, h, w) RGGB mosaic of (b, 3, h, w) `rgb`."""
    result = rgb[:, 1:2].clone()
    result[..., ::2, ::2], result[..., 1::2, 1::2] = rgb[:, :1, ::2, ::2], rgb[:, 2:, 1::2, 1::2]
    return result


def _add_hot_pixels(frames: Tensor, batch_rng: BatchRNG) -> Tensor:
    outliers = (batch_rng.normal(*frames.shape[1:]) - _HOT_PIXEL_THRESHOLD).clamp(min=0)
    return frames + outliers * batch_rng.log_uniform(*ranges.HOT_PIXEL_GAIN)


def sample_banding(height: int, width: int, batch_rng: BatchRNG) -> Tensor:
    """Returns (b, 1, height, width) row and column noise, in units of the read noise."""
    row_noise = batch_rng.uniform_or_zero(ranges.ROW_NOISE_PROBABILITY, *ranges.BANDING) * batch_rng.normal(
        1, height, 1
    )
    column_sigma = batch_rng.uniform_or_zero(ranges.COLUMN_NOISE_PROBABILITY, *ranges.BANDING)
    return row_noise + column_sigma * batch_rng.normal(1, 1, width)


def _compute_clipped_mean(mean: Tensor, sigma: Tensor) -> Tensor:
    """Returns the expectation of max(0, X) for X ~ N(`mean`, `sigma`²)."""
    z = mean / sigma
    return mean * torch.special.ndtr(z) + sigma * (-z.square().clamp(max=100) / 2).exp() / math.sqrt(math.tau)


def add_sensor_noise(signal: Tensor, shot_noise: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Returns a noisy frame and its ground truth, (b, 2, 1, h, w), for the linear (b, 1, h, w) mosaic `signal`.

    `shot_noise`, (b, 1, 1, 1), is the level of one electron, with the white level at 1.
    """
    _, _, height, width = signal.shape
    read_noise = shot_noise * batch_rng.log_uniform(*ranges.READ_NOISE)
    sigma = (shot_noise * signal + read_noise**2).sqrt()
    banding = sample_banding(height, width, batch_rng)
    frame = signal + sigma * batch_rng.normal(1, height, width) + read_noise * banding
    frame = batch_rng.random_apply(ranges.HOT_PIXEL_PROBABILITY, _add_hot_pixels, frame)

    biased = torch.lerp(signal, _compute_clipped_mean(signal, sigma), _RETAINED_CLIPPING_BIAS)
    is_clipped = batch_rng.bernoulli(ranges.SHADOW_CLIP_PROBABILITY)
    return torch.stack([torch.where(is_clipped, frame.clamp(min=0), frame), torch.where(is_clipped, biased, signal)], 1)
