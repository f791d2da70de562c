"""Training data as one infinite sequence, in which a sample depends only on the seed and its global index.

A run can therefore resume at any iteration with the same samples, for any number of workers and ranks.
"""

import functools
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset, Sampler

from rcdm_core.errors import RCDMError, summarize_error


@functools.lru_cache(2)
def _get_permutation(length: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(length)


class InfiniteDataset(Dataset):
    """Repeats any BasicSR `dataset`, reshuffled each epoch, and seeds its augmentation by `seed` and global index.

    A dataset with a method `generate_pairs(indices, seed)` is asked for each batch at once, and never repeats.
    """

    def __init__(self, dataset: Any, seed: int) -> None:
        self.dataset, self.seed, self.opt = dataset, seed, getattr(dataset, "opt", {})
        self.is_generated = hasattr(dataset, "generate_pairs")

    def __getitem__(self, global_index: int) -> Any:
        epoch, offset = divmod(global_index, len(self.dataset))
        index = int(_get_permutation(len(self.dataset), self.seed, epoch)[offset])
        seed = int(np.random.SeedSequence([self.seed, global_index]).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        try:
            return self.dataset[index]
        except RCDMError:
            raise
        except Exception as error:
            name = self.dataset.paths[index] if hasattr(self.dataset, "paths") else f"at index {index}"
            raise RCDMError(f"cannot read the sample {name}: {summarize_error(error)}") from error

    def __getitems__(self, global_indices: Sequence[int]) -> Sequence[Any]:
        if self.is_generated:
            return list(self.dataset.generate_pairs(global_indices, self.seed))
        return [self[global_index] for global_index in global_indices]

    def get_epoch(self, global_index: int) -> int:
        """Returns the epoch that contains `global_index`."""
        return 0 if self.is_generated else global_index // len(self.dataset)


class DistributedIndexSampler(Sampler[int]):
    """The global indices that one `rank` trains on in `iterations`, which count from 0."""

    def __init__(self, iterations: range, batch_size: int, rank: int, world_size: int) -> None:
        self.iterations, self.batch_size, self.rank, self.world_size = iterations, batch_size, rank, world_size

    def __iter__(self) -> Iterator[int]:
        for iteration in self.iterations:
            start = (iteration * self.world_size + self.rank) * self.batch_size
            yield from range(start, start + self.batch_size)

    def __len__(self) -> int:
        return len(self.iterations) * self.batch_size
