"""Decodes the images of a TIFF."""

from collections.abc import Sequence

from tifffile import EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT, TiffPage

from rcdm_core.errors import RCDMError
from rcdm_io.errors import UnsupportedFeatureError
from rcdm_io.formats.tiff.compression import validate_compression
from rcdm_io.formats.tiff.pages import open_pages, select_images
from rcdm_io.formats.tiff.photometric import convert_samples
from rcdm_io.formats.tiff.samples import holds_ycbcr, read_samples
from rcdm_io.image import MAX_PIXEL_COUNT, Image, validate_size

_GRAY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_COLOR = (PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.YCBCR)
_RAW = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_COLOR_MODEL_NAMES: dict[int, str] = {
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "Lab",
    PHOTOMETRIC.ICCLAB: "Lab",
    PHOTOMETRIC.ITULAB: "Lab",
    PHOTOMETRIC.LOGL: "LogL",
    PHOTOMETRIC.LOGLUV: "LogLuv",
}
_SAMPLE_FORMAT_NAMES: dict[int, str] = {
    SAMPLEFORMAT.UINT: "unsigned integer",
    SAMPLEFORMAT.INT: "signed integer",
    SAMPLEFORMAT.IEEEFP: "float",
}
_BIT_DEPTHS: dict[int, Sequence[int]] = {SAMPLEFORMAT.UINT: range(1, 17), SAMPLEFORMAT.IEEEFP: (16, 32, 64)}


def decode_image(content: bytes) -> Image:
    """Returns the image in the TIFF file `content`, with all of its channels and pages."""
    with open_pages(content) as pages:
        if any(page.photometric in _RAW for page in pages):
            raise RCDMError("this is a raw file: rename it with its camera's extension, such as .dng")
        images = select_images(pages)
        for page in images:
            validate_size(page.imagewidth, page.imagelength)
            _validate_page(page)
        if sum(page.imagewidth * page.imagelength for page in images) > MAX_PIXEL_COUNT:
            raise RCDMError(f"its {len(images)} pages exceed the limit of {MAX_PIXEL_COUNT // 10**6} megapixels")
        return Image.from_pages([_decode_page(content, page) for page in images])


def _decode_page(content: bytes, page: TiffPage) -> Image:
    pixels = convert_samples(read_samples(content, page), page)
    color_count = 1 if page.photometric in _GRAY or pixels.shape[2] < 3 else 3
    extra_samples = page.extrasamples
    if not extra_samples and pixels.shape[2] == color_count + 1:
        extra_samples = (EXTRASAMPLE.UNASSALPHA,)
    alpha_indices = (
        index
        for index, usage in zip(range(color_count, pixels.shape[2]), extra_samples, strict=False)
        if usage != EXTRASAMPLE.UNSPECIFIED
    )
    premultiplied = EXTRASAMPLE.ASSOCALPHA in extra_samples
    bit_depth = 8 * pixels.itemsize if page.photometric == PHOTOMETRIC.PALETTE else max(page.bitspersample, 8)
    return Image(pixels, color_count, bit_depth, next(alpha_indices, None), premultiplied)


def _validate_page(page: TiffPage) -> None:
    if page.imagedepth > 1:
        raise UnsupportedFeatureError(f"ImageDepth={page.imagedepth}", "save each slice as a page")
    if page.photometric not in _GRAY + _COLOR:
        model = _COLOR_MODEL_NAMES.get(page.photometric, f"PhotometricInterpretation={int(page.photometric)}")
        raise RCDMError(f"the color model {model} is not supported: convert the image to RGB")
    if not isinstance(page.bitspersample, int):
        raise UnsupportedFeatureError(f"BitsPerSample={page.bitspersample}", "save the image as 8-bit or 16-bit")
    if page.bitspersample not in _BIT_DEPTHS.get(page.sampleformat, ()):
        sample_type = f"{page.bitspersample}-bit {_SAMPLE_FORMAT_NAMES.get(page.sampleformat, 'complex')}"
        raise RCDMError(f"{sample_type} samples are not supported: save the image as 8-bit, 16-bit or float")
    if holds_ycbcr(page) and page.bitspersample != 8:
        raise UnsupportedFeatureError(f"{page.bitspersample}-bit YCbCr", "save the image as RGB")
    validate_compression(page)
