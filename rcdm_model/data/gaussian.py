"""The standard protocol for Gaussian denoising: clean images with unclipped, unrounded white noise."""

from pathlib import Path
from typing import Any

import numpy as np
from basicsr.utils.registry import DATASET_REGISTRY
from numpy.typing import NDArray
from torch.utils.data import Dataset

from rcdm_core.pixels import LUMA_WEIGHTS, from_float32, to_float32
from rcdm_model.data.cropping import ImageCache, crop_and_augment
from rcdm_model.data.images import to_tensor
from rcdm_model.data.matching import convert_channels
from rcdm_model.data.sources import open_source
from rcdm_model.options import schema
from rcdm_model.options.sections import get_defaults


@DATASET_REGISTRY.register()
class GaussianNoiseDataset(Dataset):
    """Adds noise of `sigma` 8-bit levels to the images of `dataroot_gt`. Two numbers are a range to sample from.

    Outside training, each image gets the noise of NumPy's legacy generator under seed 0, as in Restormer's tests.
    """

    domain = "srgb"

    def __init__(self, opt: dict[str, Any]) -> None:
        self.opt = opt = get_defaults(schema.GaussianDataset) | opt
        self.source = open_source(Path(opt["dataroot_gt"]), (opt["io_backend"] or {}).get("type"))
        self.paths, self.cache = sorted(self.source.names), ImageCache()
        self.sigma_range = np.broadcast_to(opt["sigma"], 2) / 255

    def __len__(self) -> int:
        return len(self.paths)

    def _read_images(self, index: int) -> list[NDArray]:
        """Returns the one (h, w, c) image at `index`. A grayscale network gets the luma of a color image."""
        name, channels = self.paths[index], self.opt["channels"] or 3
        image = self.source.read_image(name)
        if channels == 1 and image.shape[2] >= 3:
            image = from_float32(to_float32(image[..., :3]) @ np.array(LUMA_WEIGHTS, np.float32)[:, None], image.dtype)
        return convert_channels([image], channels, self.source.get_location(name))

    def __getitem__(self, index: int) -> dict[str, Any]:
        """Returns `lq` and `gt` as (c, h, w) with a white level of 1, and their name."""
        name = self.paths[index]
        if self.opt["phase"] == "train":  # the launcher seeds the global generator
            images = self.cache.get_images(index, self._read_images)
            (clean,) = crop_and_augment(images, self.opt, self.source.get_location(name))
            noise = np.random.normal(0, np.random.uniform(*self.sigma_range), clean.shape)
        else:
            (clean,) = self._read_images(index)
            sigma = np.random.default_rng(index).uniform(*self.sigma_range)
            noise = np.random.RandomState(0).normal(0, sigma, clean.shape)
        pair = {"lq": to_tensor(to_float32(clean) + noise), "gt": to_tensor(clean)}
        return pair | {"dtype": clean.dtype.name, "lq_path": f"{name}.png", "gt_path": f"{name}.png"}
