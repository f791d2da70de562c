"""The default format and the name of a result, which are planned before the input is decoded."""

import os
from pathlib import Path

import imagecodecs
import numpy as np
import pytest

from rcdm import Denoiser
from rcdm.batch.discovery import InputScanner
from rcdm.batch.planning import create_plan
from rcdm.batch.settings import OutputSettings
from rcdm_io import formats, read_image, read_pixels
from tests.support.cameras import encode_heic, encode_with_pillow
from tests.support.checkers import assert_valid, decode_with_libavif
from tests.support.images import compute_psnr, make_noisy_pair

NOISY = make_noisy_pair(64, 64)[0]
NOISY_16_BIT, CLEAN_16_BIT = make_noisy_pair(64, 64, dtype=np.uint16)
HLG = {"color_primaries": 9, "transfer_characteristics": 18, "matrix_coefficients": 9}
LOSSLESS = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}


def plan_output(path, **settings):
    (job,) = create_plan([Path(path)], OutputSettings(**settings)).jobs
    return job.output_path


@pytest.mark.parametrize(
    ("pixels", "encoding", "settings", "expected"),
    [
        (NOISY, {}, {}, ".jpg"),
        (NOISY, HLG, {}, ".avif"),
        (NOISY, LOSSLESS, {}, ".png"),
        (np.dstack([NOISY, NOISY[..., 0]]), {}, {}, ".avif"),
        (NOISY_16_BIT, {}, {}, ".avif"),
        (NOISY_16_BIT, LOSSLESS, {}, ".png"),
        (NOISY_16_BIT, {}, {"bit_depth": 8}, ".jpg"),
        (NOISY_16_BIT, {}, {"bit_depth": 16}, ".tif"),
        (NOISY_16_BIT, HLG, {"bit_depth": 16}, ".png"),
        (NOISY_16_BIT, {}, {"format": formats.JPEG}, ".jpg"),
    ],
)
def test_a_heic_gets_a_format_that_holds_it(pixels, encoding, settings, expected):
    for name in ("a.HEIC", "a.jpg", "a.avif"):
        Path(name).write_bytes(encode_heic(pixels, **encoding))
        assert plan_output(name, **settings) == Path(f"a_denoised{expected}")


def test_a_10_bit_heic_keeps_its_depth_and_its_color_space(rcdm):
    Path("a.heic").write_bytes(encode_heic(NOISY_16_BIT, **HLG))
    assert "not kept" not in rcdm("denoise", "a.heic")
    result = Path("a_denoised.avif")
    assert_valid(result)
    assert (read_image(result).image.bit_depth, read_image(result).metadata.cicp) == (10, (9, 18))
    assert compute_psnr(decode_with_libavif(result.read_bytes()) / 1023, CLEAN_16_BIT / 65535) > 32


@pytest.mark.parametrize(("name", "result"), [("a.heic", "png"), ("a.jpg", "png"), ("a.avif", "avif")])
def test_a_lossless_input_gets_an_exact_result(rcdm, name, result):
    encoders = {
        "a.heic": lambda: encode_heic(NOISY, **LOSSLESS),
        "a.jpg": lambda: imagecodecs.jpeg8_encode(NOISY, lossless=True),
        "a.avif": lambda: imagecodecs.avif_encode(NOISY, 100, speed=10),
    }
    Path(name).write_bytes(encoders[name]())
    assert "not kept" not in rcdm("denoise", name)
    assert np.array_equal(read_pixels(Path(f"a_denoised.{result}")), Denoiser()(NOISY))


def test_a_damaged_heic_fails_alone(rcdm):
    Path("a.heic").write_bytes(encode_heic(NOISY)[:100])
    Path("b.jpg").write_bytes(encode_with_pillow(NOISY))
    assert "truncated" in rcdm("denoise", "a.heic", "b.jpg", status=1)
    assert Path("b_denoised.jpg").exists()


def test_the_results_of_a_root_directory_go_inside_it(monkeypatch):
    root = Path(Path.cwd().anchor)
    monkeypatch.setattr(InputScanner, "scan_directory", lambda self, directory: [directory / "DCIM/a.jpg"])
    assert plan_output(root) == root / "denoised/DCIM/a.jpg"


def test_names_of_the_maximum_length_get_distinct_outputs():
    paths = [Path(f"{'é' * 125}{index}.png") for index in range(2)]
    assert len(os.fsencode(paths[0])) == 255
    for path in paths:
        path.write_bytes(encode_with_pillow(NOISY, "PNG"))
    for job in create_plan(paths, OutputSettings(compare=True)).jobs:
        for path in job.output_paths:
            path.touch(exist_ok=False)
