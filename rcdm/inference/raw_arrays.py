"""Validates the arrays and levels that `RawDenoiser` takes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rcdm_core.errors import RCDMError
from rcdm_core.mosaic import SECOND_GREEN, find_pattern_offset
from rcdm_io.sensor_data import SensorData

_BAYER_NAMES = ("RGGB", "GRBG", "GBRG", "BGGR")


def _parse_color_indices(pattern: str | ArrayLike) -> NDArray[np.integer]:
    if isinstance(pattern, str):
        if pattern.upper() not in _BAYER_NAMES:
            raise RCDMError(f"pattern={pattern!r} must be one of {', '.join(_BAYER_NAMES)}, or an array")
        return np.reshape(["RGB".index(letter) for letter in pattern.upper()], (2, 2))
    indices = np.asarray(pattern)
    if indices.ndim != 2 or indices.dtype.kind not in "iu":
        raise RCDMError(f"pattern must be a 2-D array of integers, not {indices.dtype} {indices.shape}")
    return indices


def _validate_samples(samples: NDArray, is_mosaic: bool) -> None:
    if not isinstance(samples, np.ndarray) or samples.dtype.kind not in "iuf":
        actual = getattr(samples, "dtype", type(samples).__name__)
        raise RCDMError(f"samples must be a NumPy array of integers or floats, not {actual}")
    trailing_shapes = [(), (1,)] if is_mosaic else [(), (1,), (3,)]
    if samples.ndim < 2 or samples.shape[2:] not in trailing_shapes or not samples.size:
        expected = "(h, w) with a pattern" if is_mosaic else "(h, w) or (h, w, 3)"
        raise RCDMError(f"samples must be {expected}, with at least one pixel, not {samples.shape}")
    if samples.dtype.kind == "f" and not np.isfinite(samples).all():
        raise RCDMError("samples contains NaN or infinity")


def create_sensor_data(
    samples: NDArray,
    pattern: str | ArrayLike | None,
    black_level: float | Sequence[float],
    white_level: float,
    white_balance: Sequence[float] | None,
) -> SensorData:
    """Returns the arguments of `RawDenoiser.__call__` as sensor data, or raises `RCDMError` for an invalid one."""
    _validate_samples(samples, is_mosaic=pattern is not None)
    samples = np.atleast_3d(samples)
    color_indices: NDArray[np.integer]
    if pattern is None:
        colors, color_indices = None, np.arange(samples.shape[2])[None, None]
    else:
        color_indices = _parse_color_indices(pattern)[..., None]
        colors = np.where(color_indices == SECOND_GREEN, 1, color_indices)[..., 0]
        find_pattern_offset(colors)

    black_levels = np.ravel(black_level).astype(np.float32)
    if len(black_levels) == 1:
        black_levels = black_levels.repeat(SECOND_GREEN + 1)
    if len(black_levels) <= color_indices.max():
        raise RCDMError(f"black_level={black_level} needs one value, or at least {color_indices.max() + 1}")
    if not (np.isfinite([*black_levels, white_level]).all() and white_level > black_levels.max()):
        raise RCDMError(f"white_level={white_level} must be finite and above black_level={black_level}")

    gains = None if white_balance is None else np.ravel(white_balance)[:3].astype(np.float64)
    if gains is not None and not (len(gains) == 3 and np.isfinite(gains).all() and gains.min() > 0):
        raise RCDMError(f"white_balance={white_balance} must start with three positive gains")
    return SensorData(samples, colors, black_levels[color_indices], float(white_level), gains)
