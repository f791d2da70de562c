"""`rcdm denoise --preview`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rcdm import Denoiser
from tests.support.checkers import assert_valid, decode_with_vips
from tests.support.images import compute_psnr, make_noisy_pair, write_rgb


def get_cell(sheet, row, column):
    return sheet[22 + 278 * row :, 260 * column :][:256, :256]


@pytest.fixture
def calls(monkeypatch):
    """The strengths and the pixel count of each call of the denoiser."""
    recorded, original = [], Denoiser.denoise_batch

    def record_call(self, batch, output, preprocessing, strength):
        recorded.append(((strength.luma, strength.chroma), batch[0, 0].size))
        return original(self, batch, output, preprocessing, strength)

    monkeypatch.setattr(Denoiser, "denoise_batch", record_call)
    return recorded


def test_the_sheet_shows_the_noisiest_and_the_most_detailed_regions(rcdm, calls):
    image = np.full((2048, 3072, 3), 120, np.uint8)
    noisy, detailed = image[256:512, 1024:1280], image[1536:1792, 2560:2816]
    noisy[:] = np.random.default_rng(0).normal(120, 12, noisy.shape)
    detailed[:] = 220 - 200 * (np.arange(256) % 37 < 3)[:, None]
    write_rgb("a.png", image)
    assert "1 previewed" in rcdm("denoise", "a.png", "--preview")
    sheet = decode_with_vips("a_preview.png")
    assert np.array_equal(get_cell(sheet, 0, 0), noisy) and np.array_equal(get_cell(sheet, 1, 0), detailed)
    assert get_cell(sheet, 0, 0).std() > get_cell(sheet, 0, 1).std() > get_cell(sheet, 0, 2).std()
    assert sum(pixels for _, pixels in calls) < 1.4e6
    assert {file.name for file in Path().iterdir()} == {"a.png", "a_preview.png"}
    assert_valid("a_preview.png")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (("--strength", 0.8), [(0.5, 0.5), (0.8, 0.8), (1, 1), (1.5, 1.5), (2, 2)]),
        (("--colour", 1.2), [(0.5, 1.2), (1, 1.2), (1.5, 1.2), (2, 1.2)]),
        (("--luminance", 0.3, "--colour", 1), [(0.5, 0.5), (0.3, 1), (1, 1), (1.5, 1.5), (2, 2)]),
    ],
)
def test_each_sheet_tries_the_settings_given_and_replaces_the_last(rcdm, calls, flags, expected):
    write_rgb("a.jpg", make_noisy_pair()[0])
    rcdm("denoise", "a.jpg", "--preview")
    calls.clear()
    rcdm("denoise", "a.jpg", "--preview", *flags)
    assert [strengths for strengths, _ in calls] == expected


def test_a_crop_is_oriented_and_matches_a_full_run(rcdm):
    noisy, exif = make_noisy_pair()[0], Image.Exif()
    exif[274] = 6
    Image.fromarray(noisy).convert("RGBA").save("a.png", exif=exif)
    rcdm("denoise", "a.png", "--preview")
    assert (
        compute_psnr(get_cell(decode_with_vips("a_preview.png"), 0, 2)[:64, :48], np.rot90(Denoiser()(noisy), -1)) > 60
    )


def test_a_sheet_never_replaces_a_result(rcdm):
    write_rgb("a.png", make_noisy_pair()[0])
    rcdm("denoise", "a.png", "-o", "b.png")
    assert "--overwrite" in rcdm("denoise", "a.png", "-o", "b.png", "--preview", status=1)


def test_weights_without_a_noise_level_offset_are_previewed_up_to_strength_1(rcdm, calls, weights):
    write_rgb("a.png", make_noisy_pair()[0])
    rcdm("denoise", "a.png", "--preview", "--weights", weights)
    assert [strengths for strengths, _ in calls] == [(0.5, 0.5), (1, 1)]
