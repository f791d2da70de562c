"""The losses of the paper's two training stages. Images are (b, c, h, w)."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from rcdm_arch.path import DerivativeModel, compute_derivative, interpolate_path

Loss = TypeVar("Loss")
Distance = Callable[[Tensor, Tensor], Loss]  # of a prediction and its target; the paper uses the Charbonnier loss


def compute_stage1_loss(f: DerivativeModel, clean: Tensor, noisy: Tensor, t: Tensor, distance: Distance[Loss]) -> Loss:
    """Eq. 6, "prediction training": returns `distance`(f(x_t, t), x₁ − x₀), for `t` of shape (b,)."""
    return distance(f(interpolate_path(clean, noisy, t), t), compute_derivative(clean, noisy))


def compute_stage2_loss(
    x0_per_step: Tensor, clean: Tensor, distance: Distance[Tensor], step_weights: Sequence[float] = (1,)
) -> Tensor:
    """The paper's "fine training": returns the scalar `distance` between the sampler's output and x₀.

    Args:
        x0_per_step: (steps, b, c, h, w), from `predict_x0_per_step`. The last entry is the sampler's output.
        clean: x₀.
        distance: Returns a scalar.
        step_weights: Aligned with the end of `x0_per_step`. Earlier steps have weight 0.
    """
    weighted = zip(reversed(step_weights), reversed(x0_per_step.unbind()), strict=False)
    return torch.stack([weight * distance(prediction, clean) for weight, prediction in weighted]).sum()
