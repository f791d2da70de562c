"""A raw file's description, as the container of a linear DNG."""

from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from rcdm_core.errors import RCDMError
from rcdm_io.color import icc
from rcdm_io.formats.base import Container, EncodeOptions
from rcdm_io.formats.raw import development, dng_writer
from rcdm_io.formats.raw.description import Description
from rcdm_io.formats.raw.directories import get_bytes, select_tags, with_bytes
from rcdm_io.formats.raw.reader import read_raw
from rcdm_io.formats.raw.vendor_metadata import DESCRIPTIVE_TAGS
from rcdm_io.formats.tiff.container import extract_directory_metadata
from rcdm_io.image import Image
from rcdm_io.metadata import Metadata, c2pa
from rcdm_io.metadata.exif import Exif
from rcdm_io.metadata.tags import FieldType, TagCode
from rcdm_io.sensor_data import SensorData

_SRGB = 1  # a value of ColorSpace
_CAMERA_JPEG_TAGS = (
    TagCode.COMPONENTS_CONFIGURATION,
    TagCode.COMPRESSED_BITS_PER_PIXEL,
    TagCode.PIXEL_X_DIMENSION,
    TagCode.PIXEL_Y_DIMENSION,
    TagCode.INTEROPERABILITY_IFD,
)


@dataclass
class RawContainer(Container):
    """`write` and `develop` take demosaiced camera RGB of the whole frame, in `dtype` and scaled to `white_level`."""

    sensor_data: SensorData
    description: Description
    dtype: np.dtype
    white_level: int  # below the maximum of `dtype` if the linear values can exceed 1

    @classmethod
    def parse(cls, content: bytes) -> "RawContainer":
        sensor_data, description = read_raw(content)
        root, dropped = _remove_edit_history(description.root.without_tags(*_CAMERA_JPEG_TAGS), is_raw_target=True)
        packet = c2pa.remove_reference(get_bytes(root, "XMP"), dropped)
        root = with_bytes(root.without_tags(c2pa.TIFF_TAG), FieldType.BYTE, XMP=packet)
        if c2pa.TIFF_TAG in description.root.tags:
            dropped.append(c2pa.DESCRIPTION)
        is_float = sensor_data.samples.dtype.kind == "f"
        return cls(
            sensor_data,
            replace(description, root=root),
            np.dtype(np.float32 if is_float else np.uint16),
            dng_writer.choose_white_level(sensor_data.compute_max_value(), is_float),
            dropped_metadata=description.dropped_metadata + dropped,
        )

    @classmethod
    def from_metadata(cls, metadata: Metadata) -> "RawContainer":
        raise RCDMError("only a raw file can be written as DNG: choose another --format")

    def extract_metadata(self) -> Metadata:
        """Returns the metadata of the developed image."""
        root, dropped = _remove_edit_history(select_tags(self.description.root, DESCRIPTIVE_TAGS), is_raw_target=False)
        camera = root.get_child(TagCode.EXIF_IFD).with_numbers(TagCode.COLOR_SPACE, FieldType.SHORT, _SRGB)
        return replace(
            extract_directory_metadata(root.with_child(TagCode.EXIF_IFD, camera)),
            icc_profile=icc.build_profile("sRGB", gray=self.sensor_data.color_count == 1),
            format_specific=development.list_unapplied_metadata(self.description) + dropped,
        )

    def write(self, file: BinaryIO, image: Image, options: EncodeOptions, marker: bytes) -> None:
        expected_shape = (*self.sensor_data.samples.shape[:2], self.sensor_data.color_count)
        if (image.pixels.shape, image.pixels.dtype) != (expected_shape, self.dtype):
            raise RCDMError(f"a DNG needs {self.dtype} {expected_shape}, not {image.pixels.dtype} {image.pixels.shape}")
        dng_writer.write_dng(file, image.pixels, self.white_level, self.description)
        file.write(marker)

    def develop(self, pixels: NDArray) -> NDArray[np.uint16]:
        """Returns (h, w, c) camera RGB `pixels`, which may be modified, as corrected and cropped sRGB."""
        return development.develop(pixels, self.white_level, self.description)

    def render_region(self, linear: NDArray[np.float32], exposure_gain: float) -> NDArray[np.uint16]:
        """Returns (h, w, c) `linear` camera RGB with white at 1 as sRGB, with `exposure_gain` as its exposure."""
        return development.render_srgb(linear, 1, self.description.root, exposure_gain)


def _remove_edit_history(root: Exif, is_raw_target: bool) -> tuple[Exif, list[str]]:
    """Returns `root` without the XMP edits that would render the target incorrectly, and their descriptions."""
    if not (packet := get_bytes(root, "XMP")):
        return root, []
    from rcdm_io.metadata import xmp

    packet, dropped = xmp.remove_raw_edits(packet, is_raw_target)
    return with_bytes(root, FieldType.BYTE, XMP=packet), dropped
