"""The cases in which stock BasicSR fails silently."""

from pathlib import Path

import numpy as np
import pytest
import torch

from rcdm_model.data.infinite import InfiniteDataset
from rcdm_model.data.paired import RCDMPairedDataset
from rcdm_model.models.model import RCDMModel
from tests.support.datasets import write_pairs
from tests.support.images import make_noisy_pair, write_rgb
from tests.support.processes import wait_for_exit
from tests.support.training import (
    VALIDATION_ROOTS,
    assert_nested_equal,
    load_saved,
    make_train_args,
    parse_iterations,
    parse_scores,
    write_validation_pairs,
)

DATASET_OPTIONS = {"dataroot_lq": "noisy", "dataroot_gt": "clean", "phase": "train", "gt_size": 16}


@pytest.mark.parametrize("batch", [4, 16])
def test_a_run_does_exactly_total_iter(train, batch):
    text = train("train:total_iter=21", f"datasets:train:batch_size_per_gpu={batch}")
    assert parse_iterations(text) == [str(number) for number in range(1, 22)]
    assert load_saved(file="training_states/21.state")["optimizers"][0]["state"][0]["step"] == 21


def test_each_epoch_sees_every_pair_once_with_fresh_crops():
    write_pairs()
    dataset = InfiniteDataset(RCDMPairedDataset(DATASET_OPTIONS), seed=0)
    first, second = ({dataset[n]["lq_path"]: dataset[n]["lq"] for n in epoch} for epoch in (range(6), range(6, 12)))
    assert len(first) == len(second) == 6 and list(first) != list(second)
    assert not any(torch.equal(first[name], second[name]) for name in first)


def test_input_and_ground_truth_get_the_same_crop_at_16_bits():
    image = np.random.default_rng(0).integers(1, 2**16, (20, 30, 3), dtype=np.uint16)
    write_rgb("noisy/a.png", image)
    write_rgb("clean/a.tif", image - 1)
    dataset = InfiniteDataset(RCDMPairedDataset(DATASET_OPTIONS), seed=0)
    for sample in map(dataset.__getitem__, range(8)):
        assert ((sample["lq"] - sample["gt"]) * 65535).round().unique().tolist() == [1]


def truncate_file(path):
    Path(path).write_bytes(Path(path).read_bytes()[:-300])


def write_truncated_jpeg():
    Path("noisy/2.png").unlink()
    write_rgb("noisy/2.jpg", make_noisy_pair(32, 40)[0])
    truncate_file("noisy/2.jpg")


FAULTS = {
    "noisy/2.png: the file is truncated": lambda: truncate_file("noisy/2.png"),
    "noisy/2.jpg: the file is truncated": write_truncated_jpeg,
    "clean/2.png has no input": lambda: Path("noisy/2.png").unlink(),
    "noisy/2.png has no ground truth": lambda: Path("clean/2.png").unlink(),
    "clean/2.png is 64×48": lambda: write_rgb("clean/2.png", make_noisy_pair()[1]),
    "noisy/2.png is 8×8, smaller": lambda: [
        write_rgb(f"{directory}/2.png", make_noisy_pair(8, 8)[0]) for directory in ("noisy", "clean")
    ],
    "noisy holds no images": lambda: [file.unlink() for file in Path("noisy").iterdir()],
}


@pytest.mark.parametrize("message", FAULTS)
def test_invalid_data_is_named(train, message):
    FAULTS[message]()
    assert message in train("datasets:train:type=PairedImageDataset", status=1).splitlines()[-1]


def test_a_corrupt_image_does_not_hang_the_workers(fork_command):
    write_pairs()
    truncate_file("noisy/2.png")
    text = wait_for_exit(
        fork_command(*make_train_args("datasets:train:num_worker_per_gpu=2", "datasets:train:prefetch_mode=cpu")), 1
    )
    assert "Traceback" not in text and text.splitlines()[-1].startswith("error: cannot read noisy/2.png")


def test_one_lmdb_serves_training_and_validation(rcdm, fork_command):
    write_pairs()
    for directory in ("noisy", "clean"):
        Path(directory, "0.png").rename(Path(directory, "é 0.v2.png"))
    rcdm("prepare", "pairs", "noisy", "clean", "-o", "data", "--val", 0)
    roots = "dataroot_lq=data/train/input_crops.lmdb/", "dataroot_gt=data/train/gt_crops.lmdb/"
    overrides = [f"datasets:{key}:{root}" for key in ("train", "val") for root in roots]
    lines = Path("data/train/gt_crops.lmdb/meta_info.txt").read_text().splitlines()
    for key, split in (("train", lines[2:]), ("val", lines[:2])):
        Path(f"{key}.txt").write_text("\n".join(split))
        overrides.append(f"datasets:{key}:meta_info_file={key}.txt")
    assert "End of training" in wait_for_exit(
        fork_command(*make_train_args(*overrides, "datasets:train:num_worker_per_gpu=1"))
    )
    resumed = make_train_args(*overrides, "datasets:train:num_worker_per_gpu=1", "train:total_iter=9")
    assert "End of training" in wait_for_exit(
        fork_command(*resumed, "--auto_resume")
    )  # workers start after validation has opened it


