"""Optional parts of a recipe: losses, progressive learning, mixup, self-ensemble, loggers and directories."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from rcdm_arch import losses, path
from rcdm_core.tiling import split_axis
from rcdm_model.models import augmentation, validation
from rcdm_model.models.model import RCDMModel
from rcdm_model.options import schema
from tests.support.datasets import write_pairs
from tests.support.images import make_noisy_pair, write_rgb
from tests.support.processes import wait_for_exit
from tests.support.training import load_saved, make_train_args, parse_iterations, parse_scores


def parse_first_value(text, name):
    return float(re.search(rf"{name}: (\S+)", text)[1])


@pytest.fixture
def stage2(weights):
    return "train:stage=2", f"path:pretrain_network_g={weights}", "train:precision=fp32", "train:total_iter=1"


def test_each_step_is_weighted_from_the_last():
    clean, noisy = torch.zeros(1, 1, 1, 1), torch.ones(1, 1, 1, 1)
    x0_per_step = path.predict_x0_per_step(lambda x, _: x / 2, noisy, torch.tensor([[1, 0.5, 0.25, 0]]))
    assert x0_per_step.flatten().tolist() == [0.5, 0.5625, 0.57421875]
    distance = torch.nn.functional.l1_loss
    assert losses.compute_stage2_loss(x0_per_step, clean, distance) == 0.57421875
    assert losses.compute_stage2_loss(x0_per_step, clean, distance, [2, 1]) == 2 * 0.5625 + 0.57421875
    assert losses.compute_stage2_loss(x0_per_step, clean, distance, [9, 4, 0, 0]) == 2


def test_step_weights_reach_the_loss(train, stage2):
    last, first, both = (
        parse_first_value(train(*stage2, f"name=w{n}", f"train:step_weights={weights}"), "l_pix")
        for n, weights in enumerate(([1], [1, 0], [0.5, 2]))
    )
    assert first != last and both == pytest.approx(0.5 * first + 2 * last, rel=1e-3)


@pytest.mark.parametrize("stage", [1, 2])
def test_any_loss_serves_as_the_perceptual_one(train, stage2, stage):
    common = *stage2, f"train:stage={stage}", "train:pixel_opt={type: L1Loss}"
    plain = train(*common)
    text = train(*common, "name=both", "train:perceptual_opt={type: L1Loss, loss_weight: 2}")
    assert parse_first_value(text, "l_percep") == pytest.approx(2 * parse_first_value(plain, "l_pix"), rel=1e-3)
    assert parse_first_value(text, "grad_norm") == pytest.approx(3 * parse_first_value(plain, "grad_norm"), rel=1e-3)


def test_basicsrs_perceptual_loss_gives_content_and_style(train, stage2, monkeypatch):
    features = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3))
    monkeypatch.setattr("torchvision.models.vgg.vgg19", lambda **_: torch.nn.ModuleDict({"features": features}))
    text = train(*stage2, "train:perceptual_opt={type: PerceptualLoss, layer_weights: {conv1_1: 1}, style_weight: 1}")
    assert parse_first_value(text, "l_percep") > 0 and parse_first_value(text, "l_style") > 0


def test_progressive_learning_and_mixup_reach_the_loss(train, monkeypatch):
    batches, loss = [], RCDMModel.loss
    monkeypatch.setattr(RCDMModel, "loss", lambda self, *batch: batches.append(batch[0]) or loss(self, *batch))
    schedule = "iters=[2, 1, 1]", "gt_sizes=[8, 12, 16]", "mini_batch_sizes=[4, 3, 2]"
    train(*(f"datasets:train:{key}" for key in schedule), "train:mixing_augs:mixup=true")
    assert [tuple(batch.shape) for batch in batches] == [(4, 3, 8, 8)] * 2 + [(3, 3, 12, 12)] + [(2, 3, 16, 16)] * 3
    assert all((batch * 255 - (batch * 255).round()).abs().max() > 0.1 for batch in batches)  # no longer 8-bit levels


def test_input_and_ground_truth_are_cropped_and_mixed_alike():
    clean, rng = torch.rand(4, 3, 16, 16), np.random.default_rng(0)
    pairs = augmentation.crop_progressively(
        torch.stack([clean + 1, clean]), schema.ProgressiveSchedule(iters=[1], gt_sizes=[5]), 1, rng
    )
    mixes = [augmentation.apply_mixup(pairs, schema.Mixup(mixup=True, use_identity=True), rng) for _ in range(200)]
    torch.testing.assert_close(torch.stack([noisy - clean for noisy, clean in mixes]), torch.ones(200, 4, 3, 5, 5))
    assert np.mean([torch.equal(mix, pairs) for mix in mixes]) == pytest.approx(0.5, abs=0.1)


def test_self_ensemble_is_the_mean_of_eight_views():
    impulse = torch.zeros(1, 1, 7, 9)
    impulse[..., 3, 4] = 8
    response = validation.apply_self_ensemble(lambda image: image.roll((1, 2), (2, 3)), impulse)[0, 0]
    offsets = [(y, x) for y in range(-2, 3) for x in range(-2, 3) if abs(y * x) == 2]
    assert [response[3 + y, 4 + x] for y, x in offsets] == [1] * 8 and response.sum() == 8


def test_tiles_and_self_ensemble_at_test_time(rcdm, weights):
    for directory, image in zip(("noisy", "clean"), make_noisy_pair(40, 200), strict=True):
        write_rgb(f"{directory}/0.png", image)
    roots = "datasets:test:dataroot_lq=noisy", "datasets:test:dataroot_gt=clean", f"path:pretrain_network_g={weights}"
    results = {}
    for index, option in enumerate(("tile=1024", "tile=128", "self_ensemble=true")):
        sizes = []

        def record_size(module, args, sizes=sizes):
            sizes += [max(args[0].shape)] if type(module).__name__ == "RCDM" else []

        with torch.nn.modules.module.register_module_forward_pre_hook(record_size):
            text = rcdm("test", "-opt", "test_sidd.yml", "--force_yml", *roots, f"val:{option}", f"name=t{index}")
        results[option] = len(sizes), max(sizes) <= 128, parse_scores(text)[0]
    assert [result[:2] for result in results.values()] == [(1, False), (len(split_axis(200, 128)), True), (8, False)]
    assert results["self_ensemble=true"][2] > results["tile=1024"][2]


def test_wandb_mirrors_tensorboard_offline(monkeypatch, fork_command):
    write_pairs()
    for key, value in {"MODE": "offline", "ERROR_REPORTING": "false", "CACHE_DIR": "cache", "CONFIG_DIR": "."}.items():
        monkeypatch.setenv(f"WANDB_{key}", value)
    wait_for_exit(fork_command(*make_train_args("logger:use_tb_logger=true", "logger:wandb:project=photos")))
    (record,) = Path("wandb").glob("offline-run-*/*.wandb")
    assert b"losses/l_pix" in record.read_bytes() and b"photos" in record.read_bytes()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["logger:wandb:project=photos", "logger:use_tb_logger=true"], "pip install wandb"),
        (["logger:wandb:project=photos"], "logger:use_tb_logger"),
        (["datasets:train:prefetch_mode=cuda"], "prefetch_mode"),
        (["datasets:train:gt_size=64"], "smaller than gt_size=64"),
        (["val:metrics:psnr:type=calculate_psnr"], "crop_border"),
        (["train:scheduler={type: MultiStepLR}"], "milestones"),
        (["train:pixel_opt={type: L1Loss, reduction: most}"], "most"),
    ],
)
def test_a_rejected_run_does_not_archive_the_previous_one(train, monkeypatch, overrides, message):
    train("train:total_iter=1")
    before = sorted(Path().rglob("*"))
    monkeypatch.setitem(sys.modules, "wandb", None)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    (line,) = train(*overrides, status=1).splitlines()
    assert message in line and sorted(Path().rglob("*")) == before


def test_runs_and_results_go_under_their_roots(train, rcdm):
    overrides = "path:experiments_root=disk/runs", "logger:use_tb_logger=true"
    train(*overrides)
    assert parse_iterations(train(*overrides, "train:total_iter=7", flags=["--auto_resume"])) == ["7"]
    testing = "path:results_root=disk/results", "path:pretrain_network_g=disk/runs/run/models/net_g_7.pth"
    rcdm("test", "-opt", "options.yml", "--force_yml", "datasets:train=~", *testing)
    assert {"disk/runs/run", "disk/runs/tb_logger", "disk/results/run"} <= set(map(str, Path().glob("*/*/*")))
    assert "Validation val" in next(Path("disk/results/run").glob("*.log")).read_text()
    assert not any(Path(name).exists() for name in ("experiments", "results", "tb_logger"))


def test_a_baseline_trains_with_our_optimizer_and_precision(rcdm, train):
    baseline = "model_type=SupervisedModel", "network_g={type: SpandrelNet, name: NAFNet, width: 8}"
    text = train(*baseline, "train:optim_g={type: Muon, lr: 5e-3}", "train:precision=bf16", "train:total_iter=24")
    assert "in bf16" in text and parse_scores(text)[-1] > parse_scores(text)[0] + 0.5
    assert "momentum_buffer" in load_saved(file="training_states/24.state")["optimizers"][1]["state"][0]
