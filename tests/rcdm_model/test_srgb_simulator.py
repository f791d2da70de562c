"""The sRGB simulator."""

from pathlib import Path

import numpy as np
import pytest
import torch

from rcdm_core.errors import RCDMError
from rcdm_model.data.paired import RCDMPairedDataset
from rcdm_model.data.simulated import SimulatedCameraDataset
from rcdm_model.degradations import demosaic, editing, grain, isp, ranges, scenes, sensor, srgb, textures
from tests.support.images import make_noisy_pair, read_rgb, write_rgb
from tests.support.shared_data import get_shared_data
from tests.support.training import make_batch_rng


def compute_correlation(first, second):
    return float((first * second).mean() / (first.square().mean() * second.square().mean()).sqrt())


def compute_noise_correlations(noisy, clean):
    """Returns the autocorrelations of luma noise at lag 1 and chroma noise at lag 2, and that of red with blue."""
    noise = noisy - clean
    noise = noise - noise.mean((2, 3), keepdim=True)
    noise = noise / noise.std((1, 2, 3), keepdim=True).clamp(min=1e-6)
    luma = noise.mean(1, keepdim=True)
    chroma = noise - luma
    autocorrelations = (
        compute_correlation(luma[..., 1:], luma[..., :-1]),
        compute_correlation(chroma[..., 2:], chroma[..., :-2]),
    )
    return [*autocorrelations, compute_correlation(noise[:, 0], noise[:, 2])]


