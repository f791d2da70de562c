"""Metrics, `rcdm compare`, `rcdm ablate` and `rcdm bench`."""

import csv
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from spandrel.architectures.NAFNet import NAFNet
from torch.optim.optimizer import register_optimizer_step_post_hook

from rcdm_core.errors import RCDMError
from rcdm_model import metrics
from rcdm_model.evaluation import benchmark, profiling, tables
from rcdm_model.options.parsing import find_option_file
from tests.support.datasets import write_pairs
from tests.support.images import make_noisy_pair, read_rgb
from tests.support.processes import wait_for_exit
from tests.support.shared_data import load_real_pairs
from tests.support.training import STOCK_OPTIONS

SWINIR = """
name: swin
model_type: SwinIRModel
scale: 1
datasets: {test: {dataroot_lq: noisy, dataroot_gt: clean}}
network_g: {type: SwinIR, upscale: 1, img_size: 14, window_size: 7, embed_dim: 6, depths: [1], num_heads: [1]}
path: {pretrain_network_g: swin.pth}
val: {save_img: false}
"""


def read_table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


@pytest.mark.parametrize(("name", "psnr", "ssim"), [("sidd", 23.6584, 0.46568), ("polyu", 36.0139, 0.96278)])
def test_metrics_give_the_reference_figures(name, psnr, ssim):
    pairs = load_real_pairs(name)
    assert round(np.mean([metrics.rcdm_psnr(*pair) for pair in pairs]), 4) == psnr
    assert round(np.mean([metrics.rcdm_ssim(*pair) for pair in pairs]), 5) == ssim


@pytest.mark.parametrize("size", [(1, 1), (4, 9), (30, 20)])
def test_ssim_is_that_of_a_volume(size):
    def blur(volume):
        return gaussian_filter(volume, 1.5, mode="nearest", radius=5)

    x, y = make_noisy_pair(*size, dtype=np.float64)
    luminance = (2 * blur(x) * blur(y) + 1e-4) / (blur(x) ** 2 + blur(y) ** 2 + 1e-4)
    structure = (2 * (blur(x * y) - blur(x) * blur(y)) + 9e-4) / (
        blur(x**2 + y**2) - blur(x) ** 2 - blur(y) ** 2 + 9e-4
    )
    assert metrics.rcdm_ssim(x * 255, y * 255) == pytest.approx((luminance * structure).mean(), abs=1e-9)


def test_psnr_clamps_and_does_not_round():
    assert metrics.rcdm_psnr(np.array([[[255.9, 10.255]]]), np.array([[[255, 10]]])) == pytest.approx(63.0103, abs=1e-4)


def test_lpips_grows_with_the_noise():
    try:
        metrics.load_lpips_network()
    except RCDMError as error:
        pytest.skip(str(error))
    same, faint, heavy = (metrics.rcdm_lpips(*make_noisy_pair(sigma=sigma)) for sigma in (0, 0.02, 0.2))
    assert same == 0 < faint < heavy


def test_profile_of_a_known_product():
    left, right = torch.ones(1000, 500), torch.ones(500, 2000)
    assert profiling.count_gmacs(lambda: left @ right) == 1
    assert profiling.measure_peak_megabytes(lambda: [(left @ right).sum() for _ in range(3)]) == pytest.approx(
        14, abs=0.01
    )


def test_names_are_escaped_in_every_format(capsys):
    name = r"=a|b_[red]c[/] $1 & \d{}"
    tables.write_table([{"Model": name, "PSNR": -1.234}], Path("t"))
    assert name in capsys.readouterr().out
    assert read_table("t.csv") == [{"Model": "'" + name, "PSNR": "-1.234"}]
    assert r"| =a\|b\_\[red\]c\[/\] \$1 \& \\d{} | -1.23 |" in Path("t.md").read_text()
    assert r"=a\textbar{}b\_{[}red]c{[}/] \$1 \& \textbackslash{}d\{\} & -1.23 \\" in Path("t.tex").read_text()


def test_compare_takes_any_mix_of_models(rcdm, weights):
    from basicsr.archs.swinir_arch import SwinIR

    write_pairs(3)
    Path("stock.yml").write_text(STOCK_OPTIONS)
    rcdm("train", "-opt", "stock.yml")
    Path("swin.yml").write_text(SWINIR)
    swin = SwinIR(upscale=1, img_size=14, window_size=7, embed_dim=6, depths=[1], num_heads=[1])
    torch.save({"params": swin.state_dict()}, "swin.pth")
    baseline = NAFNet(width=8, enc_blk_nums=[1], dec_blk_nums=[1])
    torch.save({"params": baseline.state_dict()}, "naf $^$[b].pth")
    models = "shipped", f"{weights}@3", "stock.yml", "swin.yml", "naf $^$[b].pth"
    rcdm("compare", "noisy", "clean", *models, "--no-lpips", "-o", "out")

    noisy, non_local_means, pretrained, random, *others = read_table("out/table.csv")
    assert [row["Model"] for row in others] == ["stock", "swin", "naf $^$[b]"]
    assert float(noisy["PSNR"]) < float(non_local_means["PSNR"]) < float(pretrained["PSNR"])
    assert [float(row["Calls"]) for row in (pretrained, random, *others)] == [1, 3, 1, 1, 1]
    assert float(others[2]["Parameters (M)"]) == sum(weight.numel() for weight in baseline.parameters()) / 1e6
    assert all(read_rgb(f"out/{name}.png").std() > 5 for name in ("crops", "quality_time"))
    torch.save({"unknown": torch.ones(1)}, "unknown.pth")
    assert "unknown.pth is neither" in rcdm("compare", "noisy", "clean", "unknown.pth", status=1)


