"""Contexts in which a network runs without changing its state."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def use_eval_mode(network: nn.Module) -> Iterator[None]:
    """Puts `network` in eval mode and disables gradients, and restores both on exit."""
    was_training = network.training
    try:
        with torch.no_grad():
            network.eval()
            yield
    finally:
        network.train(was_training)


@contextmanager
def preserve_buffers(network: nn.Module) -> Iterator[None]:
    """Gives `network` copies of its buffers, such as BatchNorm's statistics, and restores the originals on exit."""
    originals = [(module, *entry) for module in network.modules() for entry in module.named_buffers(recurse=False)]
    try:
        for module, name, buffer in originals:
            setattr(module, name, buffer.clone())
        yield
    finally:
        for module, name, buffer in originals:
            setattr(module, name, buffer)
