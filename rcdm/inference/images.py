"""Validates the arrays and tensors that `Denoiser` takes, and provides those that receive its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rcdm_core.arrays import Array, get_dtype_name, get_namespace, is_tensor, to_numpy
from rcdm_core.errors import RCDMError
from rcdm_core.pixels import from_float32, get_white_level, to_float32
from rcdm_core.samples import sample_pixels

_DTYPE_NAMES = ("uint8", "uint16", "float16", "bfloat16", "float32", "float64")


def to_batch(image: Any) -> Array:
    """Returns a (b, c, h, w) view of the array or tensor `image`."""
    if is_tensor(image):
        requirement, has_valid_rank = "a tensor must be (c, h, w) or (b, c, h, w)", image.ndim in (3, 4)
    elif isinstance(image, np.ndarray):
        requirement, has_valid_rank = "an array must be (h, w) or (h, w, c)", image.ndim in (2, 3)
    else:
        raise RCDMError(f"image must be a NumPy array or a torch tensor, not {type(image).__name__}")
    if not has_valid_rank or 0 in image.shape:
        raise RCDMError(f"image has shape {tuple(image.shape)}, but {requirement}, with at least one pixel")
    if (dtype_name := get_dtype_name(image.dtype)) not in _DTYPE_NAMES:
        raise RCDMError(f"image.dtype must be uint8, uint16 or a float type, not {dtype_name}")
    if is_tensor(image):
        return image.detach() if image.ndim == 4 else image.detach()[None]
    return np.atleast_3d(image).transpose(2, 0, 1)[None]


def count_color_channels(batch: Array, network_channel_count: int) -> int:
    """Returns how many leading channels of the (b, c, h, w) `batch` are denoised: all except alpha.

    A network whose `network_channel_count` is neither 1 nor 3 takes exactly that many channels, none of them alpha.
    """
    channel_count = batch.shape[1]
    if network_channel_count not in (1, 3):
        if channel_count != network_channel_count:
            raise RCDMError(f"the weights take {network_channel_count} channels, but image has {channel_count}")
        return channel_count
    if channel_count > 4:
        raise RCDMError(
            f"image has {channel_count} channels, but an array is (h, w, c) and a tensor (b, c, h, w), "
            "with 1 to 4 channels"
        )
    return channel_count - 1 if channel_count in (2, 4) else channel_count


def validate_finite(image: Array) -> None:
    """Raises `RCDMError` if `image`, of any shape, contains NaN or infinity."""
    xp = get_namespace(image)
    if get_white_level(image.dtype) == 1 and not (xp.isfinite(image.min()) and xp.isfinite(image.max())):
        raise RCDMError("image contains NaN or infinity")


def validate_output_dtype(image: Array, dtype: Any) -> None:
    """Raises `RCDMError` if `dtype` would clip most of the (c, h, w) `image`."""
    if get_white_level(image.dtype) == 1 < get_white_level(dtype):
        median = np.median(sample_pixels(image).values)
        if not 0 <= median <= 1:
            raise RCDMError(
                f"the median value is {median:.4g}, but {get_dtype_name(dtype)} holds floats only from 0 to 1: "
                "keep the result as floats"
            )


def copy_pixels(source: Array, destination: Array) -> None:
    """Writes `source` to `destination` of the same shape, rescaled to the white level of its dtype."""
    is_converted = source.dtype != destination.dtype
    destination[...] = from_float32(to_float32(source), destination.dtype) if is_converted else source


@contextmanager
def redirect_output(output: Array, batch: Array) -> Iterator[Array]:
    """Yields `output` if it is of the library and device of `batch`, or else a buffer that is copied to it on exit."""
    if is_tensor(output) == is_tensor(batch) and output.device == batch.device:
        yield output
        return
    xp, dtype_name = get_namespace(batch), get_dtype_name(output.dtype)
    buffer = xp.empty_like(batch, dtype=getattr(xp, dtype_name if "int" in dtype_name else "float32"))
    yield buffer
    output[...] = get_namespace(output).asarray(to_numpy(buffer))


def allocate_result(image: Any, dtype: DTypeLike | None, out: NDArray | None) -> Array:
    """Returns the caller's `out`, or an uninitialized array or tensor like `image`, in `dtype` if that is given."""
    if is_tensor(image):
        if dtype is not None or out is not None:
            raise RCDMError("dtype and out are supported only if image is a NumPy array, not a tensor")
        return image.new_empty(image.shape)
    if out is None:
        return np.empty(image.shape, image.dtype.newbyteorder("=") if dtype is None else dtype)
    if dtype is not None:
        raise RCDMError(f"out and dtype={dtype} are mutually exclusive")
    if not isinstance(out, np.ndarray) or out.shape != image.shape or not out.flags.writeable:
        raise RCDMError(f"out must be a writeable array with the shape of image, {image.shape}")
    if out is not image and np.may_share_memory(out, image):
        raise RCDMError("out must be image itself, or share no memory with it")
    return out
