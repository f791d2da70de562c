"""Invalid options are rejected by name, before anything is written."""

from pathlib import Path

import pytest
import torch

from rcdm_model.options import loading
from tests.support.training import STOCK_OPTIONS, TRAIN_OPTIONS, parse_iterations


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train:total_iters=5", "'train:total_iters': the nearest is 'total_iter'"),
        ("manual_sed=5", "the nearest is 'manual_seed'"),
        ("path:pretrained_network_g=x", "the nearest is 'pretrain_network_g'"),
        ("datasets:train:gtsize=5", "the nearest is 'gt_size'"),
        ("datasets:train:io_backend:typ=disk", "the nearest is 'type'"),
        ("network_g:step=2", "the nearest is 'steps'"),
        ("train:optim_g:weightdecay=1", "the nearest is 'weight_decay'"),
        ("train:scheduler={type: CosineAnnealingRestartLR, etamin: 0}", "the nearest is 'eta_min'"),
        ("train:pixel_opt:type=CharbonierLoss", "the nearest is 'CharbonnierLoss'"),
        ("val:metrics:psnr:type=psnr", "the nearest is 'rcdm_psnr'"),
        ("model_type=RCDM", "the nearest is 'RCDMModel'"),
        ("train:total_iter=many", "'train:total_iter': Expected `int`"),
        ("train:optim_g:lr=-1", "'train:optim_g:lr'"),
        ("train:scheduler={type: CosineAnnealingRestartLR, periods: [2, 2]}", "add up to 4"),
        ("datasets:train:dataroot_gt=~", "'datasets:train:dataroot_gt' is missing"),
        ("train:stage=2", "stage 1's checkpoint"),
        ("network_g:preset=huge", "no preset 'huge'"),
        ("path:pretrain_network_g=gone.pth", "no checkpoint gone.pth"),
        ("path:resume_state=gone.state", "gone.state"),
        ("datasets:train:dataroot_lq=gone", "no dataset gone"),
        ("datasets:val:io_backend:type=lmdb", "io_backend:type=disk"),
        ("datasets:train:gt_size=~", "gt_size' is missing"),
        ("name=../up", "not a valid directory name"),
        ("val:metrics:psnr:crop_bordr=2", "the nearest is 'crop_border'"),
        ("val:metrics:psnr={type: calculate_psnr, crop_border: 0, y_channel: true}", "nearest is 'test_y_channel'"),
        ("val:metrics:psnr:better=less", "higher or lower"),
        ("val:metrics:psnr:crop_border=16", "does not fit"),
        ("datasets:train:gt_sizes=[8]", "equal lengths"),
        ("datasets:train={dataroot_lq: a, dataroot_gt: b, gt_size: 4, iters: [1], gt_sizes: [8]}", "must cover"),
        ("model_type=ImageCleanModel", "Restormer's fork of BasicSR: pass its .pth file to `rcdm compare`"),
        ("model_type=ImageRestorationModel", "NAFNet's fork"),
        ("total_iter", "section:key=value"),
        ("val=never", "must be a section"),
        ("name:x=1", "not a section"),
        ("scale=[__import__('os').mkdir('ran')]", "'scale'"),
        ("scale=!!python/object/apply:os.mkdir [ran]", "python/object"),
    ],
)
def test_one_line_names_the_option(train, override, message):
    (line,) = train(override, status=1).splitlines()
    assert message in line
    assert not Path("experiments").exists() and not Path("ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRAIN_OPTIONS + "name: again", "the key 'name' is repeated"),
        ("name: !!python/object/apply:os.mkdir [ran]", "line 1"),
        ("name: [", "line 1"),
        ("", "holds no options"),
        (STOCK_OPTIONS + "path: {pretrained_g: x}", "unknown option 'path:pretrained_g'"),
    ],
)
def test_an_invalid_file_is_rejected(rcdm, text, message):
    Path("bad.yml").write_text(text)
    assert message in rcdm("train", "-opt", "bad.yml", status=1)
    assert [file.name for file in Path().iterdir()] == ["bad.yml"]


def test_an_error_for_a_missing_input_names_the_fix(rcdm):
    assert "quickstart.yml" in rcdm("train", "-opt", "gone.yml", status=1)
    assert "rcdm prepare" in rcdm("train", "-opt", "rcdm_stage1.yml", status=1)
    assert "options for testing" in rcdm("train", "-opt", "test_sidd.yml", status=1)
    for model in ("RCDMModel", "SRModel"):
        overrides = "path:pretrain_network_g=~", f"model_type={model}"
        assert "needs a checkpoint" in rcdm("test", "-opt", "test_sidd.yml", "--force_yml", *overrides, status=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_anchors_and_special_characters_are_parsed(encoding):
    text = TRAIN_OPTIONS.replace("train: {", "train: &pairs {").replace(
        "val: {dataroot_lq: val/noisy, dataroot_gt: val/clean}", "val: {<<: *pairs, dataroot_gt: été}"
    )
    Path("a.yml").write_text(text, encoding, newline="\r\n")
    overrides = ["train:times_lr=!!float 2e-4", "name=007", "datasets:train:dataroot_lq=a=b: #c"]
    options = loading.load_options("a.yml", overrides, is_train=True)
    assert (options["train"]["optim_g"]["lr"], options["train"]["times_lr"], options["name"]) == (1e-3, 2e-4, "007")
    assert [dataset["dataroot_lq"] for dataset in options["datasets"].values()] == ["a=b: #c", "noisy"]
    assert options["datasets"]["val"]["dataroot_gt"] == "été"


def test_only_the_debug_flag_changes_the_intervals(train):
    assert parse_iterations(train("name=my_debugged_run", "logger:print_freq=3")) == ["3", "6"]
    assert len(parse_iterations(train("logger:print_freq=3", flags=["--debug", "--local-rank=0"]))) == 6
    assert Path("experiments/debug_run/models/net_g_latest.pth").exists()


@pytest.mark.parametrize("name", ["rcdm_stage1.yml", "quickstart.yml", "test_sidd.yml"])
@pytest.mark.parametrize("gpu_count", [0, 1, 8])
def test_one_process_takes_one_gpu_at_most(monkeypatch, name, gpu_count):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    assert loading.load_options(name, [], is_train=not name.startswith("test"))["num_gpu"] == min(gpu_count, 1)
