"""Tiled inference."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from rcdm_core import tiling


@given(st.integers(1, 700), st.integers(1, 700), st.integers(tiling.MIN_TILE_SIZE, 400))
def test_tiles_cover_the_image_with_weights_that_sum_to_one(height, width, tile_size):
    def double_values(tile):
        assert max(tile.shape[2:]) <= tile_size
        return 2 * tile

    tensor = torch.rand(1, 1, height, width)
    for image in (tensor, tensor.numpy()):
        torch.testing.assert_close(tiling.apply_tiled(double_values, image, tile_size), 2 * image)


def test_tiles_with_different_levels_blend_without_a_seam():
    levels = iter(torch.rand(100))
    result = tiling.apply_tiled(lambda tile: torch.full_like(tile, next(levels)), torch.zeros(1, 1, 400, 500), 128)
    assert max(result.diff(dim=2).abs().max(), result.diff(dim=3).abs().max()) < 0.05