@pytest.fixture
def inject_nan(monkeypatch):
    def patch_feed_data(iterations):
        feed = RCDMModel.feed_data

        def feed_nan(self, data):
            is_selected = len(data["lq"]) > 1 and self.iteration + 1 in iterations
            feed(self, data | {"gt": data["gt"] * np.nan} if is_selected else data)

        monkeypatch.setattr(RCDMModel, "feed_data", feed_nan)

    return patch_feed_data


def test_one_nonfinite_batch_is_skipped_and_logged(train, inject_nan):
    inject_nan({4})
    assert "Skipped iteration 4" in train()
    assert load_saved(file="training_states/6.state")["optimizers"][0]["state"][0]["step"] == 5


@pytest.mark.parametrize("total_iter", [8, 40])
def test_a_loss_that_stays_nonfinite_ends_the_run(train, inject_nan, total_iter):
    inject_nan(range(6, 100))
    assert "has not been finite" in train(f"train:total_iter={total_iter}", status=1)


def test_diverged_weights_are_never_saved(train):
    assert "diverged" in train("train:optim_g:lr=1e30", "logger:save_checkpoint_freq=1", status=1)
    assert not list(Path("experiments/run/models").iterdir())


def test_a_failed_save_is_an_error_and_keeps_the_last_checkpoint(train, fork_command):
    train()
    files = [*Path("experiments/run/models").iterdir(), *Path("experiments/run/training_states").iterdir()]
    before = [file.read_bytes() for file in files]
    process = fork_command(*make_train_args("train:total_iter=7"), "--auto_resume", max_file_size=30_000)
    assert "cannot write" in wait_for_exit(process, 1).splitlines()[-1]
    assert [file.read_bytes() for file in files] == before and not list(Path("experiments").rglob(".partial*"))


def test_a_name_in_use_never_overwrites_the_old_run(train):
    train()
    old = Path("experiments/run/models/net_g_latest.pth").read_bytes()
    assert "choose a new name" in train("path:pretrain_network_g=experiments/run/models/net_g_latest.pth", status=1)
    train("manual_seed=1")
    (archive,) = Path("experiments").glob("run_archived_*")
    assert (archive / "models/net_g_latest.pth").read_bytes() == old


def test_the_best_checkpoint_is_kept(train):
    train("val:metrics:psnr:better=lower", "train:total_iter=12")  # so the first validation is the best
    assert_nested_equal(load_saved(file="models/net_g_best.pth"), load_saved(file="models/net_g_4.pth"))
    assert not torch.equal(
        *(load_saved(file=f"models/net_g_{n}.pth")["params"]["backbone.head.bias"] for n in ("best", "latest"))
    )


@pytest.mark.parametrize("metric", ["{type: rcdm_psnr}", "{type: calculate_psnr, crop_border: 0}"])
def test_a_black_pair_leaves_the_mean_finite(train, metric):
    exact_network = "network_g={type: RCDM, backbone: {type: FastUNet, widths: [8], blocks: [1], additive: false}}"
    write_validation_pairs()
    for directory in VALIDATION_ROOTS:
        write_rgb(f"{directory}/5.png", np.zeros((32, 40, 3), np.uint8))
    first, last = parse_scores(train(exact_network, f"val:metrics:psnr={metric}"))
    assert (5 * 24 + 100) / 6 < first < last < 50


def test_adams_betas_are_torchs_unless_given(train):
    for name, given, betas in (("a", "~", (0.9, 0.999)), ("b", "[0.8, 0.9]", (0.8, 0.9))):
        train(f"name={name}", f"train:optim_g:betas={given}")
        assert load_saved(name, "training_states/6.state")["optimizers"][0]["param_groups"][0]["betas"] == betas


def test_fp32_is_never_tf32(train, rcdm):
    precisions = set()

    def record_precision(module, args):
        if isinstance(module, torch.nn.Conv2d) and args[0].shape[1] < 32:  # not on the sanity checks' larger image
            precisions.add(torch.backends.cudnn.conv.fp32_precision)

    with torch.nn.modules.module.register_module_forward_pre_hook(record_precision):
        train("train:precision=fp32", "network_g:widths=[8]", "network_g:blocks=[1]")
        rcdm("compare", "noisy", "clean", "experiments/run/models/net_g_latest.pth", "--no-lpips")
    assert precisions == {"ieee"} and torch.backends.cudnn.conv.fp32_precision == "tf32"
