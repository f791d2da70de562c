"""Computes the outputs of one input: its result and an optional comparison, or a contact sheet."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rcdm.batch import contact_sheet
from rcdm.batch.pixel_conversion import PixelConversion, get_display_metadata, select_transfer, to_straight_alpha
from rcdm.batch.settings import DenoiseSettings
from rcdm.inference.images import count_color_channels
from rcdm.inference.strength import Strength
from rcdm_core.pixels import to_float32
from rcdm_core.range_mapping import UNIT_RANGE, Transfer
from rcdm_core.samples import sample_pixels
from rcdm_core.tiling import Region
from rcdm_io import EncodeOptions, Format, Image, ImageFile, Metadata, Target, create_target, find_conversion_losses

if TYPE_CHECKING:
    from rcdm.inference.base import BaseDenoiser
    from rcdm.inference.denoiser import Denoiser

_PREVIEW_STRENGTHS = (0.5, 1.0, 1.5, 2.0)
_MIN_VISIBLE_CHANGE = 1 / 255  # as a standard deviation, at strength 1


@dataclass
class DenoiseResult:
    outputs: list[tuple[Image, Target]]  # one for each of the job's output paths
    outcome: str
    notes: list[str] = field(default_factory=list)


def denoise_image(
    source: ImageFile,
    format: Format,
    settings: DenoiseSettings,
    compare: bool,
    denoiser: "Denoiser",
    progress: Callable[[float], object],
) -> DenoiseResult:
    """Denoises one image.

    Args:
        source: The input. Its image is overwritten, so that only one copy is in memory.
        format: The output format.
        settings: The strengths, the quality and the bit depth.
        compare: Whether to add a side-by-side comparison.
        denoiser: The network.
        progress: Called with the fraction that is done.

    Returns:
        The images to write, and the outcome and notes to report.
    """
    conversion, strength = PixelConversion(source, format, settings), settings.resolve_strength()
    is_identity = not strength.maximum and format is source.format and conversion.dtype == source.image.pixels.dtype
    options = EncodeOptions(settings.quality, reuse_coded_data=is_identity and not settings.quality)
    target = create_target(source, format, conversion.output_metadata, options)
    result = DenoiseResult([], "denoised", describe_losses(source, target, conversion.dtype))
    before = conversion.to_output(conversion.to_working(contact_sheet.crop_center(source.image))) if compare else None

    if not is_identity:
        pages, changes = source.image.pages, []
        for index, page in enumerate(pages):
            conversion = PixelConversion(replace(source, image=page), format, settings)
            source.image = pages[index] = page = conversion.to_working(page)  # releases pixels that were widened
            report_progress = functools.partial(_report_page_progress, progress, index, len(pages))
            changes.append(_denoise_in_place(denoiser, strength, page, conversion.transfer, report_progress))
            pages[index] = conversion.to_output(page)
        source.image = Image.from_pages(pages)
        if max(changes) < _MIN_VISIBLE_CHANGE * min(strength.maximum, 1):
            result.outcome = "almost unchanged"
            result.notes.insert(0, "there was almost no noise to remove")

    result.outputs.append((source.image, target))
    if before:
        after = contact_sheet.crop_center(source.image)
        comparison = contact_sheet.join_side_by_side(before, after, source.metadata.exif.orientation)
        result.outputs.append((comparison, create_sheet_target(format, conversion.output_metadata, settings)))
    return result


def describe_losses(source: ImageFile, target: Target, dtype: np.dtype) -> list[str]:
    """Returns the note on what `source` loses as `dtype` in `target`, or no note."""
    losses = find_conversion_losses(source, target, dtype)
    return [f"not kept: {', '.join(losses)}"] if losses else []


def _report_page_progress(progress: Callable[[float], object], index: int, page_count: int, fraction: float) -> None:
    progress((index + fraction) / page_count)


def create_preview(source: ImageFile, format: Format, settings: DenoiseSettings, denoiser: "Denoiser") -> DenoiseResult:
    """Renders a contact sheet of crops at several strengths.

    Args:
        source: The input.
        format: The sheet's format.
        settings: Its strengths get a column. If only one of `luminance` and `colour` is set, every column uses it.
        denoiser: The network.

    Returns:
        The sheet.
    """
    image, transfer = to_straight_alpha(source.image), select_transfer(source, settings.transfer)
    preprocessing = denoiser.analyze_image(*_split_planes(image), transfer)
    mapping, is_visible = preprocessing.mapping, preprocessing.is_visible

    def render_planes(planes: NDArray) -> NDArray:
        return mapping.apply(to_float32(planes)).transpose(1, 2, 0)

    def read_pixels(index: tuple[Any, ...]) -> NDArray:
        return render_planes(image.color_pixels[index].transpose(2, 0, 1))

    def render_denoised(strength: Strength, region: Region) -> NDArray:
        crop = image.color_pixels[region].transpose(2, 0, 1)[None]
        output = np.empty(crop.shape, np.float32)
        cropped = replace(preprocessing, is_visible=None if is_visible is None else is_visible[region])
        denoiser.denoise_batch(crop, output, [cropped], strength)
        return render_planes(output[0])

    columns = {
        label: functools.partial(render_denoised, strength)
        for label, strength in list_preview_strengths(settings, denoiser).items()
    }
    crops = contact_sheet.select_crops(image, lambda *indices: read_pixels(np.ix_(*indices)))
    sheet = contact_sheet.render_sheet(crops, source.metadata.exif.orientation, read_pixels, columns)
    target = create_sheet_target(format, get_display_metadata(source.metadata, transfer), settings)
    is_stretched = mapping.stretch or mapping.value_range != UNIT_RANGE
    return DenoiseResult([(sheet, target)], "previewed", ["its range is stretched for display"] if is_stretched else [])


def list_preview_strengths(settings: DenoiseSettings, denoiser: "BaseDenoiser") -> dict[str, Strength]:
    """Returns the strength of `settings` and the standard ones that `denoiser` supports, keyed by their flags."""
    base_settings = settings if None in (settings.luminance, settings.colour) else DenoiseSettings()
    values = [value for value in _PREVIEW_STRENGTHS if value <= 1 or denoiser.engine.supports_noise_level_offset]
    strengths = {replace(base_settings, strength=value).resolve_strength() for value in values}
    strengths.add(settings.resolve_strength())
    ordered = sorted(strengths, key=lambda strength: (strength.luma + strength.chroma, strength.chroma))
    return {_format_flags(strength): strength for strength in ordered}


def _split_planes(image: Image) -> tuple[NDArray, NDArray | None]:
    """Returns views of the (c, h, w) colors of `image`, and of its (h, w) alpha if it has one."""
    alpha = None if image.alpha_index is None else image.pixels[..., image.alpha_index]
    return image.color_pixels.transpose(2, 0, 1), alpha


def _denoise_in_place(
    denoiser: "Denoiser", strength: Strength, image: Image, transfer: Transfer, progress: Callable[[float], object]
) -> float:
    """Denoises `image`, which has straight alpha. Returns the standard deviation of the change, in the mapped range."""
    colors, alpha = _split_planes(image)
    count_color_channels(colors[None], denoiser.engine.channel_count)
    preprocessing = denoiser.analyze_image(colors, alpha, transfer)

    def sample_mapped_values() -> NDArray:
        return preprocessing.mapping.apply_to_samples(sample_pixels(colors, preprocessing.is_visible, 2**13)).values

    before = sample_mapped_values()
    denoiser.denoise_batch(colors[None], colors[None], [preprocessing], strength, progress)
    return float(np.sqrt((sample_mapped_values() - before).var(axis=1).mean())) if before.size else 0


def create_sheet_target(format: Format, metadata: Metadata, settings: DenoiseSettings) -> Target:
    """Returns a target in `format` for a comparison or a contact sheet, with only the color space of `metadata`."""
    color_metadata = Metadata(
        icc_profile=metadata.icc_profile, cicp=metadata.cicp, is_limited_range=metadata.is_limited_range
    )
    return Target.from_metadata(format, color_metadata, EncodeOptions(settings.quality))


def _format_flags(strength: Strength) -> str:
    if strength.luma == strength.chroma:
        return f"--strength {strength.luma:g}"
    return f"--luminance {strength.luma:g} --colour {strength.chroma:g}"
