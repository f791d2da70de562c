"""The training of PhotoNet's controls."""

import re

import pytest
import torch

from rcdm import pretrained
from rcdm_arch import checkpoint
from rcdm_model.losses import TextureLoss
from rcdm_model.models.controls import compute_masked_detail
from tests.support.training import SAMPLE_PHOTO_SPLIT, load_saved


def test_an_offset_masks_only_weak_detail_in_its_own_channels():
    weak, strong = (0.5 + sigma * torch.randn(1, 1, 48, 48).expand(1, 3, 48, 48) for sigma in (0.004, 0.1))

    def compute_masked_fraction(clean, *noise_level_offset):
        masked = compute_masked_detail(
            clean + 0.02 * torch.randn_like(clean), clean, torch.tensor([noise_level_offset])
        )
        return float(masked.std() / clean.std())

    assert compute_masked_fraction(weak, 0.0, 0.0) == 0 and compute_masked_fraction(weak, 0.0, 1.0) < 0.01
    assert compute_masked_fraction(strong, 1.0, 1.0) < 0.15 and compute_masked_fraction(weak, 1.0, 0.0) > 0.9


def test_the_texture_loss_prefers_different_noise_to_a_flat_image():
    target, other = (0.5 + 0.02 * torch.randn(1, 3, 48, 48) for _ in range(2))
    assert TextureLoss()(target, target) == 0
    assert TextureLoss()(other, target) < TextureLoss()(torch.full_like(target, 0.5), target) / 20


def make_recipe_args(batch_size, *overrides):
    train = ["dataroot_gt=~", "gt_size=16", f"batch_size_per_gpu={batch_size}"]
    options = [f"datasets:train:{option}" for option in train] + [*SAMPLE_PHOTO_SPLIT]
    options += ["datasets:val:length=1", "datasets:val:gt_size=16", f"path:pretrain_network_g={pretrained.WEIGHTS}"]
    return ["-opt", "shipped.yml", "--force_yml", *options, "train:warmup_iter=-1", "logger:print_freq=1", *overrides]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_pretrained_recipe_trains_every_weight(rcdm, precision):
    assert "l_percep" in rcdm("train", *make_recipe_args(32, "train:total_iter=2", f"train:precision={precision}"))
    before, after = checkpoint.load_network(pretrained.WEIGHTS).state_dict(), load_saved("shipped")["params"]
    assert not [name for name in before if name.startswith("backbone") and torch.equal(before[name], after[name])]


def test_every_batch_logs_the_same_terms(rcdm):
    """Ranks sum their logs as one tensor, and in a small batch often no pair takes several steps."""
    terms = re.findall(r"l_percep: (\S+)", rcdm("train", *make_recipe_args(2, "train:total_iter=12")))
    assert len(terms) == 12 and min(map(float, terms)) == 0 < max(map(float, terms))
