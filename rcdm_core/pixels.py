"""Conversions between pixel dtypes, and the sRGB transfer function. Each takes an array or a tensor."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rcdm_core.arrays import Array, cast_array, get_dtype_name, get_namespace

LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # of red, green and blue, from ITU-R BT.601
Power = Callable[[Array, float], Array]  # `**`, or a faster equivalent


def get_white_level(dtype: Any) -> int:
    """Returns the value of white in `dtype`: its maximum for an integer type, and 1 for a float type."""
    name = get_dtype_name(dtype)
    return int(np.iinfo(name).max) if "int" in name else 1


def to_float32(pixels: Array) -> Array:
    """Returns a contiguous float32 copy of `pixels` of any shape, divided by the white level of its dtype."""
    image = cast_array(pixels, "float32")
    image /= get_white_level(pixels.dtype)
    return image


def from_float32(image: Array, dtype: Any) -> Array:
    """Returns `image` of any shape scaled to the white level of `dtype`. Integers are clamped and rounded."""
    if (white_level := get_white_level(dtype)) != 1:
        xp, image = get_namespace(image), image * float(white_level)
        xp.round(xp.clip(image, 0, white_level, out=image), out=image)
    return cast_array(image, dtype)


def linear_to_srgb(linear: Array, power: Power = operator.pow) -> Array:
    """Returns float `linear` of any shape encoded with the sRGB transfer function, extended beyond [0, 1]."""
    return get_namespace(linear).minimum(12.92 * linear, 1.055 * power(linear.clip(min=0.0031308), 1 / 2.4) - 0.055)


def srgb_to_linear(encoded: Array, power: Power = operator.pow) -> Array:
    """Returns the linear values of float `encoded` of any shape. It is the inverse of `linear_to_srgb`."""
    toe = encoded.clip(max=0.04045) / 12.92
    return toe + (encoded > 0.04045) * (power((encoded.clip(min=0) + 0.055) / 1.055, 2.4) - toe)  # `where` is slower
