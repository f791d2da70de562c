"""Datasets that simulate pairs from clean photos."""

import functools
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
from basicsr.utils.registry import DATASET_REGISTRY
from torch import Tensor
from torch.utils.data import Dataset

from rcdm_core.errors import RCDMError
from rcdm_core.pixels import get_white_level
from rcdm_model.data.images import decode_image
from rcdm_model.data.sources import list_image_files
from rcdm_model.degradations.raw import synthesize_raw_pairs
from rcdm_model.degradations.rng import BatchRNG
from rcdm_model.degradations.scenes import Photo
from rcdm_model.degradations.srgb import synthesize_pairs
from rcdm_model.options import schema
from rcdm_model.options.sections import get_defaults

# Installed with scikit-image, a dependency of BasicSR.
_SAMPLE_PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png", "ihc.png", "motorcycle_left.png", "rocket.jpg")
_MAX_PHOTO_SIZE = 2048
# Photos are drawn from a window that slides over the list, so that a large directory need not fit in memory.
_WINDOW_LENGTH, _PAIRS_PER_WINDOW_STEP = 96, 512
_VALIDATION_SEED = -1  # no run has it, so validation never repeats a training pair


@functools.lru_cache(_WINDOW_LENGTH + 8)
def _load_photo(file: Path) -> Photo:
    photo = decode_image(file, str(file))
    photo = photo[..., :3] if photo.shape[2] >= 3 else photo[..., :1].repeat(3, 2)
    if (scale := _MAX_PHOTO_SIZE / max(photo.shape)) < 1:
        photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.convertScaleAbs(photo, alpha=255 / get_white_level(photo.dtype)), np.uint8)


@DATASET_REGISTRY.register()
class SimulatedCameraDataset(Dataset):
    """sRGB pairs from the photos under `dataroot_gt`. A pair depends only on its index and the seed."""

    domain = "srgb"

    def __init__(self, opt: dict[str, Any]) -> None:
        self.opt = opt = get_defaults(schema.SimulatedDataset) | opt
        if opt["dataroot_gt"]:
            directory = Path(opt["dataroot_gt"])
            files = list_image_files(directory)
        else:
            directory = Path(str(resources.files("skimage"))) / "data"
            files = [directory / name for name in _SAMPLE_PHOTOS]
        files = [file for file in files if not any(file.match(pattern) for pattern in opt["exclude"])]
        if not files:
            raise RCDMError(f"there are no photos in {directory}: set dataroot_gt to a directory of clean ones")
        self.files = [files[index] for index in np.random.default_rng(0).permutation(len(files))]

    def __len__(self) -> int:
        return int(self.opt["length"])

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.generate_pairs([index], _VALIDATION_SEED)[0]

    def generate_pairs(self, indices: Sequence[int], seed: int) -> list[dict[str, Any]]:
        """Simulates the samples at `indices` under `seed` as one batch. `lq` and `gt` are (3, gt_size, gt_size)."""
        batch_rng = BatchRNG([np.random.default_rng([seed + 1, index]) for index in indices])
        photos = [self._sample_photo(index, rng) for index, rng in zip(indices, batch_rng, strict=True)]
        noisy, clean = self.synthesize_pairs(photos, self.opt["gt_size"] or 128, batch_rng)
        return [
            {"lq": lq, "gt": gt, "lq_path": f"{index:04d}.png", "gt_path": f"{index:04d}.png"}
            for lq, gt, index in zip(noisy, clean, indices, strict=True)
        ]

    def _sample_photo(self, index: int, rng: np.random.Generator) -> Photo:
        file_index = index // _PAIRS_PER_WINDOW_STEP + rng.integers(min(_WINDOW_LENGTH, len(self.files)))
        return _load_photo(self.files[file_index % len(self.files)])

    def synthesize_pairs(self, photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG) -> tuple[Tensor, Tensor]:
        """Returns the input and the ground truth for each of b `photos`, both (b, 3, crop_size, crop_size)."""
        kind_weights = msgspec.structs.asdict(msgspec.convert(self.opt.get("kinds", {}), schema.KindWeights))
        return synthesize_pairs(photos, crop_size, kind_weights, batch_rng)


@DATASET_REGISTRY.register()
class SimulatedRawDataset(SimulatedCameraDataset):
    """Pairs for the raw network: an interpolated noisy mosaic and clean camera RGB, both companded and unclamped."""

    domain = "raw"

    def synthesize_pairs(self, photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG) -> tuple[Tensor, Tensor]:
        return synthesize_raw_pairs(photos, crop_size, batch_rng)
