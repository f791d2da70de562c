"""Synthetic DNGs, and LibRaw's rendering of any raw file."""

import struct

import numpy as np
import rawpy
import tifffile

from rcdm_core.mosaic import BAYER, tile_pattern
from rcdm_core.pixels import srgb_to_linear

BLACK_LEVEL, WHITE_LEVEL = 2048, 16383
NEUTRAL = np.array([0.5, 1, 0.625])
_XYZ_TO_SRGB = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])
SRGB_TO_CAMERA = np.diag(NEUTRAL) @ np.linalg.inv([[1.7, -0.6, -0.1], [-0.2, 1.5, -0.3], [0.0, -0.5, 1.5]])


def to_camera_rgb(srgb):
    return srgb_to_linear(np.asarray(srgb, np.float64)) @ SRGB_TO_CAMERA.T


def record_samples(camera_rgb, pattern=BAYER, electrons=None, seed=0):
    """Returns uint16 samples of (h, w, c) `camera_rgb`, with the noise of `electrons` at the white level."""
    signal = camera_rgb
    if pattern is not None:
        signal = np.take_along_axis(signal, tile_pattern(np.asarray(pattern), *signal.shape[:2])[..., None], 2)
    if electrons:
        rng = np.random.default_rng(seed)
        signal = (rng.poisson(signal.clip(min=0) * electrons) + rng.normal(0, 2, signal.shape)) / electrons
    samples = (BLACK_LEVEL + signal * (WHITE_LEVEL - BLACK_LEVEL)).clip(0, WHITE_LEVEL).round().astype(np.uint16)
    return samples[..., 0] if samples.shape[2] == 1 else samples


def write_dng(path, samples, pattern=BAYER, byteorder="<", **tags):
    """`tags` are keyed by name. Floats become rationals, and None removes a default."""
    channel_count = np.atleast_3d(samples).shape[2]
    defaults = {"Make": "Simulated", "Model": "Sensor", "DNGVersion": b"\1\4\0\0"}
    if samples.dtype.kind == "u":
        defaults |= {"BlackLevel": [BLACK_LEVEL] * channel_count, "WhiteLevel": [WHITE_LEVEL] * channel_count}
    if pattern is not None:
        defaults |= {"CFARepeatPatternDim": np.shape(pattern), "CFAPattern": np.uint8(pattern).tobytes()}
    if pattern is not None or channel_count == 3:
        matrix = SRGB_TO_CAMERA @ _XYZ_TO_SRGB
        defaults |= {"ColorMatrix1": matrix, "CalibrationIlluminant1": 21, "AsShotNeutral": NEUTRAL}
    tifffile.imwrite(
        path,
        samples,
        photometric="linear_raw" if channel_count == 3 else "cfa",
        planarconfig="contig" if channel_count == 3 else None,
        extratags=[_create_tag(name, value) for name, value in (defaults | tags).items() if value is not None],
        byteorder=byteorder,
        metadata=None,
        subfiletype=0,
    )
    if pattern is None and channel_count == 1:  # tifffile writes LinearRaw only with three channels
        with tifffile.TiffFile(path, mode="r+") as tiff:
            tiff.pages[0].tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.LINEAR_RAW)


def write_scene(path, srgb, pattern=BAYER, electrons=None, **tags):
    write_dng(path, record_samples(to_camera_rgb(srgb), pattern, electrons), pattern, **tags)


def _create_tag(name, value):
    code = int(name) if name.isdigit() else tifffile.TIFF.TAGS[name]
    if isinstance(value, str | bytes):
        return code, "s" if isinstance(value, str) else "B", len(value), value
    values = np.ravel(value)
    if values.dtype.kind != "f":
        return code, "H", len(values), values.tolist()
    rationals = [part for each in values.tolist() for part in (round(10_000 * each), 10_000)]
    return code, "2i" if values.min() < 0 or "Matrix" in name or "Baseline" in name else "2I", len(values), rationals


def pack_opcode_list(*opcodes, flags=0):
    """Each of `opcodes` is an ID and its parameters."""
    parts = [struct.pack(">I4sII", code, b"\1\3\0\0", flags, len(data)) + data for code, data in opcodes]
    return struct.pack(">I", len(parts)) + b"".join(parts)


def create_gain_map(gains, area, step=1, channel_count=1):
    """`gains` is a (rows, columns) grid over the whole frame, and `area` its top, left, bottom and right."""
    row_count, column_count = np.shape(gains)
    spacing = 1 / (row_count - 1), 1 / (column_count - 1)
    header = struct.pack(">10I4dI", *area, 0, channel_count, step, step, row_count, column_count, *spacing, 0, 0, 1)
    return 9, header + np.asarray(gains, ">f4").tobytes()


def create_warp(*coefficients):
    return 1, struct.pack(">I8d", 1, *coefficients, *[0] * (6 - len(coefficients)), 0.5, 0.5)


def render_with_libraw(path, **settings):
    """Returns (h, w, c) sRGB in [0, 1], scaled by the stated white level."""
    with rawpy.imread(str(path)) as raw:
        defaults = {"use_camera_wb": True, "no_auto_bright": True, "gamma": (2.4, 12.92), "adjust_maximum_thr": 0}
        return raw.postprocess(**defaults | settings, output_bps=16) / np.float32(65535)


def read_linear_dng(path):
    """Returns (h, w, 3) camera RGB with white at 1, as LibRaw decodes it."""
    with rawpy.imread(str(path)) as raw:
        assert not any(raw.black_level_per_channel)
        return raw.raw_image[..., :3] / np.float32(raw.white_level)
