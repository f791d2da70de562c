"""Writes the pages of a TIFF."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from isal import isal_zlib
from tifffile import EXTRASAMPLE, TiffWriter

from rcdm_io.backends import vips
from rcdm_io.image import Image, iter_row_strips


def write_page(writer: TiffWriter, image: Image, compressed: bool, planar: bool, **tags: Any) -> None:
    """Appends a page to a TIFF.

    Args:
        writer: The open file.
        image: The pixels, with any number of channels.
        compressed: Whether to use Deflate.
        planar: Whether to store each channel as a separate plane.
        tags: Further arguments of `TiffWriter.write`.
    """
    pixels = image.pixels
    height, width, channel_count = pixels.shape
    use_predictor = compressed and pixels.dtype.kind == "u"
    shape: tuple[int, ...]
    if channel_count == 1:
        shape, planar_config, planes = (height, width), None, [pixels]
    elif planar:
        shape, planar_config, planes = (channel_count, height, width), "separate", np.split(pixels, channel_count, 2)
    else:
        shape, planar_config, planes = pixels.shape, "contig", [pixels]
    alpha_usage = EXTRASAMPLE.ASSOCALPHA if image.premultiplied else EXTRASAMPLE.UNASSALPHA

    def encode_strips() -> Iterator[bytes]:
        for plane in planes:
            for rows in iter_row_strips(pixels):
                strip = plane[rows].copy()
                if use_predictor:
                    strip[:, 1:] -= plane[rows, :-1]
                data = strip.astype(strip.dtype.newbyteorder(writer.tiff.byteorder), copy=False).tobytes()
                yield isal_zlib.compress(data, 1) if compressed else data

    writer.write(
        encode_strips(),
        shape=shape,
        dtype=pixels.dtype,
        photometric="rgb" if image.color_count == 3 else "minisblack",
        planarconfig=planar_config,
        extrasamples=[
            alpha_usage if index == image.alpha_index else EXTRASAMPLE.UNSPECIFIED
            for index in range(image.color_count, channel_count)
        ],
        rowsperstrip=next(iter_row_strips(pixels)).stop,
        compression="adobe_deflate" if compressed else None,
        predictor=use_predictor,
        software=False,
        metadata=None,
        **tags,
    )


def create_preview(image: Image, height: int, width: int) -> Image:
    """Returns `image` resized to (height, width, c)."""
    pixels = image.pixels
    source = vips.wrap_pixels(pixels.astype(np.float32) if pixels.dtype == np.float16 else pixels)
    resized = source.resize(width / source.width, vscale=height / source.height, kernel="linear")
    return replace(image, pixels=resized.numpy().astype(pixels.dtype).reshape(resized.height, resized.width, -1))
