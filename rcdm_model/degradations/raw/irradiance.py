"""From clean photos to the linear camera RGB that reaches a sensor."""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from rcdm_model.degradations import isp, ranges, scenes
from rcdm_model.degradations.rng import BatchRNG
from rcdm_model.degradations.scenes import Photo
from rcdm_model.filters import apply_gaussian_blur

_SCENE_SAMPLERS: dict[str, Callable[..., Tensor]] = {
    "sharp": scenes.sample_sharp_scenes,
    "sharp_textured": partial(scenes.sample_sharp_scenes, texture="any"),
    "soft": partial(scenes.sample_soft_scenes, max_zoom=ranges.RAW_MAX_ZOOM),
    "soft_textured": partial(scenes.sample_soft_scenes, max_zoom=ranges.RAW_MAX_ZOOM, texture="any"),
}


def _expand_highlights(linear: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Raises the brightest tones of (b, 3, h, w) `linear` above white."""
    brightness = linear.amax(1, keepdim=True).clamp(max=1)
    return linear * (1 + batch_rng.log_uniform(*ranges.RAW_HIGHLIGHT_GAIN) * brightness.square().square().square())


def _reduce_saturation_and_contrast(linear: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Mixes (b, 3, h, w) `linear` with its gray, and then with its mean, as haze and flare do."""
    linear = torch.lerp(linear.mean(1, keepdim=True), linear, batch_rng.uniform(*ranges.RAW_SATURATION)).clamp_(min=0)
    return linear.lerp_(linear.mean((2, 3), keepdim=True), batch_rng.uniform(*ranges.RAW_SQRT_FLARE).square())


def _blur_by_lens(linear: Tensor, batch_rng: BatchRNG) -> Tensor:
    return apply_gaussian_blur(linear, batch_rng.uniform(*ranges.LENS_BLUR_SIGMA))


def add_chromatic_aberration(linear: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Shifts red and blue of (b, 3, h, w) `linear` against green, as lateral aberration does within a small crop."""
    shifts = batch_rng.log_uniform(*ranges.ABERRATION_SHIFT)[:, 0] * batch_rng.normal(2, 2)
    result = linear.clone()
    for image, image_shifts in zip(result.numpy(), shifts.numpy(), strict=True):
        for plane, shift in zip(image[::2], image_shifts, strict=True):
            translation = np.column_stack([np.eye(2), shift])
            plane[:] = cv2.warpAffine(
                plane, translation, plane.shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
            )
    return result.clamp_(min=0)


def _sample_exposure(batch_rng: BatchRNG) -> Tensor:
    """Returns (b, 3, 1, 1) gains: an exposure, and a tint that the white balance has left."""
    exposure = batch_rng.log_uniform(*ranges.RAW_EXPOSURE)
    for probability, bounds in (
        (ranges.RAW_SHADOW_PROBABILITY, ranges.RAW_SHADOW_EXPOSURE),
        (ranges.RAW_OVEREXPOSURE_PROBABILITY, ranges.RAW_OVEREXPOSURE),
    ):
        exposure = torch.where(batch_rng.bernoulli(probability), batch_rng.log_uniform(*bounds), exposure)
    return exposure * batch_rng.uniform(*ranges.RAW_TINT, 3)


def sample_irradiance(photos: Sequence[Photo], size: int, batch_rng: BatchRNG) -> Tensor:
    """Returns (b, 3, size, size) white-balanced linear camera RGB, from one crop of each of b `photos`."""
    sample_crop = partial(scenes.random_crop, shuffle_probability=ranges.RAW_CHANNEL_SHUFFLE_PROBABILITY)
    samplers = [
        (weight, partial(_SCENE_SAMPLERS[name], sample_crop=sample_crop))
        for name, weight in ranges.RAW_SCENE_WEIGHTS.items()
    ]
    srgb = batch_rng.map_random_choice(samplers, photos, size)
    srgb = batch_rng.random_apply(ranges.RAW_RELIGHT_PROBABILITY, scenes.jitter_exposure, srgb)
    tones = srgb.clamp(max=1)
    srgb -= batch_rng.uniform(*ranges.RAW_TONE_CURVE_REMOVAL) * (isp.apply_s_curve(tones) - tones)

    linear = isp.to_camera_rgb(srgb, isp.sample_color_matrix(batch_rng, ranges.RAW_CROSSTALK))
    linear = batch_rng.random_apply(ranges.RAW_FLARE_PROBABILITY, _reduce_saturation_and_contrast, linear)
    linear = batch_rng.random_apply(ranges.RAW_HIGHLIGHT_PROBABILITY, _expand_highlights, linear)
    linear = batch_rng.random_apply(ranges.LENS_BLUR_PROBABILITY, _blur_by_lens, linear)
    linear = batch_rng.random_apply(ranges.ABERRATION_PROBABILITY, add_chromatic_aberration, linear)
    return linear.mul_(_sample_exposure(batch_rng))
