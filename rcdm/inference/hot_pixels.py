"""Repairs extreme hot pixels before the network, which removes faint ones but only blurs a bright pair."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rcdm_core.mosaic import Pattern, tile_pattern

_MIN_RATIO = 4  # a lens spreads more than a quarter of a point of light to some neighbor
_WINDOW = (5, 5)  # holds samples of the center's color in every pattern


def repair_hot_pixels(mosaic: NDArray[np.float32], pattern: Pattern, min_excess: float) -> None:
    """Replaces each sample that far exceeds all but one of its 24 neighbors by the median of those of its color.

    Args:
        mosaic: (h, w) linear samples, modified in place except for two pixels on each edge.
        pattern: The CFA, from the first pixel.
        min_excess: The level by which a hot pixel exceeds `_MIN_RATIO` times its neighbors.
    """
    thresholds = _MIN_RATIO * np.abs(mosaic) + np.float32(min_excess)
    horizontal = np.maximum(thresholds[2:-2, 1:-3], thresholds[2:-2, 3:-1])
    vertical = np.maximum(thresholds[1:-3, 2:-2], thresholds[3:-1, 2:-2])
    candidates = np.nonzero(mosaic[2:-2, 2:-2] > np.maximum(horizontal, vertical))
    if not len(candidates[0]):
        return
    # The largest threshold in a window is the candidate's own, and the next may be that of a second hot pixel.
    third_largest = np.partition(sliding_window_view(thresholds, _WINDOW)[candidates].reshape(-1, 25), -3)[:, -3]
    rows, columns = (indices[mosaic[2:-2, 2:-2][candidates] > third_largest] for indices in candidates)
    if not len(rows):
        return
    colors = sliding_window_view(tile_pattern(pattern, *mosaic.shape), _WINDOW)[rows, columns]
    windows = sliding_window_view(mosaic, _WINDOW)[rows, columns]
    same_color = np.ma.masked_array(windows, colors != colors[:, 2:3, 2:3])
    mosaic[rows + 2, columns + 2] = np.ma.median(same_color.reshape(-1, 25), axis=1)
