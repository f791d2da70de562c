"""The eight EXIF orientations as rotations and flips."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Transform(NamedTuple):
    quarter_turns: int  # counterclockwise, applied first
    flip_axis: int | None  # 0 swaps top and bottom, 1 left and right


TRANSFORMS = {
    1: Transform(0, None),
    2: Transform(0, 1),
    3: Transform(2, None),
    4: Transform(0, 0),
    5: Transform(1, 0),
    6: Transform(3, None),
    7: Transform(3, 0),
    8: Transform(1, None),
}


def get_transform(orientation: int) -> Transform:
    """Returns the transform of an EXIF `orientation`, or the identity for an invalid value."""
    return TRANSFORMS.get(orientation, TRANSFORMS[1])


def apply_orientation(pixels: NDArray, orientation: int) -> NDArray:
    """Returns a view of stored (h, w, c) `pixels` as they are displayed under the EXIF `orientation`."""
    quarter_turns, flip_axis = get_transform(orientation)
    rotated = np.rot90(pixels, quarter_turns)
    return rotated if flip_axis is None else np.flip(rotated, flip_axis)


def undo_orientation(pixels: NDArray, orientation: int) -> NDArray:
    """Returns a view of displayed (h, w, c) `pixels` as they are stored under the EXIF `orientation`."""
    quarter_turns, flip_axis = get_transform(orientation)
    return np.rot90(pixels if flip_axis is None else np.flip(pixels, flip_axis), -quarter_turns)
