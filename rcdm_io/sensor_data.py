"""A sensor's samples, and their conversion to linear values with black at 0 and white at 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rcdm_core.mosaic import Pattern

Indices = NDArray[np.integer]


class GainAxis(NamedTuple):
    """Where a gain map applies along one axis, and where its grid points lie, in pixels."""

    coverage: range
    origin: float
    spacing: float

    def compute_weights(self, indices: Indices, point_count: int) -> NDArray[np.float32]:
        """Returns (len(indices), point_count) weights of linear interpolation, which are 0 outside `coverage`."""
        positions = ((indices + 0.5 - self.origin) / self.spacing).clip(0, point_count - 1)
        weights = (1 - np.abs(positions[:, None] - np.arange(point_count))).clip(min=0)
        return np.where(np.isin(indices, self.coverage)[:, None], weights, 0).astype(np.float32)


@dataclass(frozen=True)
class GainMap:
    """A coarse grid of gains that corrects lens shading."""

    gains: NDArray[np.float32]  # (channels, grid rows, grid columns); the last also serves any further channels
    rows: GainAxis
    columns: GainAxis
    channels: range

    def apply(self, planes: NDArray[np.float32], rows: Indices, columns: Indices) -> None:
        """Multiplies (c, h, w) `planes` in place. `rows` and `columns` give their positions in the frame."""
        row_weights = self.rows.compute_weights(rows, self.gains.shape[1])
        column_weights = self.columns.compute_weights(columns, self.gains.shape[2])
        for index, plane in enumerate(planes[self.channels.start : self.channels.stop]):
            excess_gains = self.gains[min(index, len(self.gains) - 1)] - 1
            # einsum, because BLAS would start threads of its own beside the callers'.
            plane *= 1 + np.einsum("hy,yw->hw", row_weights, np.einsum("yx,wx->yw", excess_gains, column_weights))


@dataclass(frozen=True)
class SensorData:
    samples: NDArray  # (h, w, c) as stored: one channel for a mosaic or a monochrome sensor, and otherwise RGB
    pattern: Pattern | None  # of a mosaic, from its first pixel
    black_level: NDArray[np.float32]  # (rows, columns, c): one period, from the first pixel
    white_level: float  # a sample at or above it is clipped
    white_balance: NDArray | None = None  # (3,) gains that make gray neutral, if they are known
    gain_maps: Sequence[GainMap] = ()
    row_black_offsets: NDArray | None = None  # (h,)
    column_black_offsets: NDArray | None = None  # (w,)

    @property
    def color_count(self) -> int:
        return self.samples.shape[2] if self.pattern is None else 3

    def compute_max_value(self) -> float:
        """Returns a bound of at least 1 on the linear values. Gain maps and samples past the white level raise it."""
        black_level = float(self.black_level.min())
        max_value = max(1, (float(self.samples.max()) - black_level) / (self.white_level - black_level))
        return max_value * max([1, *(float(gain_map.gains.max()) for gain_map in self.gain_maps)])

    def read_linear(self, rows: Indices, columns: Indices) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Converts part of the frame, without clipping at either end.

        Args:
            rows: The h row indices.
            columns: The w column indices.

        Returns:
            The (c, h, w) linear values with the gain maps applied, and which of the samples the sensor clipped.
        """
        left = columns.min()
        stored = self.samples[rows, left : columns.max() + 1].take(columns - left, 1).transpose(2, 0, 1)
        row_period, column_period, _ = self.black_level.shape
        black_level = self.black_level.transpose(2, 0, 1).take(columns % column_period, 2).take(rows % row_period, 1)
        if self.row_black_offsets is not None:
            black_level += self.row_black_offsets[rows, None]
        if self.column_black_offsets is not None:
            black_level += self.column_black_offsets[columns]
        linear = stored.astype(np.float32, order="C")
        is_clipped = linear >= self.white_level
        linear -= black_level
        linear /= np.float32(self.white_level) - black_level
        for gain_map in self.gain_maps:
            gain_map.apply(linear, rows, columns)
        return linear, is_clipped
