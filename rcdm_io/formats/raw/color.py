"""White balance and the color matrix, from the tags of a DNG's first directory."""

import numpy as np
from numpy.typing import NDArray

from rcdm_core.errors import RCDMError
from rcdm_io.formats.raw.directories import get_values
from rcdm_io.metadata.exif import Exif

D65_ILLUMINANT = 21
SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_D65_TEMPERATURE = 6504
# The correlated color temperatures of EXIF's LightSource values, in kelvins.
_TEMPERATURES = {1: 5500, 2: 4150, 3: 2856, 4: 5500, 9: 5500, 10: 6500, 11: 7500, 12: 6400, 13: 5050, 14: 4150}
_TEMPERATURES |= {15: 3525, 16: 2925, 17: 2856, 18: 4874, 19: 6774, 20: 5503, 21: 6504, 22: 7504, 23: 5003, 24: 3200}


def compute_xyz_to_camera(root: Exif, temperature: float = _D65_TEMPERATURE) -> NDArray[np.float64]:
    """Returns the (3, 3) matrix for light of `temperature`, interpolated between the calibrations in `root`."""
    calibrations = {}
    for index in (1, 2, 3):
        if len(matrix := get_values(root, f"ColorMatrix{index}")) == 9:
            illuminant = int(get_values(root, f"CalibrationIlluminant{index}", D65_ILLUMINANT)[0])
            calibration = get_values(root, f"CameraCalibration{index}", np.eye(3)).reshape(3, 3)
            calibrations[1 / _TEMPERATURES.get(illuminant, _D65_TEMPERATURE)] = calibration @ matrix.reshape(3, 3)
    if not calibrations:
        raise RCDMError("the camera's color matrix is unknown: the file has no ColorMatrix1, and LibRaw has none")
    reciprocals = sorted(calibrations)
    weights = [np.interp(1 / temperature, reciprocals, basis) for basis in np.eye(len(reciprocals))]
    matrix = np.tensordot(weights, [calibrations[reciprocal] for reciprocal in reciprocals], 1)
    return get_values(root, "AnalogBalance", [1, 1, 1])[:, None] * matrix


def compute_neutral(root: Exif) -> NDArray[np.float64]:
    """Returns the (3,) camera RGB of gray, with a maximum of 1. Daylight stands in if `root` has no white balance."""
    neutral, chromaticity = get_values(root, "AsShotNeutral"), get_values(root, "AsShotWhiteXY")
    if len(neutral) != 3 or neutral.min() <= 0:
        if len(chromaticity) == 2 and chromaticity.min() > 0:
            x, y = chromaticity
            slope = (x - 0.3320) / (0.1858 - y)
            temperature = float(np.polyval([449, 3525, 6823.3, 5520.33], slope))  # McCamy, 1992
            neutral = compute_xyz_to_camera(root, temperature) @ [x, y, 1 - x - y]
        else:
            neutral = compute_xyz_to_camera(root) @ SRGB_TO_XYZ.sum(1)
    if not neutral.min() > 0:
        raise RCDMError(f"the file's color matrix and white point give the invalid neutral {neutral.round(3)}")
    return neutral / neutral.max()


def compute_camera_to_srgb(root: Exif) -> NDArray[np.float64]:
    """Returns the (3, 3) matrix from white-balanced camera RGB to linear sRGB, as LibRaw and darktable derive it."""
    srgb_to_camera = compute_xyz_to_camera(root) @ SRGB_TO_XYZ
    return np.linalg.inv(srgb_to_camera / srgb_to_camera.sum(1, keepdims=True))
