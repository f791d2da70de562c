"""Images for judging settings visually: a side-by-side comparison, and a contact sheet of crops."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rcdm_core.pixels import to_float32
from rcdm_core.tiling import Region
from rcdm_io import Image
from rcdm_io.image import convert_dtype
from rcdm_io.orientation import apply_orientation

_COMPARISON_SIZE = 1600
_CROP_SIZE = 256
_CROP_MARGIN = 16  # context that is denoised with a crop, and then removed
_MAX_CROPS_PER_AXIS = 24
_BLOCKS_PER_AXIS, _BLOCK_SIZE = 4, 16  # a candidate crop is scored on a grid of small blocks
_COLUMN_GAP, _LABEL_HEIGHT = 4, 22
_BACKGROUND_LEVEL, _TEXT_LEVEL = 24, 160  # low, because an HDR sheet displays white at peak luminance

RegionRenderer = Callable[[Region], NDArray]  # returns the (h, w, 1 or 3) display values of a region
GridReader = Callable[[NDArray, NDArray], NDArray]  # returns the (h, w, c) values at h row and w column indices


class Crop(NamedTuple):
    category: str
    region: Region
    padded_region: Region  # with the context that is denoised too


def get_center_region(pixels: NDArray) -> Region:
    """Returns the region of (h, w, c) `pixels` that a comparison shows."""
    starts = [max(0, size - _COMPARISON_SIZE) // 2 for size in pixels.shape[:2]]
    rows, columns = (
        slice(start, min(start + _COMPARISON_SIZE, size)) for start, size in zip(starts, pixels.shape, strict=False)
    )
    return rows, columns


def crop_center(image: Image) -> Image:
    """Returns a copy of the region of the first page of `image` that a comparison shows."""
    return replace(image, pixels=image.pixels[get_center_region(image.pixels)].copy(), next_pages=())


def join_side_by_side(before: Image, after: Image, orientation: int) -> Image:
    """Returns `before` to the left of `after`, each with the EXIF `orientation` applied."""
    return replace(after, pixels=np.hstack([apply_orientation(image.pixels, orientation) for image in (before, after)]))


def render_sheet(
    crops: Sequence[Crop], orientation: int, render_original: RegionRenderer, columns: Mapping[str, RegionRenderer]
) -> Image:
    """Renders crops of an image at 100%.

    Args:
        crops: The result of `select_crops`.
        orientation: The EXIF orientation to apply to each crop.
        render_original: Renders the first column.
        columns: Render the other columns, keyed by label.

    Returns:
        An 8-bit image with one row for each crop.
    """
    rows = []
    for category, region, padded in crops:
        inner = tuple(
            slice(span.start - outer.start, span.stop - outer.start) for span, outer in zip(region, padded, strict=True)
        )
        renderers = {f"original: a {category} region": render_original, **columns}
        rows.append(
            {
                label: apply_orientation(convert_dtype(render(padded)[inner], np.uint8), orientation)
                for label, render in renderers.items()
            }
        )
    return _draw_grid(rows)


def _draw_grid(rows: Sequence[Mapping[str, NDArray]]) -> Image:
    """Draws rows of (h, w, 1 or 3) uint8 crops, each under its label."""
    from PIL import Image as PillowImage
    from PIL import ImageDraw, ImageFont

    crop_height, _, color_count = next(iter(rows[0].values())).shape
    cell_width, cell_height = _CROP_SIZE + _COLUMN_GAP, crop_height + _LABEL_HEIGHT
    size, mode = (cell_width * len(rows[0]) - _COLUMN_GAP, cell_height * len(rows)), "RGB" if color_count == 3 else "L"
    sheet = PillowImage.new(mode, size, (_BACKGROUND_LEVEL,) * color_count)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for row_index, row in enumerate(rows):
        for column_index, (label, crop) in enumerate(row.items()):
            left, top = column_index * cell_width, row_index * cell_height
            draw.text((left + _COLUMN_GAP, top + 3), label, (_TEXT_LEVEL,) * color_count, font)
            sheet.paste(PillowImage.fromarray(crop if mode == "RGB" else crop[..., 0]), (left, top + _LABEL_HEIGHT))
    return Image.from_pixels(np.atleast_3d(np.asarray(sheet)))


def select_crops(image: Image, read_grid: GridReader) -> list[Crop]:
    """Returns the two noisiest and the two most detailed crops of `image`, judged on the values of `read_grid`.

    Noise is uniform across the blocks of a crop, and detail is not.
    """
    row_spans, column_spans = map(_get_candidate_spans, image.pixels.shape[:2])
    regions = [(rows, columns) for rows in row_spans for columns in column_spans]
    energy = _compute_laplacian_energy(read_grid(_get_block_indices(row_spans), _get_block_indices(column_spans)))
    noise_floor, mean = np.quantile(energy, 0.2, axis=1), energy.mean(axis=1)
    rankings = [("noisy", 2 * noise_floor - mean), ("detailed", mean - noise_floor)] * 2
    remaining, selected = set(range(len(regions))), []
    for category, scores in rankings[: len(regions)]:
        remaining.remove(best_index := max(remaining, key=scores.__getitem__))
        rows, columns = (
            slice(max(0, span.start - _CROP_MARGIN), min(span.stop + _CROP_MARGIN, size))
            for span, size in zip(regions[best_index], image.pixels.shape, strict=False)
        )
        selected.append(Crop(category, regions[best_index], (rows, columns)))
    return selected


def _get_candidate_spans(size: int) -> list[slice]:
    starts = np.linspace(0, max(0, size - _CROP_SIZE), np.clip(size // _CROP_SIZE, 1, _MAX_CROPS_PER_AXIS), dtype=int)
    return [slice(int(start), min(int(start) + _CROP_SIZE, size)) for start in starts]


def _get_block_indices(spans: list[slice]) -> NDArray:
    """Returns the row or column indices of the blocks that are spread over each of `spans`."""
    starts = [np.linspace(span.start, span.stop - _BLOCK_SIZE, _BLOCKS_PER_AXIS, dtype=int) for span in spans]
    return np.add.outer(starts, np.arange(_BLOCK_SIZE)).ravel().clip(0, spans[-1].stop - 1)


def _compute_laplacian_energy(block_grid: NDArray) -> NDArray:
    """Returns the mean absolute Laplacian of each block in the (h, w, c) `block_grid`, as (crops, blocks)."""
    height, width, _ = block_grid.shape
    blocks = to_float32(block_grid).reshape(height // _BLOCK_SIZE, _BLOCK_SIZE, width // _BLOCK_SIZE, -1).swapaxes(1, 2)
    blocks = blocks.reshape(*blocks.shape[:3], _BLOCK_SIZE, -1)
    low, center, high = slice(0, -4), slice(2, -2), slice(4, None)  # dilated by 2, since camera noise is correlated
    neighbors = sum(blocks[:, :, y, x] for y, x in ((low, center), (high, center), (center, low), (center, high)))
    energy = np.abs(4 * blocks[:, :, center, center] - neighbors).mean(axis=(2, 3, 4))
    by_crop = energy.reshape(-1, _BLOCKS_PER_AXIS, energy.shape[1] // _BLOCKS_PER_AXIS, _BLOCKS_PER_AXIS)
    return by_crop.swapaxes(1, 2).reshape(-1, _BLOCKS_PER_AXIS**2)
