"""Procedural detail that resembles noise and must be preserved, and light sources that clip.

Each `generate_*` function returns a (size, size) pattern of arbitrary scale and offset. A scene is (size, size, 3).
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from rcdm_model.degradations import ranges
from rcdm_model.degradations.rng import sample_log_uniform

Plane = NDArray[np.float32]  # (size, size)


def _sample_white_noise(size: int, rng: np.random.Generator) -> Plane:
    return rng.standard_normal((size, size), np.float32)


def _sample_smooth_field(size: int, knot_count: int, rng: np.random.Generator) -> Plane:
    """Returns a field of about unit variance, interpolated between `knot_count`² random values."""
    knots = _sample_white_noise(knot_count, rng)
    return np.asarray(cv2.resize(knots, (size, size), interpolation=cv2.INTER_CUBIC), np.float32)


def _sample_uv(size: int, rng: np.random.Generator) -> tuple[Plane, Plane]:
    """Returns each pixel's texture coordinates under a random rotation and a smooth warp."""
    y, x = np.mgrid[:size, :size].astype(np.float32)
    angle, warp_amplitude = rng.uniform(0, math.tau), rng.uniform(0, size / 16)
    u = math.cos(angle) * x + math.sin(angle) * y + warp_amplitude * _sample_smooth_field(size, 3, rng)
    v = math.cos(angle) * y - math.sin(angle) * x + warp_amplitude * _sample_smooth_field(size, 3, rng)
    return u, v


def _sample_value_noise(u: NDArray, v: NDArray, rng: np.random.Generator) -> NDArray:
    """Interpolates a lattice of random values, with unit spacing, at the coordinates `u` and `v`."""
    return cv2.remap(_sample_white_noise(96, rng), u, v, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)


def generate_weave(size: int, rng: np.random.Generator) -> NDArray:
    """Woven cloth: two periodic sets of irregular threads."""
    u, v = (axis / sample_log_uniform(*ranges.WEAVE_PERIOD, rng) for axis in _sample_uv(size, rng))
    warp, weft = np.sin(math.tau * u), np.sin(math.tau * v)
    threads = _sample_value_noise(u / 4, v, rng) + _sample_value_noise(u, v / 4, rng)
    return warp * rng.random() + weft * rng.random() + warp * weft * rng.random() + threads * rng.uniform(0.1, 0.9)


def generate_mesh(size: int, rng: np.random.Generator) -> NDArray:
    """Periodic holes, dots or stripes, as in a grille, a screen or a halftone print."""
    period = sample_log_uniform(*ranges.MESH_PERIOD, rng)
    u_wave, v_wave = (np.sin(math.tau * axis / (period * rng.uniform(1, 1.6))) for axis in _sample_uv(size, rng))
    waves = u_wave + v_wave if rng.random() < 0.7 else u_wave
    return np.tanh((waves + rng.uniform(-1, 1)) * rng.uniform(0.5, 3))


def generate_fur(size: int, rng: np.random.Generator) -> NDArray:
    """Anisotropic noise at the scales of hairs and of tufts."""
    u, v = _sample_uv(size, rng)
    thickness = sample_log_uniform(*ranges.FUR_THICKNESS, rng)
    elongation = sample_log_uniform(*ranges.FUR_ELONGATION, rng)
    hairs, tufts = (_sample_value_noise(u / (n * elongation), v / n, rng) for n in (thickness, 3 * thickness))
    return hairs + tufts * rng.uniform(0, 0.7)


