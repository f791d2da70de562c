"""Adam, AdamW and Muon, with a separate learning rate for the timestep predictor."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rcdm_arch.devices import has_fast_bf16
from rcdm_model.options import schema


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Returns (n, rows, columns) `matrices` with singular values near 1, after five Newton–Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    x = matrices.to(torch.bfloat16 if has_fast_bf16(matrices.device) else torch.float32)
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(Optimizer):
    """Orthogonalized Nesterov momentum (Jordan et al., 2024), scaled to match AdamW's learning rates.

    `torch.optim.Muon` rejects convolution kernels, and always computes in bf16, which is ten times slower on most CPUs.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.95) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights_by_shape = defaultdict(list)  # each shape is one batch, which saves kernel launches
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                weights_by_shape[weight.shape].append(weight)
                if not self.state[weight]:
                    self.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
            for weights in weights_by_shape.values():
                self._update_weights(weights, group["lr"], group["weight_decay"], group["momentum"])

    def _update_weights(self, weights: list[Any], lr: float, weight_decay: float, momentum: float) -> None:
        """Takes one step on `weights`, which have the same shape."""
        buffers = [self.state[weight]["momentum_buffer"] for weight in weights]
        gradients = [weight.grad for weight in weights]
        torch._foreach_lerp_(buffers, gradients, 1 - momentum)
        lookaheads = torch._foreach_lerp(gradients, buffers, momentum)
        stacked = torch.stack([lookahead.movedim(1, -1) for lookahead in lookaheads])  # kernels are channels-last
        updates = orthogonalize_matrices(stacked.flatten(2)).to(stacked.dtype)
        step_size = 0.2 * max(updates.shape[1:]) ** 0.5 * lr
        torch._foreach_mul_(weights, 1 - lr * weight_decay)
        torch._foreach_add_(weights, updates.reshape(stacked.shape).movedim(-1, 2).unbind(), alpha=-step_size)


def _is_hidden_matrix(name: str, weight: Tensor) -> bool:
    """Returns whether `weight` is a matrix or a kernel outside the time layers and the output layer."""
    return weight.ndim > 1 and 1 < len(weight) < weight.numel() and "time" not in name and "head" not in name


def build_optimizers(network: nn.Module, settings: schema.Optimizer, times_lr: float) -> list[Optimizer]:
    """Builds the optimizers of the trainable parameters of `network`.

    Args:
        network: Any module.
        settings: `train:optim_g`.
        times_lr: The learning rate of `network.time_predictor`.

    Returns:
        Adam or AdamW. For the type `Muon`, AdamW and then Muon, which takes the hidden matrices.
    """
    trainable = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    predictor_weights = [trainable.pop(name) for name in list(trainable) if name.startswith("time_predictor.")]
    hidden_names = [name for name, weight in trainable.items() if _is_hidden_matrix(name, weight)]
    optimizers: list[Optimizer] = []
    if settings.type == "Muon" and hidden_names:
        optimizers.append(Muon([trainable.pop(name) for name in hidden_names], settings.lr, settings.weight_decay))
    groups: list[dict[str, Any]] = [{"params": list(trainable.values())}]
    if predictor_weights:
        groups.append({"params": predictor_weights, "lr": times_lr, "weight_decay": 0})
    arguments: dict[str, Any] = {"lr": settings.lr, "eps": settings.eps, "weight_decay": settings.weight_decay}
    if settings.betas is not None:
        arguments["betas"] = settings.betas
    adam = torch.optim.Adam if settings.type == "Adam" else torch.optim.AdamW
    return [adam(groups, **arguments, fused=True), *optimizers]
