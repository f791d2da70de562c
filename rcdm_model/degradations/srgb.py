"""The sRGB simulator: a weighted mixture of kinds of image, each a composition of degradations."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from rcdm_model.degradations import editing, postprocessing, ranges, remapping
from rcdm_model.degradations.grain import add_grain
from rcdm_model.degradations.isp import simulate_isp
from rcdm_model.degradations.rng import BatchRNG
from rcdm_model.degradations.scenes import (
    Photo,
    Texture,
    crop_with_haze,
    jitter_exposure,
    sample_sharp_scenes,
    sample_soft_scenes,
)
from rcdm_model.filters import apply_gaussian_blur, compute_luma

# A kind maps b photos and a crop size n to (b, 2, 3, n, n) pairs, input first.
Kind = Callable[[Sequence[Photo], int, BatchRNG], Tensor]


def synthesize_pairs(
    photos: Sequence[Photo], crop_size: int, kind_weights: Mapping[str, float], batch_rng: BatchRNG
) -> tuple[Tensor, Tensor]:
    """Simulates one image from each of b `photos`, of a kind drawn from `KINDS` with `kind_weights`.

    Returns:
        x₁, quantized to 8 bits, and x₀, both (b, 3, crop_size, crop_size) in [0, 1].
    """
    pairs = _simulate_mixture(photos, crop_size, {name: kind_weights[name] for name in KINDS}, batch_rng)
    pairs = batch_rng.random_apply(ranges.NOISE_MODULATION_PROBABILITY, editing.modulate_noise, pairs).clamp_(0, 1)
    if indices := batch_rng.select_indices(ranges.OVERLAY_PROBABILITY):
        insets = sample_sharp_scenes([photos[index] for index in indices], crop_size, batch_rng[indices])
        pairs[indices] = editing.add_overlay(pairs[indices], insets, batch_rng[indices])
    noisy, clean = batch_rng.random_apply(ranges.GRAYSCALE_PROBABILITY, editing.to_grayscale, pairs).unbind(1)
    return editing.quantize_to_8_bits(noisy), clean


def _simulate_mixture(
    photos: Sequence[Photo], crop_size: int, weights: Mapping[str, float], batch_rng: BatchRNG, **arguments: Texture
) -> Tensor:
    """Draws each pair's entry of `KINDS` with `weights`, and passes it `arguments`."""
    kinds = [(weight, partial(KINDS[name], **arguments)) for name, weight in weights.items()]
    return batch_rng.map_random_choice(kinds, photos, crop_size)


def _capture_scenes(
    sample_scenes: Callable[[int], Tensor],
    crop_size: int,
    relight_probability: float,
    shot_noise: Tensor,
    contrast: Tensor,
    batch_rng: BatchRNG,
) -> Tensor:
    """Passes scenes through the lens, the sensor and the ISP. `sample_scenes` maps a size n to (b, 3, n, n)."""
    scenes = batch_rng.random_apply(relight_probability, jitter_exposure, sample_scenes(crop_size + 6 + crop_size % 2))
    scenes = apply_gaussian_blur(scenes, batch_rng.uniform(*ranges.OPTICAL_BLUR_SIGMA))
    pairs = simulate_isp(scenes, shot_noise, contrast, batch_rng)
    offsets = [rng.integers(2, 4, 2) for rng in batch_rng]  # inside the demosaicing border, at any Bayer phase
    crops = [pair[..., y : y + crop_size, x : x + crop_size] for pair, (y, x) in zip(pairs, offsets, strict=True)]
    return batch_rng.random_apply(ranges.TRANSPOSE_PROBABILITY, lambda selected, _: selected.mT, torch.stack(crops))


