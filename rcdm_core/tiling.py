"""Runs a network over an image of any size, in overlapping tiles that are blended linearly.

Images are (b, c, h, w) NumPy arrays or torch tensors: only slicing and arithmetic are applied to them.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, TypeVar

Image = TypeVar("Image", bound=Any)
Region = tuple[slice, slice]  # rows and columns

OVERLAP = 64
MIN_TILE_SIZE = 128
_BLEND_WIDTH = 24  # centered in the overlap; pixels nearer to a tile's edge lack context, and get no weight
_ALIGNMENT = 16  # of tile origins, to match JPEG's blocks and the U-Net's stride


def split_axis(length: int, tile_size: int) -> list[slice]:
    """Returns the fewest near-equal slices of at most `tile_size` that cover `length` and overlap by `OVERLAP`."""
    last_overlap_start = length - OVERLAP
    if length <= tile_size:
        return [slice(0, length)]
    tile_count = math.ceil(last_overlap_start / ((tile_size - OVERLAP) // _ALIGNMENT * _ALIGNMENT))
    unit_count = math.ceil(last_overlap_start / _ALIGNMENT)
    starts = [index * unit_count // tile_count * _ALIGNMENT for index in range(tile_count)]
    return [slice(start, end + OVERLAP) for start, end in zip(starts, [*starts[1:], last_overlap_start], strict=True)]


def compute_tiles(height: int, width: int, tile_size: int) -> list[Region]:
    """Returns the regions of at most `tile_size` squared that cover `height` × `width`, in row-major order."""
    return list(product(split_axis(height, tile_size), split_axis(width, tile_size)))


def _blend_overlap(tile: Any, neighbor: Any) -> None:
    """Blends the first `OVERLAP` rows of `tile` in place with `neighbor`, the same rows of the adjacent tile."""
    start = (OVERLAP - _BLEND_WIDTH) // 2
    tile[..., :start, :] = neighbor[..., :start, :]
    for row in range(start, start + _BLEND_WIDTH):
        tile[..., row, :] += (neighbor[..., row, :] - tile[..., row, :]) * (1 - (row - start + 0.5) / _BLEND_WIDTH)


def stitch_tiles(regions: list[Region], results: Iterable[Image]) -> Iterator[tuple[Region, Image]]:
    """Blends the results of overlapping tiles.

    Args:
        regions: The result of `compute_tiles`.
        results: A float (b, c, h, w) image for each region. They are modified in place.

    Yields:
        Disjoint regions with their final (b, c, h, w) pixels. No later tile overlaps a yielded region, so the pixels
        may be written over the input image.
    """
    height, width = (span.stop for span in regions[-1])
    left_overlap: Any = None
    top_overlaps: dict[int, Any] = {}
    for (rows, columns), tile in zip(regions, results, strict=True):
        if columns.start:
            _blend_overlap(tile.mT, left_overlap.mT)
        if columns.stop < width:
            tile, left_overlap = tile[..., :-OVERLAP], tile[..., -OVERLAP:]
        if rows.start:
            _blend_overlap(tile, top_overlaps[columns.start])
        if rows.stop < height:
            top_overlaps[columns.start] = (
                tile[..., -OVERLAP:, :] * 1
            )  # copies an array or a tensor, so the tile can be freed
            tile = tile[..., :-OVERLAP, :]
        bottom, right = rows.start + tile.shape[2], columns.start + tile.shape[3]
        yield (slice(rows.start, bottom), slice(columns.start, right)), tile


def apply_tiled(network: Callable[[Image], Image], image: Image, tile_size: int) -> Image:
    """Applies a network to an image tile by tile.

    Args:
        network: Returns a new image with the shape of its argument.
        image: Float (b, c, h, w).
        tile_size: The maximum height and width of a tile.

    Returns:
        The blended (b, c, h, w) result.
    """
    regions, result = compute_tiles(image.shape[2], image.shape[3], tile_size), image * 0
    for region, tile in stitch_tiles(regions, (network(image[(..., *region)]) for region in regions)):
        result[(..., *region)] = tile
    return result
