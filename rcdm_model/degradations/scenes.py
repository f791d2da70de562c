"""Noise-free sRGB scenes, cropped from photos or drawn."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rcdm_model.degradations import ranges, textures
from rcdm_model.degradations.drawings import draw_scene
from rcdm_model.degradations.rng import BatchRNG, sample_log_uniform
from rcdm_model.filters import compute_luma

Photo = NDArray[np.uint8]  # (h, w, RGB)
Cropper = Callable[[Photo, int, np.random.Generator], NDArray[np.float32]]  # like `random_crop`
Texture = Literal["any", "natural", "fleece"] | None  # to add to a scene: a key of `ranges.TEXTURE_CHOICES`


def sample_region(photo: Photo, size: int, rng: np.random.Generator) -> Photo:
    """Returns a random (size, size, 3) region of `photo`, which is mirrored if it is too small."""
    top, left = (int(rng.integers(max(length - size, 0) + 1)) for length in photo.shape[:2])
    region = photo[top : top + size, left : left + size]
    if region.shape[:2] == (size, size):
        return region
    return np.pad(region, [(0, size - region.shape[0]), (0, size - region.shape[1]), (0, 0)], mode="symmetric")


def random_crop(
    photo: Photo, size: int, rng: np.random.Generator, shuffle_probability: float = ranges.CHANNEL_SHUFFLE_PROBABILITY
) -> NDArray[np.float32]:
    """Returns a (size, size, 3) crop of `photo` or a drawing, in [0, 1], randomly oriented and channel-shuffled."""
    crop: NDArray
    if rng.random() < ranges.DRAWING_PROBABILITY:
        crop = draw_scene(size, rng)
    elif rng.random() < ranges.BEST_OF_TWO_PROBABILITY:
        candidates = sample_region(photo, size, rng), sample_region(photo, size, rng)
        crop = max(candidates, key=lambda candidate: cv2.meanStdDev(candidate[::6, ::6, 1])[1].item())
    else:
        crop = sample_region(photo, size, rng)
    if flip := rng.integers(4):
        crop = cv2.flip(crop, int(flip) - 2)
    if rng.random() < 0.5:
        crop = cv2.transpose(crop)
    if rng.random() < shuffle_probability:
        crop = cv2.transform(crop, np.eye(3)[rng.permutation(3)])
    return np.multiply(crop, np.float32(1 / 255), order="C")


def extract_photo_detail(photo: Photo, size: int, rng: np.random.Generator) -> NDArray:
    """Returns the (size, size) high band of a crop of `photo`, or a weave if that band holds only noise."""
    green = random_crop(photo, size, rng)[..., 1]
    high_band = green - cv2.GaussianBlur(green, (0, 0), rng.uniform(*ranges.PHOTO_DETAIL_SIGMA))
    return high_band if np.abs(high_band).mean() > 0.02 else textures.generate_weave(size, rng)


def _augment_scene(scene: NDArray, photo: Photo, texture: Texture, rng: np.random.Generator) -> NDArray[np.float32]:
    """Adds `texture` to the (size, size, 3) `scene`, and at random stars or a lamp."""
    if texture:
        name = str(rng.choice(ranges.TEXTURE_CHOICES[texture]))
        generate_pattern = partial(extract_photo_detail, photo) if name == "photo" else textures.GENERATORS[name]
        scene = textures.apply_pattern(scene, generate_pattern(len(scene), rng), ranges.MAX_TEXTURE_CONTRAST[name], rng)
    elif rng.random() < ranges.STAR_PROBABILITY:
        scene = textures.add_stars(scene, rng)
    if rng.random() < ranges.LAMP_PROBABILITY:
        scene = textures.add_lamp(scene, rng)
    return scene.astype(np.float32, copy=False)


def _stack_scenes(scenes: Sequence[NDArray]) -> Tensor:
    batch = np.empty((len(scenes), 3, *scenes[0].shape[:2]), np.float32)
    for scene, planes in zip(scenes, batch, strict=True):
        cv2.split(scene, list(planes))
    return torch.from_numpy(batch)


def sample_sharp_scenes(
    photos: Sequence[Photo], size: int, batch_rng: BatchRNG, texture: Texture = None, sample_crop: Cropper = random_crop
) -> Tensor:
    """Returns (b, 3, size, size) crops of b `photos` at their own scale or downscaled, with detail up to Nyquist."""
    scenes = []
    for photo, rng in zip(photos, batch_rng, strict=True):
        crop = sample_crop(photo, round(size * max(1, rng.uniform(*ranges.SHARP_DOWNSCALE))), rng)
        scenes.append(_augment_scene(cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA), photo, texture, rng))
    return _stack_scenes(scenes).clamp_(0, 1)


def crop_with_haze(photo: Photo, size: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Returns a `random_crop` whose contrast is reduced, as that of a distant landscape is."""
    haze = np.float32(rng.uniform(*ranges.HAZE_LEVEL) * rng.uniform(*ranges.RELIGHT_TINT, 3))
    return haze + float(sample_log_uniform(*ranges.HAZE_TRANSMISSION, rng)) * (random_crop(photo, size, rng) - haze)


def sample_soft_scenes(
    photos: Sequence[Photo],
    size: int,
    batch_rng: BatchRNG,
    max_zoom: float,
    texture: Texture = None,
    sample_crop: Cropper = random_crop,
) -> Tensor:
    """Returns (b, 3, size, size) crops of b `photos`, rotated and upscaled by up to `max_zoom`.

    A camera's full-resolution image has less detail per pixel than a downscaled photo.
    """
    scenes = []
    for photo, rng in zip(photos, batch_rng, strict=True):
        zoom, angle = sample_log_uniform(1, max_zoom, rng), rng.uniform(*ranges.SCENE_ROTATION)
        crop_size = math.ceil(size * math.sqrt(2) * math.sin(math.radians(45 + abs(angle))) / zoom) + 4
        transform: NDArray = cv2.getRotationMatrix2D((crop_size / 2, crop_size / 2), angle, zoom)
        transform[:, 2] += (size - crop_size) / 2
        # The photo's own noise would resemble sensor noise once upscaled, and the network would learn to keep it.
        crop = sample_crop(photo, crop_size, rng)
        filtered = cv2.bilateralFilter(crop, 7, sample_log_uniform(*ranges.PREFILTER_SIGMA, rng), 3)
        warped = cv2.warpAffine(filtered, transform, (size, size), flags=cv2.INTER_CUBIC)
        scenes.append(_augment_scene(warped, photo, texture, rng))
    return _stack_scenes(scenes).clamp_(0, 1.5)


def jitter_exposure(scenes: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Returns (b, 3, h, w) `scenes` mostly darker and with less contrast, like an unedited raw conversion."""
    scenes = torch.lerp(compute_luma(scenes), scenes, batch_rng.uniform(*ranges.RELIGHT_SATURATION))
    contrast = batch_rng.uniform(*ranges.RELIGHT_CONTRAST).clamp(max=1)
    scenes = torch.lerp(scenes.mean((2, 3), keepdim=True), scenes, contrast)
    gains = batch_rng.log_uniform(*ranges.RELIGHT_GAIN) * batch_rng.uniform(*ranges.RELIGHT_TINT, 3)
    return scenes.mul_(gains).clamp_(0, 1)