def simulate_developed(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG, texture: Texture = None) -> Tensor:
    """A raw file developed without noise reduction, as in SIDD and DND."""
    shot_noise = torch.where(
        batch_rng.bernoulli(ranges.DEVELOPED_HIGH_NOISE_PROBABILITY),
        batch_rng.log_uniform(*ranges.DEVELOPED_HIGH_SHOT_NOISE),
        batch_rng.log_uniform(*ranges.DEVELOPED_LOW_SHOT_NOISE),
    )
    contrast = batch_rng.uniform_or_zero(ranges.DEVELOPED_CONTRAST_PROBABILITY, *ranges.DEVELOPED_CONTRAST)
    scenes = partial(
        sample_soft_scenes, photos, batch_rng=batch_rng, max_zoom=ranges.DEVELOPED_MAX_ZOOM, texture=texture
    )
    pairs = _capture_scenes(scenes, crop_size, ranges.DEVELOPED_RELIGHT_PROBABILITY, shot_noise, contrast, batch_rng)
    pairs = batch_rng.random_apply(ranges.DEVELOPED_SHARPEN_PROBABILITY, postprocessing.sharpen_luma, pairs)
    return batch_rng.random_apply(ranges.DEVELOPED_JPEG_PROBABILITY, postprocessing.compress_jpeg, pairs)


def simulate_in_camera(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG, texture: Texture = None) -> Tensor:
    """A camera's JPEG: denoised, sharpened and compressed."""
    shot_noise = batch_rng.log_uniform(*ranges.IN_CAMERA_SHOT_NOISE)
    contrast = batch_rng.uniform(*ranges.IN_CAMERA_CONTRAST)
    scenes = partial(
        sample_soft_scenes, photos, batch_rng=batch_rng, max_zoom=ranges.IN_CAMERA_MAX_ZOOM, texture=texture
    )
    pairs = _capture_scenes(scenes, crop_size, ranges.IN_CAMERA_RELIGHT_PROBABILITY, shot_noise, contrast, batch_rng)
    pairs = postprocessing.apply_noise_reduction(pairs, batch_rng)
    pairs = batch_rng.random_apply(ranges.IN_CAMERA_SHARPEN_PROBABILITY, postprocessing.sharpen_luma, pairs)
    return batch_rng.random_apply(ranges.IN_CAMERA_JPEG_PROBABILITY, postprocessing.compress_jpeg, pairs)


def simulate_resized(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG) -> Tensor:
    """A noisy image that was downscaled for the web, or upscaled by a digital zoom."""
    shot_noise = batch_rng.log_uniform(*ranges.RESIZED_SHOT_NOISE)
    contrast = batch_rng.uniform(*ranges.RESIZED_CONTRAST)
    scenes = partial(sample_soft_scenes, photos, batch_rng=batch_rng, max_zoom=ranges.RESIZED_MAX_ZOOM)
    source_size = crop_size * 3 // 2
    pairs = _capture_scenes(scenes, source_size, ranges.RESIZED_RELIGHT_PROBABILITY, shot_noise, contrast, batch_rng)
    pairs = editing.crop_and_resize(pairs, crop_size, batch_rng)
    return batch_rng.random_apply(ranges.RESIZED_JPEG_PROBABILITY, postprocessing.compress_jpeg, pairs)


def simulate_edited(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG) -> Tensor:
    """One of the kinds above after an editor: color graded, sharpened and recompressed."""
    pairs = editing.grade_colors(
        _simulate_mixture(photos, crop_size, ranges.EDITED_SOURCE_WEIGHTS, batch_rng), batch_rng
    )
    pairs = batch_rng.random_apply(ranges.EDITED_SHARPEN_PROBABILITY, postprocessing.sharpen_luma, pairs)
    return batch_rng.random_apply(ranges.EDITED_JPEG_PROBABILITY, postprocessing.compress_jpeg, pairs)


def simulate_grainy(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG) -> Tensor:
    """Film grain, or coarse and sharpened noise from an unknown pipeline."""
    samplers: list[tuple[float, Callable[..., Tensor]]] = [
        (ranges.GRAINY_SHARP_PROBABILITY, sample_sharp_scenes),
        (1 - ranges.GRAINY_SHARP_PROBABILITY, partial(sample_soft_scenes, max_zoom=ranges.GRAINY_MAX_ZOOM)),
    ]
    pairs = add_grain(batch_rng.map_random_choice(samplers, photos, crop_size), photos, batch_rng)
    return batch_rng.random_apply(ranges.GRAINY_JPEG_PROBABILITY, postprocessing.compress_jpeg, pairs)


