"""What a file keeps and what it loses when it is written again, in its own format or in another."""

import numpy as np
from numpy.typing import DTypeLike

from rcdm_core.errors import RCDMError
from rcdm_io.formats import Format
from rcdm_io.formats.base import DEFAULT_OPTIONS, EncodeOptions
from rcdm_io.image import Image
from rcdm_io.metadata import Metadata
from rcdm_io.reading import ImageFile
from rcdm_io.writing import Target


def create_target(
    source: ImageFile, format: Format, metadata: Metadata | None = None, options: EncodeOptions = DEFAULT_OPTIONS
) -> Target:
    """Prepares to write the image of `source` again.

    Args:
        source: The file that was read.
        format: The format to write.
        metadata: Replaces the metadata of `source`.
        options: The encoder's settings.

    Returns:
        A target with the container of `source` if neither format nor metadata changes, and otherwise with a new one.

    Raises:
        RCDMError: `format` cannot represent the image's alpha, size or color space.
    """
    metadata = metadata or source.metadata
    shares_container = format is source.format or (format.is_raw and source.format.is_raw)
    if shares_container and metadata is source.metadata and source.container and format.writable:
        return Target(format, source.container, options)
    if source.image.next_pages:
        raise RCDMError(
            f"the file has {len(source.image.pages)} pages, which only a TIFF with its own color space can hold: "
            "omit --format and --depth"
        )
    height, width, _ = source.image.pixels.shape
    if source.image.alpha_index is not None and not format.supports_alpha:
        raise RCDMError(f"{format.name} does not support the image's alpha channel: choose another --format")
    if max(height, width) > format.max_size:
        raise RCDMError(
            f"the size {width}×{height} exceeds {format.name}'s limit of {format.max_size} pixels per dimension: "
            "choose another --format"
        )
    target = Target.from_metadata(format, metadata, options)
    # Where the source's format also has lossy coding, lossless coding was a choice.
    if source.container and not source.format.writes_lossless:
        target.container.is_lossless = source.container.is_lossless
    return target


def find_conversion_losses(source: ImageFile, target: Target, dtype: DTypeLike | None = None) -> list[str]:
    """Lists everything that `source` has and a file written to `target` will lack. Call it before `write_image`.

    Args:
        source: The file as it was read.
        target: The result of `create_target`.
        dtype: The dtype of the pixels that will be written, by default that of `source`.

    Returns:
        A phrase for each loss, such as "its gain map": metadata, then channels, bit depth and lossless coding.
    """
    dtype = np.dtype(source.image.pixels.dtype if dtype is None else dtype)
    bit_depth = min(source.image.bit_depth, 8 * dtype.itemsize, target.format.max_bit_depth)
    losses = target.container.list_dropped_metadata(bit_depth, target.options)
    if target.container is not source.container:
        if source.container:
            losses += source.container.dropped_metadata
        losses += source.metadata.format_specific
    if source.image.has_extra_channels and not target.format.supports_extra_channels:
        losses.append("its extra channels")
    if depth_loss := _describe_depth_loss(source.image, dtype, bit_depth):
        losses.append(depth_loss)
    if dtype.kind != "f" and not source.format.is_raw and any(_exceeds_unit_range(page) for page in source.image.pages):
        losses.append("its values outside 0 to 1")
    if source.container and source.container.is_lossless and not _is_lossless(target):
        losses.append("its lossless coding")
    return list(dict.fromkeys(losses))


def _describe_depth_loss(image: Image, dtype: np.dtype, bit_depth: int) -> str | None:
    if image.pixels.dtype.kind == "f" and dtype.kind != "f":
        return f"its {image.bit_depth}-bit float depth (written as {bit_depth}-bit)"
    if bit_depth < image.bit_depth:
        return f"its {image.bit_depth}-bit depth (written as {bit_depth}-bit)"
    return None


def _exceeds_unit_range(image: Image) -> bool:
    return image.pixels.dtype.kind == "f" and (image.color_pixels.min() < 0 or image.color_pixels.max() > 1)


def _is_lossless(target: Target) -> bool:
    return target.format.writes_lossless or target.container.preserves_pixels(target.options)
