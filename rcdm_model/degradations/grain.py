"""Noise outside the sensor model: film grain, and noise that software has filtered, upscaled and sharpened."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rcdm_model.degradations import ranges
from rcdm_model.degradations.rng import BatchRNG
from rcdm_model.degradations.scenes import Photo, sample_region
from rcdm_model.filters import apply_gaussian_blur, compute_luma

_MAX_EXTRACTION_ATTEMPTS = 4


def _add_clusters(noise: Tensor, batch_rng: BatchRNG) -> Tensor:
    sigma = batch_rng.log_uniform(*ranges.GRAIN_CLUSTER_SIGMA)
    return noise.addcmul_(apply_gaussian_blur(noise, sigma), batch_rng.uniform(*ranges.GRAIN_CLUSTER_GAIN) * sigma)


def _sharpen_grain(noise: Tensor, batch_rng: BatchRNG) -> Tensor:
    low_band = apply_gaussian_blur(noise, batch_rng.uniform(*ranges.GRAIN_SHARPEN_SIGMA))
    return noise.lerp_(low_band, -batch_rng.uniform(*ranges.GRAIN_SHARPEN_AMOUNT))


def _sample_grain(channels: int, size: int, sigma: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Returns (b, channels, size, size) noise of unit variance, correlated over (b, 1, 1, 1) `sigma` pixels."""
    noise = apply_gaussian_blur(batch_rng.normal(channels, size + 8, size + 8), sigma)
    noise = batch_rng.random_apply(ranges.GRAIN_CLUSTER_PROBABILITY, _add_clusters, noise)
    noise = batch_rng.random_apply(ranges.GRAIN_SHARPEN_PROBABILITY, _sharpen_grain, noise)
    return noise[..., 4:-4, 4:-4] * noise.square().mean((1, 2, 3), keepdim=True).rsqrt()


def _is_pure_noise(residual: NDArray) -> bool:
    """Returns whether the (n, n) `residual` is weak, stationary, and isotropic by its structure tensor."""
    if not 0.001 < cv2.meanStdDev(residual)[1].item() < 0.012:
        return False
    dx, dy = cv2.Sobel(residual, -1, 1, 0), cv2.Sobel(residual, -1, 0, 1)
    products = (dx**2 + dy**2, dx**2 - dy**2, 2 * dx * dy)
    energy, axial, diagonal = (cv2.resize(product, (4, 4), interpolation=cv2.INTER_AREA) for product in products)
    is_stationary, is_isotropic = energy.max() < 4 * energy.min(), (np.hypot(axial, diagonal) < 0.3 * energy).all()
    return bool(is_stationary and is_isotropic)


def extract_real_grain(photo: Photo, size: int, rng: np.random.Generator) -> Tensor | None:
    """Returns the (1, size, size) noise of a flat region of `photo` at unit variance, or None if none is found."""
    for _ in range(_MAX_EXTRACTION_ATTEMPTS):
        region = sample_region(photo, round(size * rng.uniform(*ranges.REAL_GRAIN_DOWNSCALE)), rng)
        plane = np.rot90(region[..., rng.integers(3)], int(rng.integers(4))) * np.float32(1 / 255)
        crop = cv2.resize(plane, (size, size), interpolation=cv2.INTER_CUBIC)
        residual = crop - cv2.GaussianBlur(crop, (0, 0), rng.uniform(*ranges.REAL_GRAIN_HIGH_PASS_SIGMA))
        if _is_pure_noise(residual):
            return torch.from_numpy(residual / residual.std())[None]
    return None


def _sample_luma_grain(photos: Sequence[Photo], size: int, batch_rng: BatchRNG) -> Tensor:
    """Returns (b, 1, size, size) noise of about unit variance, extracted from the photo where possible.

    A network trained on synthetic grain alone overfits its statistics, and treats real grain as texture.
    """
    grain = _sample_grain(1, size, batch_rng.log_uniform(*ranges.LUMA_GRAIN_SIGMA), batch_rng)
    # Coring in a denoiser attenuates small amplitudes and passes large ones.
    exponent = batch_rng.uniform_or_zero(ranges.GRAIN_CORING_PROBABILITY, *ranges.GRAIN_CORING_EXPONENT)
    grain = grain * ((0.3 + 0.55 * grain.abs()).log_() * exponent).exp_()
    for index, (photo, rng) in enumerate(zip(photos, batch_rng, strict=True)):
        if (real_grain := extract_real_grain(photo, size, rng)) is not None:
            grain[index] = real_grain
    return grain


def _sample_chroma_grain(size: int, batch_rng: BatchRNG) -> Tensor:
    """Returns (b, 3, size, size) noise with zero luma, relative to luma grain of unit variance."""
    grain = _sample_grain(3, size, batch_rng.log_uniform(*ranges.CHROMA_GRAIN_SIGMA), batch_rng)
    grain = grain * batch_rng.uniform(*ranges.CHROMA_GRAIN_LOG_BALANCE, 3).exp()
    gain = batch_rng.random_mask(ranges.CHROMA_GRAIN_PROBABILITY, batch_rng.log_uniform(*ranges.CHROMA_GRAIN_GAIN))
    return (grain - compute_luma(grain)) * gain


def add_grain(clean: Tensor, photos: Sequence[Photo], batch_rng: BatchRNG) -> Tensor:
    """Returns (b, 2, 3, n, n) pairs for (b, 3, n, n) `clean`. The b `photos` are searched for real grain."""
    size, luma = clean.shape[-1], compute_luma(clean).clamp(0, 1)
    luma_grain, chroma_grain = _sample_luma_grain(photos, size, batch_rng), _sample_chroma_grain(size, batch_rng)
    imbalance = batch_rng.uniform_or_zero(ranges.GRAIN_IMBALANCE_PROBABILITY, *ranges.GRAIN_IMBALANCE, 3)
    digital_log_gain = (luma * 2.5 + 0.15).log_() * batch_rng.uniform(*ranges.DIGITAL_EXPONENT)
    film_log_gain = (4 * luma * (1 - luma) + 0.02).log_() * batch_rng.uniform(
        *ranges.FILM_EXPONENT
    )  # peaks in midtones
    tint_weight = batch_rng.uniform_or_zero(ranges.GRAIN_TINT_PROBABILITY, *ranges.GRAIN_TINT)
    tint = torch.lerp(torch.ones_like(clean), (clean + 0.05) / (luma + 0.05), tint_weight)
    response = torch.where(batch_rng.bernoulli(ranges.FILM_PROBABILITY), film_log_gain, digital_log_gain).exp_()
    sigma = response * batch_rng.log_uniform(*ranges.GRAIN_LEVEL) / 255
    return torch.stack([clean.addcmul(chroma_grain.addcmul_(luma_grain * (1 + imbalance), tint), sigma), clean], 1)
