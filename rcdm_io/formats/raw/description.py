"""What a raw file says about its frame, in the form of a linear DNG's tags."""

from dataclasses import dataclass, field

import numpy as np

from rcdm_io.formats.raw.directories import get_values
from rcdm_io.metadata.exif import Exif


@dataclass
class Description:
    """Both directories have one byte order, and neither has the tags that lay out pixels."""

    root: Exif  # IFD 0: the camera, color, exposure, XMP, and the EXIF and GPS directories
    frame: Exif  # the raw image's own directory: crops and lens corrections
    dropped_metadata: list[str] = field(default_factory=list)  # what even a DNG cannot keep


def compute_crop(frame: Exif, height: int, width: int) -> tuple[slice, slice]:
    """Returns the rows and columns of a `height` × `width` image that the crop tags in `frame` select."""
    full_size = np.array([height, width])
    origin = get_values(frame, "DefaultCropOrigin", (0, 0))[::-1].clip(0, full_size - 1)
    size = np.minimum(get_values(frame, "DefaultCropSize", (width, height))[::-1], full_size - origin)
    start, stop = (origin + size * get_values(frame, "DefaultUserCrop", (0, 0, 1, 1)).reshape(2, 2)).round().astype(int)
    if (stop <= start).any():
        return slice(0, height), slice(0, width)
    return slice(start[0], stop[0]), slice(start[1], stop[1])