def simulate_gaussian(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG) -> Tensor:
    """White Gaussian noise, either independent or identical in the three channels."""
    clean = sample_sharp_scenes(photos, crop_size, batch_rng)
    clean = torch.where(batch_rng.bernoulli(ranges.GAUSSIAN_GRAYSCALE_PROBABILITY), compute_luma(clean), clean)
    is_grayscale = (clean == clean[:, :1]).flatten(1).all(1).view(-1, 1, 1, 1)
    probabilities = ranges.GAUSSIAN_ACHROMATIC_PROBABILITY
    noise = batch_rng.normal(3, crop_size, crop_size)
    is_achromatic = batch_rng.bernoulli(torch.where(is_grayscale, probabilities["grayscale"], probabilities["color"]))
    sigma = batch_rng.uniform(*ranges.GAUSSIAN_SQRT_SIGMA).square() / 255
    pairs = torch.stack([clean + sigma * torch.where(is_achromatic, noise[:, :1], noise), clean], 1)
    return batch_rng.random_apply(ranges.GAUSSIAN_JPEG_PROBABILITY, postprocessing.compress_jpeg, pairs)


def simulate_untouched(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG, texture: Texture = None) -> Tensor:
    """A noise-free image, on which the network must be the identity."""
    clean = sample_sharp_scenes(photos, crop_size, batch_rng, texture)[:, None]
    clean = batch_rng.random_apply(ranges.UNTOUCHED_SHARPEN_PROBABILITY, postprocessing.sharpen_luma, clean)
    return editing.quantize_to_8_bits(clean).expand(-1, 2, -1, -1, -1)


def simulate_textured(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG) -> Tensor:
    """Cloth, fur, mesh or plaster, which resembles noise and must be preserved."""
    return _simulate_mixture(photos, crop_size, ranges.TEXTURED_SOURCE_WEIGHTS, batch_rng, texture="any")


def simulate_base_iso(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG) -> Tensor:
    """Faint, fine texture under little noise, such as wood grain or distant foliage, which must be preserved.

    It is neither sharpened nor compressed: the sensor's noise is what distinguishes it from a JPEG's luma grain.
    """
    sample_scenes = partial(sample_sharp_scenes, sample_crop=crop_with_haze)
    samplers: list[tuple[float, Callable[..., Tensor]]] = [
        (ranges.BASE_ISO_TEXTURE_PROBABILITY, partial(sample_scenes, texture="natural")),
        (1 - ranges.BASE_ISO_TEXTURE_PROBABILITY, sample_scenes),
    ]
    scenes = partial(batch_rng.map_random_choice, samplers, photos)
    shot_noise, contrast = batch_rng.log_uniform(*ranges.BASE_ISO_SHOT_NOISE), torch.zeros(len(photos), 1, 1, 1)
    return _capture_scenes(scenes, crop_size, ranges.BASE_ISO_RELIGHT_PROBABILITY, shot_noise, contrast, batch_rng)


def simulate_remapped(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG) -> Tensor:
    """A scan, a linear file or a file with few of its bits in use, after the range mapping."""
    pairs = _simulate_mixture(photos, crop_size, ranges.REMAPPED_SOURCE_WEIGHTS, batch_rng)
    return remapping.remap_pairs(pairs, batch_rng)


def simulate_photon_counts(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG) -> Tensor:
    """A star field or a micrograph with Poisson noise, after the range mapping."""
    return remapping.count_photons(sample_sharp_scenes(photos, crop_size, batch_rng), batch_rng)


# The keys are those of the option `kinds`. Their order determines which kind a seed selects.
KINDS: dict[str, Kind] = {
    "developed": simulate_developed,
    "in_camera": simulate_in_camera,
    "resized": simulate_resized,
    "edited": simulate_edited,
    "grainy": simulate_grainy,
    "gaussian": simulate_gaussian,
    "untouched": simulate_untouched,
    "textured": simulate_textured,
    "fleecy": partial(simulate_in_camera, texture="fleece"),  # the texture that is hardest to distinguish from noise
    "base_iso": simulate_base_iso,
    "remapped": simulate_remapped,
    "photon_counts": simulate_photon_counts,
}
