"""A file's metadata in format-independent form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rcdm_core.errors import RCDMError
from rcdm_io.color import icc
from rcdm_io.metadata import iptc
from rcdm_io.metadata.exif import Exif

_HDR_CURVE_NAMES = {16: "PQ", 18: "HLG"}
_XMP_ORIENTATION = rb"""(tiff:Orientation(?:\s*=\s*["']|>\s*))[2-8]"""


@dataclass
class Metadata:
    exif: Exif = field(default_factory=Exif)
    xmp: list[bytes] = field(default_factory=list)  # a packet, then any extensions
    resources: iptc.Resources = field(default_factory=dict)  # Photoshop's image resources, which include IPTC
    texts: dict[str, list[str]] = field(default_factory=dict)  # JPEG comments and PNG text, by keyword
    icc_profile: bytes = b""
    cicp: tuple[int, int] | None = None  # the ITU-T H.273 codes of the primaries and the transfer function
    is_limited_range: bool = False  # of the decoded pixels, which only a PNG can declare
    dpi: tuple[float, float] | None = None
    format_specific: list[str] = field(default_factory=list)  # descriptions of what only the source's container holds

    @property
    def requires_cicp(self) -> bool:
        """Whether no ICC profile can represent the color space, as for PQ and HLG."""
        return self.cicp is not None and not icc.can_represent_cicp(self.cicp)

    def with_orientation_applied(self) -> "Metadata":
        """Returns the metadata for pixels that have been rotated and flipped as the EXIF orientation says."""
        exif = self.exif.with_default_dpi(self.dpi).with_orientation_applied()
        return replace(self, exif=exif, xmp=[re.sub(_XMP_ORIENTATION, rb"\g<1>1", packet) for packet in self.xmp])

    def fit_icc_profile(self, is_gray: bool) -> None:
        """Replaces the profile by one that strict readers accept for a gray or an RGB image, as `is_gray` says."""
        if self.icc_profile:
            self.icc_profile = icc.fit_profile(self.icc_profile, is_gray)
            if not self.icc_profile:
                self.format_specific.append("its unusable ICC profile")

    def require_icc_profile(self, format_name: str) -> bytes:
        """Returns the profile for `format_name`, which has no CICP. Raises `RCDMError` if only CICP will do."""
        if self.cicp and self.requires_cicp:
            curve = _HDR_CURVE_NAMES.get(self.cicp[1])
            color_space = f"HDR with the {curve} curve" if curve else f"the H.273 color space {self.cicp}"
            raise RCDMError(f"{format_name} cannot represent {color_space}: choose --format png or avif")
        return self.icc_profile

    def build_xmp(self, texts: Mapping[str, list[str]], include_iptc: bool = False) -> tuple[bytes, list[str]]:
        """Builds one XMP packet, which also carries what the target format has no block for.

        Args:
            texts: Comments and PNG text to add, by keyword.
            include_iptc: Whether to add the IPTC datasets.

        Returns:
            The packet, which is empty if there is nothing to store, and descriptions of what was dropped.
        """
        if not (self.xmp or texts or (include_iptc and self.resources)):
            return b"", []
        from rcdm_io.metadata import xmp

        additions = {xmp.get_text_property(keyword): values for keyword, values in texts.items()}
        dropped: list[str] = []
        if include_iptc:
            properties, dropped = iptc.convert_to_xmp(self.resources.get(iptc.IPTC_RESOURCE, (b"", b""))[1])
            additions |= properties
            if self.resources.keys() - {iptc.IPTC_RESOURCE, iptc.IPTC_DIGEST_RESOURCE}:
                dropped.append("its Photoshop settings and paths")
        packet, unmerged = xmp.merge_packets(self.xmp, additions)
        return packet, dropped + unmerged
