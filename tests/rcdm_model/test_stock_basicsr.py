"""The packaged option files under BasicSR's own pipelines, with nothing patched."""

import logging
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from rcdm_core.errors import RCDMError
from tests.support.datasets import write_dnd, write_pairs
from tests.support.shared_data import REPOSITORY_ROOT
from tests.support.training import load_saved, parse_iterations, parse_scores

SHORT_RUN = (
    "train:total_iter=2",
    "logger:print_freq=1",
    "datasets:train:gt_size=16",
    "datasets:train:num_worker_per_gpu=0",
)


@pytest.fixture
def run_basicsr(rcdm, monkeypatch, capfd):
    from basicsr import test_pipeline, train_pipeline
    from basicsr.utils.logger import initialized_logger

    def run_pipeline(name, *overrides):
        initialized_logger.clear()
        logging.getLogger("basicsr").handlers.clear()
        forced = ["--force_yml", *overrides] if overrides else []
        monkeypatch.setattr(sys, "argv", ["basicsr", "-opt", str(REPOSITORY_ROOT / "options" / name), *forced])
        (test_pipeline if name.startswith("test") else train_pipeline)(str(Path.cwd()))
        return capfd.readouterr().err

    write_pairs(3)
    rcdm("prepare", "pairs", "noisy", "clean", "-o", "datasets/SIDD")
    return run_pipeline


def test_both_stages_and_the_test(run_basicsr, rcdm):
    short = *SHORT_RUN, "datasets:train:batch_size_per_gpu=2"
    first = run_basicsr("rcdm_stage1.yml", *short, "network_g:preset=tiny")
    assert parse_iterations(first) == ["1", "2"] and "lr:(1.505e-04,)" in first  # halfway from 3e-4 to 1e-6
    second = run_basicsr("rcdm_stage2.yml", *short)
    assert load_saved("rcdm_stage2")["config"] == load_saved("rcdm_stage1")["config"] | {"steps": 4}
    assert (
        parse_scores(run_basicsr("test_sidd.yml"))
        == parse_scores(second)
        == parse_scores(rcdm("test", "-opt", "test_sidd.yml"))
    )


def test_fine_tuning_and_dnd(run_basicsr, rcdm):
    Path("datasets/SIDD").rename("datasets/pairs")
    rcdm("export", "shipped.safetensors")
    assert parse_iterations(run_basicsr("finetune.yml", *SHORT_RUN, "datasets:train:batch_size_per_gpu=2")) == [
        "1",
        "2",
    ]
    write_dnd("datasets/DND")
    run_basicsr("test_dnd.yml", "path:pretrain_network_g=experiments/finetune/models/net_g_latest.pth")
    assert len(list(Path("results/test_dnd/visualization/DND").iterdir())) == 6


def test_several_gpus_never_multiply_the_batch(run_basicsr, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(RCDMError, match="multiply the batch"):
        run_basicsr("rcdm_stage1.yml", *SHORT_RUN, "num_gpu=auto", "datasets:train:batch_size_per_gpu=2")


def test_the_plugin_replaces_no_attribute_of_basicsr():
    """BasicSR is imported first, with the plugin's torchvision shim loaded by path, and the plugin second."""
    script = f"""
import runpy, sys
runpy.run_path({str(REPOSITORY_ROOT / "rcdm_model/compatibility.py")!r})["make_basicsr_importable"]()
import basicsr

def snapshot_attributes():
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "basicsr"]
    classes = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    owners = [*modules, *(value for value in classes if value.__module__.startswith("basicsr"))]
    return {{(owner, name): value for owner in owners for name, value in vars(owner).items()}}

assert "rcdm_model" not in sys.modules
before = snapshot_attributes()
import importlib, pkgutil, rcdm_model
for module in pkgutil.walk_packages(rcdm_model.__path__, "rcdm_model."):
    importlib.import_module(module.name)
after = snapshot_attributes()

owners = {{owner for owner, _ in before}}
assert len(before) > 1000 and (basicsr.models.sr_model.SRModel, "test") in before
changed = [key for key in before if key not in after or after[key] is not before[key]]
added = [key for key in after.keys() - before.keys() if key[0] in owners and type(after[key]) is not type(sys)]
assert not changed and not added, (changed, added)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
