"""The raw weights' figures in the model card. Each test prints its measurements, which `pytest -rP` shows."""

import functools

import numpy as np
import pytest

from rcdm import RawDenoiser, pretrained
from rcdm_core.mosaic import BAYER, XTRANS, tile_pattern
from rcdm_core.pixels import linear_to_srgb
from rcdm_io import read_image
from rcdm_io.formats.raw.color import SRGB_TO_XYZ
from tests.support.images import compute_psnr
from tests.support.raw_files import BLACK_LEVEL, WHITE_LEVEL, read_linear_dng, record_samples
from tests.support.shared_data import get_shared_data

CROP_NAMES = [
    "aurora-dead-pixel-iso3200",
    "black-clothes-iso3200",
    "frosted-forest-iso64",
    "night-xtrans",
    "toy-iso25600",
]


@pytest.fixture(scope="module")
def denoiser():
    return RawDenoiser(device="cpu")


@functools.cache
def load_scenes():
    return [dict(np.load(path)) for path in sorted(get_shared_data("raw-scenes").glob("*.npz"))]


def render_scene(camera_rgb, scene):
    srgb_to_camera = scene["xyz_to_camera"] @ SRGB_TO_XYZ
    matrix = np.linalg.inv(srgb_to_camera / srgb_to_camera.sum(1, keepdims=True))
    return linear_to_srgb(((camera_rgb * scene["gains"]).clip(0, 1) @ matrix.T).clip(0, 1))


def denoise_scenes(denoiser, pattern, electrons, size=None, **strengths):
    """Returns the sRGB result and ground truth of each scene, cropped to `size`."""
    pairs = []
    for seed, scene in enumerate(load_scenes()):
        clean = scene["rgb"][:size, :size] / 65535
        samples = record_samples(clean, pattern, electrons, seed)
        result = denoiser(samples, pattern, BLACK_LEVEL, WHITE_LEVEL, scene["gains"], **strengths)
        pairs.append((render_scene(result, scene), render_scene(clean, scene)))
    return pairs


def compute_mean_psnr(pairs):
    return float(np.mean([compute_psnr(*pair) for pair in pairs]))


def compute_detail(images):
    """Returns the mean absolute difference between neighboring pixels."""
    return float(np.mean([np.abs(np.diff(image[..., 1], axis=0)).mean() for image in images]))


def denoise_crop(rcdm, name):
    """Returns a real crop's (h, w) unclipped mosaic, its (h, w) color indices, and the (h, w, 3) DNG of it."""
    path = get_shared_data("raw-crops") / f"{name}.dng"
    rcdm("denoise", path, "-o", "result.dng")
    data = read_image(path).container.sensor_data
    mosaic = data.read_linear(*map(np.arange, data.samples.shape[:2]))[0][0]
    return mosaic, tile_pattern(data.pattern, *mosaic.shape), read_linear_dng("result.dng")


def test_the_weights_fit_in_the_wheel():
    assert sum(file.stat().st_size for file in pretrained.FILES["raw"]) <= 8e6


@pytest.mark.parametrize(
    ("pattern", "electrons", "min_psnr"),
    [(BAYER, 8000, 35.17), (BAYER, 800, 33.62), (BAYER, 200, 31.71), (BAYER, 50, 29.09), (XTRANS, 200, 31.54)],
)
def test_psnr_on_real_scenes(denoiser, pattern, electrons, min_psnr):
    """The bounds are just under the model card's figures."""
    print(psnr := compute_mean_psnr(denoise_scenes(denoiser, pattern, electrons)))
    assert psnr > min_psnr


def test_int8_is_close_to_fp32(denoiser):
    fp32_denoiser = RawDenoiser(device="cpu", bf16=False)
    int8, fp32 = (compute_mean_psnr(denoise_scenes(each, BAYER, 800, 160)) for each in (denoiser, fp32_denoiser))
    print(int8, fp32)
    assert int8 > fp32 - 0.05


def test_more_steps_keep_more_detail_and_a_higher_strength_less(denoiser):
    default = denoise_scenes(denoiser, BAYER, 200, 160)
    three_steps = denoise_scenes(RawDenoiser(device="cpu", steps=3), BAYER, 200, 160)
    stronger = denoise_scenes(denoiser, BAYER, 200, 160, strength=2)
    details = [compute_detail(result for result, _ in pairs) for pairs in (three_steps, default, stronger)]
    print(details, [compute_mean_psnr(pairs) for pairs in (three_steps, default, stronger)])
    assert details[0] > 1.05 * details[1] and details[1] > 1.05 * details[2]
    assert compute_mean_psnr(three_steps) > compute_mean_psnr(default) - 0.5


@pytest.mark.parametrize("name", CROP_NAMES)
def test_a_real_crop_keeps_its_mean_levels_in_a_small_file(rcdm, tmp_path, name):
    mosaic, colors, result = denoise_crop(rcdm, name)
    for color in range(3):
        samples = mosaic[colors == color]
        error, noise = result[..., color].mean() - samples.mean(), (samples - result[..., color][colors == color]).std()
        print(f"{error / samples.mean():+.1%}, or {error / noise:+.3f} of the noise")
        assert abs(error) <= max(0.03 * samples.mean(), noise / 20)
    assert (tmp_path / "result.dng").stat().st_size <= 3.5 * mosaic.size


@pytest.mark.parametrize(("row", "column"), [(191, 667), (248, 264)])
def test_a_pair_of_real_hot_pixels_is_removed(rcdm, row, column):
    mosaic, _, result = denoise_crop(rcdm, CROP_NAMES[0])
    window = np.s_[row - 8 : row + 9, column - 8 : column + 9]
    print(contrast := np.abs(result[window] / np.median(result[window], (0, 1)) - 1).max())
    assert mosaic[window].max() > 10 * np.median(mosaic[window]) and contrast < 0.25


def test_texture_at_base_iso_is_kept(rcdm):
    mosaic, colors, result = denoise_crop(rcdm, "frosted-forest-iso64")
    forest, sky = np.s_[280:380, :300], np.s_[:40, 200:400]

    def compute_energy(plane, region):
        """Of the differences between diagonally adjacent green samples."""
        differences = plane[region][1:, 1:] - plane[region][:-1, :-1]
        return np.square(differences[colors[region][1:, 1:] == 1]).mean()

    noise_energy = compute_energy(mosaic, sky) * mosaic[forest].mean() / mosaic[sky].mean()  # shot noise
    print(kept := np.sqrt(compute_energy(result[..., 1], forest) / (compute_energy(mosaic, forest) - noise_energy)))
    assert kept > 0.9
