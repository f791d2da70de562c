"""Noise reduction, sharpening and compression. Each maps (b, 2, 3, h, w) `pairs`, input first, to the same shape."""

import cv2
import numpy as np
import torch
from torch import Tensor

from rcdm_model.degradations import ranges
from rcdm_model.degradations.rng import BatchRNG
from rcdm_model.filters import apply_gaussian_blur, compute_luma

_CHROMA_SUBSAMPLINGS = [
    *[cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420] * 3,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
]


def apply_noise_reduction(pairs: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Imitates a camera's denoiser, which leaves blurred luma noise, most at edges, and low-frequency chroma noise."""

    def blur_randomly(images: Tensor, sigma_range: tuple[float, float]) -> Tensor:
        return apply_gaussian_blur(images, batch_rng.uniform(*sigma_range))

    noisy, clean = pairs.unbind(1)
    luma = compute_luma(clean)
    brightness = blur_randomly(luma, ranges.NR_BRIGHTNESS_SIGMA).clamp(min=0.03)
    # Shadows are filtered most.
    noise = (noisy - clean) * (4 * brightness) ** batch_rng.uniform(*ranges.NR_BRIGHTNESS_EXPONENT)
    sigma = batch_rng.log_uniform(*ranges.NR_LOW_FREQUENCY_SIGMA)
    low_band = apply_gaussian_blur(noise, sigma) * sigma

    edges = (luma - blur_randomly(luma, ranges.NR_EDGE_SIGMA)).abs()
    edge_mask = batch_rng.log_uniform(*ranges.NR_EDGE_SENSITIVITY) * blur_randomly(edges, ranges.NR_EDGE_SIGMA)
    gain = batch_rng.uniform(*ranges.NR_LUMA_GAIN) + batch_rng.uniform(*ranges.NR_EDGE_GAIN) * edge_mask.clamp(max=1)
    luma_noise = blur_randomly(compute_luma(noise), ranges.NR_LUMA_SIGMA) * gain
    luma_noise += compute_luma(low_band) * batch_rng.uniform(*ranges.NR_LOW_FREQUENCY_LUMA_GAIN)
    chroma_noise = (low_band - compute_luma(low_band)) * batch_rng.log_uniform(*ranges.NR_CHROMA_GAIN)
    return torch.stack([clean + luma_noise + chroma_noise, clean], 1)


def sharpen_luma(pairs: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Applies an unsharp mask to the luma of `pairs`."""
    luma = compute_luma(pairs)[:, :, 0]
    high_band = luma - apply_gaussian_blur(luma, batch_rng.uniform(*ranges.SHARPEN_SIGMA))
    return pairs + (batch_rng.uniform(*ranges.SHARPEN_AMOUNT) * high_band)[:, :, None]


def compress_jpeg(pairs: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Encodes and decodes both images, so that the ground truth is the JPEG of a noise-free camera."""
    levels = pairs.clamp(0, 1).mul_(255).round_().byte().contiguous()
    for pair, rng in zip(levels.numpy(), batch_rng, strict=True):
        settings = [cv2.IMWRITE_JPEG_QUALITY, int(rng.triangular(*ranges.JPEG_QUALITY))]
        settings += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, _CHROMA_SUBSAMPLINGS[rng.integers(len(_CHROMA_SUBSAMPLINGS))]]
        top, left = rng.integers(8, size=2).tolist() if rng.random() < ranges.JPEG_MISALIGNMENT_PROBABILITY else (0, 0)
        for rgb in pair:
            bgr = cv2.copyMakeBorder(cv2.merge(list(rgb[::-1])), top, 0, left, 0, cv2.BORDER_REFLECT_101)
            decoded = cv2.imdecode(cv2.imencode(".jpg", bgr, settings)[1], cv2.IMREAD_COLOR)
            cv2.split(np.asarray(decoded)[top:, left:], list(rgb[::-1]))
    return levels / 255
