"""The raw simulator, its loss and its recipe."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rcdm import pretrained
from rcdm_arch.checkpoint import load_network
from rcdm_core import mosaic
from rcdm_model.data.simulated import SimulatedRawDataset
from rcdm_model.degradations import ranges
from rcdm_model.degradations.raw import irradiance, layouts, readout
from rcdm_model.losses import RawLoss
from tests.support.images import make_noisy_pair, write_rgb
from tests.support.training import SAMPLE_PHOTO_SPLIT, load_saved, make_batch_rng, parse_iterations, parse_scores

OPTIONAL_EFFECTS = [
    *("READ_TAIL", "ROW_NOISE", "COLUMN_NOISE", "NOISE_FILTER", "BLACK_CLIP"),
    *("DEFECT", "PDAF", "GREEN_IMBALANCE", "RAW_CHROMA_SMOOTHING"),
]


@pytest.fixture
def disable_effects(monkeypatch):
    """A function that sets the probability of each of the named effects to 0."""

    def set_probabilities_to_zero(*names):
        for name in names:
            monkeypatch.setattr(ranges, f"{name}_PROBABILITY", 0)

    return set_probabilities_to_zero


def make_sensor(count, shot_noise=0.004, read_noise=0.01, black_error=0.0):
    ones = torch.ones(count, 1, 1, 1)
    white_balance = ones * torch.tensor([2.0, 1.0, 1.5]).view(3, 1, 1)
    return readout.Sensor(
        shot_noise * ones, read_noise * ones, ones, white_balance, torch.full_like(white_balance, black_error)
    )


def read_out_constant(level, sensor, size=128):
    count, black_error = len(sensor.shot_noise), sensor.black_error[:, :1]
    signal = torch.full((count, 1, size, size), level) + black_error
    return readout.read_out(signal, black_error, sensor, 2, make_batch_rng(count))


@pytest.mark.parametrize("size", [1, 17, 32])
def test_a_pair_depends_only_on_its_index_and_seed(size):
    write_rgb("photos/a.png", make_noisy_pair()[1])
    dataset = SimulatedRawDataset({"dataroot_gt": "photos", "gt_size": size})

    def generate_batch(indices, seed):
        return torch.stack([torch.stack([pair["lq"], pair["gt"]]) for pair in dataset.generate_pairs(indices, seed)])

    batch = generate_batch(range(60), 0)
    assert batch.shape == (60, 2, 3, size, size) and batch.isfinite().all()
    torch.testing.assert_close(torch.cat([generate_batch([index], 0) for index in range(60)]), batch, atol=1e-4, rtol=0)
    torch.testing.assert_close(generate_batch([41, 7, 23], 0), batch[[41, 7, 23]], atol=1e-4, rtol=0)
    assert (generate_batch(range(60), 1) - batch).abs().mean() > 0.05


@pytest.mark.parametrize("level", [0.0, 0.002, 0.3])
def test_noise_is_unbiased_and_has_the_stated_variance(disable_effects, monkeypatch, level):
    disable_effects(*OPTIONAL_EFFECTS)
    monkeypatch.setattr(ranges, "QUANTIZATION_STEP", (1, 1))
    frames = read_out_constant(level, make_sensor(8, shot_noise=0.004, read_noise=0.01))
    expected_variance = 0.004 * level + 0.01**2 + 0.01**2 / 12  # shot, read and quantization noise
    assert float(frames.var()) == pytest.approx(expected_variance, rel=0.02)
    assert float(frames.mean()) == pytest.approx(level, abs=4 * (expected_variance / frames.numel()) ** 0.5)


@pytest.mark.parametrize("name", layouts.LAYOUTS)
def test_every_layout_is_unbiased_in_linear_terms(disable_effects, monkeypatch, name):
    """Heavy tails, banding and filtering stay enabled. Clipping and defects are biased by design."""
    disable_effects("BLACK_CLIP", "DEFECT", "PDAF", "GREEN_IMBALANCE")
    monkeypatch.setattr(layouts, "sample_sensor", lambda batch_rng: make_sensor(len(batch_rng), black_error=0.002))
    scene = torch.tensor([0.01, 0.03, 0.02]).view(3, 1, 1).repeat(24, 1, 100, 100)
    noisy, clean = layouts.LAYOUTS[name](scene, make_batch_rng(24)).unbind(1)
    assert noisy.shape == (24, 3, 96, 96)
    assert ((noisy - clean).mean((0, 2, 3)).abs() < 0.02 * (noisy - clean).std((0, 2, 3))).all()


@pytest.mark.parametrize(("name", "pattern"), [("bayer", mosaic.BAYER), ("xtrans", mosaic.XTRANS)])
def test_measured_samples_survive_interpolation(monkeypatch, name, pattern):
    recordings, record_mosaic = [], layouts._record_mosaic

    def record_and_keep(signal, sensor, shifted_pattern, batch_rng):
        assert shifted_pattern.shape == pattern.shape
        recordings.append((record_mosaic(signal, sensor, shifted_pattern, batch_rng), shifted_pattern))
        return recordings[-1][0]

    monkeypatch.setattr(layouts, "_record_mosaic", record_and_keep)
    for seed in range(6):
        noisy = layouts.LAYOUTS[name](torch.rand(1, 3, 28, 28), make_batch_rng(1, first_seed=seed))[0, 0].numpy()
        frames, shifted_pattern = recordings.pop()
        samples = mosaic.sample_mosaic(noisy, mosaic.shift_pattern(shifted_pattern, 2, 2))
        np.testing.assert_allclose(samples, frames[0, 0, 2:-2, 2:-2], atol=1e-5)


def test_defects_are_few_and_hot_stuck_weak_or_dead(disable_effects):
    disable_effects("DEFECT_PAIR")
    frames = readout.add_defects(torch.full((200, 1, 200, 200), 0.5), make_batch_rng(200))
    counts = (frames != 0.5).sum((1, 2, 3))
    assert ranges.DEFECT_COUNT[0] <= counts.min() and counts.max() <= ranges.DEFECT_COUNT[1]
    defects = frames[frames != 0.5]
    is_hot = (defects >= 0.5 + ranges.HOT_PIXEL_LEVEL[0]) & defects.isfinite()
    types = [is_hot, defects == torch.inf, (defects > 0) & (defects <= 0.25), defects == 0]
    assert [float(mask.float().mean()) for mask in types] == pytest.approx([0.55, 0.1, 0.1, 0.25], abs=0.05)
    assert torch.stack(types).any(0).all()


def test_a_defect_pair_is_two_equal_neighbors(monkeypatch):
    monkeypatch.setattr(ranges, "DEFECT_COUNT", (1, 1))
    monkeypatch.setattr(ranges, "DEFECT_PAIR_PROBABILITY", 1)
    for frame in readout.add_defects(torch.full((30, 1, 16, 16), 0.5), make_batch_rng(30))[:, 0]:
        first, second = (frame != 0.5).nonzero()
        assert frame[tuple(first)] == frame[tuple(second)]
        assert ((second - first + 2) % 16 <= 4).all()  # offsets wrap around the crop


def test_a_stuck_pixel_is_recorded_at_the_white_level(monkeypatch):
    monkeypatch.setattr(ranges, "DEFECT_PROBABILITY", 1)
    assert read_out_constant(0.1, make_sensor(40), size=16).max() == 1


def test_pdaf_stripes_are_one_gain_on_a_regular_grid():
    for frame in readout.add_pdaf_stripes(torch.full((30, 1, 64, 64), 0.5), make_batch_rng(30))[:, 0]:
        rows, columns = (indices.unique() for indices in (frame != 0.5).nonzero().T)
        (row_period,), (column_period,) = rows.diff().unique(), columns.diff().unique()
        assert row_period % 2 == 0 and column_period in (1, 2, 4, 8)  # so every stripe has the same Bayer colors
        (level,) = frame[rows][:, columns].unique()
        assert ranges.PDAF_GAIN_ERROR[0] <= abs(level / 0.5 - 1) <= ranges.PDAF_GAIN_ERROR[1]


def test_the_black_error_shifts_input_and_ground_truth_and_adds_no_noise(disable_effects, monkeypatch):
    disable_effects(*OPTIONAL_EFFECTS)
    exact = make_sensor(8, shot_noise=0.01, read_noise=0.001)
    shifted = replace(exact, black_error=exact.black_error + 0.02)
    reference, actual = (read_out_constant(0.0, sensor) for sensor in (exact, shifted))
    assert float((actual - reference).mean()) == pytest.approx(0.02, abs=1e-5)
    assert float(actual.std()) == pytest.approx(float(reference.std()), rel=0.01)

    monkeypatch.setattr(layouts, "sample_sensor", lambda _: shifted)
    clean = layouts.LAYOUTS["bayer"](torch.zeros(8, 3, 12, 12), make_batch_rng(8))[:, 1]
    torch.testing.assert_close(clean, (0.02 * shifted.white_balance).expand_as(clean))


def test_chromatic_aberration_shifts_red_and_blue_against_green():
    coordinate = torch.arange(33.0) - 16
    spot = (-(coordinate**2 + coordinate[:, None] ** 2) / 8).exp().repeat(100, 3, 1, 1)
    result = irradiance.add_chromatic_aberration(spot, make_batch_rng(100))
    assert torch.equal(result[:, 1], spot[:, 1])
    torch.testing.assert_close(result.sum((2, 3)), spot.sum((2, 3)), atol=0, rtol=0.01)
    red_shift, _, blue_shift = ((result.sum(2) @ coordinate) / result.sum((2, 3))).unbind(1)
    assert all(
        ranges.ABERRATION_SHIFT[0] < shift.std() < ranges.ABERRATION_SHIFT[1] for shift in (red_shift, blue_shift)
    )
    assert not torch.allclose(red_shift, blue_shift, atol=0.1)


def test_the_raw_loss_penalizes_a_mean_shift():
    target = mosaic.compand(torch.full((1, 3, 32, 32), 0.01))
    checkerboard = (-1.0) ** (torch.arange(32) + torch.arange(32)[:, None])
    shifted, unbiased = target + 0.005, target + 0.005 * checkerboard  # the same squared error
    assert RawLoss()(target, target) == 0
    torch.testing.assert_close(RawLoss(mean_weight=0)(shifted, target), RawLoss(mean_weight=0)(unbiased, target))
    assert RawLoss().compute_mse(shifted, target) > 3.5 * RawLoss().compute_mse(unbiased, target)


def test_the_raw_recipe_trains_on_a_cpu(rcdm):
    settings = "dataroot_gt=~", "gt_size=24", "batch_size_per_gpu=8", "num_worker_per_gpu=0"
    overrides = [*(f"datasets:train:{setting}" for setting in settings), *SAMPLE_PHOTO_SPLIT]
    overrides += ["datasets:val:gt_size=24", "datasets:val:length=2", "train:total_iter=3", "logger:print_freq=1"]
    overrides.append(f"path:pretrain_network_g={pretrained.WEIGHTS}")
    output = rcdm("train", "-opt", "pretrained_raw.yml", "--force_yml", *overrides)
    assert parse_iterations(output) == ["1", "2", "3"] and parse_scores(output) and "Skipped" not in output
    saved = load_saved("pretrained_raw")
    start = load_network(pretrained.WEIGHTS).state_dict()
    assert not torch.equal(saved["params"]["backbone.head.weight"], start["backbone.head.weight"])
    assert (saved["config"]["domain"], saved["config"]["noise_level_offset"]) == ("raw", True)
