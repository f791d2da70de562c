"""Decodes, encodes and converts training images of any dtype and channel count."""

import io
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rcdm_core.errors import RCDMError
from rcdm_core.pixels import to_float32
from rcdm_io import Image, Target, formats, read_pixels, write_image
from rcdm_io.formats.tiff import TiffContainer
from rcdm_io.metadata.exif import Exif


def decode_image(source: Path | bytes, location: str) -> NDArray:
    """Decodes an image.

    Args:
        source: An LMDB value, or a path. A file's orientation is applied, because an editor may have rotated only the
            input or only the ground truth.
        location: Identifies the image in an error message.

    Returns:
        Contiguous (h, w, c) pixels, with the stored dtype and channels.
    """
    try:
        return np.ascontiguousarray(read_pixels(source, oriented=isinstance(source, Path)))
    except RCDMError as error:
        raise RCDMError(f"cannot read {location}: {error}") from error


def encode_image(image: NDArray) -> tuple[str, bytes]:
    """Returns the extension and the content of a lossless file of (h, w, c) `image`: PNG if possible, else TIFF."""
    buffer, channel_count = io.BytesIO(), image.shape[2]
    if image.dtype.kind == "u" and channel_count in (1, 3, 4):
        write_image(buffer, Image.from_pixels(image), formats.PNG)
        return ".png", buffer.getvalue()
    without_alpha = Image(image, color_count=3 if channel_count == 3 else 1, bit_depth=8 * image.itemsize)
    write_image(buffer, without_alpha, Target(formats.TIFF, TiffContainer(Exif(), compressed=False)))
    return ".tif", buffer.getvalue()


def to_tensor(image: NDArray) -> Tensor:
    """Converts the (h, w, c) `image`, of any dtype, to float32 (c, h, w) with a white level of 1."""
    return torch.from_numpy(to_float32(image.transpose(2, 0, 1)))


def to_display_rgb(image: Tensor) -> Tensor:
    """Returns the (c, h, w) `image` as (3, h, w): its first three channels, or else its first as gray."""
    return image[:3] if len(image) >= 3 else image[:1].expand(3, -1, -1)
