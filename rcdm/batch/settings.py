"""The options of `rcdm denoise`, grouped by what they determine."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from rcdm.inference.strength import Strength
from rcdm_io import Format, Header, formats

# The default output format of each input format that is read-only.
FALLBACK_FORMATS = {formats.RAW: formats.DNG, formats.HEIC: formats.JPEG}
# An input with a header gets the first of these that can hold it.
_FORMATS_BY_PREFERENCE = (formats.JPEG, formats.AVIF, formats.PNG)


def select_comparison_format(output_format: Format) -> Format:
    """Returns the format of the comparison beside a result in `output_format`."""
    return formats.PNG if output_format.is_raw else output_format


@dataclass(frozen=True)
class NetworkSettings:
    """The arguments of `Denoiser`."""

    weights: Path | None
    device: str | None
    steps: int | None


@dataclass(frozen=True)
class DenoiseSettings:
    """The options that determine a result's pixels, apart from the network."""

    strength: float = 1.0
    luminance: float | None = None
    colour: float | None = None
    quality: int | None = None
    bit_depth: int | None = None
    transfer: Literal["srgb", "linear"] | None = None

    def resolve_strength(self) -> Strength:
        """Returns the luma and chroma strengths, or raises `RCDMError` if one is out of range."""
        return Strength.from_options(self.strength, self.luminance, self.colour)


@dataclass(frozen=True)
class OutputSettings:
    """The options that determine which files are written."""

    path: Path | None = None
    format: Format | None = None
    bit_depth: int | None = None
    compare: bool = False
    preview: bool = False

    def is_depth_supported(self, format: Format) -> bool:
        """Returns whether `format` can be written with the requested bit depth."""
        return self.bit_depth is None or (self.bit_depth <= format.max_bit_depth and not format.is_raw)

    def select_format(self, source_format: Format, header: Header | None = None) -> Format:
        """Returns the output format for an input in `source_format`, with its `header` if it has one."""
        format = self.format or (formats.PNG if self.preview else self._select_default_format(source_format, header))
        if self.is_depth_supported(format):
            return format
        return formats.PNG if header and header.requires_cicp else formats.TIFF

    def _select_default_format(self, source_format: Format, header: Header | None) -> Format:
        if header is None:
            return FALLBACK_FORMATS.get(source_format, source_format)
        if self.bit_depth:
            header = replace(header, bit_depth=min(header.bit_depth, self.bit_depth))
        return next((format for format in _FORMATS_BY_PREFERENCE if format.can_hold(header)), formats.PNG)
