"""Converts stored pixels to the straight alpha that the denoiser expects, and those to what the output stores."""

from dataclasses import replace

import numpy as np

from rcdm.batch.settings import DenoiseSettings
from rcdm.inference.images import validate_output_dtype
from rcdm_core.errors import RCDMError
from rcdm_core.pixels import from_float32, linear_to_srgb, to_float32
from rcdm_core.range_mapping import Transfer
from rcdm_io import Format, Image, ImageFile, Metadata
from rcdm_io.color import icc
from rcdm_io.image import convert_dtype, iter_row_strips, premultiply_alpha, unpremultiply_alpha


def select_transfer(source: ImageFile, stated: Transfer | None) -> Transfer:
    """Returns the `stated` curve, or else that of the profile of `source`. Without either, only integers are sRGB."""
    if stated:
        return stated
    if profile := source.metadata.icc_profile:
        return "linear" if icc.is_linear(profile) else "srgb"
    return "unknown" if source.image.pixels.dtype.kind == "f" else "srgb"


def get_display_metadata(metadata: Metadata, transfer: Transfer) -> Metadata:
    """Returns `metadata` for pixels that had the curve `transfer`, and are now display-encoded."""
    if transfer == "linear" and metadata.icc_profile:
        return replace(metadata, icc_profile=icc.with_srgb_curve(metadata.icc_profile), cicp=None)
    return metadata


def to_straight_alpha(image: Image) -> Image:
    """Returns `image` with straight alpha. Its pixels are converted in place."""
    if image.premultiplied:
        unpremultiply_alpha(image)
    return replace(image, premultiplied=False)


class PixelConversion:
    """The conversions for `source` and an output in `format` with the bit depth of `settings`, or the closest one."""

    def __init__(self, source: ImageFile, format: Format, settings: DenoiseSettings) -> None:
        image, source_dtype = source.image, source.image.pixels.dtype
        default_dtype = source_dtype if np.can_cast(source_dtype, format.max_dtype) else format.max_dtype
        self.dtype = np.dtype(f"uint{settings.bit_depth}" if settings.bit_depth else default_dtype)
        self.bit_depth = image.bit_depth if self.dtype == source_dtype else 8 * self.dtype.itemsize
        self.premultiplied = image.premultiplied and format is source.format
        self.transfer = select_transfer(source, settings.transfer)
        validate_output_dtype(image.color_pixels.transpose(2, 0, 1), self.dtype)
        if self.transfer == "unknown" and self.dtype.kind != "f":
            raise RCDMError(
                f"its floats have no ICC profile, so their brightness as {self.dtype} is ambiguous: "
                "add --transfer linear or --transfer srgb, or keep the result as a float TIFF"
            )
        # Linear RGB shows banding in 8 bits, and as integers with no profile it would be displayed too dark.
        can_store_linear = self.dtype == source_dtype or (self.dtype != np.uint8 and bool(source.metadata.icc_profile))
        self.encodes_srgb = self.transfer == "linear" and not can_store_linear
        self.output_metadata = (
            get_display_metadata(source.metadata, self.transfer) if self.encodes_srgb else source.metadata
        )

    def to_working(self, image: Image) -> Image:
        """Returns the stored `image` with straight alpha. It is converted in place, unless that needs a wider dtype."""
        dtype = np.promote_types(image.pixels.dtype, np.uint16 if self.encodes_srgb else self.dtype)
        return to_straight_alpha(replace(image, pixels=convert_dtype(image.pixels, dtype)))

    def to_output(self, image: Image) -> Image:
        """Returns the working `image` as the output stores it. The pixels of `image` are overwritten."""
        if self.encodes_srgb:
            colors = image.color_pixels
            for rows in iter_row_strips(colors):
                colors[rows] = from_float32(linear_to_srgb(to_float32(colors[rows])), colors.dtype)
        if self.premultiplied:
            premultiply_alpha(image)
        pixels = convert_dtype(image.pixels, self.dtype)
        return replace(image, pixels=pixels, bit_depth=self.bit_depth, premultiplied=self.premultiplied)