@pytest.mark.parametrize(("name", "kind"), [("sidd", srgb.simulate_developed), ("polyu", srgb.simulate_in_camera)])
def test_simulated_noise_is_correlated_like_real_noise(name, kind):
    directory = get_shared_data(name)
    real = RCDMPairedDataset({"dataroot_lq": directory / "noisy", "dataroot_gt": directory / "clean", "phase": "val"})
    samples = [real[index] for index in range(0, len(real), len(real) // 30)]
    expected = compute_noise_correlations(*(torch.stack([sample[key] for sample in samples]) for key in ("lq", "gt")))
    photos = [read_rgb(file) for file in sorted(get_shared_data("photos").iterdir())] * 2
    simulated = compute_noise_correlations(*kind(photos, 64, make_batch_rng(len(photos))).clamp(0, 1).unbind(1))
    print("real", expected, "simulated", simulated)
    assert simulated == pytest.approx(expected, abs=0.06)  # docs/simulator.md gives the gaps


@pytest.mark.parametrize("method", demosaic.METHODS.values())
def test_a_demosaic_restores_a_smooth_image(method):
    ramp = torch.linspace(0, 0.3, 16)
    linear = (torch.tensor([0.1, 0.4, 0.2]).view(3, 1, 1) + ramp + 0.5 * ramp[:, None])[None]
    torch.testing.assert_close(method(sensor.sample_bayer(linear))[..., 3:-3, 3:-3], linear[..., 3:-3, 3:-3])


def test_the_ground_truth_keeps_most_of_the_clipping_bias():
    signal, shot_noise = torch.full((12, 1, 400, 400), 0.004), torch.full((12, 1, 1, 1), 0.01)
    frame, clean = (sensor.add_sensor_noise(signal, shot_noise, make_batch_rng(12)) - 0.004).mean((2, 3, 4)).unbind(1)
    torch.testing.assert_close(clean, 0.88 * frame, atol=4e-4, rtol=0)
    assert clean.max() > 0.002


def test_the_noise_of_a_flat_photo_is_never_used_as_a_texture(monkeypatch):
    monkeypatch.setattr(ranges, "DRAWING_PROBABILITY", 0)
    monkeypatch.setattr(textures, "generate_weave", lambda size, rng: "cloth")
    sky, gravel = (np.random.default_rng(0).normal(128, sigma, (40, 40, 3)).astype(np.uint8) for sigma in (3, 20))
    assert all(scenes.extract_photo_detail(sky, 32, rng) == "cloth" for rng in make_batch_rng(8))
    assert all(scenes.extract_photo_detail(gravel, 32, rng).std() > 0.05 for rng in make_batch_rng(8))


def test_real_grain_is_extracted_only_from_a_crop_of_pure_noise(monkeypatch):
    monkeypatch.setattr(ranges, "DRAWING_PROBABILITY", 0)
    noise, row = np.random.default_rng(0).normal(size=(90, 90, 1)).repeat(3, 2), np.arange(90)[:, None]

    def extract_grain(levels):
        return [grain.extract_real_grain((128 + levels).round().astype(np.uint8), 64, rng) for rng in make_batch_rng(6)]

    assert [float(plane.std()) for plane in extract_grain(2 * noise)] == pytest.approx([1] * 6, abs=0.01)
    blank, gravel, threads, half_smooth = 0 * noise, 20 * noise, noise + 3 * np.sin(row), 2 * noise * (row % 50 > 24)
    assert all(extract_grain(levels) == [None] * 6 for levels in (blank, gravel, threads, half_smooth))


def test_without_noise_the_isp_reproduces_the_scene():
    scene = torch.rand(6, 3, 1, 1).mul(0.3).add(0.35).expand(-1, -1, 8, 8).contiguous()
    pairs = isp.simulate_isp(scene, torch.full((6, 1, 1, 1), 1e-12), torch.zeros(6, 1, 1, 1), make_batch_rng(6))
    torch.testing.assert_close(pairs, scene[:, None].expand_as(pairs), atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [1, 17, 32])
def test_a_pair_depends_on_its_seed_and_not_on_its_batch(size):
    write_rgb("photos/deep/tiny.png", make_noisy_pair(5, 9, dtype=np.uint16)[1])
    dataset = SimulatedCameraDataset({"dataroot_gt": "photos", "gt_size": size})
    batch, other = (torch.stack([pair["lq"] for pair in dataset.generate_pairs(range(60), seed)]) for seed in (0, 1))
    unbatched = torch.stack([dataset.generate_pairs([index], 0)[0]["lq"] for index in range(60)])
    assert batch.shape == (60, 3, size, size) and batch.min() >= 0 and batch.max() <= 1
    assert (batch - unbatched).abs().mean() < 1e-4 < 0.05 < (batch - other).abs().mean()


def test_kinds_choose_what_is_simulated():
    def compute_noisy_fraction(**kinds):
        pairs = SimulatedCameraDataset({"gt_size": 16, "kinds": kinds}).generate_pairs(range(40), 0)
        return np.mean([(pair["lq"] - pair["gt"]).abs().max() > 1 / 255 for pair in pairs])

    assert compute_noisy_fraction(**dict.fromkeys(srgb.KINDS.keys() - {"untouched"}, 0)) == 0
    assert compute_noisy_fraction(untouched=0, textured=0) == 1


def test_an_invalid_directory_is_named():
    Path("photos").mkdir()
    with pytest.raises(RCDMError, match="no photos in photos"):
        SimulatedCameraDataset({"dataroot_gt": "photos"})
    Path("photos/a.jpg").write_text("broken")
    with pytest.raises(RCDMError, match="cannot read photos/a.jpg"):
        SimulatedCameraDataset({"dataroot_gt": "photos"})[0]


@pytest.mark.parametrize("kind", srgb.KINDS.values(), ids=srgb.KINDS)
def test_every_kind_is_finite_and_keeps_its_scene(kind):
    photos = [make_noisy_pair(90, 120, seed)[1] for seed in range(24)]
    noisy, clean = kind(photos, 48, make_batch_rng(24)).clamp(0, 1).unbind(1)
    assert noisy.shape == (24, 3, 48, 48)
    assert (noisy - clean).mean((1, 2, 3)).abs().max() < 0.08 < clean.std()


def test_an_overlay_has_no_noise_and_leaves_the_rest():
    pairs, insets = torch.rand(40, 2, 3, 16, 16), torch.rand(40, 3, 16, 16)
    result = editing.add_overlay(pairs, insets, make_batch_rng(40))
    mask = (result != pairs).any(1).any(1)
    assert 0.2 < mask.float().mean() < 0.6
    assert torch.equal((result[:, 0] == result[:, 1]).all(1), mask)
