"""Image filters that the simulators and the losses share."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rcdm_core.pixels import LUMA_WEIGHTS


def compute_luma(images: Tensor) -> Tensor:
    """Returns the (..., 1, h, w) luma of (..., 3, h, w) `images`."""
    red, green, blue = images.split(1, -3)
    return (LUMA_WEIGHTS[0] * red).add_(green, alpha=LUMA_WEIGHTS[1]).add_(blue, alpha=LUMA_WEIGHTS[2])


def apply_gaussian_blur(images: Tensor, sigmas: Tensor) -> Tensor:
    """Returns (b, c, h, w) CPU `images`, each blurred with its entry of (b, 1, 1, 1) `sigmas`. Has no gradient."""
    sources, results = images.contiguous().numpy(), np.empty(images.shape, np.float32)
    for source, result, sigma in zip(sources, results, sigmas.flatten().tolist(), strict=True):
        kernel = cv2.getGaussianKernel(2 * int(3 * sigma + 0.5) + 1, sigma, cv2.CV_32F)
        for plane, blurred in zip(source, result, strict=True):
            cv2.sepFilter2D(plane, -1, kernel, kernel, blurred, borderType=cv2.BORDER_REFLECT)
    return torch.from_numpy(results)


def apply_differentiable_blur(images: Tensor, sigma: float) -> Tensor:
    """Returns square (b, c, n, n) `images` under a Gaussian blur of `sigma` pixels, on any device."""
    index = torch.arange(images.shape[-1], device=images.device)
    weights = (-0.5 * ((index[:, None] - index) / sigma).square()).clamp(min=-30).softmax(-1)
    return weights @ images @ weights.T


def raise_to_power(values: NDArray, exponent: float) -> NDArray:
    """`np.power` of non-negative `values` of any shape. Without AVX-512, OpenCV's is five times as fast."""
    return cv2.pow(values.reshape(-1, values.shape[-1]), exponent).reshape(values.shape)
