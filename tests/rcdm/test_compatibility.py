"""The files of earlier formats keep opening."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from rcdm import Denoiser, pretrained
from rcdm_arch import checkpoint
from rcdm_model.data.sources import open_source
from tests.support.images import read_rgb
from tests.support.shared_data import get_shared_case
from tests.support.training import assert_nested_equal, load_saved, parse_iterations


def load_input():
    return read_rgb(get_shared_case("plain.png")) / np.float32(255)


@pytest.mark.parametrize("name", ["net_g_latest.pth", "run.safetensors", "40.state"])
@pytest.mark.parametrize("directory", ["format-1", "format-2"])
def test_weights_reproduce_their_result(directory, name):
    network = checkpoint.load_network(get_shared_case(f"{directory}/{name}"))
    actual = network(torch.from_numpy(load_input()).permute(2, 0, 1)[None])[0].clamp(0, 1).permute(1, 2, 0)
    np.testing.assert_allclose(actual, np.load(get_shared_case(f"{directory}/plain_denoised.npy")), atol=1e-5)


def test_a_graph_of_format_2_reproduces_its_result():
    actual = Denoiser(get_shared_case("format-2/run.onnx"))(load_input())
    np.testing.assert_allclose(actual, np.load(get_shared_case("format-2/plain_denoised.npy")), atol=1e-5)


def test_a_result_of_format_2_is_current(rcdm):
    shutil.copy(get_shared_case("plain.png"), ".")
    shutil.copy(get_shared_case("format-2/plain_denoised.png"), ".")
    assert "1 skipped" in rcdm("denoise", "plain.png", "--weights", get_shared_case("format-2/run.onnx"))


def test_lmdbs_of_format_2_are_read():
    shutil.copytree(get_shared_case("format-2/val"), "val")
    noisy, clean = (open_source(Path(f"val/{prefix}_crops.lmdb")) for prefix in ("input", "gt"))
    assert list(noisy.names) == list(clean.names)
    for name in noisy.names:
        shape = noisy.read_image(name).shape
        assert clean.read_image(name).shape == shape
        assert f"{name}.png ({shape[0]},{shape[1]},{shape[2]})" in Path("val/gt_crops.lmdb/meta_info.txt").read_text()


def test_a_run_of_format_1_resumes_with_its_own_betas_and_seed(rcdm):
    old = get_shared_case("format-1")
    Path("experiments/run/training_states").mkdir(parents=True)
    shutil.copy(old / "40.state", "experiments/run/training_states")
    for total in (41, 42):  # the second resumes from a state of the current format
        overrides = f"train:total_iter={total}", "manual_seed=~"
        assert "with seed 0" in rcdm("train", "-opt", old / "run.yml", "--auto_resume", "--force_yml", *overrides)
    adam = load_saved(file="training_states/42.state")["optimizers"][0]
    assert adam["param_groups"][0]["betas"] == (0.9, 0.99) and adam["state"][0]["step"] == 42
    before = checkpoint.read_checkpoint(old / "40.state", "params").build_network().state_dict()
    assert_nested_equal(dict(load_saved()["params"]), dict(before), 1e-4)  # the cosine schedule has almost ended


def test_a_run_of_format_2_resumes(rcdm):
    directory = get_shared_case("format-2")
    Path("experiments/run/training_states").mkdir(parents=True)
    shutil.copy(directory / "40.state", "experiments/run/training_states")
    output = rcdm("train", "-opt", directory / "run.yml", "--auto_resume", "--force_yml", "train:total_iter=50")
    assert parse_iterations(output) == ["50"] and "best scores are reset" not in output
    assert load_saved(file="training_states/50.state")["iter"] == 50


def test_a_photonet_of_format_3_keeps_its_padding():
    weights, config = (stored := checkpoint.read_checkpoint(pretrained.WEIGHTS)).weights, stored.config
    backbone = {key: value for key, value in config["backbone"].items() if key != "padding"}
    config = {key: value for key, value in config.items() if key != "value_range"} | {"backbone": backbone}
    torch.save({"params": weights, "config": config, "format_version": 3}, "old.pth")
    network, image = checkpoint.load_network(Path("old.pth")), torch.rand(1, 3, 21, 30)
    padded = torch.nn.functional.pad(image, (0, 2, 0, 3), "reflect")
    torch.testing.assert_close(network(image), network(padded)[..., :21, :30])
