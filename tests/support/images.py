"""Synthetic images, and their comparison."""

from pathlib import Path

import cv2
import numpy as np


def make_scene(height, width, seed=0):
    """Returns a smooth float32 (height, width, 3) image with no spatial or color symmetry."""
    corners = np.random.default_rng(seed).uniform(0.15, 0.85, (3, 4, 3)).astype(np.float32)
    return cv2.resize(corners, (width, height), interpolation=cv2.INTER_LINEAR)


def make_noisy_pair(height=48, width=64, seed=0, dtype=np.uint8, sigma=0.06):
    clean = make_scene(height, width, seed)
    noisy = (clean + np.random.default_rng(seed).normal(0, sigma, clean.shape)).clip(0, 1)
    if np.issubdtype(dtype, np.floating):
        return noisy.astype(dtype), clean.astype(dtype)
    return tuple((image * np.iinfo(dtype).max).round().astype(dtype) for image in (noisy, clean))


def compute_psnr(image, reference):
    white_level = 1 if reference.dtype.kind == "f" else np.iinfo(reference.dtype).max
    return -10 * np.log10(np.square((image.astype(float) - reference) / white_level).mean() + 1e-12)


def write_rgb(path, image):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(cv2.imencode(Path(path).suffix.lower(), image[..., ::-1])[1].tobytes())


def read_rgb(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)[..., ::-1]
