"""Replaces the pixels under an alpha of 0, whose values are arbitrary, with a mirror image of the visible ones."""

import numpy as np
from numpy.typing import NDArray

from rcdm_core.arrays import Array, get_namespace, to_numpy

Mask = NDArray[np.bool_]  # (h, w)
_NO_VISIBLE_PIXEL = np.iinfo(np.int32).max  # as a distance


def find_visible_pixels(alpha: Array) -> Mask | None:
    """Returns where (h, w) `alpha` is not 0, or None if that is everywhere, or nowhere as in an unused channel."""
    is_visible = to_numpy(alpha != 0)
    return is_visible if is_visible.any() and not is_visible.all() else None


def _mirror_from_above(is_visible: Mask, indices: NDArray) -> tuple[NDArray, NDArray]:
    """Returns each pixel's distance to the nearest visible one above, and `indices` at its mirror image.

    All are (h, w). The mirror image is folded back and forth within that column's run of visible pixels.
    """
    rows = np.arange(len(is_visible), dtype=np.int32)[:, None]
    run_end = np.maximum.accumulate(np.where(is_visible, rows, -1))
    run_length = rows - np.maximum.accumulate(np.where(is_visible, -1, rows))
    length = np.take_along_axis(run_length, run_end, 0).clip(min=1)
    phase = (rows - run_end - 1) % (2 * length)
    source = np.where(is_visible, rows, run_end - np.minimum(phase, 2 * length - 1 - phase))
    distance = np.where(run_end < 0, _NO_VISIBLE_PIXEL, rows - run_end)
    return distance, np.take_along_axis(indices, source.clip(min=0), 0)


def fill_hidden_pixels(image: Array, is_visible: Mask) -> Array:
    """Returns (c, h, w) `image` with every hidden pixel mirrored across the nearest edge in its row or column."""
    indices = np.arange(is_visible.size, dtype=np.int32).reshape(is_visible.shape)
    while is_visible.any() and not is_visible.all():  # twice, if a pixel's row and column are both hidden
        candidates = [
            [
                np.rot90(part, -turns)
                for part in _mirror_from_above(np.rot90(is_visible, turns), np.rot90(indices, turns))
            ]
            for turns in range(4)
        ]
        distances, sources = np.stack(candidates, 1)
        indices = np.take_along_axis(sources, distances.argmin(0)[None], 0)[0]
        is_visible = distances.min(0) < _NO_VISIBLE_PIXEL
    return image.reshape(len(image), -1)[:, get_namespace(image).asarray(indices, device=image.device)]
