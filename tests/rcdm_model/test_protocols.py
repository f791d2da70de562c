"""The Gaussian protocol, and the loss and the scheduler of NAFNet's and Restormer's recipes."""

import math

import numpy as np
import pytest
import torch

from rcdm_model.data.gaussian import GaussianNoiseDataset
from rcdm_model.losses import PSNRLoss
from rcdm_model.schedulers import CosineAnnealingRestartCyclicLR
from tests.support.datasets import write_pairs
from tests.support.images import read_rgb
from tests.support.training import load_saved, parse_scores


def test_test_noise_is_unclipped_and_from_seed_0():
    write_pairs()
    sample = GaussianNoiseDataset({"dataroot_gt": "clean", "sigma": 50, "phase": "test"})[3]
    np.random.seed(0)
    expected = read_rgb("clean/3.png") / 255 + np.random.normal(0, 50 / 255, (32, 40, 3))
    np.testing.assert_allclose(sample["lq"].permute(1, 2, 0), expected, atol=1e-6)
    assert sample["lq"].min() < 0 and sample["lq"].max() > 1


def test_blind_training_covers_its_range_of_sigma():
    write_pairs()
    options = {"dataroot_gt": "clean", "sigma": (10, 50), "phase": "train", "gt_size": 32, "channels": 1}
    np.random.seed(0)
    samples = [GaussianNoiseDataset(options)[0] for _ in range(60)]
    sigmas = [255 * float((sample["lq"] - sample["gt"]).std()) for sample in samples]
    assert samples[0]["lq"].shape == (1, 32, 32) and 9 < min(sigmas) < 14 and 46 < max(sigmas) < 54


@pytest.mark.parametrize("sigma", [15, 25, 50])
def test_the_gaussian_recipes_train_and_test(rcdm, sigma):
    write_pairs()
    train = ["dataroot_gt=clean", "gt_size=16", "num_worker_per_gpu=0"]
    overrides = [f"datasets:train:{option}" for option in train] + [
        "datasets:val:dataroot_gt=clean",
        "train:total_iter=1",
    ]
    overrides += ["network_g:preset=tiny", "logger:use_tb_logger=false"]
    scores = parse_scores(rcdm("train", "-opt", f"gaussian/sigma{sigma}.yml", "--force_yml", *overrides))
    assert 0 < scores[0] - 20 * math.log10(255 / sigma) < 7  # an untrained network halves the noise
    testing = "datasets:test:dataroot_gt=clean", f"datasets:test:sigma={sigma}"
    weights = f"path:pretrain_network_g=experiments/gaussian_sigma{sigma}/models/net_g_latest.pth"
    assert parse_scores(rcdm("test", "-opt", "test_gaussian.yml", "--force_yml", *testing, weights)) == scores


def test_the_psnr_loss_is_the_negative_mean_psnr():
    target = torch.rand(2, 3, 8, 8)
    prediction = target + torch.tensor([0.1, 0.01]).view(2, 1, 1, 1)
    assert float(PSNRLoss(0.5)(prediction, target)) == pytest.approx(-15, abs=1e-3)
    assert float(PSNRLoss(toY=True)(prediction, target)) == pytest.approx(-30 + 20 * math.log10(219 / 255), abs=1e-3)


def test_each_period_of_the_cyclic_schedule_has_its_own_minimum():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1.0)
    scheduler, rates = CosineAnnealingRestartCyclicLR(optimizer, [2, 4], [1, 0.5], [0.6, 0.2]), []
    for _ in range(6):
        optimizer.step()
        scheduler.step()
        rates.append(optimizer.param_groups[0]["lr"])
    assert [rates[index] for index in (0, 1, 3, 5)] == pytest.approx([0.8, 0.6, 0.4, 0.2])


def test_a_run_with_both_resumes_exactly(train):
    scheduler = "train:scheduler={type: CosineAnnealingRestartCyclicLR, periods: [3, 3], eta_mins: [1e-3, 1e-6]}"
    overrides = scheduler, "train:pixel_opt={type: PSNRLoss, loss_weight: 1, reduction: mean}"
    train(*overrides)
    train(*overrides, "name=resumed", "path:resume_state=experiments/run/training_states/4.state")
    torch.testing.assert_close(load_saved("resumed")["params"], load_saved()["params"], rtol=0, atol=0)
