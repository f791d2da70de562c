"""Both stages and testing, through the real BasicSR."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rcdm import Denoiser
from rcdm_arch import RCDM
from rcdm_model.models.optimizers import Muon
from rcdm_model.options import loading
from tests.support.datasets import write_dnd, write_pairs, write_sidd_blocks
from tests.support.images import compute_psnr, make_noisy_pair, read_rgb
from tests.support.processes import start_command, wait_for_exit
from tests.support.shared_data import REPOSITORY_ROOT, get_shared_data
from tests.support.training import (
    SAMPLE_PHOTO_SPLIT,
    STOCK_OPTIONS,
    TEST_ARGS,
    assert_nested_equal,
    load_saved,
    parse_iterations,
    parse_scores,
)

STAGE2 = ("name=second", "train:stage=2", "path:pretrain_network_g=experiments/run/models/net_g_latest.pth")


def run_script(name, options, *overrides):
    command = [
        sys.executable,
        REPOSITORY_ROOT / name,
        "-opt",
        f"options/{options}",
        *(["--force_yml", *overrides] if overrides else []),
    ]
    process = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300)
    assert process.returncode == 0, process.stdout
    return process.stdout


def test_the_papers_options_from_lmdb_to_a_denoised_photo(rcdm, fork_command):
    write_pairs(8)
    rcdm("prepare", "pairs", "noisy", "clean", "-o", "datasets/SIDD", "--val", 2)
    short = ["train:total_iter=30", "logger:print_freq=10"]
    short += [f"datasets:train:{key}" for key in ("gt_size=24", "batch_size_per_gpu=4", "num_worker_per_gpu=2")]
    first = run_script("train.py", "rcdm_stage1.yml", *short, "network_g:preset=tiny")
    shorter = *short, "train:total_iter=4", "logger:print_freq=2"
    second = wait_for_exit(fork_command("train", "-opt", "options/rcdm_stage2.yml", "--force_yml", *shorter))
    tested = run_script("test.py", "test_sidd.yml")

    assert parse_scores(first)[0] > compute_psnr(*make_noisy_pair()) + 4
    assert parse_scores(tested) == parse_scores(second) and parse_scores(tested, "ssim") == parse_scores(
        second, "ssim"
    )  # both score the EMA
    assert float(re.findall(r"iter: +30, lr:\(([^,]+)", first)[0]) < 3e-6  # the cosine followed total_iter
    before, after = load_saved("rcdm_stage1")["params"], load_saved("rcdm_stage2")["params"]
    assert not before["time_predictor.exponents.weight"].any() and after["time_predictor.exponents.weight"].any()

    tags = EventAccumulator("tb_logger/rcdm_stage2").Reload().Tags()
    assert {"losses/l_pix", "times/t1", "times/t3", "metrics/SIDD-val/psnr"} <= set(tags["scalars"]) and tags["images"]
    rcdm("denoise", "noisy/7.png", "--weights", "experiments/rcdm_stage1/models/net_g_latest.pth", "-o", "out.png")
    assert compute_psnr(read_rgb("out.png"), read_rgb("clean/7.png")) > compute_psnr(*make_noisy_pair()) + 4


def test_stage_1_gains_8_db_on_sidd_in_400_iterations(rcdm):
    sidd = get_shared_data("sidd")
    overrides = ["network_g:preset=tiny", "train:total_iter=400", "logger:use_tb_logger=false"]
    overrides += ["train:accumulation=1", "val:metrics={psnr: {type: rcdm_psnr}}"]
    overrides += [f"datasets:train:{key}" for key in ("gt_size=32", "batch_size_per_gpu=8", "num_worker_per_gpu=0")]
    names = sorted(file.name for file in (sidd / "clean").iterdir())
    for key, split in (("train", names[:200]), ("val", names[200:])):  # images 00 to 24, and 25 to 39
        Path(f"{key}.txt").write_text("\n".join(split))
        overrides.append(f"datasets:{key}:meta_info_file={key}.txt")
        roots = f"dataroot_lq={sidd / 'noisy'}", f"dataroot_gt={sidd / 'clean'}", "io_backend:type=disk"
        overrides += [f"datasets:{key}:{root}" for root in roots]
    (score,) = parse_scores(rcdm("train", "-opt", "options/rcdm_stage1.yml", "--force_yml", *overrides))
    assert score > 23.88 + 8  # the first term is the PSNR of the noisy validation blocks


def test_the_quickstart_needs_no_data(rcdm):
    short = "--force_yml", "train:total_iter=2", "datasets:val:length=2", "datasets:train:batch_size_per_gpu=2"
    for options in ("quickstart.yml", "quickstart_stage2.yml"):
        assert parse_scores(rcdm("train", "-opt", options, *short, *SAMPLE_PHOTO_SPLIT))
    assert Denoiser("experiments/quickstart_stage2/models/net_g_latest.pth").engine.network.config["steps"] == 3


def test_fine_tuning_starts_from_the_pretrained_weights(rcdm):
    write_pairs()
    rcdm("prepare", "pairs", "noisy", "clean")
    rcdm("export", "shipped.safetensors")
    text = rcdm("train", "-opt", "finetune.yml", "--force_yml", "train:total_iter=2", "datasets:train:gt_size=32")
    noisy, clean = make_noisy_pair(32, 40, 5)  # the pair that is held out
    assert parse_scores(text)[0] == pytest.approx(compute_psnr(Denoiser(bf16=False)(noisy / 255), clean / 255), abs=0.1)


@pytest.mark.parametrize(
    "file", sorted((REPOSITORY_ROOT / "options").glob("*.yml")) + sorted((REPOSITORY_ROOT / "options/peers").glob("*"))
)
def test_every_packaged_option_file_is_valid(file):
    assert loading.load_options(str(file), [], is_train=not file.name.startswith("test"))["name"] == file.stem


def test_validation_does_not_round(train):
    (score,) = parse_scores(train("train:total_iter=1", "train:ema_decay=0"))
    denoiser = Denoiser("experiments/run/models/net_g_latest.pth", bf16=False)
    pairs = [(read_rgb(f"val/noisy/{n}.png") / 255, read_rgb(f"val/clean/{n}.png") / 255) for n in range(6)]
    assert score == pytest.approx(np.mean([compute_psnr(denoiser(noisy), clean) for noisy, clean in pairs]), abs=2e-4)


def test_the_last_iteration_is_scored_once(train):
    assert len(parse_scores(train("train:total_iter=8"))) == 2


def test_a_checkpoint_of_another_size_is_rejected_before_any_output(train):
    train()
    assert "do not match network_g" in train(*STAGE2, "network_g:widths=[8, 24]", status=1)
    assert not Path("experiments/second").exists()


def test_basicsrs_own_model_tests_nrtnet(train, rcdm):
    train()
    common = *TEST_ARGS, STAGE2[2], "network_g:steps=5"
    ours, stock = (parse_scores(rcdm(*common, *extra))[0] for extra in ((), ("model_type=SRModel", "num_gpu=0")))
    assert ours == pytest.approx(stock, abs=0.05)


def test_mat_files_and_dnd_are_tested(train, rcdm):
    train()
    write_sidd_blocks("ValidationNoisyBlocksSrgb.mat", 0)
    write_sidd_blocks("ValidationGtBlocksSrgb.mat", 1)
    mats = (
        "datasets:test:dataroot_lq=ValidationNoisyBlocksSrgb.mat",
        "datasets:test:dataroot_gt=ValidationGtBlocksSrgb.mat",
    )
    assert parse_scores(rcdm("test", "-opt", "test_sidd.yml", "--force_yml", STAGE2[2], *mats))[0] > 24
    crops = write_dnd("datasets/DND")
    text = rcdm("test", "-opt", "test_dnd.yml", "--force_yml", STAGE2[2], "val:metrics:psnr:type=rcdm_psnr")
    assert "no ground truth" in text
    assert compute_psnr(tifffile.imread("results/test_dnd/visualization/DND/0002_02_test_dnd.tif"), crops[1][1]) > 24


@pytest.mark.parametrize(("probability", "expected"), [(0, 0), (0.75, 0.75), (1, 1)])
def test_the_distribution_of_t(train, probability, expected):
    samples = []

    def record_t(module, args):
        if isinstance(module, RCDM) and len(args) == 2:
            samples.extend(args[1].tolist())

    with torch.nn.modules.module.register_module_forward_pre_hook(record_t):
        train(f"train:noisy_end_share={probability}", "datasets:train:batch_size_per_gpu=100")
    t = np.array(samples)
    assert (t == 1).mean() == pytest.approx(expected, abs=0.05)
    assert probability == 1 or t[t < 1].mean() == pytest.approx(0.5, abs=0.07)


def test_uniform_timesteps_are_not_trained(train):
    train()
    assert "times/t1: 5.0000e-01" in train(*STAGE2, "network_g:times=even")
    assert not load_saved("second")["params"]["time_predictor.exponents.weight"].any()


@pytest.mark.parametrize("option", ["train:accumulation=2", "train:activation_checkpointing=true"])
def test_saving_memory_changes_no_result(train, option):
    train()
    exact = *STAGE2, "train:precision=fp32", "train:optim_g:eps=1e-3"
    train(*exact)
    train(*exact, option, "name=low_memory")
    assert_nested_equal(load_saved("low_memory")["params"], load_saved("second")["params"], 1e-6)


@pytest.mark.parametrize("option", ["train:optim_g:type=AdamW", "train:optim_g:type=Muon", "train:precision=bf16"])
def test_each_optimizer_and_precision_learns(train, option):
    first, *_, last = parse_scores(train(option, "train:total_iter=24", "train:optim_g:lr=5e-3"))
    assert last > first + 0.5


def test_muon_agrees_with_torchs():
    ours = torch.nn.Parameter(torch.randn(6, 4, 3, 3))
    reference = torch.nn.Parameter(ours.detach().flatten(1).clone())
    optimizers = Muon([ours], 0.1, 0.2), torch.optim.Muon([reference], 0.1, 0.2, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        ours.grad = torch.randn_like(ours)
        reference.grad = ours.grad.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours.flatten(1), reference, atol=5e-3, rtol=0)


def test_another_model_keeps_its_own_options_and_resumes_on_a_cpu(rcdm):
    write_pairs(3)
    Path("stock.yml").write_text(STOCK_OPTIONS)
    rcdm("train", "-opt", "stock.yml")
    text = rcdm("train", "-opt", "stock.yml", "--auto_resume", "--force_yml", "train:total_iter=9")
    assert parse_iterations(text) == ["5", "6", "7", "8", "9"]


def test_a_plugin_registers_a_users_architecture(rcdm):
    write_pairs()
    Path("stock.yml").write_text(STOCK_OPTIONS)
    Path("my_arch.py").write_text(
        "from basicsr.utils.registry import ARCH_REGISTRY\nfrom torch import nn\n"
        "@ARCH_REGISTRY.register()\ndef Mine(): return nn.Conv2d(3, 3, 1)"
    )
    rcdm("train", "-opt", "stock.yml", "--plugin", "my_arch", "--force_yml", "network_g={type: Mine}")
    assert load_saved("stock")["params"]["weight"].shape == (3, 3, 1, 1)


def test_a_basicsr_without_registries_is_named():
    Path("basicsr").mkdir()
    Path("basicsr/__init__.py").touch()
    (line,) = wait_for_exit(start_command("train", "-opt", "quickstart.yml"), 1).splitlines()
    assert "no registries" in line
