"""Reads a vendor's raw file through LibRaw, and describes it in DNG tags."""

from typing import Any

import numpy as np
import rawpy
from numpy.typing import NDArray

from rcdm_core.errors import RCDMError
from rcdm_core.mosaic import SECOND_GREEN, tile_pattern
from rcdm_io.formats.raw.color import D65_ILLUMINANT, SRGB_TO_XYZ
from rcdm_io.formats.raw.description import Description
from rcdm_io.formats.raw.directories import get_text, with_bytes, with_values
from rcdm_io.formats.raw.libraw import open_raw, verify_complete
from rcdm_io.formats.raw.vendor_corrections import add_vendor_corrections
from rcdm_io.formats.raw.vendor_metadata import read_root_directory
from rcdm_io.metadata.exif import Exif
from rcdm_io.metadata.tags import FieldType
from rcdm_io.sensor_data import SensorData

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # by LibRaw's `flip`
_SELF_CHECKING_MAKES = ("CANON", "FUJIFILM", "NIKON")  # LibRaw reports their truncated files


def read_vendor_raw(content: bytes) -> tuple[SensorData, Description]:
    """Returns the visible area of the raw file `content`, which is not a DNG, and its description."""
    if content.startswith(b"FOVb"):
        raise RCDMError("Foveon sensors (X3F) are not supported: export a TIFF from Sigma Photo Pro, and denoise that")
    with open_raw(content) as raw:
        root = read_root_directory(content)
        # A file with no tags is identified by its size, which the check would change.
        if (make := get_text(root, "Make").upper()) and not make.startswith(_SELF_CHECKING_MAKES):
            verify_complete(raw, content)
        description = Description(root, _describe_geometry(raw.sizes, root.byte_order), [] if root else ["its EXIF"])
        description.root = _describe_camera(raw, root)
        add_vendor_corrections(description, content, make, (raw.sizes.width, raw.sizes.height))
        is_phase_one = content[8:12] == b"IIII"
        return _read_sensor_data(raw, needs_calibration=is_phase_one), description


def _read_color_indices(raw: Any) -> NDArray[np.int64] | None:
    """Returns one period of LibRaw's color indices from the first visible pixel, or None if there is no mosaic."""
    sizes = raw.sizes
    if raw.num_colors == 4 and raw.color_desc != b"RGBG":
        raise RCDMError(f"the sensor has the filter colors {raw.color_desc.decode()}, but only RGB is supported")
    if sizes.height > sizes.raw_height or sizes.width > sizes.raw_width:
        raise RCDMError("the sensor is a diagonal Super CCD, but only Bayer and X-Trans patterns are supported")
    if raw.raw_image.ndim == 3 or raw.num_colors == 1:
        return None
    rows, columns = (range(size) for size in raw.raw_pattern.shape)
    return np.array([[raw.raw_color(sizes.top_margin + y, sizes.left_margin + x) for x in columns] for y in rows])


def _read_sensor_data(raw: Any, needs_calibration: bool) -> SensorData:
    """`needs_calibration` is for Phase One, whose black and flat-field data LibRaw applies only when it develops."""
    color_indices, channel_count = _read_color_indices(raw), min(raw.num_colors, 3)
    black_levels = np.array(raw.black_level_per_channel, np.float32)
    # LibRaw's own white level is often too high. The camera's can be for another bit depth, and so higher still.
    white_level = min([raw.white_level, *filter(None, raw.camera_white_level_per_channel or ())])
    if color_indices is None:
        samples = np.atleast_3d(raw.raw_image_visible)[..., :channel_count].copy()
        return SensorData(samples, None, black_levels[None, None, :channel_count], white_level)
    pattern = np.where(color_indices == SECOND_GREEN, 1, color_indices)
    if needs_calibration:
        return SensorData(read_calibrated_mosaic(raw, pattern), pattern, np.zeros((1, 1, 1), np.float32), white_level)
    return SensorData(raw.raw_image_visible[..., None].copy(), pattern, black_levels[color_indices, None], white_level)


def read_calibrated_mosaic(raw: Any, pattern: NDArray[np.int64]) -> NDArray[np.uint16]:
    """Returns the (h, w, 1) mosaic of `raw` after LibRaw's black subtraction. Linear demosaicing keeps each sample."""
    rgb = raw.postprocess(
        demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
        output_color=rawpy.ColorSpace.raw,
        no_auto_scale=True,
        no_auto_bright=True,
        gamma=(1, 1),
        output_bps=16,
        user_flip=0,
    )
    return np.take_along_axis(rgb, tile_pattern(pattern, *rgb.shape[:2])[..., None], 2)


def _describe_geometry(sizes: Any, byte_order: str) -> Exif:
    """Returns the tags for the crop and the pixel aspect ratio in LibRaw's `sizes`."""
    frame = Exif(byte_order)
    if sizes.pixel_aspect != 1:
        scale = (max(1, sizes.pixel_aspect), max(1, 1 / sizes.pixel_aspect))
        frame = with_values(frame, FieldType.RATIONAL, DefaultScale=scale)
    frame_size = np.array([sizes.width, sizes.height])
    origin = np.array([sizes.crop_left_margin - sizes.left_margin, sizes.crop_top_margin - sizes.top_margin])
    crop_size = np.array([sizes.crop_width, sizes.crop_height])
    if origin.min() < 0 or crop_size.min() <= 0 or (origin + crop_size > frame_size).any():
        return frame
    # LibRaw moves the origin onto the pattern, and shortens the crop by as much. Cameras use multiples of 8.
    crop_size = np.minimum(crop_size + -crop_size % 8, frame_size - origin)
    # Adobe applies this tag, and darktable and LibRaw do not, which is how each frames the source.
    edges = np.array([origin, origin + crop_size]) / frame_size
    return with_values(frame, FieldType.RATIONAL, DefaultUserCrop=edges[:, ::-1])


def _describe_camera(raw: Any, root: Exif) -> Exif:
    """Returns `root` with the camera's name, orientation, color matrix and white balance."""
    make, model = (get_text(root, "Make") or "Unknown").split()[0].title(), get_text(root, "Model")
    name = f"{make} {model[len(make) :] if model.title().startswith(make) else model}"
    root = with_bytes(root, FieldType.ASCII, UniqueCameraModel=" ".join(name.split()).encode() + b"\0")
    root = root.with_orientation(_ORIENTATIONS[raw.sizes.flip & 7])
    if raw.num_colors == 1:
        return root
    xyz_to_camera = raw.rgb_xyz_matrix[:3]
    if not xyz_to_camera.any() and raw.color_matrix.any():  # the file's own matrix, from camera RGB to sRGB
        xyz_to_camera = np.linalg.inv(SRGB_TO_XYZ @ raw.color_matrix[:, :3] * raw.daylight_whitebalance[:3])
    if xyz_to_camera.any():
        root = with_values(root, FieldType.SRATIONAL, ColorMatrix1=xyz_to_camera.astype(np.float64).round(4))
        root = with_values(root, FieldType.SHORT, CalibrationIlluminant1=D65_ILLUMINANT)
    gains = np.array(raw.camera_whitebalance[:3])
    return with_values(root, FieldType.RATIONAL, AsShotNeutral=gains[1] / gains) if gains.min() > 0 else root