def generate_fleece(size: int, rng: np.random.Generator) -> NDArray:
    """A short pile, which differs from noise only in its varying orientation and its shading."""
    u, v = (
        axis + rng.uniform(0.5, 2.5) * _sample_smooth_field(size, size // 10 + 2, rng) for axis in _sample_uv(size, rng)
    )
    thickness = sample_log_uniform(*ranges.FLEECE_THICKNESS, rng)
    height = _sample_value_noise(u / (thickness * rng.uniform(*ranges.FLEECE_ELONGATION)), v / thickness, rng)
    return height - rng.uniform(0, 0.6) * np.roll(height, 2, 0) - rng.uniform(0, 0.2) * height**2


def generate_plaster(size: int, rng: np.random.Generator) -> NDArray:
    """A height field of three octaves under directional light."""
    scale, octave_gain = sample_log_uniform(*ranges.PLASTER_SCALE, rng), rng.uniform(0.8, 2)
    height = sum(
        _sample_smooth_field(size, max(2, int(size / scale / 2**octave)), rng) * octave_gain**octave
        for octave in range(3)
    )
    height = np.maximum(height, rng.uniform(-4, 1) * np.std(height))
    dy, dx = np.gradient(height)
    return dy * rng.normal() + dx * rng.normal() + height * rng.uniform(0, 0.4)


def generate_wood(size: int, rng: np.random.Generator) -> NDArray:
    """Growth rings of uneven spacing, with short pores along them."""
    u, v = _sample_uv(size, rng)
    spacing = sample_log_uniform(*ranges.WOOD_RING_SPACING, rng)
    rings = _sample_value_noise(u / (30 * spacing), v / spacing, rng)
    return rings + _sample_value_noise(u / rng.uniform(3, 12), v / 1.2, rng) * rng.uniform(0.3, 1.2)


def generate_foliage(size: int, rng: np.random.Generator) -> NDArray:
    """Distant trees, grass or gravel: a fractal whose coarse octaves modulate the contrast of the finer ones."""
    u, v = _sample_uv(size, rng)
    u = u / rng.uniform(*ranges.FOLIAGE_ELONGATION)
    finest, octave_gain = rng.uniform(*ranges.FOLIAGE_SCALE), rng.uniform(*ranges.FOLIAGE_OCTAVE_GAIN)
    pattern, modulation = np.zeros_like(u), rng.uniform(*ranges.FOLIAGE_MODULATION)
    for octave in range(4):
        field = _sample_value_noise(u / (finest * 2**octave), v / (finest * 2**octave), rng)
        pattern = pattern * (1 + modulation * field) + octave_gain**octave * field
    return pattern


GENERATORS = {
    "foliage": generate_foliage,
    "wood": generate_wood,
    "weave": generate_weave,
    "mesh": generate_mesh,
    "plaster": generate_plaster,
    "fur": generate_fur,
    "fleece": generate_fleece,
}


def apply_pattern(scene: NDArray, pattern: NDArray, max_contrast: float, rng: np.random.Generator) -> NDArray:
    """Returns `scene` modulated by `pattern`, with up to `max_contrast`, in the regions of a random range of colors."""
    pattern = (pattern - pattern.mean()) / (pattern.std() + 1e-6)
    projection = scene @ rng.standard_normal(3, np.float32)
    mask = (0.5 + (projection - projection.mean()) * 25 + rng.uniform(-0.5, 2.5)).clip(0, 1)
    contrast = max_contrast * sample_log_uniform(*ranges.TEXTURE_CONTRAST, rng) * mask
    shading = (contrast * np.exp(0.35 * _sample_smooth_field(len(scene), 4, rng)) * pattern)[..., None]
    return (scene + shading * (scene + rng.random() * (scene.mean() - scene))).clip(0, 1)


def draw_stars(size: int, max_intensity: float, rng: np.random.Generator) -> NDArray:
    """Returns (size, size, 3) point sources, whose total intensities follow a power law from 0.15."""
    count = int(size**2 * sample_log_uniform(*ranges.STAR_DENSITY, rng))
    stars = np.zeros((size, size, 3), np.float32)
    intensities = (0.25 * rng.pareto(1.2, (count, 1)) + 0.15).clip(0, max_intensity) * rng.uniform(
        0.75, 1.1, (count, 3)
    )
    stars[tuple(rng.integers(size, size=(2, count)))] = intensities
    return cv2.GaussianBlur(stars, (0, 0), rng.uniform(*ranges.STAR_SIGMA))


def add_stars(scene: NDArray, rng: np.random.Generator) -> NDArray:
    """Returns `scene` darkened, with stars."""
    return scene * rng.uniform(0.15, 0.8) + draw_stars(len(scene), 8, rng)


def add_lamp(scene: NDArray, rng: np.random.Generator) -> NDArray:
    """Returns `scene` with an elliptical glow that exceeds the white level."""
    u, v = (axis - rng.choice(axis.ravel()) for axis in _sample_uv(len(scene), rng))
    distance = np.hypot(u * rng.random(), v) / (len(scene) * rng.uniform(*ranges.LAMP_RADIUS))
    glow = 1.6 / (1 + distance ** sample_log_uniform(2, 12, rng))
    return scene + glow[..., None] * rng.uniform(0.75, 1, 3).astype(np.float32)
