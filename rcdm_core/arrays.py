"""The few operations in which NumPy arrays and torch tensors differ. This module never imports torch."""

import sys
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = Any  # a NumPy array, or a torch tensor on any device


def is_tensor(array: object) -> bool:
    """Returns whether `array` is a torch tensor."""
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def get_namespace(array: Array) -> ModuleType:
    """Returns the module, torch or NumPy, whose functions take `array`."""
    return sys.modules["torch"] if is_tensor(array) else np


def get_dtype_name(dtype: Any) -> str:
    """Returns the name of a torch or NumPy `dtype`, such as `uint8`."""
    return str(dtype).removeprefix("torch.") if str(dtype).startswith("torch.") else np.dtype(dtype).name


def cast_array(array: Array, dtype: Any) -> Array:
    """Returns a contiguous copy of `array` in `dtype`, which may be of either library."""
    if not is_tensor(array):
        return array.astype(dtype, order="C")
    torch = sys.modules["torch"]
    return array.to(getattr(torch, get_dtype_name(dtype)), memory_format=torch.contiguous_format, copy=True)


def to_numpy(array: Array) -> NDArray:
    """Returns `array` on the host, without a copy where possible. bfloat16 becomes float32."""
    if not is_tensor(array):
        return array
    return (array.float() if get_dtype_name(array.dtype) == "bfloat16" else array).numpy(force=True)
