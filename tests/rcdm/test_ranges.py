"""Linear RGB, low ranges, counts and hidden pixels, through the command and `Denoiser`."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from rcdm import Denoiser, RCDMError, pretrained
from rcdm_core.pixels import srgb_to_linear
from rcdm_io.color import icc
from tests.support.checkers import assert_valid, convert_to_srgb, decode_with_vips
from tests.support.images import compute_psnr, make_noisy_pair, make_scene, read_rgb

NOISY, CLEAN = make_noisy_pair(dtype=np.float32)
LINEAR_PROFILE = icc.build_profile("linear", curve=icc.build_gamma_curve(1))
DENOISER = Denoiser(device="cpu")


@pytest.mark.parametrize("dtype", ["f4", "u2"])
@pytest.mark.parametrize("profile", [LINEAR_PROFILE, None], ids=["tagged", "stated"])
def test_linear_rgb_is_denoised_after_srgb_encoding(rcdm, dtype, profile):
    encoded, white_level = 0.7 * NOISY, 65535 if dtype == "u2" else 1
    linear = (srgb_to_linear(encoded) * white_level + (0.5 if dtype == "u2" else 0)).astype(dtype)
    tifffile.imwrite("a.tif", linear, photometric="rgb", iccprofile=profile)
    flags = () if profile else ("--transfer", "linear")
    rcdm("denoise", "a.tif", *flags)
    result = tifffile.imread("a_denoised.tif")
    assert result.dtype == linear.dtype and compute_psnr(result / white_level, srgb_to_linear(DENOISER(encoded))) > 55
    assert_valid("a_denoised.tif")
    rcdm("denoise", "a.tif", "-o", "b.png", "--depth", 8, *flags)
    assert compute_psnr((convert_to_srgb if profile else decode_with_vips)("b.png") / 255, DENOISER(encoded)) > 50


def test_untagged_floats_become_integers_only_with_a_stated_transfer(rcdm):
    tifffile.imwrite("a.tif", dark := NOISY / 3, photometric="rgb")
    for flags in (("--format", "jpg"), ("--depth", 16)):
        assert "--transfer linear or --transfer srgb" in rcdm("denoise", "a.tif", *flags, status=1)
    assert [path.name for path in Path().iterdir()] == ["a.tif"]
    rcdm("denoise", "a.tif", "--format", "png", "--transfer", "srgb")
    assert read_rgb("a_denoised.png").mean() / 65535 == pytest.approx(dark.mean(), abs=0.002)
    assert "--overwrite" in rcdm("denoise", "a.tif", "--format", "png", "--transfer", "linear", status=1)


def test_dark_floats_converted_from_8_bits_equal_the_8_bit_image(rcdm):
    tifffile.imwrite("a.tif", (dark := (NOISY * 50).astype(np.uint8)) / np.float32(255), photometric="rgb")
    rcdm("denoise", "a.tif")
    assert np.abs(tifffile.imread("a_denoised.tif") * 255 - DENOISER(dark)).max() < 0.51


def test_values_above_the_white_level_are_kept_or_named(rcdm):
    linear = srgb_to_linear(NOISY)
    linear[:12] *= 40
    tifffile.imwrite("a.tif", linear, photometric="rgb", iccprofile=LINEAR_PROFILE)
    rcdm("denoise", "a.tif")
    assert tifffile.imread("a_denoised.tif")[:12].mean() == pytest.approx(linear[:12].mean(), rel=0.05)
    assert "its values outside 0 to 1" in rcdm("denoise", "a.tif", "--format", "png")


@pytest.mark.parametrize(("dtype", "gain", "offset"), [("u2", 1023, 0), ("u2", 300, 9000), ("f4", 4095, -900)])
def test_a_file_in_any_range_is_denoised(rcdm, dtype, gain, offset):
    tifffile.imwrite("a.tif", (NOISY * gain + offset + 0.5).astype(dtype), photometric="rgb")
    assert "almost no noise" not in rcdm("denoise", "a.tif")
    result = (tifffile.imread("a_denoised.tif").astype(np.float32) - offset) / gain
    assert compute_psnr(result, CLEAN) > compute_psnr(DENOISER(NOISY), CLEAN) - 0.3
    assert "stretched for display" in rcdm("denoise", "a.tif", "--preview")
    assert read_rgb("a_preview.png")[22:70, :64].std() > 20


def test_a_clean_file_in_a_low_range_has_almost_no_noise(rcdm):
    tifffile.imwrite("a.tif", (make_scene(200, 260) * 4095).astype(np.uint16), photometric="rgb")
    assert "almost no noise" in rcdm("denoise", "a.tif")


def test_counts_are_never_clipped_to_white(rcdm):
    tifffile.imwrite("a.tif", NOISY * 4095, photometric="rgb")
    assert "keep the result as floats" in rcdm("denoise", "a.tif", "--format", "png", "--transfer", "srgb", status=1)
    with pytest.raises(RCDMError, match="uint16 holds floats only from 0 to 1"):
        DENOISER(NOISY * 4095, dtype=np.uint16)


def test_tiles_share_one_mapping():
    image = make_noisy_pair(200, 420, dtype=np.float32)[0] * 900 + 5000
    assert compute_psnr((Denoiser(tile=256)(image) - 5000) / 900, (DENOISER(image) - 5000) / 900) > 53


@pytest.mark.parametrize("weights", [None, pretrained.WEIGHTS], ids=["onnx", "torch"])
def test_each_image_of_a_batch_has_its_own_mapping(weights):
    denoiser, images = Denoiser(weights, "cpu", bf16=False), [NOISY, NOISY / 64, NOISY * 300]
    results = denoiser(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2), transfer="unknown")
    for image, result in zip(images, results.permute(0, 2, 3, 1), strict=True):
        np.testing.assert_allclose(result, denoiser(image, transfer="unknown"), atol=1e-4 * image.max())


def test_the_torch_engine_never_converts_a_whole_tensor_to_numpy(monkeypatch):
    denoiser, to_numpy, sizes = Denoiser(pretrained.WEIGHTS, "cpu"), torch.Tensor.numpy, []
    monkeypatch.setattr(
        torch.Tensor, "numpy", lambda self, **flags: sizes.append(self.numel()) or to_numpy(self, **flags)
    )
    assert denoiser(image := torch.rand(3, 400, 400) / 20).shape == image.shape
    assert 0 < max(sizes) < image.numel() / 8


def make_cutout(hidden_value, dtype=np.uint8):
    noisy = make_noisy_pair(96, 96, dtype=dtype)[0]
    is_visible = np.hypot(*(np.mgrid[:96, :96] - 44)) < 35
    alpha = is_visible * np.iinfo(dtype).max
    return np.dstack([np.where(is_visible[..., None], noisy, hidden_value), alpha]).astype(dtype), is_visible


@pytest.mark.parametrize("weights", [None, pretrained.WEIGHTS], ids=["onnx", "torch"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_hidden_pixels_have_no_effect_and_are_kept(weights, dtype):
    (black, is_visible), (white, _) = make_cutout(0, dtype), make_cutout(np.iinfo(dtype).max, dtype)
    first, second = map(Denoiser(weights, "cpu"), (black, white))
    assert np.array_equal(first[is_visible], second[is_visible]) and np.array_equal(
        second[~is_visible], white[~is_visible]
    )
    clean = make_noisy_pair(96, 96, dtype=dtype)[1][is_visible]
    assert compute_psnr(first[is_visible][:, :3], clean) > compute_psnr(black[is_visible][:, :3], clean) + 13


def test_the_command_ignores_hidden_pixels(rcdm):
    Image.fromarray(cutout := make_cutout(255)[0]).save("a.png")
    rcdm("denoise", "a.png")
    assert np.array_equal(Image.open("a_denoised.png"), DENOISER(cutout))


def test_an_alpha_of_only_zeros_hides_nothing():
    noisy = make_noisy_pair()[0]
    assert np.array_equal(DENOISER(np.dstack([noisy, 0 * noisy[..., 0]]))[..., :3], DENOISER(noisy))


def test_a_stated_range_replaces_the_measured_one():
    np.testing.assert_allclose(DENOISER(NOISY * 64 - 8, value_range=(-8, 56)), DENOISER(NOISY) * 64 - 8, atol=0.1)
    assert compute_psnr(DENOISER(NOISY / 64, value_range=(0, 1)) * 64, CLEAN) < compute_psnr(DENOISER(NOISY), CLEAN) - 6
