"""A run that is stopped, killed or distributed ends with the weights of an uninterrupted one."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest
import torch

from tests.support.datasets import write_pairs
from tests.support.processes import start_command, wait_for_exit, wait_for_output
from tests.support.training import (
    STOCK_OPTIONS,
    TRAIN_OPTIONS,
    assert_nested_equal,
    load_saved,
    make_train_args,
    parse_iterations,
    parse_scores,
    write_validation_pairs,
)

TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1")


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def start_torchrun(*args):
    return start_command(*args, "--launcher", "pytorch", launcher=(*TORCHRUN, f"--master-port={find_free_port()}"))


@pytest.fixture(params=[1, 2], ids=["stage 1", "stage 2"])
def stage(request, weights):
    write_pairs()
    second = ["train:stage=2", f"path:pretrain_network_g={weights}", "train:unroll_steps=[1, 2, 3]"]
    return second if request.param == 2 else []


def test_a_killed_run_ends_bit_for_bit_as_an_uninterrupted_one(stage, fork_command):
    overrides = (
        *stage,
        "train:total_iter=120",
        "train:optim_g:type=Muon",
        "train:warmup_iter=10",
        "val:metrics:psnr:better=lower",
    )
    wait_for_exit(fork_command(*make_train_args(*overrides, "name=reference")))
    command = *make_train_args(*overrides, "datasets:train:num_worker_per_gpu=1"), "--auto_resume"
    for trigger, signal_number, status in (
        ("iter:       5,", signal.SIGKILL, -9),  # the state predates the first validation, which stays the best
        ("Saving models", signal.SIGKILL, -9),
        ("iter:      29,", signal.SIGINT, 130),
        ("iter:      57,", signal.SIGTERM, 143),
    ):
        process = fork_command(*command)
        wait_for_output(process, trigger)
        process.signal_group(signal_number)
        text = wait_for_exit(process, status)
        assert signal_number == signal.SIGKILL or ("Stopped and saved" in text and "Traceback" not in text)
    wait_for_exit(fork_command(*command))
    for file in ("training_states/120.state", "models/net_g_latest.pth", "models/net_g_best.pth"):
        assert_nested_equal(load_saved("run", file), load_saved("reference", file))


def test_auto_resume_names_the_states_that_it_skips(train):
    train()
    newest = Path("experiments/run/training_states/6.state")
    expected = load_saved()
    newest.write_bytes(newest.read_bytes()[:1000])
    text = train(flags=["--auto_resume"])
    assert "Skipped 6.state" in text and parse_iterations(text) == ["5", "6"]
    assert_nested_equal(load_saved(), expected)
    for state in newest.parent.iterdir():
        state.write_bytes(b"")
    assert "no training state" in train(flags=["--auto_resume"], status=1)


def test_a_finished_run_is_extended(train):
    train()
    text = train("train:total_iter=20", flags=["--auto_resume"])
    assert parse_iterations(text) == [str(number) for number in range(7, 21)]
    assert "past train:total_iter" in train(flags=["--auto_resume"], status=1)


def test_resuming_is_never_ambiguous(train):
    assert f"no training state in {Path.cwd()}" in train(flags=["--auto_resume"])
    named = "path:resume_state=experiments/run/training_states/4.state"
    assert "choose one" in train(named, flags=["--auto_resume"], status=1)
    assert parse_iterations(train(named, "name=branch")) == ["5", "6"]
    assert "'train:optim_g:type' is Muon" in train("train:optim_g:type=Muon", flags=["--auto_resume"], status=1)


def test_a_run_that_is_still_running_keeps_its_name(train, fork_command):
    process = fork_command(*make_train_args("train:total_iter=100000"))
    wait_for_output(process, "Start training")
    text = train(status=1)
    process.signal_group(signal.SIGTERM)
    wait_for_exit(process, 143)
    assert "still running" in text


def test_two_ranks_match_one_process_on_the_doubled_batch(stage, rcdm, fork_command):
    Path("spy.py").write_text(
        "import torch\nfrom rcdm_model.model import RCDMModel as Model\nsave = Model.save\n"
        "def spy(self, *args, **kwargs):\n"
        "    torch.save(self.net_g.module.state_dict(), f'rank{self.opt[\"rank\"]}.pth')\n"
        "    save(self, *args, **kwargs)\n"
        "Model.save = spy"
    )
    exact = *stage, "train:precision=fp32", "train:optim_g:eps=1e-3"
    single = rcdm(*make_train_args(*exact, "name=single", "datasets:train:batch_size_per_gpu=8"))
    worker_count = 1 if stage else 0  # a rank spawns its workers, which takes seconds
    args = make_train_args(*exact, f"datasets:train:num_worker_per_gpu={worker_count}", "train:accumulation=2")
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_port())}
    ranks = [fork_command(*args, "--plugin", "spy", "--launcher", "pytorch", env=job | {"RANK": n}) for n in "01"]
    distributed, _ = map(wait_for_exit, ranks)
    assert_nested_equal(*(torch.load(f"rank{rank}.pth") for rank in (0, 1)))
    assert_nested_equal(load_saved()["params"], load_saved("single")["params"], 1e-6)
    one, two = (parse_scores(text)[-1] for text in (single, distributed))
    assert one == pytest.approx(two, abs=1e-3)


def test_slurm_ranks_end_when_one_dies_and_the_run_resumes(train, monkeypatch, fork_command):
    Path("scontrol").write_text("#!/bin/sh\necho 127.0.0.1\n")
    Path("scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    command = *make_train_args("train:total_iter=100000", f"dist_params:port={find_free_port()}"), "--launcher", "slurm"
    job = {"SLURM_NTASKS": "2", "SLURM_NODELIST": "here"}
    first, second = (fork_command(*command, env=job | {"SLURM_PROCID": str(rank)}) for rank in (0, 1))
    wait_for_output(first, "iter:       6,")
    second.signal_group(signal.SIGKILL)
    wait_for_exit(second, -9)
    first.communicate(timeout=60)
    assert first.returncode != 0
    last_iteration = max(int(state.stem) for state in Path("experiments/run/training_states").glob("*.state"))
    text = wait_for_exit(start_torchrun(*make_train_args(f"train:total_iter={last_iteration + 2}"), "--auto_resume"))
    assert parse_iterations(text) == [str(last_iteration + 1), str(last_iteration + 2)]


def test_a_launcher_must_match_the_command(train, monkeypatch):
    assert "torchrun" in train(flags=["--launcher", "pytorch"], status=1)
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "--launcher pytorch" in train(status=1)


def test_changed_options_take_effect_on_resuming(train):
    train()
    optimizer = "train:optim_g={type: Adam, lr: 5e-3, eps: 1e-4, weight_decay: 0.1, betas: [0.5, 0.6]}"
    schedule = "train:scheduler={type: MultiStepLR, milestones: [2, 7], gamma: 0.5}"
    text = train(optimizer, schedule, "train:total_iter=8", "network_g:steps=5", flags=["--auto_resume"])
    assert re.findall(r"lr:\(([^,]+)", text) == ["2.500e-03", "1.250e-03"]
    state = load_saved(file="training_states/8.state")
    (group,) = state["optimizers"][0]["param_groups"]
    assert (group["eps"], group["weight_decay"], group["betas"], state["config"]["steps"]) == (1e-4, 0.1, (0.5, 0.6), 5)
    assert state["optimizers"][0]["state"][0]["step"] == 8


def test_changed_options_that_cannot_take_effect_are_named(train, weights):
    train()
    for name, value in (("train:stage", 2), ("path:pretrain_network_g", weights), ("network_g:widths", [8, 24])):
        assert name.removesuffix(":widths") in train(f"{name}={value}", flags=["--auto_resume"], status=1)


def test_the_best_score_is_reset_under_another_metric(train):
    train()
    text = train("val:metrics:psnr:better=lower", "train:total_iter=8", flags=["--auto_resume"])
    assert re.findall(r"@ (\d+) iter", text) == ["6", "6"]


@pytest.mark.parametrize("options", [TRAIN_OPTIONS, STOCK_OPTIONS], ids=["ours", "SRModel"])
def test_an_unset_seed_is_drawn_logged_and_kept(rcdm, options):
    write_pairs()
    write_validation_pairs()
    Path("a.yml").write_text(options)
    command = "train", "-opt", "a.yml", "--force_yml", "manual_seed=~"
    resumed = "train:total_iter=8", "train:optim_g:lr=0.5", "train:warmup_iter=1000", "--auto_resume"
    texts = [rcdm(*command, *extra) for extra in (["name=other"], [], resumed)]
    other, first, again = (re.search(r"with seed (\d+)", text)[1] for text in texts)
    assert other != first == again
    assert "iter:       8, lr:(4.000e-03" in texts[2]
