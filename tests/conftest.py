"""Fixtures for every package. Importing this module must not import torch, which tests/rcdm_io runs without."""

import logging
import os
import sys

import hypothesis
import pytest

from rcdm.cli import main

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
hypothesis.settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"  # the suite runs in parallel; torch reads this when it is imported


@pytest.fixture(autouse=True)
def _isolate_test(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


def _reset_basicsr_logger():
    if logger_module := sys.modules.get("basicsr.utils.logger"):
        logger_module.initialized_logger.clear()
        logging.getLogger("basicsr").handlers.clear()


@pytest.fixture
def rcdm(capfd):
    """A function that runs the command in this process, checks its exit `status`, and returns its output."""

    def run_command(*args, status=0):
        _reset_basicsr_logger()
        with pytest.raises(SystemExit) as exit_info:
            main([str(arg) for arg in args])
        output = "".join(capfd.readouterr())
        assert (exit_info.value.code or 0) == status, output
        assert "Traceback" not in output
        return output

    return run_command


@pytest.fixture
def train(rcdm):
    """A function that trains a small network for a few iterations on the pairs in ./noisy and ./clean."""
    from tests.support.datasets import write_pairs
    from tests.support.training import make_train_args

    write_pairs()
    return lambda *overrides, flags=(), status=0: rcdm(*make_train_args(*overrides), *flags, status=status)


@pytest.fixture
def weights(tmp_path):
    """The path of a small checkpoint in which every layer has nonzero weights."""
    from rcdm_arch import checkpoint
    from tests.support.training import make_random_network

    checkpoint.save_safetensors(make_random_network(), tmp_path / "random.safetensors")
    return tmp_path / "random.safetensors"