def test_ablate_runs_everything_once(rcdm, monkeypatch, fork_command):
    run_subprocess = subprocess.run

    def fork_unless_stage1(command, check):
        if "name=ablation_small_stage1" in command:
            return run_subprocess(command, check=check)
        wait_for_exit(process := fork_command("train", *command[command.index("-opt") :]))
        return process

    monkeypatch.setattr("rcdm_model.evaluation.ablation.subprocess", SimpleNamespace(run=fork_unless_stage1))
    write_pairs(4)
    rcdm("prepare", "pairs", "noisy", "clean")
    overrides = "train:total_iter=2", "datasets:train:gt_size=16", "logger:use_tb_logger=false"
    overrides += ("datasets:train:batch_size_per_gpu=2",)
    command = "ablate", "--no-lpips", *(word for override in overrides for word in ("--force_yml", override))
    rcdm(*command)
    directory = Path("results/ablation_small")
    assert [float(row["Calls"]) for row in read_table(directory / "table3.csv")] == [3, 3, 3, 100]
    assert (
        len(read_table(directory / "table2.csv")) == 4
        and len(read_table(directory / "fig6.csv")) == 5
        and len(list(directory.glob("*.png"))) == 3
    )
    second_output = rcdm(*command)
    assert second_output.count("already trained") == 5 and "Scoring" not in second_output

    plan = Path(find_option_file("ablation/small.yml")).read_text()
    Path("changed.yml").write_text(plan.replace("stage2.yml}", "stage2.yml, force_yml: [train:optim_g:lr=0.01]}"))
    scores = read_table(directory / "table2.csv")
    third_output = rcdm(*command, "-opt", "changed.yml", "--force_yml", "logger:print_freq=7")
    assert third_output.count("already trained") == 3 and third_output.count("is trained again") == 2
    is_unchanged = [
        old["PSNR"] == new["PSNR"] for old, new in zip(scores, read_table(directory / "table2.csv"), strict=True)
    ]
    assert is_unchanged == [True, True, False, True]
    assert len(list(Path("experiments").glob("*stage2*_archived_*/models/net_g_latest.pth"))) == 2


def test_bench_reports_ratios_to_rcdm(rcdm):
    rcdm("bench", "--sizes", "40x30", "--work", "denoise", "--no-best", "--rounds", 1, "-o", "out")
    reference, *baselines = read_table("out/table.csv")
    assert [row["Model"] for row in baselines] == ["OpenCV non-local means", "NAFNet-32, usual (fp32, eager)"]
    for row in baselines:
        assert float(row["Ratio"]) == pytest.approx(float(row["Time (ms)"]) / float(reference["Time (ms)"]))
    assert "WIDTHxHEIGHT" in rcdm("bench", "--sizes", "big", status=1)


def test_border_and_luma_options_match_basicsr():
    from basicsr.metrics import calculate_psnr

    noisy, clean = make_noisy_pair()
    for options in ({"crop_border": 5}, {"crop_border": 0, "test_y_channel": True}):
        expected = calculate_psnr(noisy, clean, **options)
        assert metrics.rcdm_psnr(noisy, clean, **options) == pytest.approx(expected, abs=1e-4)
    inner = metrics.rcdm_ssim(noisy[5:-5, 5:-5], clean[5:-5, 5:-5])
    assert metrics.rcdm_ssim(noisy, clean, crop_border=5) == inner != metrics.rcdm_ssim(noisy, clean)
    assert metrics.rcdm_ssim(noisy, clean, test_y_channel=True) > metrics.rcdm_ssim(noisy[..., 0], clean[..., 0]) + 0.1
    with pytest.raises(TypeError, match="crop_bordr"):
        metrics.rcdm_psnr(noisy, clean, crop_bordr=5)


def test_timing_synchronizes_the_given_device(monkeypatch):
    events = []
    monkeypatch.setattr(torch.accelerator, "synchronize", events.append)
    profiling.measure_time(lambda: events.append("work"), second := torch.device("cuda:1"))
    assert events == [second, "work", second]


def test_bench_times_the_real_training_step():
    candidate = next(benchmark._iter_training_candidates("tiny", torch.device("cpu"), best=False))
    updated = []
    with register_optimizer_step_post_hook(lambda optimizer, *_: updated.append(optimizer)):
        candidate.make_workload(make_noisy_pair(32, 16)[0])()
    (optimizer,) = updated
    assert optimizer.param_groups[0]["initial_lr"] == 3e-4  # the stage file's own
