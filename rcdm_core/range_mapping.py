"""The invertible mapping between an image's values and the range of [0, 1] in sRGB that the networks expect.

Values are in units in which the white level of an integer dtype is 1. docs/ranges.md describes the mapping.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rcdm_core.arrays import Array, get_namespace
from rcdm_core.errors import RCDMError
from rcdm_core.pixels import linear_to_srgb, srgb_to_linear
from rcdm_core.samples import LOW_QUANTILE, Samples

Transfer = Literal["srgb", "linear", "unknown"]
ValueRange = tuple[float, float]  # the values that map to 0 and to 1
UNIT_RANGE: ValueRange = (0.0, 1.0)

_BULK_QUANTILE, _BRIGHT_QUANTILE = 0.9, 0.99
_MARGIN, _MAX_NOISE_MARGIN = 0.25, 0.5  # by which data that fits [0, 1] may pass it, and its unclipped noise too
_MIN_ORDINARY_SPAN, _MIN_FITTING_SPAN = 0.25, 0.001
# A compromise between sRGB data, which needs no curve, and linear data, which needs an exponent of about 1 / 2.2.
_UNKNOWN_EXPONENT, _UNKNOWN_TOE = 1 / 1.3, 0.01
_STRETCHED_BLACK, _STRETCHED_SPAN = 0.05, 0.8
_SOFTNESS = 4  # times the span of the bulk of the values: where a stretch turns from linear to logarithmic
_MAX_STRETCHED_NOISE = 0.12


def _apply_odd_power(values: Array, exponent: float, toe: float) -> Array:
    """Returns an odd power function of `values` whose slope at 0 is finite."""
    return get_namespace(values).sign(values) * ((abs(values) + toe) ** exponent - toe**exponent)


@dataclass(frozen=True)
class Stretch:
    """y = `_STRETCHED_BLACK` + `gain` · asinh((x − `black`) / `softness`), with one `black` for each channel."""

    black: tuple[float, ...]
    softness: float
    gain: float

    def apply(self, image: Array) -> Array:
        """Maps (..., c, h, w) `image`."""
        signal = image - self._get_black(image)
        return _STRETCHED_BLACK + self.gain * get_namespace(image).asinh(signal / self.softness)

    def invert(self, image: Array) -> Array:
        """The inverse of `apply`."""
        signal = self.softness * get_namespace(image).sinh((image - _STRETCHED_BLACK) / self.gain)
        return signal + self._get_black(image)

    def _get_black(self, image: Array) -> Array:
        return get_namespace(image).asarray(self.black, dtype=image.dtype, device=image.device)[:, None, None]


@dataclass(frozen=True)
class RangeMapping:
    """Scales `value_range` to [0, 1], encodes it if its `transfer` is not sRGB, and applies any `stretch`."""

    value_range: ValueRange = UNIT_RANGE
    transfer: Transfer = "srgb"
    stretch: Stretch | None = None

    def apply(self, image: Array) -> Array:
        """Maps float (..., c, h, w) `image`. The identity returns `image` itself."""
        low, high = self.value_range
        image = image if self.value_range == UNIT_RANGE else (image - low) / (high - low)
        if self.transfer == "linear":
            image = linear_to_srgb(image)
        elif self.transfer == "unknown":
            image = _apply_odd_power(image, _UNKNOWN_EXPONENT, _UNKNOWN_TOE)
        return self.stretch.apply(image) if self.stretch else image

    def invert(self, image: Array) -> Array:
        """The inverse of `apply`."""
        image = self.stretch.invert(image) if self.stretch else image
        if self.transfer == "linear":
            image = srgb_to_linear(image)
        elif self.transfer == "unknown":
            image = _apply_odd_power(image, 1 / _UNKNOWN_EXPONENT, _UNKNOWN_TOE**_UNKNOWN_EXPONENT)
        low, high = self.value_range
        return image if self.value_range == UNIT_RANGE else low + image * (high - low)

    def apply_to_samples(self, samples: Samples) -> Samples:
        """Maps `samples`, like the image that they come from."""
        if self == IDENTITY:
            return samples
        return Samples(*(self.apply(part[..., None])[..., 0] for part in (samples.values, samples.neighbors)))


IDENTITY = RangeMapping()


def validate_value_range(value_range: Sequence[float]) -> ValueRange:
    """Returns `value_range` as two floats, or raises `RCDMError` unless they are finite and increasing."""
    match value_range:
        case [int() | float() as low, int() | float() as high] if -math.inf < low < high < math.inf:
            return float(low), float(high)
    raise RCDMError(f"value_range must be two increasing numbers, not {value_range!r}")


def fits_range(samples: Samples, value_range: ValueRange) -> bool:
    """Returns whether `samples` are in the units of data that span `value_range`."""
    low, high = map(RangeMapping(value_range).apply, samples.extent)
    if value_range != UNIT_RANGE and high - low < _MIN_FITTING_SPAN:
        return False
    if (excess := max(-low, high - 1)) <= _MARGIN:
        return True
    noise = samples.estimate_noise() / (value_range[1] - value_range[0])
    return excess <= _MARGIN + min(2.5 * noise, _MAX_NOISE_MARGIN)


def is_ordinary(samples: Samples) -> bool:
    """Returns whether `samples` are those of an 8-bit image, or fill enough of [0, 1] in some channel."""
    if samples.is_8_bit:
        return True
    black, bright = np.quantile(samples.values, [LOW_QUANTILE, _BRIGHT_QUANTILE], axis=1)
    return bool((bright - black).max() >= _MIN_ORDINARY_SPAN) and fits_range(samples, UNIT_RANGE)


def measure_mapping(
    samples: Samples, transfer: Transfer = "srgb", value_range: ValueRange | None = None
) -> RangeMapping:
    """Returns the mapping for one image. That of an ordinary sRGB photo is the identity.

    Args:
        samples: The image's.
        transfer: The image's curve. `unknown` gets a mild one, which serves both sRGB and linear data.
        value_range: That of the weights, if they record one. An image that fits it is mapped as in their training.
    """
    if samples.is_8_bit and transfer == "unknown":
        transfer = "srgb"
    if not samples.values.size or (value_range == UNIT_RANGE and fits_range(samples, UNIT_RANGE)):
        return RangeMapping(transfer="linear" if transfer == "linear" else "srgb")
    if value_range and fits_range(samples, value_range):
        return RangeMapping(value_range)
    mapping = RangeMapping(transfer=transfer)
    if samples.is_8_bit:
        return mapping
    low, high = samples.extent
    is_exposed = high > _MIN_ORDINARY_SPAN**2 and fits_range(samples, UNIT_RANGE)
    if transfer != "srgb" and not is_exposed and (low < 0 or high > 0):  # a curve's toe depends on the scale
        mapping = replace(mapping, value_range=(min(low, 0), max(high, 0)))
    encoded = mapping.apply_to_samples(samples)
    return mapping if is_ordinary(encoded) else replace(mapping, stretch=_measure_stretch(encoded))


def _measure_stretch(samples: Samples) -> Stretch | None:
    """Returns None if the display-encoded `samples` are constant."""
    black = np.quantile(samples.values, LOW_QUANTILE, axis=1, keepdims=True).astype(np.float32)
    signal = Samples(samples.values - black, samples.neighbors - black)
    bulk, bright = np.quantile(signal.values, [_BULK_QUANTILE, _BRIGHT_QUANTILE]).tolist()
    if (peak := max(signal.extent[1], bright)) <= 0:
        return None
    softness = _SOFTNESS * (bulk or peak)
    gain = _STRETCHED_SPAN / math.asinh(peak / softness)
    if noise := signal.estimate_noise():
        gain = min(gain, _MAX_STRETCHED_NOISE * softness / noise)
    return Stretch(tuple(black[:, 0].tolist()), softness, gain)
