"""Training crops of (h, w, c) images, and a cache of the images that they are cut from."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from basicsr.data.transforms import augment, paired_random_crop
from numpy.typing import NDArray

from rcdm_core.errors import RCDMError
from rcdm_model.data.matching import format_size

_MAX_CACHE_BYTES = 2**28  # a small training set is decoded once per worker


class ImageCache:
    """Keeps the first images that are read, up to `_MAX_CACHE_BYTES`."""

    def __init__(self) -> None:
        self.images: dict[int, list[NDArray]] = {}
        self.byte_count = 0

    def get_images(self, index: int, read_images: Callable[[int], list[NDArray]]) -> list[NDArray]:
        """Returns `read_images(index)`, which the caller must not modify."""
        images = self.images.get(index) or read_images(index)
        byte_count = self.byte_count + sum(image.nbytes for image in images)
        if index not in self.images and byte_count < _MAX_CACHE_BYTES:
            self.images[index], self.byte_count = images, byte_count
        return images


def crop_and_augment(images: Sequence[NDArray], options: Mapping[str, Any], location: str) -> list[NDArray]:
    """Returns the same random crop and orientation of each of `images`. `location` names them in an error.

    `options` has `gt_size`, `use_hflip` and `use_rot`. The last two default to true for grayscale and RGB only, since
    other channels may be a packed mosaic, whose channels are offset from each other in fixed directions.
    """
    if min(images[0].shape[:2]) < (crop_size := options["gt_size"]):
        raise RCDMError(
            f"{location} is {format_size(images[0])}, smaller than gt_size={crop_size}: remove it, or lower gt_size"
        )
    is_photo = images[0].shape[2] in (1, 3)
    use_hflip, use_rot = (is_photo if options[key] is None else options[key] for key in ("use_hflip", "use_rot"))
    crops = [crop.copy() for crop in paired_random_crop(images[0], images[-1], crop_size, 1)]  # `augment` is in place
    return list(augment(crops, use_hflip, use_rot))[: len(images)]
