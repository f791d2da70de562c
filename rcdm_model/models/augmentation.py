"""Progressive learning and mixup, with Restormer's option names. `pairs` is (2, b, c, h, w), input first."""

from bisect import bisect_left
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from rcdm_model.options import schema


def crop_progressively(
    pairs: Tensor, schedule: schema.ProgressiveSchedule, iteration: int, rng: np.random.Generator
) -> Tensor:
    """Returns `pairs` at the batch and crop size that `schedule` gives `iteration`. The last phase never ends."""
    if not schedule.iters:
        return pairs
    phase = bisect_left(list(accumulate(schedule.iters[:-1])), iteration)
    crop_size = schedule.gt_sizes[phase]
    batch_size = schedule.mini_batch_sizes[phase] if schedule.mini_batch_sizes else None
    top, left = (rng.integers(size - crop_size + 1) for size in pairs.shape[3:])
    return pairs[:, :batch_size, :, top : top + crop_size, left : left + crop_size]


def apply_mixup(pairs: Tensor, settings: schema.Mixup, rng: np.random.Generator) -> Tensor:
    """Returns each of `pairs` blended with the previous one, with one weight for input and ground truth."""
    if not settings.mixup or (settings.use_identity and rng.random() < 0.5):
        return pairs
    return torch.lerp(pairs, pairs.roll(1, 1), rng.beta(settings.mixup_beta, settings.mixup_beta))
