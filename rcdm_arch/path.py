"""The straight path from a clean image to its noisy observation, and the Euler sampler that integrates it backwards.

Images are (b, c, h, w). `clean` is the paper's x₀ and `noisy` its x₁.
"""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

# f(x_t, t), with t of shape (b,). It never receives x₁, from which it could compute v = (x₁ − x_t) / (1 − t).
DerivativeModel = Callable[[Tensor, Tensor], Tensor]


def compute_derivative(clean: Tensor, noisy: Tensor) -> Tensor:
    """Returns v = x₁ − x₀, which is constant along the path."""
    return noisy - clean


def interpolate_path(clean: Tensor, noisy: Tensor, t: Tensor) -> Tensor:
    """Eq. 1 to 3: returns x_t = x₀ + t (x₁ − x₀), for `t` of shape (b,)."""
    return clean + t.view(-1, 1, 1, 1) * compute_derivative(clean, noisy)


def take_euler_step(x: Tensor, v: Tensor, step_size: Tensor) -> Tensor:
    """Eq. 5: returns x_{t−Δ} = x_t − Δ v, for `v` = f(x_t, t) and a `step_size` Δ of shape (b,)."""
    return x - step_size.view(-1, 1, 1, 1) * v


def run_sampler(f: DerivativeModel, noisy: Tensor, timesteps: Tensor) -> Tensor:
    """Integrates `f` from `noisy` over (b, steps + 1) decreasing `timesteps`, and returns x at the last one.

    A step of size 0 in the whole batch does not call `f`, unless `timesteps` needs its gradient.
    """
    x = noisy
    for t, next_t in pairwise(timesteps.unbind(1)):
        if torch.compiler.is_exporting() or timesteps.requires_grad or (t > next_t).any():
            x = take_euler_step(x, f(x, t), t - next_t)
    return x


def predict_x0_per_step(f: DerivativeModel, noisy: Tensor, timesteps: Tensor) -> Tensor:
    """Follows the trajectory of `run_sampler`, and returns x_t − t f(x_t, t) of each step as (steps, b, c, h, w)."""
    x, predictions = noisy, []
    for t, next_t in pairwise(timesteps.unbind(1)):
        v = f(x, t)
        predictions.append(take_euler_step(x, v, t))
        x = take_euler_step(x, v, t - next_t)
    return torch.stack(predictions)
