"""Small networks and option files, and the outputs of a training run."""

import re
from pathlib import Path

import numpy as np
import torch

from rcdm_arch import NRTNet
from rcdm_model.degradations.rng import BatchRNG
from tests.support.images import make_noisy_pair, write_rgb

SMALL_NETWORK = {"widths": [8, 16], "blocks": [1, 1]}
LATEST_WEIGHTS = "experiments/run/models/net_g_latest.pth"
VALIDATION_ROOTS = "val/noisy", "val/clean"
TEST_ARGS = (
    *("test", "-opt", "test_sidd.yml", "--force_yml"),
    *("datasets:test:dataroot_lq=val/noisy", "datasets:test:dataroot_gt=val/clean"),
)
SAMPLE_PHOTO_SPLIT = "datasets:train:exclude=['*.jpg']", "datasets:val:exclude=['*.png']"  # for a simulator
TRAIN_OPTIONS = """
name: run
model_type: RCDMModel
manual_seed: 0
datasets:
  train: {dataroot_lq: noisy, dataroot_gt: clean, gt_size: 16, batch_size_per_gpu: 4}
  val: {dataroot_lq: val/noisy, dataroot_gt: val/clean}
network_g: {type: NRTNet, widths: [8, 16], blocks: [1, 1], steps: 2}
train:
  total_iter: 6
  optim_g: {type: Adam, lr: 1e-3}
val:
  val_freq: 4
  metrics:
    psnr: {type: rcdm_psnr}
logger: {print_freq: 1, save_checkpoint_freq: 4, use_tb_logger: false}
"""
STOCK_OPTIONS = """
name: stock
model_type: SRModel
scale: 1
a_key_of_some_plugin: 1
datasets:
  train:
    name: pairs
    type: PairedImageDataset
    dataroot_lq: noisy
    dataroot_gt: clean
    io_backend: {type: disk}
    gt_size: 16
    use_hflip: true
    use_rot: true
    batch_size_per_gpu: 4
    num_worker_per_gpu: 0
network_g: {type: RIDNet, in_channels: 3, mid_channels: 16, out_channels: 3, num_block: 1, img_range: 1}
train:
  total_iter: 5
  optim_g: {type: Adam, lr: 1e-4}
  scheduler: {type: CosineAnnealingRestartLR}
  pixel_opt: {type: L1Loss}
logger: {print_freq: 1, save_checkpoint_freq: 4, use_tb_logger: false}
"""


def make_random_network(**settings):
    torch.manual_seed(0)
    network = NRTNet(**SMALL_NETWORK, **settings)
    with torch.no_grad():
        for weight in network.parameters():
            weight.add_(0.05 * torch.randn_like(weight))
    return network


def make_batch_rng(count, first_seed=0):
    return BatchRNG([np.random.default_rng(first_seed + index) for index in range(count)])


def write_validation_pairs():
    """Writes six pairs to `VALIDATION_ROOTS`, with other scenes and noise than those of `write_pairs`."""
    for index in range(6):
        for directory, image in zip(VALIDATION_ROOTS, make_noisy_pair(32, 40, seed=100 + index), strict=True):
            write_rgb(f"{directory}/{index}.png", image)


def make_train_args(*overrides):
    """Writes `TRAIN_OPTIONS` and, unless it exists, their validation set. Returns the arguments of `rcdm`."""
    if not Path("val").exists():
        write_validation_pairs()
    Path("options.yml").write_text(TRAIN_OPTIONS)
    return ["train", "-opt", "options.yml", *(["--force_yml", *overrides] if overrides else [])]


def parse_iterations(text):
    """Returns the iteration numbers in the log `text`."""
    return re.findall(r"iter: +(\d+), lr", text)


def parse_scores(text, metric="psnr"):
    return [float(value) for value in re.findall(rf"# {metric}: ([\d.]+)", text)]


def load_saved(name="run", file="models/net_g_latest.pth"):
    return torch.load(Path("experiments", name, file), weights_only=True)


def assert_nested_equal(first, second, tolerance=0.0):
    """Compares nested dictionaries and lists of tensors and scalars."""
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        first, second = list(first.values()), [second[key] for key in first]
    if isinstance(first, list):
        for one, other in zip(first, second, strict=True):
            assert_nested_equal(one, other, tolerance)
    elif isinstance(first, torch.Tensor):
        torch.testing.assert_close(first, second, rtol=0, atol=tolerance)
    else:
        assert first == second
