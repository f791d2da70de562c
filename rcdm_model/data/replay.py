"""A replay buffer, which lets a GPU train on more pairs a second than the loader's workers produce."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rcdm_model.options import schema

Batch = dict[str, Any]


class ReplayBuffer:
    """Draws batches from a window that slides over the loader's chunks, by one chunk in each iteration.

    At iteration i, from 0, the window holds the chunks from i on. So a batch depends only on the seed and the
    iteration, and a resumed run gets the same batches.

    Args:
        settings: A chunk has 1 / `reuse` of a batch, and the window about `capacity` pairs.
        batch_size: That of the batches that are drawn.
        iterations: Those that the run has left.
        seed: The run's.
        device: Holds the window.
    """

    def __init__(
        self, settings: schema.Replay, batch_size: int, iterations: range, seed: int, device: torch.device
    ) -> None:
        self.batch_size, self.seed, self.device = batch_size, seed, device
        self.chunk_size = batch_size // settings.reuse
        self.window_length = settings.capacity // self.chunk_size
        self.iterations = iterations
        self.chunk_indices = range(iterations.start, iterations.stop + self.window_length - 1)

    def iter_batches(self, load_chunk: Callable[[], Batch]) -> Iterator[Batch]:
        """Yields the (b, c, h, w) `lq` and any `gt` of each iteration. `load_chunk` returns each of `chunk_indices`."""
        capacity, windows = self.window_length * self.chunk_size, dict[str, Tensor]()
        for chunk_index in self.chunk_indices:
            chunk, start = load_chunk(), chunk_index % self.window_length * self.chunk_size
            for key in chunk.keys() & {"lq", "gt"}:
                if key not in windows:
                    windows[key] = torch.empty(capacity, *chunk[key].shape[1:], device=self.device)
                windows[key][start : start + self.chunk_size].copy_(chunk[key], non_blocking=True)
            if (iteration := chunk_index - self.window_length + 1) in self.iterations:
                indices = np.random.default_rng([self.seed, iteration, 2]).choice(capacity, self.batch_size, False)
                selected = torch.from_numpy(indices).to(self.device)
                yield {key: window[selected] for key, window in windows.items()}
