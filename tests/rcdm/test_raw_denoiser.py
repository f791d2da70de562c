"""`RawDenoiser` on arrays."""

import numpy as np
import pytest

from rcdm import RawDenoiser, RCDMError
from rcdm_core.mosaic import BAYER, XTRANS, sample_mosaic, shift_pattern
from rcdm_core.pixels import LUMA_WEIGHTS
from tests.support.images import compute_psnr, make_scene
from tests.support.raw_files import BLACK_LEVEL, NEUTRAL, WHITE_LEVEL, record_samples, to_camera_rgb

CLEAN = to_camera_rgb(make_scene(75, 101))
SAMPLES = record_samples(CLEAN, electrons=200)
LEVELS = (BLACK_LEVEL, WHITE_LEVEL, 1 / NEUTRAL)


@pytest.fixture(scope="module")
def denoiser():
    return RawDenoiser(device="cpu")


@pytest.mark.parametrize("base", [BAYER, XTRANS], ids=["Bayer", "X-Trans"])
@pytest.mark.parametrize("offset", [(0, 0), (0, 1), (1, 0), (3, 5)])
def test_every_phase_is_denoised_up_to_its_edges(denoiser, base, offset):
    pattern = shift_pattern(base, *offset)
    result = denoiser(record_samples(CLEAN, pattern, electrons=200), pattern, *LEVELS)
    assert (result.shape, result.dtype) == (CLEAN.shape, np.float32)
    assert compute_psnr(result, CLEAN) > 42.5 and np.abs(result - CLEAN).max() < 0.06


def test_equivalent_arguments_give_the_same_result(denoiser):
    expected = denoiser(SAMPLES, "RGGB", *LEVELS)
    as_libraw_gives_them = np.uint8([[0, 1], [3, 2]]), [BLACK_LEVEL] * 4, WHITE_LEVEL, [2048, 1024, 1638.4, 0]
    np.testing.assert_array_equal(denoiser(SAMPLES, *as_libraw_gives_them), expected)
    scaled = (SAMPLES - float(BLACK_LEVEL)) / (WHITE_LEVEL - BLACK_LEVEL)
    assert compute_psnr(denoiser(scaled, "rggb", 0, 1, 1 / NEUTRAL), expected) > 60


def test_the_white_balance_is_optional(denoiser):
    assert compute_psnr(denoiser(SAMPLES, "RGGB", BLACK_LEVEL, WHITE_LEVEL), CLEAN) > 42.5


def test_strength_0_keeps_every_measured_sample(denoiser):
    result = denoiser(SAMPLES, "RGGB", *LEVELS, strength=0).transpose(2, 0, 1)
    np.testing.assert_allclose(
        sample_mosaic(result, BAYER) * (WHITE_LEVEL - BLACK_LEVEL) + BLACK_LEVEL, SAMPLES, atol=0.01
    )


@pytest.mark.parametrize("pattern", [BAYER, XTRANS])
def test_hot_pixels_are_repaired_and_thin_red_lines_are_not(denoiser, pattern):
    scene = np.full((60, 60, 3), 0.04)
    scene[:, 38, 0] = scene[48:, :, 0] = 0.8
    samples = record_samples(scene, pattern)
    with_defects = samples.copy()
    with_defects[20, 20] = with_defects[22, 18] = with_defects[31, 9] = WHITE_LEVEL
    expected = denoiser(samples, pattern, *LEVELS, strength=0)
    np.testing.assert_allclose(denoiser(with_defects, pattern, *LEVELS, strength=0), expected, atol=1e-3)
    assert expected[52:, :, 0].mean() == pytest.approx(0.8, abs=0.02)
    if pattern is BAYER:
        np.testing.assert_allclose(expected[::2, 38, 0], 0.8, atol=1e-3)


def test_luminance_and_colour_each_keep_their_own_noise(denoiser):
    denoised = denoiser(SAMPLES, "RGGB", *LEVELS)
    luma_noise, chroma_noise = (
        (denoiser(SAMPLES, "RGGB", *LEVELS, **{name: 0}) - denoised) / NEUTRAL for name in ("luminance", "colour")
    )
    assert luma_noise.std() > 0.02 and np.ptp(luma_noise, axis=2).max() < 1e-5
    assert chroma_noise.std() > 0.01 and np.abs(chroma_noise @ LUMA_WEIGHTS).max() < 1e-5


@pytest.mark.parametrize("pattern", [BAYER[::-1], XTRANS])
def test_tiles_agree_with_the_whole_frame(denoiser, pattern):
    samples = record_samples(to_camera_rgb(make_scene(200, 400)), pattern, electrons=1000)
    fractions = []
    tiled = RawDenoiser(device="cpu", tile=192)(samples, pattern, *LEVELS, progress=fractions.append)
    assert compute_psnr(tiled, denoiser(samples, pattern, *LEVELS)) > 58
    assert len(fractions) > 4 and fractions[-1] == 1


@pytest.mark.parametrize(("shape", "pattern"), [((2, 2), BAYER), ((7, 6), XTRANS), ((1, 1), None), ((3, 5, 3), None)])
def test_the_smallest_frames_keep_their_level(denoiser, shape, pattern):
    np.testing.assert_allclose(denoiser(np.full(shape, 300), pattern, 100, 1100), 0.2, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": [[1, 2]]}, "not list"),
        ({"samples": np.zeros((8, 8, 3))}, r"\(h, w\) with a pattern"),
        ({"samples": np.zeros((1, 8))}, "smaller than its pattern"),
        ({"samples": np.full((8, 8), np.nan)}, "NaN"),
        ({"pattern": "RGBW"}, "pattern='RGBW'"),
        ({"pattern": [[0, 1], [2, 1]]}, "RG/BG is neither"),
        ({"black_level": [1, 2]}, "black_level"),
        ({"white_level": 0}, "white_level=0"),
        ({"white_balance": [2, 0, 1]}, "white_balance"),
        ({"strength": 3}, "strength must be"),
    ],
)
def test_an_invalid_argument_is_named(denoiser, arguments, message):
    with pytest.raises(RCDMError, match=message):
        denoiser(**{"samples": SAMPLES, "pattern": "RGGB", "black_level": 0, "white_level": 1} | arguments)
