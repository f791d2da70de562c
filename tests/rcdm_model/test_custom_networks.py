"""A user's own backbone, sizes from a checkpoint, and any number of channels."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import tifffile
import torch

from rcdm_arch import RCDM, backbones, checkpoint
from rcdm_core.errors import RCDMError
from rcdm_io import read_pixels
from rcdm_model.options import networks
from tests.support.images import compute_psnr, make_noisy_pair, read_rgb
from tests.support.processes import wait_for_exit
from tests.support.shared_data import REPOSITORY_ROOT
from tests.support.training import (
    LATEST_WEIGHTS,
    TEST_ARGS,
    VALIDATION_ROOTS,
    assert_nested_equal,
    load_saved,
    make_random_network,
    make_train_args,
    parse_iterations,
    parse_scores,
)


def read_documented_block(language, substring):
    blocks = re.findall(rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / "docs/backbones.md").read_text(), re.DOTALL)
    return next(block for block in blocks if substring in block)


def test_the_documented_backbone_works_with_every_command(rcdm, train, fork_command):
    Path("my_backbone.py").write_text(read_documented_block("python", "ARCH_REGISTRY"))
    network = read_documented_block("yaml", "MyBackbone").partition(":")[2].strip()
    plugin, overrides = ["--plugin", "my_backbone"], (f"network_g={network}", "train:optim_g:lr=1e-2")
    train(*overrides, "train:total_iter=20", flags=plugin)
    assert parse_iterations(train(*overrides, "train:total_iter=60", flags=[*plugin, "--auto_resume"]))[0] == "21"
    stage2 = (
        "name=second",
        "train:stage=2",
        "network_g={type: RCDM, steps: 2}",
        f"path:pretrain_network_g={LATEST_WEIGHTS}",
    )
    score = parse_scores(train(*stage2, flags=plugin))[-1]
    assert score > compute_psnr(*make_noisy_pair()) + 3

    weights = LATEST_WEIGHTS.replace("run", "second")
    assert load_saved("second")["config"]["backbone"] == {"type": "MyBackbone", "width": 24}
    assert parse_scores(rcdm(*TEST_ARGS, f"path:pretrain_network_g={weights}", *plugin)) == [score]
    assert f"{score:.2f}" in rcdm("compare", *VALIDATION_ROOTS, weights, "--no-lpips", *plugin)
    rcdm("export", "mine.safetensors", "--weights", weights, *plugin)
    denoise = "denoise", "val/noisy/0.png", "--weights", "mine.safetensors", "-o", "out.png"
    assert "--plugin" in wait_for_exit(fork_command(*denoise), 1)  # in processes that have never imported it
    wait_for_exit(fork_command(*denoise, *plugin))
    assert compute_psnr(read_rgb("out.png"), read_rgb("val/clean/0.png")) > compute_psnr(*make_noisy_pair()) + 3


class Stateful(torch.nn.Module):
    def __init__(self, outputs=3):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.BatchNorm2d(3), torch.nn.Dropout(), torch.nn.Conv2d(3, outputs, 1))

    def forward(self, x, t, gain=1):
        return gain * self.layers(x)


@pytest.fixture
def stateful_override(monkeypatch):
    monkeypatch.setattr(backbones, "REGISTRIES", [*backbones.REGISTRIES, [("Stateful", Stateful)]])
    return "network_g={type: RCDM, backbone: {type: Stateful}}"


def test_dropout_and_running_statistics_resume_and_are_averaged(train, stateful_override):
    train(stateful_override)
    train(stateful_override, "name=resumed", "path:resume_state=experiments/run/training_states/4.state")
    assert_nested_equal(load_saved("resumed"), load_saved())
    ema, current = (load_saved()[key]["backbone.layers.0.running_mean"] for key in ("params_ema", "params"))
    assert torch.equal(ema, current) and load_saved()["params"]["backbone.layers.0.num_batches_tracked"] == 6


def test_keywords_reach_the_backbone(stateful_override):
    network, image = RCDM({"type": "Stateful"}).eval(), torch.rand(2, 3, 4, 4)
    assert torch.equal(network(image, gain=0), image) and not torch.equal(network(image), image)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ("{type: RCDM, backbone: {type: Stateful, outputs: 2}}", "to the shape of x"),
        ("{type: RCDM, backbone: {type: Stateful, output: 2}}", "argument 'output'"),
        ("{type: RCDM, backbone: {type: MSRResNet, num_block: 1}}", "MSRResNet must map an image of 3 channels"),
        ("{type: RCDM, backbone: {type: Gone}}", "--plugin"),
        ("{type: RCDM}", "network_g:backbone"),
        ("{type: MSRResNet, num_block: 1}", "{type: RCDM, backbone: {type: MSRResNet}}"),
        ("{type: NRTNet, preset: paper, patch: 2}", "argument 'patch'"),
    ],
)
def test_a_network_that_cannot_be_the_backbone_is_named(train, stateful_override, network, message):
    (line,) = train(f"network_g={network}", status=1).splitlines()
    assert message in line


def test_a_network_with_no_sizes_takes_any_backbone_from_its_checkpoint():
    stored = {"backbone": {"type": "Mine", "width": 8}, "channels": 4, "steps": 3, "times": "even"}
    for network_type in ("NRTNet", "RCDM"):
        assert networks.resolve_network_config({"type": network_type, "steps": 1}, stored) == stored | {
            "type": "RCDM",
            "steps": 1,
        }


def test_options_with_no_sizes_fine_tune_the_pretrained_weights(rcdm, train):
    rcdm("export", "shipped.safetensors")
    train(
        "network_g={type: NRTNet}", "train:stage=2", "path:pretrain_network_g=shipped.safetensors", "train:total_iter=1"
    )
    assert load_saved()["config"] == checkpoint.read_checkpoint(Path("shipped.safetensors")).config


def test_a_preset_keeps_the_window_that_its_checkpoint_was_trained_with():
    stored = make_random_network(preset="paper", window=48).config
    assert networks.resolve_network_config({"type": "NRTNet", "preset": "paper"}, stored)["backbone"]["window"] == 48


def test_a_checkpoint_that_claims_a_huge_network_allocates_nothing(train):
    config = {"backbone": {"type": "FastUNet", "widths": [10**6], "blocks": [100]}}
    metadata = {"config": json.dumps(config), "format_version": "2"}
    safetensors.torch.save_file({"time_predictor.hidden.weight": torch.ones(1)}, "huge.safetensors", metadata)
    devices = set()
    hook = torch.nn.modules.module.register_module_parameter_registration_hook(
        lambda *args: devices.add(args[2].device)
    )
    with hook:
        with pytest.raises(RCDMError, match="do not match its configuration"):
            checkpoint.load_network(Path("huge.safetensors"))
        assert "do not match" in train("path:pretrain_network_g=huge.safetensors", "network_g={type: RCDM}", status=1)
    assert devices == {torch.device("meta")}


@pytest.mark.parametrize(("channels", "preset"), [(1, "tiny"), (2, "paper"), (4, "tiny"), (6, "tiny")])
def test_any_number_of_channels_from_files_to_saved_results(rcdm, channels, preset):
    for directory_index, directory in enumerate(("noisy", "clean", *VALIDATION_ROOTS)):
        Path(directory).mkdir(parents=True)
        for index in range(3):
            split_index, pair_index = divmod(directory_index, 2)
            pairs = [make_noisy_pair(32, 40, 100 * split_index + index + n, np.uint16) for n in (0, 9)]
            planes = np.dstack([pair[pair_index] for pair in pairs])[..., :channels]
            layout = {"planarconfig": "contig"} if channels > 1 else {}
            tifffile.imwrite(f"{directory}/{index}.tif", planes.squeeze(), photometric="minisblack", **layout)
    rcdm("prepare", "pairs", "noisy", "clean", "--val", 0)
    lmdbs = [
        f"datasets:train:dataroot_{a}=datasets/pairs/train/{b}_crops.lmdb" for a, b in (("lq", "input"), ("gt", "gt"))
    ]
    overrides = *lmdbs, f"network_g:preset={preset}", "logger:use_tb_logger=true", "val:metrics:ssim:type=rcdm_ssim"
    if channels > 1:
        assert f"has {channels} channels, not 3" in rcdm(*make_train_args(*overrides), status=1)
    score = parse_scores(rcdm(*make_train_args(*overrides, f"network_g:channels={channels}")))[-1]
    assert load_saved()["config"]["channels"] == channels

    assert parse_scores(rcdm(*TEST_ARGS, f"path:pretrain_network_g={LATEST_WEIGHTS}", "val:save_img=true")) == [score]
    results = [read_pixels(file) for file in sorted(Path("results/test_sidd/visualization/SIDD-val").iterdir())]
    assert {(result.shape, result.dtype.name) for result in results} == {((32, 40, channels), "uint16")}
    ground_truths = [read_pixels(Path(f"val/clean/{index}.tif")) for index in range(3)]
    assert np.mean(list(map(compute_psnr, results, ground_truths))) == pytest.approx(score, abs=1e-3)
    if channels in (1, 4):
        assert f"{score:.2f}" in rcdm("compare", *VALIDATION_ROOTS, LATEST_WEIGHTS, "--no-lpips")
