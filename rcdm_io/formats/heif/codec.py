"""Decodes AV1 with libvips and HEVC with pillow-heif, and encodes AV1."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rcdm_core.errors import RCDMError, import_extra, summarize_error
from rcdm_io.backends import vips
from rcdm_io.color.cicp import BT601_MATRIX, UNSPECIFIED, expand_limited_range
from rcdm_io.errors import DamagedFileError, UnsupportedFeatureError
from rcdm_io.formats.heif.items import HeifFile, Item
from rcdm_io.image import Image, iter_row_strips, validate_size
from rcdm_io.orientation import undo_orientation


def decode_image(content: bytes) -> Image:
    """Returns the primary image in the AVIF or HEIC file `content`, cropped but not rotated or flipped."""
    heif = HeifFile.parse(content)
    primary, coding, color = heif.primary, heif.coded_item.parse_coding(), heif.color
    validate_size(*primary.size)
    if any(b"pred" in item.references for item in heif.list_coded_items(primary)):
        raise UnsupportedFeatureError("HEIF with an image that is predicted from another")
    if (alpha := heif.alpha) and primary.transforms and not alpha.transforms:
        alpha.properties += primary.transforms  # older libavif left them implicit, and libheif then misaligns alpha
        content = heif.serialize()
    # libheif expands only the range of color images. Declaring gray as full keeps any version from doing it twice.
    is_limited_gray = coding.is_gray and not color.is_full_range
    # libheif disregards a container's range if its matrix is unspecified. BT.601 is MIAF's default.
    if is_limited_gray or (color != coding.color and color.matrix == UNSPECIFIED):
        declared = color._replace(matrix=BT601_MATRIX, is_full_range=color.is_full_range or is_limited_gray)
        for item in (primary, *heif.list_coded_items(primary)):
            item.set_color(declared)
        content = heif.serialize()
    try:
        pixels = _decode_pixels(content, heif)
    except DamagedFileError as error:
        if feature := _find_unsupported_feature(heif):
            raise UnsupportedFeatureError(f"HEIF with {feature}") from error
        raise
    if coding.bit_depth > 8:  # both decoders only shift left, which leaves the white level below 65535
        for rows in iter_row_strips(pixels):
            pixels[rows] |= pixels[rows] >> coding.bit_depth
    if coding.is_gray and pixels.shape[2] > 2:
        pixels = pixels[..., ::3]
    image = Image.from_pixels(np.ascontiguousarray(undo_orientation(pixels, primary.orientation)), coding.bit_depth)
    if is_limited_gray:
        expand_limited_range(image.color_pixels, coding.bit_depth)
    if alpha and image.alpha_index is not None and _has_limited_range_av1(heif, alpha):
        expand_limited_range(image.pixels[..., image.alpha_index, None], coding.bit_depth)
    return replace(image, premultiplied=b"prem" in primary.references and image.alpha_index is not None)


def _find_unsupported_feature(heif: HeifFile) -> str | None:
    """Returns a feature of `heif` for which libheif may reject a valid file."""
    sources = [heif.items[item_id] for item_id in heif.primary.references.get(b"dimg", [])]
    if heif.coded_item.find_property(b"a1op"):
        return "a choice of AV1 operating points"
    if any(source.transforms for source in sources):
        return "an image derived from a cropped or rotated one"
    if len({source.parse_coding()[:2] for source in sources if b"dimg" not in source.references}) > 1:
        return "tiles of different pixel formats"
    return None


def _has_limited_range_av1(heif: HeifFile, alpha: Item) -> bool:
    """Version 1.0 of AVIF allowed alpha in limited range."""
    coded_item = heif.list_coded_items(alpha)[0]
    return coded_item.item_type == b"av01" and not coded_item.parse_coding().color.is_full_range


def _decode_pixels(content: bytes, heif: HeifFile) -> NDArray:
    """Returns the (h, w, c) pixels of the primary image, with its transforms applied."""
    if heif.coded_item.item_type == b"av01":
        return vips.decode_pixels("heif", content, unlimited=True)
    try:
        return np.atleast_3d(
            np.array(import_extra("pillow_heif", "heic").open_heif(content, convert_hdr_to_8bit=False))
        )
    except (ValueError, EOFError) as error:
        raise DamagedFileError(summarize_error(error)) from error
    except (RuntimeError, SyntaxError) as error:
        raise RCDMError(f"HEIC decoding failed ({summarize_error(error)})") from error


def encode_av1(pixels: NDArray, bit_depth: int, quality: int | None) -> Item:
    """Returns an item with (h, w, 1 or 3) `pixels` coded at `bit_depth` and `quality`, or losslessly for None."""
    image, is_single_plane = vips.wrap_pixels(pixels), pixels.shape[2] == 1
    if is_single_plane:  # libvips codes one plane only as alpha, so it is passed as the alpha of a black image
        image = image.new_from_image(0).bandjoin(image)
    with vips.translate_errors("AVIF encoding failed"):
        settings = {"Q": quality} if quality else {"lossless": True}
        content = image.heifsave_buffer(compression="av1", bitdepth=bit_depth, effort=2, keep="none", **settings)
    return next(item for item in HeifFile.parse(content).items.values() if item.is_alpha == is_single_plane)
