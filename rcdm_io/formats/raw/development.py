"""Renders camera RGB as sRGB, with a DNG's lens corrections, crop, white balance, color matrix and exposure."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcdm_core.pixels import from_float32, linear_to_srgb
from rcdm_io.backends import vips
from rcdm_io.backends.libvips import pyvips
from rcdm_io.formats.raw import color, opcodes
from rcdm_io.formats.raw.description import Description, compute_crop
from rcdm_io.formats.raw.directories import get_bytes, get_values
from rcdm_io.formats.raw.opcodes import Opcode, OpcodeId, Warp
from rcdm_io.image import iter_row_strips
from rcdm_io.metadata.exif import Exif

_APPLIED_OPCODES = (OpcodeId.WarpRectilinear, OpcodeId.FixVignetteRadial, OpcodeId.GainMap)
_UNAPPLIED_TAGS = {
    "ProfileHueSatMapData1": "its camera profile's look",
    "ProfileLookTableData": "its camera profile's look",
    "ProfileToneCurve": "its camera profile's look",
    "ProfileGainTableMap": "its local tone map",
    "ProfileGainTableMap2": "its local tone map",
    "DistortionCorrParams": "its lens data",
    "DNGPrivateData": "its vendor data",
}


def list_unapplied_metadata(description: Description) -> list[str]:
    """Returns what `description` holds and `develop` does not apply."""
    tags = Exif(tags=description.root.tags | description.frame.tags)
    last_list = opcodes.parse_opcodes(get_bytes(tags, "OpcodeList3"))
    return [
        *(f"its opcode {opcode.name}" for opcode in last_list if opcode.id not in _APPLIED_OPCODES),
        *(name for tag, name in _UNAPPLIED_TAGS.items() if get_bytes(tags, tag)),
    ]


def _compute_offsets(center: tuple[float, float], height: int, width: int) -> tuple[Any, list[float], float]:
    """Returns a lazy image of each pixel's x and y from `center` in DNG's unit of radius, that center, and the unit."""
    position = np.multiply(center, (width, height))
    unit = float(np.hypot(*np.maximum(position, (width, height) - position)))
    pixel_center = (position - 0.5).tolist()
    return (pyvips.Image.xyz(width, height) - pixel_center) / unit, pixel_center, unit


def _evaluate_polynomial(coefficients: list[float], x: Any) -> Any:
    """Horner's method on a lazy image `x`, with `coefficients` from the constant term up."""
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result


def _warp(image: Any, warp: Warp) -> Any:
    if np.allclose(warp.coefficients, [1, 0, 0, 0, 0, 0], atol=1e-6):
        return image
    offsets, center, unit = _compute_offsets(warp.center, image.height, image.width)
    x, y = offsets.bandsplit()
    squared_radius = x * x + y * y

    def resample(planes: Any, coefficients: list[float]) -> Any:
        *radial, tangential_0, tangential_1 = coefficients
        source = offsets * _evaluate_polynomial(radial, squared_radius)
        if tangential_0 or tangential_1:
            source += x * y * [2 * tangential_0, 2 * tangential_1]
            source += (offsets * offsets * 2 + squared_radius) * [tangential_1, tangential_0]
        return planes.mapim(source.linear(unit, center), interpolate=pyvips.Interpolate.new("bicubic"), extend="copy")

    if len(np.unique(warp.coefficients, axis=0)) == 1:
        return resample(image, warp.coefficients[0].tolist())
    first, *others = map(resample, image.bandsplit(), warp.coefficients.tolist())
    return first.bandjoin(others)


def _apply_opcode(pixels: NDArray, opcode: Opcode) -> NDArray:
    """Returns (h, w, c) `pixels` after `opcode`, in their own dtype. They may be modified."""
    height, width, _ = pixels.shape
    if opcode.id == OpcodeId.GainMap:
        gain_map = opcodes.parse_gain_map(opcode.parameters, height, width)
        for rows in iter_row_strips(pixels):
            strip = pixels[rows].astype(np.float32)
            gain_map.apply(strip.transpose(2, 0, 1), np.arange(rows.start, rows.stop), np.arange(width))
            pixels[rows] = strip.round().clip(0, 2**16 - 1) if pixels.dtype == np.uint16 else strip
        return pixels
    original = image = vips.wrap_pixels(pixels)
    if opcode.id == OpcodeId.WarpRectilinear:
        image = _warp(image, Warp.parse(opcode.parameters))
    elif opcode.id == OpcodeId.FixVignetteRadial:
        *coefficients, center_x, center_y = np.frombuffer(opcode.parameters, ">f8").tolist()
        x, y = _compute_offsets((center_x, center_y), height, width)[0].bandsplit()
        image = (image * _evaluate_polynomial([1, *coefficients], x * x + y * y)).cast(image.format)
    return pixels if image is original else np.require(image.numpy().reshape(pixels.shape), requirements="W")


def render_srgb(
    pixels: NDArray, white_level: float, root: Exif, exposure_gain: float | None = None
) -> NDArray[np.uint16]:
    """Applies the white balance, the color matrix and the exposure, and no geometry.

    Args:
        pixels: (h, w, 1 or 3) linear camera RGB with black at 0.
        white_level: The value of `pixels` at which the sensor clips.
        root: The color and exposure tags.
        exposure_gain: Replaces the BaselineExposure in `root`.

    Returns:
        (h, w, 1 or 3) sRGB.
    """
    is_color = pixels.shape[2] == 3
    white_balance = 1 / color.compute_neutral(root) if is_color else np.ones(1)
    scales = (white_balance / white_level).astype(np.float32)[:, None, None]
    matrix = (color.compute_camera_to_srgb(root) if is_color else np.eye(1)).astype(np.float32)
    stops = get_values(root, "BaselineExposure", 0)[0] + get_values(root, "BaselineExposureOffset", 0)[0]
    gain = exposure_gain or 2 ** float(stops)
    result = np.empty(pixels.shape, np.uint16)
    for rows in iter_row_strips(pixels):
        balanced = pixels[rows].transpose(2, 0, 1).astype(np.float32, order="C") * scales
        # Clipping every channel at one level makes a blown highlight white.
        linear = np.einsum("oc,chw->ohw", matrix, balanced.clip(0, 1, out=balanced)).clip(0, 1)
        if gain < 1:  # a lower exposure must leave white at white
            linear *= gain + (1 - gain) * np.square(np.square(linear))
        else:
            linear *= gain
        for channel, plane in enumerate(from_float32(linear_to_srgb(linear), np.uint16)):
            result[rows, :, channel] = plane
    return result


def develop(pixels: NDArray, white_level: float, description: Description) -> NDArray[np.uint16]:
    """Applies every supported tag but the orientation.

    Args:
        pixels: (h, w, 1 or 3) linear camera RGB of the whole frame, uint16 or float32. It may be modified.
        white_level: The value of `pixels` at which the sensor clips.
        description: The frame's tags.

    Returns:
        The cropped sRGB image, with square pixels.
    """
    for opcode in opcodes.parse_opcodes(get_bytes(description.frame, "OpcodeList3")):
        pixels = _apply_opcode(pixels, opcode)
    srgb = render_srgb(pixels[compute_crop(description.frame, *pixels.shape[:2])], white_level, description.root)
    scale_x, scale_y = get_values(description.frame, "DefaultScale", (1, 1)).tolist()
    if scale_x == scale_y or min(scale_x, scale_y) <= 0:
        return srgb
    return np.atleast_3d(vips.wrap_pixels(srgb).resize(scale_x, vscale=scale_y).numpy())
