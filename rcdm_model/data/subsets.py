"""Small subsets of a dataset, for statistics and figures."""

from typing import Any

import numpy as np


def select_indices(dataset: Any, count: int) -> list[int]:
    """Returns up to `count` evenly spaced indices of `dataset`."""
    return np.unique(np.linspace(0, len(dataset) - 1, count, dtype=int)).tolist()


def subsample_dataset(dataset: Any, count: int) -> list[dict[str, Any]]:
    """Returns the samples at `select_indices`."""
    return [dataset[index] for index in select_indices(dataset, count)]
