"""Options that change how a step is computed and fed: accumulation, checkpointing, compilation and replay."""

import re

import pytest
import torch

from rcdm_arch import backbones
from rcdm_model.data.replay import ReplayBuffer
from rcdm_model.options import schema
from tests.support.training import assert_nested_equal, load_saved

RESUMED = "name=resumed", "path:resume_state=experiments/run/training_states/4.state"


class Small(torch.nn.Module):
    def __init__(self, normalize=False):
        super().__init__()
        self.norm = torch.nn.BatchNorm2d(3) if normalize else torch.nn.Identity()
        self.convolution = torch.nn.Conv2d(3, 3, 3, padding=1)

    def forward(self, x, t):
        return self.convolution(self.norm(x)).tanh()


@pytest.fixture(autouse=True)
def _register_backbone(monkeypatch):
    monkeypatch.setattr(backbones, "REGISTRIES", [*backbones.REGISTRIES, [("Small", Small)]])


def parse_losses(text):
    return [float(value) for value in re.findall(r"l_pix: (\S+)", text)]


@pytest.mark.parametrize(("batch_size", "accumulation"), [(5, 2), (1, 2), (4, 3)])
def test_an_uneven_split_gives_the_same_result(train, batch_size, accumulation):
    batch = f"datasets:train:batch_size_per_gpu={batch_size}"
    expected = parse_losses(train(batch, "train:precision=fp32"))
    actual = parse_losses(train(batch, "train:precision=fp32", f"train:accumulation={accumulation}", "name=split"))
    assert actual == pytest.approx(expected, rel=1e-3)


def test_batch_norm_is_unchanged_by_checkpointing_and_rejects_accumulation(train):
    network = "network_g={type: RCDM, backbone: {type: Small, normalize: true}}"
    train(network)
    train(network, "name=recomputed", "train:activation_checkpointing=true")
    assert_nested_equal(load_saved("recomputed")["params"], load_saved()["params"])
    assert load_saved()["params"]["backbone.norm.num_batches_tracked"] == 6
    assert "BatchNorm backbone.norm" in train(network, "name=split", "train:accumulation=2", status=1)


def test_a_compiled_run_has_the_losses_of_an_eager_one_and_resumes(train):
    overrides = "network_g={type: RCDM, backbone: {type: Small}}", "train:precision=fp32"
    expected = parse_losses(train(*overrides, "name=eager"))
    graph_count = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    assert parse_losses(train(*overrides, "train:compile=true")) == pytest.approx(expected, rel=1e-3)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == graph_count + 1  # none for validation
    assert load_saved()["params"].keys() == load_saved("eager")["params"].keys()
    train(*overrides, "train:compile=true", *RESUMED)
    assert_nested_equal(load_saved("resumed")["params"], load_saved()["params"])


def test_replay_draws_each_pair_about_reuse_times_from_a_sliding_window():
    buffer = ReplayBuffer(schema.Replay(reuse=4, capacity=40), 8, range(300), 0, torch.device("cpu"))
    chunks = ({"lq": torch.arange(2.0) + 2 * index} for index in buffer.chunk_indices)
    batches = torch.stack([batch["lq"] for batch in buffer.iter_batches(chunks.__next__)])
    offsets = batches - 2 * torch.arange(300)[:, None]
    assert (offsets.min(), offsets.max()) == (0, 39) and all(len(batch.unique()) == 8 for batch in batches)
    assert batches.long().flatten().bincount()[40:600].float().mean() == pytest.approx(4, abs=0.1)


def test_a_run_with_replay_resumes_exactly(train):
    replay = "datasets:train:replay={reuse: 2, capacity: 10}"
    train(replay)
    train(replay, *RESUMED, "datasets:train:num_worker_per_gpu=1")
    assert_nested_equal(load_saved("resumed")["params"], load_saved()["params"])
    assert "must divide batch_size_per_gpu=4" in train("datasets:train:replay:reuse=3", status=1)
