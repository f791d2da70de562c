"""Small datasets in the layouts of the real ones."""

from pathlib import Path

import h5py
import numpy as np
import scipy.io

from tests.support.images import make_noisy_pair, write_rgb


def write_pairs(count=6, dtype=np.uint8):
    for index in range(count):
        for directory, image in zip(("noisy", "clean"), make_noisy_pair(32, 40, index, dtype), strict=True):
            write_rgb(f"{directory}/{index}.png", image)


def write_sidd_blocks(path, pair_index, images=2, blocks=3):
    """Writes a SIDD .mat file and returns its array. `pair_index` is 0 for the input and 1 for the ground truth."""
    array = np.array(
        [[make_noisy_pair(24, 32, i * blocks + b)[pair_index] for b in range(blocks)] for i in range(images)]
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    scipy.io.savemat(path, {Path(path).stem: array})
    return array


def write_dnd(directory, images=2):
    """Writes the DND layout and returns the crops of each image."""
    Path(directory, "images_srgb").mkdir(parents=True)
    boxes, crops = np.array([[1, 1, 16, 24], [9, 30, 24, 53], [25, 37, 40, 60]]), []
    with h5py.File(Path(directory, "info.mat"), "w") as info:
        references = info.create_dataset("info/boundingboxes", (1, images), h5py.ref_dtype)
        for index in range(images):
            references[0, index] = info.create_dataset(f"#refs#/{index}", data=boxes.T.astype(float)).ref
            image = make_noisy_pair(40, 60, index, np.float32)[0]
            with h5py.File(Path(directory, "images_srgb", f"{index + 1:04d}.mat"), "w") as file:
                file["InoisySRGB"] = image.T
            crops.append([image[y0 - 1 : y1, x0 - 1 : x1] for y0, x0, y1, x1 in boxes])
    return crops
