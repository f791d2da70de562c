"""The denoisers in other processes, and under a CPU quota."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from rcdm import Denoiser, pretrained
from tests.support.images import make_noisy_pair
from tests.support.processes import run_script, simulate_cgroups

# The parent uses each denoiser first, with several threads whatever the machine has.
SCRIPT_HEADER = """
import multiprocessing, os, signal, sys
import numpy as np
from rcdm import Denoiser, RawDenoiser, pretrained

os.sched_getaffinity = lambda _: range(2)
IMAGE = np.random.default_rng(0).uniform(0.3, 0.6, (136, 96, 3)).astype(np.float32)

def check_result(denoiser, args, expected):
    np.testing.assert_allclose(denoiser(*args), expected, atol=1e-5)

def check_children(method, calls):
    cases = [(denoiser, args, denoiser(*args)) for denoiser, args in calls]
    with multiprocessing.get_context(method).Pool(1) as pool:
        pool.starmap_async(check_result, cases).get(timeout=120)
    if method == "fork":
        if os.fork() == 0:  # unlike a pool's worker, this child inherits the denoisers, and finalizes them at exit
            signal.alarm(120)
            for case in cases:
                check_result(*case)
            sys.exit()
        assert os.wait()[1] == 0
    for case in cases:
        check_result(*case)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_onnx_denoisers_work_in_child_processes(method):
    code = """
if __name__ == "__main__":
    check_children(sys.argv[1], [
        (Denoiser(device="cpu", tile=128), [IMAGE]),
        (Denoiser(device="cpu", bf16=False, steps=2), [IMAGE[:32]]),
        (RawDenoiser(device="cpu"), [IMAGE[..., 0], "RGGB", 0, 1]),
    ])
"""
    assert run_script(SCRIPT_HEADER + code, method) == ""


def test_a_torch_denoiser_works_in_child_processes():
    code = """
if __name__ == "__main__":
    import torch
    torch.set_num_threads(2)
    for method in ("fork", "spawn"):
        check_children(method, [(Denoiser(pretrained.WEIGHTS, "cpu", bf16=False), [IMAGE])])
    assert torch.get_num_threads() == 2
"""
    run_script(SCRIPT_HEADER + code)


@pytest.mark.parametrize("source", [pretrained.INT8_GRAPH, pretrained.WEIGHTS], ids=["onnx", "torch"])
def test_a_pickle_holds_the_weights_and_the_settings(source):
    denoiser = Denoiser(shutil.copy(source, "."), "cpu", steps=2, tile=128)
    Path(source.name).unlink()
    noisy, _ = make_noisy_pair(16, 200)
    copy = pickle.loads(pickle.dumps(denoiser))
    assert copy.tile == 128 and np.array_equal(copy(noisy), denoiser(noisy))


@pytest.fixture
def quota_of_one_cpu(monkeypatch):
    simulate_cgroups(monkeypatch, "0::/\n", {"cpu.max": "100000 100000\n"})


def test_onnx_runtime_stays_within_the_quota(quota_of_one_cpu):
    engine = Denoiser(device="cpu").engine
    assert engine.worker_count == engine._model.get_session().get_session_options().intra_op_num_threads == 1


def test_torch_stays_within_the_quota(quota_of_one_cpu, weights):
    torch.set_num_threads(2)
    content = pickle.dumps(Denoiser(weights, "cpu"))
    assert torch.get_num_threads() == 1
    torch.set_num_threads(2)
    pickle.loads(content)(make_noisy_pair(8, 8)[0])
    assert torch.get_num_threads() == 1


def test_the_command_passes_the_quota_to_openmp(quota_of_one_cpu, rcdm, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    rcdm("--help")
    assert os.environ["OMP_NUM_THREADS"] == "1"
