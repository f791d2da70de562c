"""Reads a DNG. Its own tags give the levels and the geometry, since LibRaw reports them only in part."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, SAMPLEFORMAT, TiffPage

from rcdm_core.errors import RCDMError
from rcdm_io.formats.raw import opcodes
from rcdm_io.formats.raw.description import Description
from rcdm_io.formats.raw.directories import get_bytes, get_codes, get_values, select_tags, with_bytes
from rcdm_io.formats.raw.libraw import open_raw
from rcdm_io.formats.raw.opcodes import Opcode, OpcodeId
from rcdm_io.formats.tiff.container import remove_layout_tags
from rcdm_io.formats.tiff.pages import open_pages
from rcdm_io.image import validate_size
from rcdm_io.metadata import c2pa
from rcdm_io.metadata.exif import Exif, parse_directory
from rcdm_io.metadata.tags import FieldType
from rcdm_io.sensor_data import GainMap, SensorData

_UNSUPPORTED_COMPRESSIONS = {9: "GoPro's VC-5", 52546: "JPEG XL"}
_LOSSY_JPEG = 34892
_AUXILIARY_IMAGES = {
    4: "its transparency mask",
    8: "its depth map",
    16: "its enhanced image",
    0x10004: "its semantic masks",
}
_BAD_PIXEL_OPCODES = (OpcodeId.FixBadPixelsConstant, OpcodeId.FixBadPixelsList)
# These give the same result after demosaicing, so they can move to the last list.
_DEFERRABLE_OPCODES = (
    OpcodeId.WarpRectilinear,
    OpcodeId.WarpFisheye,
    OpcodeId.WarpRectilinear2,
    OpcodeId.FixVignetteRadial,
)

_FRAME_TAGS = get_codes(
    """
    DefaultScale DefaultCropOrigin DefaultCropSize DefaultUserCrop BestQualityScale ChromaBlurRadius AntiAliasStrength
    ProfileGainTableMap OpcodeList3 VignettingCorrParams ChromaticAberrationCorrParams DistortionCorrParams
    """
)
# These describe the stored samples or the previews, and would be false for new ones.
_OUTDATED_TAGS = get_codes(
    """
    CFARepeatPatternDim CFAPattern CFAPlaneColor CFALayout BayerGreenSplit LinearizationTable BlackLevelRepeatDim
    BlackLevel BlackLevelDeltaH BlackLevelDeltaV WhiteLevel ActiveArea MaskedAreas OpcodeList1 OpcodeList2 NoiseProfile
    RawImageDigest NewRawImageDigest RawDataUniqueID SubTileBlockSize RowInterleaveFactor ColumnInterleaveFactor
    ImageStats CacheBlob CacheVersion PreviewApplicationName PreviewApplicationVersion PreviewSettingsName
    PreviewSettingsDigest PreviewColorSpace PreviewDateTime RawToPreviewGain OriginalRawFileDigest WhitePoint
    PrimaryChromaticities
    """
)
_UNCOPIED_TAGS = {"ProfileIFD": "its extra camera profiles", "OriginalRawFileData": "its embedded original raw file"}


def read_dng(content: bytes) -> tuple[SensorData, Description]:
    """Returns the active area of the DNG file `content`, and its description."""
    with open_pages(content) as pages:
        raw_page = _select_raw_page(pages)
        samples = _decode_samples(content, raw_page)
    root, frame = parse_directory(content), parse_directory(content, raw_page.offset)
    dropped = [name for page in pages if (name := _AUXILIARY_IMAGES.get(page.subfiletype))]
    dropped += [name for tag, name in _UNCOPIED_TAGS.items() if get_bytes(root, tag)]
    if any(c2pa.TIFF_TAG in page.tags for page in pages):
        dropped.append(c2pa.DESCRIPTION)
    if sum(map(_is_raw_frame, pages)) > 1:
        dropped.append("its further frames")

    for opcode in opcodes.parse_opcodes(get_bytes(frame, "OpcodeList1")):
        if opcode.id in _BAD_PIXEL_OPCODES:
            opcodes.repair_bad_pixels(samples[..., 0], opcode)
        else:
            dropped.append(_skip_opcode(opcode, "OpcodeList1"))
    top, left, bottom, right = get_values(frame, "ActiveArea", (0, 0, *samples.shape[:2])).astype(int)
    sensor_data = _read_levels(samples[top:bottom, left:right], frame, raw_page)

    gain_maps: list[GainMap] = []
    deferred: list[Opcode] = []
    for opcode in opcodes.parse_opcodes(get_bytes(frame, "OpcodeList2")):
        if opcode.id == OpcodeId.GainMap:
            gain_maps.append(opcodes.parse_gain_map(opcode.parameters, *sensor_data.samples.shape[:2]))
        elif opcode.id in _DEFERRABLE_OPCODES:
            deferred.append(opcode)
        elif (opcode.id, raw_page.compression) != (OpcodeId.MapPolynomial, _LOSSY_JPEG):  # which LibRaw has applied
            dropped.append(_skip_opcode(opcode, "OpcodeList2"))
    last_list = opcodes.pack_opcodes(deferred + opcodes.parse_opcodes(get_bytes(frame, "OpcodeList3")))

    kept_codes = root.tags.keys() - _FRAME_TAGS - _OUTDATED_TAGS - get_codes(" ".join(_UNCOPIED_TAGS))
    kept_frame = with_bytes(
        replace(select_tags(frame, _FRAME_TAGS), children={}), FieldType.UNDEFINED, OpcodeList3=last_list
    )
    description = Description(remove_layout_tags(select_tags(root, kept_codes)), kept_frame, dropped)
    return replace(sensor_data, gain_maps=gain_maps), description


def _is_raw_frame(page: TiffPage) -> bool:
    return page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW) and not page.subfiletype


def _select_raw_page(pages: list[TiffPage]) -> TiffPage:
    for page in pages:
        if _is_raw_frame(page):
            if name := _UNSUPPORTED_COMPRESSIONS.get(page.compression):
                raise RCDMError(f"the DNG compression {name} is not supported: convert it to a DNG with lossless JPEG")
            if page.samplesperpixel not in (1, 3):
                raise RCDMError(f"the DNG has {page.samplesperpixel} samples per pixel, but only 1 and 3 are supported")
            validate_size(page.imagewidth, page.imagelength)
            return page
    raise ValueError("the DNG has no raw image")


def _decode_samples(content: bytes, page: TiffPage) -> NDArray:
    """Returns the (h, w, c) samples of `page`, linearized, with the masked margins."""
    if max(np.add(page.dataoffsets, page.databytecounts)) > len(content):
        raise ValueError("the raw image extends past the end of the file")
    if page.sampleformat != SAMPLEFORMAT.IEEEFP:
        with open_raw(content) as raw:
            return np.atleast_3d(raw.raw_image)[..., : page.samplesperpixel].copy()
    samples = np.atleast_3d(page.asarray())  # LibRaw would rescale floats by their maximum
    if not np.isfinite(samples).all():
        raise RCDMError("the DNG's samples include NaN or infinity")
    return np.moveaxis(samples, 0, -1) if page.axes == "SYX" else samples


def _read_pattern(frame: Exif) -> NDArray[np.int64]:
    if (layout := int(get_values(frame, "CFALayout", 1)[0])) != 1:
        raise RCDMError(f"the DNG has the staggered CFALayout {layout}, but only rectangular sensors are supported")
    colors = get_values(frame, "CFAPlaneColor", (0, 1, 2)).astype(np.int64)
    if sorted(colors) != [0, 1, 2]:
        raise RCDMError(f"the DNG has CFAPlaneColor {colors.tolist()}, but only red, green and blue are supported")
    shape = get_values(frame, "CFARepeatPatternDim").astype(int)
    return get_values(frame, "CFAPattern").astype(np.int64).reshape(shape)


def _read_levels(samples: NDArray, frame: Exif, page: TiffPage) -> SensorData:
    """Returns the (h, w, c) `samples` of the active area with the pattern and the levels in `frame`."""
    height, width, channel_count = samples.shape
    pattern = _read_pattern(frame) if page.photometric == PHOTOMETRIC.CFA else None
    if page.compression == _LOSSY_JPEG:  # LibRaw has expanded the 8-bit samples to 16 linear bits
        return SensorData(samples, pattern, np.zeros((1, 1, channel_count), np.float32), 2**16 - 1)
    default_white_level = 1 if samples.dtype.kind == "f" else 2**page.bitspersample - 1
    period = get_values(frame, "BlackLevelRepeatDim", (1, 1)).astype(int)
    row_offsets, column_offsets = (get_values(frame, name) for name in ("BlackLevelDeltaV", "BlackLevelDeltaH"))
    return SensorData(
        samples,
        pattern,
        np.resize(get_values(frame, "BlackLevel", 0), (period[0], period[-1], channel_count)).astype(np.float32),
        float(get_values(frame, "WhiteLevel", default_white_level).min()),
        row_black_offsets=row_offsets[:height].reshape(height) if row_offsets.any() else None,
        column_black_offsets=column_offsets[:width].reshape(width) if column_offsets.any() else None,
    )


def _skip_opcode(opcode: Opcode, list_name: str) -> str:
    """Returns the description of an optional `opcode` that is left out. Raises `RCDMError` for a mandatory one."""
    if not opcode.is_optional:
        raise RCDMError(f"the DNG requires the opcode {opcode.name} in {list_name}, which is not supported")
    return f"its opcode {opcode.name}"
