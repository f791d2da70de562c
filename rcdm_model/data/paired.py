"""A strict version of BasicSR's paired dataset."""

from pathlib import Path
from typing import Any

import numpy as np
from basicsr.data.paired_image_dataset import PairedImageDataset
from basicsr.utils.registry import DATASET_REGISTRY
from numpy.typing import NDArray

from rcdm_core.errors import RCDMError
from rcdm_model.data.cropping import ImageCache, crop_and_augment
from rcdm_model.data.images import to_tensor
from rcdm_model.data.matching import convert_channels, match_names, read_pair
from rcdm_model.data.sources import open_source
from rcdm_model.options import schema
from rcdm_model.options.sections import get_defaults


def _read_meta_info(path: Path) -> list[str]:
    """Returns the names, without extensions, in BasicSR's list of lines `NAME.png (h,w,c)`."""
    lines = path.read_text("utf-8-sig").splitlines()
    return [line.partition(" (")[0].strip().rpartition(".")[0] for line in lines if line.strip()]


@DATASET_REGISTRY.register()
class RCDMPairedDataset(PairedImageDataset):
    """Accepts the options and the LMDBs of `PairedImageDataset`, and SIDD's `.mat` files.

    It preserves bit depth and channels. An image that is corrupt, unmatched, smaller than the crop or of another size
    than its ground truth raises an error that names it. Without `dataroot_gt`, a sample has no `gt`.
    """

    def __init__(self, opt: dict[str, Any]) -> None:
        self.opt = opt = get_defaults(schema.PairedDataset) | opt
        backend = (opt["io_backend"] or {}).get("type")
        self.noisy = open_source(Path(opt["dataroot_lq"]), backend)
        self.clean = open_source(Path(opt["dataroot_gt"]), backend) if opt["dataroot_gt"] else None
        listed_names = _read_meta_info(Path(opt["meta_info_file"])) if opt["meta_info_file"] else None
        template = opt["filename_tmpl"] if self.clean else "{}"
        self.paths = match_names(self.noisy, self.clean or self.noisy, template, listed_names)
        self.cache = ImageCache()

    def _read_images(self, index: int) -> list[NDArray]:
        """Returns the (h, w, c) input, and its ground truth if there is one."""
        noisy_name, clean_name = self.paths[index]
        location = self.noisy.get_location(noisy_name)
        images = (
            read_pair(self.noisy, noisy_name, self.clean, clean_name)
            if self.clean
            else [self.noisy.read_image(noisy_name)]
        )
        if not all(np.isfinite(image).all() for image in images if image.dtype.kind == "f"):
            raise RCDMError(f"{location} or its ground truth contains NaN or infinity: repair it, or remove it")
        return convert_channels(images, self.opt["channels"] or 3, location)

    def __getitem__(self, index: int) -> dict[str, Any]:
        """Returns `lq` and `gt` as (c, h, w) with a white level of 1, their names, and the input's stored `dtype`."""
        noisy_name, clean_name = self.paths[index]
        if self.opt["phase"] == "train":
            images = self.cache.get_images(index, self._read_images)
            noisy, *clean = crop_and_augment(images, self.opt, self.noisy.get_location(noisy_name))
        else:
            noisy, *clean = self._read_images(index)
        # BasicSR strips an extension from the path to name a result.
        sample = {"lq": to_tensor(noisy), "dtype": noisy.dtype.name, "lq_path": f"{noisy_name}.png"}
        return sample | {"gt": to_tensor(clean[0]), "gt_path": f"{clean_name}.png"} if clean else sample
