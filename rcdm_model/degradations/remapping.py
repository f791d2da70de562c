"""Data that reaches the network through a `RangeMapping`: linear light, low ranges, and photon counts."""

import numpy as np
import torch
from torch import Tensor

from rcdm_core.pixels import srgb_to_linear
from rcdm_core.range_mapping import Transfer, measure_mapping
from rcdm_core.samples import sample_pixels
from rcdm_model.degradations import ranges, textures
from rcdm_model.degradations.rng import BatchRNG, sample_log_uniform
from rcdm_model.filters import apply_gaussian_blur, compute_luma, raise_to_power


def _map_pair(pair: np.ndarray, transfer: Transfer) -> Tensor:
    """Maps a (2, 3, h, w) `pair`, input first, as `Denoiser` would map its input."""
    samples = sample_pixels(pair[0], sample_count=2048)
    return torch.from_numpy(measure_mapping(samples, transfer).apply(pair))


def remap_pairs(pairs: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Stores (b, 2, 3, h, w) sRGB `pairs` in a part of the range, some as linear light, and maps them back."""
    results = []
    for pair, rng in zip(pairs.numpy(), batch_rng, strict=True):
        is_linear = rng.random() < ranges.REMAPPED_LINEAR_PROBABILITY
        is_unknown = rng.random() < ranges.REMAPPED_UNKNOWN_PROBABILITY
        stored = (srgb_to_linear(pair, raise_to_power) if is_linear else pair) * sample_log_uniform(
            *ranges.REMAPPED_GAIN, rng
        )
        results.append(_map_pair(stored, "unknown" if is_unknown else "srgb"))
    return torch.stack(results)


def _resample_noise(noise: Tensor, batch_rng: BatchRNG) -> Tensor:
    return apply_gaussian_blur(noise, batch_rng.uniform(*ranges.PHOTON_RESAMPLING_SIGMA))


def count_photons(scenes: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Returns mapped (b, 2, 3, n, n) pairs of (b, 3, n, n) sRGB `scenes`, some of them as a nebula behind stars."""
    background = batch_rng.log_uniform(*ranges.PHOTON_BACKGROUND)
    read_noise = batch_rng.log_uniform(*ranges.PHOTON_READ_NOISE)
    sky_noise = (background + read_noise**2).sqrt()
    linear = torch.from_numpy(srgb_to_linear(scenes.numpy(), raise_to_power))
    stars = np.stack([textures.draw_stars(scenes.shape[-1], 300, rng) for rng in batch_rng]).transpose(0, 3, 1, 2)
    sky = linear * batch_rng.log_uniform(*ranges.PHOTON_NEBULA_LEVEL)
    sky += torch.from_numpy(stars) * batch_rng.log_uniform(*ranges.PHOTON_STAR_LEVEL)
    specimen = linear * batch_rng.log_uniform(*ranges.PHOTON_WHITE_LEVEL)
    clean = background + torch.where(batch_rng.bernoulli(ranges.PHOTON_STAR_PROBABILITY), sky * sky_noise, specimen)

    is_grayscale = batch_rng.bernoulli(ranges.PHOTON_GRAYSCALE_PROBABILITY)
    clean = torch.where(is_grayscale, compute_luma(clean), clean)
    counts = np.stack([rng.poisson(mean) for mean, rng in zip(clean.numpy(), batch_rng, strict=True)])
    noise = torch.from_numpy(counts) - clean + read_noise * batch_rng.normal(*clean.shape[1:])
    noise = batch_rng.random_apply(ranges.PHOTON_RESAMPLING_PROBABILITY, _resample_noise, noise)
    pairs = torch.stack([clean + torch.where(is_grayscale, noise[:, :1], noise), clean], 1).numpy()
    transfers: tuple[Transfer, ...] = ("srgb", "unknown", "linear")
    return torch.stack(
        [_map_pair(pair, transfers[rng.integers(3)]) for pair, rng in zip(pairs, batch_rng, strict=True)]
    )
