"""Random sampling for a batch in which every image has its own generator."""

import math
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor


def sample_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Returns one log-uniform sample from [`low`, `high`)."""
    return float(low * (high / low) ** rng.random())


class BatchRNG:
    """One generator for each of b images, so that an image depends on its seed and not on its batch."""

    def __init__(self, generators: Sequence[np.random.Generator]) -> None:
        self.generators = generators

    def __len__(self) -> int:
        return len(self.generators)

    def __iter__(self) -> Iterator[np.random.Generator]:
        return iter(self.generators)

    def __getitem__(self, indices: Sequence[int]) -> "BatchRNG":
        return BatchRNG([self.generators[index] for index in indices])

    def uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        """Returns (b, channels, 1, 1) uniform samples from [`low`, `high`)."""
        values = [low + (high - low) * rng.random() for rng in self for _ in range(channels)]
        return torch.from_numpy(np.array(values, np.float32).reshape(-1, channels, 1, 1))

    def uniform_or_zero(self, probability: float, low: float, high: float, channels: int = 1) -> Tensor:
        """Returns `uniform(low, high, channels)` for an image with `probability`, and otherwise 0."""
        return self.random_mask(probability, self.uniform(low, high, channels))

    def log_uniform(self, low: float, high: float) -> Tensor:
        """Returns (b, 1, 1, 1) log-uniform samples from [`low`, `high`)."""
        return self.uniform(math.log(low), math.log(high)).exp()

    def bernoulli(self, probability: float | Tensor) -> Tensor:
        """Returns (b, 1, 1, 1) booleans that are true with `probability`."""
        return self.uniform(0, 1) < probability

    def normal(self, *shape: int) -> Tensor:
        """Returns (b, *shape) standard normal samples."""
        samples, generator = torch.empty(len(self), *shape), torch.Generator()  # three times as fast as NumPy's
        for sample, rng in zip(samples, self, strict=True):
            sample.normal_(generator=generator.manual_seed(int(rng.integers(2**63))))
        return samples

    def random_mask(self, probability: float, values: Tensor) -> Tensor:
        """Keeps each image's entry of (b, c, h, w) `values` with `probability`, and otherwise returns 0 for it."""
        return torch.where(self.bernoulli(probability), values, 0)

    def random_choice(self, branches: Sequence[tuple[float, Callable[["BatchRNG", list[int]], Tensor]]]) -> Tensor:
        """Assigns each image to one of the (weight, function) `branches`, and returns the (b, ...) results.

        A function is called once, with the generators and the indices of its n images, and returns (n, ...).
        """
        cumulative_weights = list(accumulate(weight for weight, _ in branches))
        choices = [bisect(cumulative_weights, rng.random() * cumulative_weights[-1]) for rng in self]
        results: dict[int, Tensor] = {}
        for branch in set(choices):
            indices = [index for index, choice in enumerate(choices) if choice == branch]
            results.update(zip(indices, branches[branch][1](self[indices], indices), strict=True))
        return torch.stack([results[index] for index in range(len(self))])

    def map_random_choice(
        self, branches: Sequence[tuple[float, Callable[..., Tensor]]], items: Sequence[Any], *arguments: Any
    ) -> Tensor:
        """Like `random_choice`, for functions that take their subset of b `items`, `arguments`, and a `BatchRNG`."""

        def call_branch(function: Callable[..., Tensor], selected_rng: BatchRNG, indices: list[int]) -> Tensor:
            return function([items[index] for index in indices], *arguments, selected_rng)

        return self.random_choice([(weight, partial(call_branch, function)) for weight, function in branches])

    def select_indices(self, probability: float) -> list[int]:
        """Returns the index of each image with `probability`."""
        return [index for index, rng in enumerate(self) if rng.random() < probability]

    def random_apply(
        self, probability: float, transform: Callable[[Tensor, "BatchRNG"], Tensor], images: Tensor
    ) -> Tensor:
        """Applies `transform` in place to each of the (b, ...) `images` with `probability`, and returns `images`."""
        if indices := self.select_indices(probability):
            results = transform(torch.stack([images[index] for index in indices]), self[indices])
            for index, result in zip(indices, results, strict=True):
                images[index] = result
        return images
