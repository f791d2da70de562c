"""Finds the level at which a sensor really clips. Many clip below their stated white level."""

import numpy as np
from numpy.typing import NDArray

from rcdm_core.mosaic import Pattern

_BIN_COUNT = 256  # between the black level and the stated white level
_LOWEST_BIN = 166  # no known camera clips below 65% of its stated range
_MIN_PEAK_COUNT, _MIN_PEAK_FRACTION = 24, 2e-5
_MIN_PEAK_CONTRAST = 8  # of the peak against the bins below it
_MAX_OUTLIER_FRACTION = 0.02  # of the peak; hot pixels can exceed the clipping level


def _compute_histograms(samples: NDArray[np.uint16], pattern: Pattern | None, lowest: int) -> NDArray[np.int64]:
    """Returns (channels, 65536) counts of the (h, w, c) `samples` from the level `lowest` up."""
    histograms = np.zeros((samples.shape[2] if pattern is None else 3, 2**16), np.int64)
    period = np.zeros((1, 1), int) if pattern is None else pattern
    for (row, column), color in np.ndenumerate(period):
        for channel in range(samples.shape[2]):
            plane = samples[row :: period.shape[0], column :: period.shape[1], channel]
            histograms[color + channel] += np.bincount(plane[plane >= lowest], minlength=2**16)
    return histograms


def _find_peak(histogram: NDArray[np.int64], start: int, bin_width: int, min_count: float) -> tuple[int, bool] | None:
    """Returns the lower edge of a peak that ends `histogram` above `start`, and whether any samples lead up to it."""
    counts_from = np.cumsum(histogram[::-1])[::-1]
    (populated,) = np.nonzero(counts_from >= max(min_count, counts_from[start] / 100))
    if not len(populated) or (top := int(populated[-1])) < start:
        return None
    bottom = top - 3 * bin_width
    peak = histogram[bottom : top + bin_width]
    count_below = histogram[bottom - 4 * bin_width : bottom].sum()
    outlier_count = histogram[top + bin_width :].sum()
    if peak.sum() < _MIN_PEAK_CONTRAST * count_below or outlier_count > _MAX_OUTLIER_FRACTION * peak.sum():
        return None
    lower_quartile, median = np.searchsorted(np.cumsum(peak), peak.sum() * np.array([0.25, 0.5]))
    return bottom + int(median - 4 * (median - lower_quartile)), bool(count_below)


def find_clipping_level(samples: NDArray, pattern: Pattern | None, black_level: float, white_level: float) -> float:
    """Looks for a narrow peak at the top of each channel's histogram.

    Args:
        samples: (h, w, c) as stored.
        pattern: The CFA of a mosaic.
        black_level: The stated one.
        white_level: The stated one.

    Returns:
        The lowest level at which a channel clips, or `white_level` if none clips below it.
    """
    bin_width = max(1, round((white_level - black_level) / _BIN_COUNT))
    start = round(black_level + (white_level - black_level) * _LOWEST_BIN / _BIN_COUNT)
    if samples.dtype != np.uint16 or start < 8 * bin_width or samples.max() < start:
        return white_level
    min_count = max(_MIN_PEAK_COUNT, _MIN_PEAK_FRACTION * samples.size)
    histograms = _compute_histograms(samples, pattern, start - 8 * bin_width)
    peaks = [peak for histogram in histograms if (peak := _find_peak(histogram, start, bin_width, min_count))]
    levels = [level for level, _ in peaks]
    # A flat patch of a synthetic frame is a peak too, but no samples lead up to it, and its channels differ.
    is_shared = len(levels) == len(histograms) > 1 and max(levels) - min(levels) <= bin_width
    return min([white_level, *(level for level, has_approach in peaks if has_approach or is_shared)])
