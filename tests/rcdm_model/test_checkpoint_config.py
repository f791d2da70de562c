"""A checkpoint records its domain and whether it was trained with a noise-level offset."""

import json
from pathlib import Path

import pytest
import safetensors
import torch

from rcdm import Denoiser, RCDMError
from rcdm_arch import RCDM, checkpoint
from rcdm_model.options.networks import resolve_network_config
from tests.support.datasets import write_dnd, write_sidd_blocks
from tests.support.images import make_noisy_pair
from tests.support.shared_data import get_shared_case
from tests.support.training import LATEST_WEIGHTS, TEST_ARGS, load_saved, make_random_network, parse_scores

PHOTONET = {"type": "PhotoNet", "widths": [8, 8, 8], "blocks": [1, 1, 1]}
PHOTONET_OVERRIDE = f"network_g={json.dumps({'type': 'RCDM', 'backbone': PHOTONET, 'steps': 1, 'times': 'even'})}"
SIMULATORS = {"srgb": "SimulatedCameraDataset", "raw": "SimulatedRawDataset"}


def make_simulator_overrides(train_domain, val_domain):
    return (
        f"datasets:train={{type: {SIMULATORS[train_domain]}, dataroot_gt: clean, gt_size: 16}}",
        f"datasets:val={{type: {SIMULATORS[val_domain]}, dataroot_gt: val/clean, gt_size: 16, length: 1}}",
        "train:total_iter=1",
    )


def save_random_weights(domain):
    checkpoint.save_safetensors(make_random_network(domain=domain), Path(f"{domain}.safetensors"))
    return f"{domain}.safetensors"


def test_a_photonet_trained_without_an_offset_rejects_a_strength_above_1(train):
    train(PHOTONET_OVERRIDE, "train:total_iter=1")
    assert load_saved()["format_version"] == 4
    with pytest.raises(RCDMError, match="noise-level offset"):
        Denoiser(LATEST_WEIGHTS)(make_noisy_pair()[0], strength=2)


def test_photo_controls_model_records_the_offset_and_fine_tuning_keeps_it(train):
    train(PHOTONET_OVERRIDE, "model_type=PhotoControlsModel", "train:stage=2", "train:total_iter=1")
    train("name=tuned", "network_g={type: RCDM}", f"path:pretrain_network_g={LATEST_WEIGHTS}", "train:total_iter=1")
    assert load_saved()["config"]["noise_level_offset"] and load_saved("tuned")["config"]["noise_level_offset"]
    Denoiser("experiments/tuned/models/net_g_latest.pth")(make_noisy_pair()[0], strength=2)


def test_another_backbone_does_not_inherit_the_offset():
    stored = RCDM(PHOTONET, noise_level_offset=True).config
    assert "noise_level_offset" not in resolve_network_config({"type": "NRTNet", "preset": "tiny"}, stored)


def test_support_for_an_offset_is_declared_and_not_inferred(train, monkeypatch):
    class Undeclared(torch.nn.Conv2d):
        def forward(self, x, t, noise_level_offset=None):
            return super().forward(x)

    monkeypatch.setattr("rcdm_arch.backbones.REGISTRIES", [[("Undeclared", lambda: Undeclared(3, 3, 1))]])
    with pytest.raises(RCDMError, match="declares supports_noise_level_offset"):
        RCDM({"type": "Undeclared"}, noise_level_offset=True)
    overrides = "network_g={type: RCDM, backbone: {type: Undeclared}, steps: 1, times: even}", "train:stage=2"
    assert "declares supports_noise_level_offset" in train("model_type=PhotoControlsModel", *overrides, status=1)


@pytest.mark.parametrize(("name", "has_offset"), [("format-1", False), ("format-2", True)])
def test_earlier_formats_are_srgb_and_a_photonet_keeps_its_offset(name, has_offset):
    network = checkpoint.load_network(get_shared_case(f"{name}/40.state"))
    assert network.config["domain"] == "srgb" and network.supports_noise_level_offset == has_offset


def test_export_writes_format_4_with_both_settings(rcdm):
    rcdm("export", "exported.safetensors")
    with safetensors.safe_open("exported.safetensors", "pt") as file:
        version, config = file.metadata()["format_version"], json.loads(file.metadata()["config"])
    assert (version, config["domain"], config["noise_level_offset"]) == ("4", "srgb", True)


@pytest.mark.parametrize(("stored", "simulated"), [(None, "raw"), ("srgb", "raw"), ("raw", "srgb")])
def test_the_training_simulator_determines_the_domain(train, stored, simulated):
    initial = [f"path:pretrain_network_g={save_random_weights(stored)}"] if stored else []
    train(*make_simulator_overrides(simulated, simulated), *initial)
    assert load_saved()["config"]["domain"] == simulated


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([*make_simulator_overrides("raw", "raw"), "network_g:domain=srgb"], "datasets:train has domain=raw"),
        (make_simulator_overrides("raw", "srgb"), "datasets:val has domain=srgb"),
        (["path:pretrain_network_g=raw.safetensors"], "datasets:train is assumed to be sRGB"),
        (["network_g:domain=linear"], "domain must be 'srgb' or 'raw', not 'linear'"),
    ],
)
def test_conflicting_domains_are_rejected(train, overrides, message):
    save_random_weights("raw")
    assert message in train(*overrides, status=1)
    assert not Path("experiments").exists()


def test_an_explicit_domain_applies_to_real_pairs(train, rcdm):
    score = parse_scores(train("network_g:domain=raw"))[-1]
    args = *TEST_ARGS, f"path:pretrain_network_g={LATEST_WEIGHTS}"
    assert parse_scores(rcdm(*args, "network_g:domain=raw")) == [score]
    assert "has domain=raw" in rcdm(*args, "network_g:domain=srgb", status=1)


def test_raw_weights_are_never_scored_on_srgb_pairs(train, rcdm):
    train(*make_simulator_overrides("raw", "raw"))
    Path("raw.yml").write_text(Path("options.yml").read_text().replace("steps: 2", "domain: raw"))
    write_sidd_blocks("blocks.mat", 0)
    write_dnd("DND")
    for args in (
        (*TEST_ARGS, f"path:pretrain_network_g={LATEST_WEIGHTS}"),
        ("test", "-opt", "test_dnd.yml", "--force_yml", f"path:pretrain_network_g={LATEST_WEIGHTS}"),
        ("compare", "noisy", "clean", LATEST_WEIGHTS),
        ("compare", "noisy", "clean", "raw.yml"),
        ("submit", "sidd", "blocks.mat", "--weights", LATEST_WEIGHTS),
        ("submit", "dnd", "DND", "--weights", LATEST_WEIGHTS),
    ):
        assert "raw" in rcdm(*args, status=1).replace("raw.yml", "")
    assert not Path("results").exists() and not Path("SubmitSrgb.csv").exists()
