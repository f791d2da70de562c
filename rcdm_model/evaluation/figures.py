"""Plots and contact sheets, and the selection of what they show. Labels are drawn as plain text."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from rcdm_core.atomic import atomic_write
from rcdm_core.errors import import_extra
from rcdm_model.data.images import to_display_rgb

_CROP_SIZE, _CROP_STRIDE = 80, 16


def find_detailed_region(image: Tensor) -> tuple[slice, slice, slice]:
    """Returns the index of the crop of the (c, h, w) `image` that has the most high-frequency energy."""
    size = min(_CROP_SIZE, *image.shape[1:])
    high_band = (image - F.avg_pool2d(image, 5, 1, 2, count_include_pad=False)).abs().mean(0, keepdim=True)
    energy = F.avg_pool2d(high_band, size, _CROP_STRIDE)[0]
    top, left = (_CROP_STRIDE * index for index in divmod(int(energy.argmax()), energy.shape[1]))
    return slice(None), slice(top, top + size), slice(left, left + size)


@contextmanager
def create_figure(path: Path, row_count: int, column_count: int, size: tuple[float, float]) -> Iterator[Any]:
    """Yields a (row_count, column_count) array of axes, each of `size` inches, and saves it to `path` on exit."""
    with import_extra("matplotlib", "compare").rc_context({"text.parse_math": False, "font.size": 9}):
        figure = import_extra("matplotlib.figure", "compare").Figure(
            (size[0] * column_count, size[1] * row_count), layout="constrained"
        )
        yield figure.subplots(row_count, column_count, squeeze=False)
        with atomic_write(path) as temporary_path:
            figure.savefig(temporary_path, dpi=130)


def plot_quality_against_time(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Writes a scatter plot of the PSNR and the time in the table `rows` to `path`."""
    with create_figure(path, 1, 1, (9, 4.5)) as ((axes,),):
        points = [axes.scatter(row["Time (ms)"], row["PSNR"]) for row in rows]
        axes.figure.legend(points, [row["Model"] for row in rows], loc="outside right upper")
        axes.set(xscale="log", xlabel="Time per image (ms)", ylabel="PSNR (dB)")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.margins(0.2)
        axes.grid(alpha=0.3, which="both")


def plot_contact_sheet(rows: Sequence[Sequence[tuple[str, Tensor]]], path: Path) -> None:
    """Writes `rows` of (caption, (c, h, w) image) to `path`, with nearest-neighbor scaling."""
    with create_figure(path, len(rows), len(rows[0]), (1.9, 2.6)) as grid:
        for grid_row, row in zip(grid, rows, strict=True):
            for axes, (caption, image) in zip(grid_row, row, strict=True):
                axes.imshow(to_display_rgb(image).cpu().clamp(0, 1).permute(1, 2, 0), interpolation="nearest")
                axes.set_title("\n".join(textwrap.fill(line, 26) for line in caption.splitlines()), fontsize=8)
                axes.axis("off")
