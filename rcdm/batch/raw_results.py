"""Computes the outputs of one raw file: a DNG or a developed image and an optional comparison, or a contact sheet."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rcdm.batch import contact_sheet
from rcdm.batch.results import DenoiseResult, create_sheet_target, describe_losses, list_preview_strengths
from rcdm.batch.settings import DenoiseSettings, select_comparison_format
from rcdm.inference.raw_frame import RawFrame, RawTile
from rcdm.inference.strength import Strength
from rcdm_core.mosaic import compand
from rcdm_core.tiling import Region
from rcdm_io import EncodeOptions, Format, Image, ImageFile, create_target
from rcdm_io.formats.raw import RawContainer
from rcdm_io.image import convert_dtype

if TYPE_CHECKING:
    from rcdm.inference.base import ProgressCallback
    from rcdm.inference.raw_denoiser import RawDenoiser

_MAX_DISPLAY_GAIN = 2**8  # for a comparison or a contact sheet of a dark frame


class _RegionRenderer:
    """Renders regions of a raw `source` as sRGB, bright enough to judge and with no geometric corrections."""

    def __init__(self, source: ImageFile) -> None:
        assert isinstance(source.container, RawContainer)
        self.container, self.frame = source.container, RawFrame(source.container.sensor_data)
        self.gain = self.frame.compute_exposure_gain(_MAX_DISPLAY_GAIN)

    def render_pixels(self, linear: NDArray[np.float32]) -> NDArray[np.uint16]:
        """Renders (h, w, c) `linear` camera RGB with white at 1."""
        return self.container.render_region(linear, self.gain)

    def render_original(self, region: Region) -> NDArray[np.uint16]:
        """Renders `region` with plain interpolation, as (h, w, c)."""
        tile = RawTile(self.frame, region)
        return self.render_pixels(tile.to_camera_rgb(tile.create_input(), Strength(1, 1))[0].transpose(1, 2, 0))

    def render_denoised(self, denoiser: "RawDenoiser", strength: Strength, region: Region) -> NDArray[np.uint16]:
        """Renders `region` after `denoiser` at `strength`, as (h, w, c)."""
        return self.render_pixels(denoiser.denoise_region(self.frame, region, strength)[0].transpose(1, 2, 0))

    def read_samples(self, rows: NDArray, columns: NDArray) -> NDArray[np.float32]:
        """Returns the (h, w, c) balanced and companded samples at the indices `rows` and `columns`."""
        pattern, gains = self.frame.data.pattern, self.frame.gains
        if pattern is not None:
            gains = gains[pattern[rows[:, None] % len(pattern), columns % len(pattern), None]]
        return compand(self.frame.data.read_linear(rows, columns)[0].transpose(1, 2, 0) * gains)


def denoise_image(
    source: ImageFile,
    format: Format,
    settings: DenoiseSettings,
    compare: bool,
    denoiser: "RawDenoiser",
    progress: "ProgressCallback",
) -> DenoiseResult:
    """Denoises and demosaics a raw `source`. The arguments and the result are those of `results.denoise_image`."""
    renderer = _RegionRenderer(source)
    container, frame = renderer.container, renderer.frame
    target = create_target(source, format, options=EncodeOptions(settings.quality))
    is_8_bit = (settings.bit_depth or format.max_bit_depth) == 8
    dtype = container.dtype if format.is_raw else np.dtype(np.uint8 if is_8_bit else np.uint16)
    result = DenoiseResult([], "denoised", describe_losses(source, target, dtype))

    pixels = denoiser.denoise_frame(
        frame, settings.resolve_strength(), container.dtype, container.white_level, progress
    )
    if compare:
        region = contact_sheet.get_center_region(pixels)
        sides = (
            renderer.render_original(region),
            renderer.render_pixels(pixels[region] / np.float32(container.white_level)),
        )
        before, after = (Image.from_pixels(convert_dtype(side, np.uint8)) for side in sides)
        comparison = contact_sheet.join_side_by_side(before, after, source.metadata.exif.orientation)
        result.outputs.append(
            (comparison, create_sheet_target(select_comparison_format(format), source.metadata, settings))
        )
    if not format.is_raw:
        pixels = convert_dtype(container.develop(pixels), dtype)
    result.outputs.insert(0, (Image.from_pixels(pixels), target))
    return result


def create_preview(
    source: ImageFile, format: Format, settings: DenoiseSettings, denoiser: "RawDenoiser"
) -> DenoiseResult:
    """Renders a contact sheet of a raw `source`. The arguments and the result are those of `results.create_preview`."""
    renderer = _RegionRenderer(source)
    columns = {
        label: partial(renderer.render_denoised, denoiser, strength)
        for label, strength in list_preview_strengths(settings, denoiser).items()
    }
    crops = contact_sheet.select_crops(source.image, renderer.read_samples)
    sheet = contact_sheet.render_sheet(crops, source.metadata.exif.orientation, renderer.render_original, columns)
    notes = [f"brightened by {math.log2(renderer.gain):.1f} EV"] if renderer.gain > 1.1 else []
    return DenoiseResult([(sheet, create_sheet_target(format, source.metadata, settings))], "previewed", notes)
