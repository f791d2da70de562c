"""The figures of docs/ranges.md. Each test prints its measurements, which `pytest tests/quality -rP` shows."""

import functools

import cv2
import numpy as np
import pytest
import tifffile

from rcdm import Denoiser
from rcdm_core.pixels import linear_to_srgb, srgb_to_linear
from tests.support.images import compute_psnr
from tests.support.shared_data import get_shared_case, load_real_pairs

DENOISER = Denoiser(device="cpu")


def denoise_bits(noisy, bit_depth):
    return DENOISER(np.rint(noisy * (2**bit_depth - 1)).astype(np.uint16)) / (2**bit_depth - 1)


# By name: a function from noisy sRGB to its result, and the limit of its loss in dB.
CASES = {
    "12 bits of 16": (lambda noisy: denoise_bits(noisy, 12), 0.3),
    "10 bits of 16": (lambda noisy: denoise_bits(noisy, 10), 0.3),
    "pedestal": (lambda noisy: (DENOISER(noisy / 50 + 0.1) - 0.1) * 50, 0.8),
    "untagged sRGB": (lambda noisy: DENOISER(noisy * 0.999, transfer="unknown") / 0.999, 0.8),
    "untagged linear": (lambda noisy: linear_to_srgb(DENOISER(srgb_to_linear(noisy), transfer="unknown")), 0.8),
    "untagged counts": (lambda noisy: DENOISER(noisy * 4095, transfer="unknown") / 4095, 0.8),
    "linear to 4": (lambda noisy: linear_to_srgb(DENOISER(4 * srgb_to_linear(noisy), transfer="linear") / 4), 0.5),
}


@functools.cache
def compute_mean_psnr(denoise):
    pairs = load_real_pairs("sidd")[::27]
    return np.mean([compute_psnr(denoise(noisy / np.float32(255)).clip(0, 1), clean / 255) for noisy, clean in pairs])


@pytest.mark.parametrize("name", CASES)
def test_other_ranges_score_close_to_plain_srgb(name):
    denoise, max_loss = CASES[name]
    print(plain := compute_mean_psnr(DENOISER), loss := plain - compute_mean_psnr(denoise))
    assert loss < max_loss


def test_a_star_keeps_its_peak_and_the_sky_loses_its_noise():
    stars = tifffile.imread(get_shared_case("ranges/stars_16bit.tif"))
    result, sky = DENOISER(stars), np.median(stars)
    peak = (result[16, 112].mean() - sky) / (stars[16, 112].mean() - sky)
    print(peak, noise_left := np.median(np.abs(result - sky)) / np.median(np.abs(stars - sky)))
    assert peak > 0.85 and noise_left < 0.25


def test_the_edge_of_a_cutout_scores_close_to_the_whole_image():
    is_visible = np.hypot(*(np.mgrid[:256, :256] - 120)) < 100
    edge = is_visible & ~cv2.erode(is_visible.astype(np.uint8), np.ones((7, 7))).astype(bool)
    losses = []
    for noisy, clean in load_real_pairs("sidd")[::27]:
        cutout = np.dstack([np.where(is_visible[..., None], noisy, 255), 255 * is_visible]).astype(np.uint8)
        whole, cut = (compute_psnr(DENOISER(image)[edge][:, :3], clean[edge]) for image in (noisy, cutout))
        losses.append(whole - cut)
    print(np.mean(losses))
    assert np.mean(losses) < 1.5  # the whole image has twice the context there
