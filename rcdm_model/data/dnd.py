"""The Darmstadt Noise Dataset (DND), whose ground truth is not public."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from basicsr.utils.registry import DATASET_REGISTRY
from numpy.typing import NDArray
from torch.utils.data import Dataset

from rcdm_core.errors import RCDMError, summarize_error
from rcdm_model.data.images import to_tensor


@contextmanager
def _open_mat_file(path: Path) -> Iterator[h5py.File]:
    if not path.is_file():
        raise RCDMError(f"there is no {path}: give the DND directory that holds info.mat and images_srgb")
    try:
        with h5py.File(path) as file:
            yield file
    except (OSError, KeyError) as error:
        raise RCDMError(f"{path} is truncated or not one of DND's files: {summarize_error(error)}") from error


@DATASET_REGISTRY.register()
class DNDDataset(Dataset):
    """The crops that DND scores, from the downloaded directory `dataroot_lq`."""

    domain = "srgb"

    def __init__(self, opt: dict[str, Any]) -> None:
        self.opt = opt
        root = Path(opt["dataroot_lq"])
        with _open_mat_file(root / "info.mat") as info:
            tables = [np.array(info[reference]).T.astype(int) for reference in np.ravel(info["info/boundingboxes"])]
        files = (root / "images_srgb" / f"{number:04d}.mat" for number in range(1, len(tables) + 1))
        self.boxes = {file: boxes for file, boxes in zip(files, tables, strict=True) if file.exists()}
        if not self.boxes:
            raise RCDMError(f"there are no images in {root / 'images_srgb'}: download DND's sRGB images")
        self.crops = [(file, box_index) for file, boxes in self.boxes.items() for box_index in range(len(boxes))]

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, index: int) -> dict[str, Any]:
        file, box_index = self.crops[index]
        name = f"{file.stem}_{box_index + 1:02d}.png"
        return {"lq": to_tensor(self.read_crop(file, box_index)), "dtype": "float32", "lq_path": name}

    def read_crop(self, file: Path, box_index: int) -> NDArray[np.float32]:
        """Returns the bounding box `box_index` of the image in `file`, as (h, w, RGB) in [0, 1]."""
        top, left, bottom, right = self.boxes[file][box_index]  # 1-based and inclusive
        with _open_mat_file(file) as image:
            crop = image["InoisySRGB"][:, left - 1 : right, top - 1 : bottom].T  # MATLAB reverses the axes
        if crop.shape != (bottom - top + 1, right - left + 1, 3):
            raise RCDMError(f"box {box_index + 1} of info.mat does not lie inside {file}")
        return np.ascontiguousarray(crop, np.float32)
