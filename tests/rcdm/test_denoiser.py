"""`rcdm.Denoiser`, and the checkpoints that it loads."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rcdm import Denoiser, RCDMError, pretrained
from rcdm_arch import checkpoint
from tests.support.images import compute_psnr, make_noisy_pair
from tests.support.training import make_random_network

DENOISER = Denoiser(device="cpu", tile=128)


@given(
    st.integers(1, 150),
    st.integers(1, 150),
    st.sampled_from([(), (1,), (2,), (3,), (4,)]),
    st.sampled_from(["uint8", "uint16", "float16", "float32", "float64"]),
)
def test_an_array_keeps_its_shape_and_dtype(height, width, channels, dtype):
    white_level = np.iinfo(dtype).max if dtype.startswith("u") else 1
    image = (np.random.default_rng(0).random((height, width, *channels)) * white_level).astype(dtype)
    before = image.copy()
    result = DENOISER(image)
    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    assert result.min() >= 0 and result.max() <= white_level
    assert np.array_equal(image, before) and np.array_equal(DENOISER(image, strength=0), image)
    if channels in ((2,), (4,)):
        assert np.array_equal(result[..., -1], image[..., -1])


def test_every_input_type_gives_the_same_result():
    noisy, _ = make_noisy_pair()
    denoiser = Denoiser(device="cpu", bf16=False)
    expected = denoiser(noisy / 255)
    tensor = torch.from_numpy(noisy).permute(2, 0, 1) / 255
    read_only = np.asfortranarray(noisy[::-1])[::-1]
    read_only.flags.writeable = False
    for result, max_levels in (
        (denoiser(read_only) / 255, 0.51),
        (denoiser((noisy.astype("uint16") * 257).astype(">u2")) / 65535, 0.01),
        (denoiser(tensor).permute(1, 2, 0).numpy(), 0.01),
        (denoiser(torch.stack([1 - tensor, tensor]).requires_grad_())[1].permute(1, 2, 0).numpy(), 0.01),
    ):
        assert np.abs(result - expected).max() < max_levels / 255


def test_strength_blends_with_the_input():
    noisy, _ = make_noisy_pair(dtype=np.float32)
    np.testing.assert_allclose(DENOISER(noisy, 0.25), 0.75 * noisy + 0.25 * DENOISER(noisy), atol=1e-6)


def test_luminance_and_colour_each_change_only_their_component():
    noisy, _ = make_noisy_pair(dtype=np.float32, sigma=0.03)
    residual, luma_residual, chroma_residual = (
        DENOISER(noisy, **settings) - noisy for settings in ({}, {"colour": 0}, {"luminance": 0})
    )
    np.testing.assert_allclose(luma_residual + chroma_residual, residual, atol=1e-6)
    assert np.ptp(luma_residual, axis=2).max() < 1e-6 < 0.01 < luma_residual.std()
    assert np.abs(chroma_residual @ [0.299, 0.587, 0.114]).max() < 1e-6
    assert np.array_equal(DENOISER(noisy, 0, luminance=1, colour=1), DENOISER(noisy))


@pytest.mark.parametrize("setting", [{"strength": 2.1}, {"luminance": -1}, {"colour": float("nan")}])
def test_a_strength_out_of_range_is_named(setting):
    with pytest.raises(RCDMError, match=f"{next(iter(setting))} must be from 0 to 2"):
        DENOISER(make_noisy_pair()[0], **setting)


def test_weights_without_a_noise_level_offset_reject_strength_above_1(weights):
    with pytest.raises(RCDMError, match="strength=1.5 needs .* supports strength <= 1"):
        Denoiser(weights)(make_noisy_pair()[0], 1.5)


def test_a_result_can_have_another_dtype_or_be_in_place():
    image = np.dstack([make_noisy_pair(200, 300)[0], np.full((200, 300), 9, np.uint8)])
    expected, result_16_bit = DENOISER(image), DENOISER(image, dtype=np.uint16)
    assert (
        np.abs(result_16_bit / 257 - expected).max() < 0.51
        and (result_16_bit[..., 3] == 9 * 257).all()
        and (result_16_bit % 257).any()
    )
    assert DENOISER(image, out=image) is image and np.array_equal(image, expected)
    with pytest.raises(RCDMError, match="share no memory"):
        DENOISER(image, out=image[::-1])


@pytest.mark.parametrize(("channels", "image_channels"), [(1, 1), (1, 3), (4, 4)])
def test_weights_with_other_channel_counts_are_supported(channels, image_channels):
    network, image = make_random_network(channels=channels), torch.rand(image_channels, 20, 24)
    checkpoint.save_safetensors(network, Path("planes.safetensors"))
    expected = network(image.view(-1, channels, 20, 24)).clamp(0, 1).view_as(image)
    torch.testing.assert_close(Denoiser("planes.safetensors", bf16=False)(image), expected)


def test_float_highlights_above_white_survive():
    noisy, _ = make_noisy_pair(dtype=np.float32)
    noisy[10:20, 10:20] = 6
    assert DENOISER(noisy)[12:18, 12:18].min() > 5.8


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((3, 20, 20), "uint8"), "1 to 4 channels"),
        (np.zeros((0, 4, 3), "uint8"), "at least one pixel"),
        (np.zeros((4, 4, 3), "int64"), "int64"),
        (np.full((4, 4, 3), np.nan), "NaN"),
        (torch.zeros(1, 20, 20, 3), r"\(b, c, h, w\)"),
        ("photo.jpg", "not str"),
    ],
)
def test_invalid_input_is_reported(image, cause):
    with pytest.raises(RCDMError, match=cause):
        DENOISER(image)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
def test_out_of_memory_reduces_the_tile_size(error):
    denoiser, (noisy, _) = Denoiser(pretrained.WEIGHTS, "cpu"), make_noisy_pair(300, 300)
    expected = denoiser(noisy)

    def simulate_small_gpu(_, args):
        if args[0].shape[-1] > 256:
            raise error

    denoiser.engine.network.register_forward_pre_hook(simulate_small_gpu)
    assert compute_psnr(denoiser(noisy), expected) > 50
    assert denoiser.tile <= 256


def test_one_checkpoint_loads_at_any_steps_from_every_format(weights):
    network, image = make_random_network(), torch.rand(1, 3, 12, 12)
    checkpoint.save_torch_file(checkpoint.pack_networks({"params": network}, network.config), Path("ours.pth"))
    torch.save({"params": network.state_dict()}, "from_srmodel.pth")
    for file in (weights, Path("ours.pth"), Path("from_srmodel.pth")):
        for steps in (1, 5, 9):
            torch.testing.assert_close(checkpoint.load_network(file, steps)(image), network(image, steps=steps))


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_invalid_checkpoints_are_reported_and_never_run(weights):
    torch.save({"params": Payload()}, "code.pth")
    torch.save({"params": {"conv.weight": torch.ones(1)}}, "other.pth")
    torch.save({"params": make_random_network().state_dict(), "format_version": 99}, "future.pth")
    Path("cut.safetensors").write_bytes(weights.read_bytes()[:200])
    causes = {"code.pth": "pickled code", "other.pth": "not hold an RCDM", "future.pth": "newer RCDM"}
    for file, cause in (causes | {"cut.safetensors": "truncated", "gone.pth": "no checkpoint"}).items():
        with pytest.raises(RCDMError, match=cause):
            Denoiser(file)
    assert not Path("ran").exists()
