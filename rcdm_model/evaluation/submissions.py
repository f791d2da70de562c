"""`rcdm submit`: the file formats of the SIDD and DND benchmarks."""

import base64
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io
from numpy.typing import NDArray
from rich.progress import track

from rcdm_core.atomic import atomic_write
from rcdm_core.errors import RCDMError
from rcdm_model.data.dnd import DNDDataset
from rcdm_model.data.sources import MatSource

DenoiseFunction = Callable[[NDArray], NDArray]  # maps (h, w, RGB) to the same shape and dtype

_IMAGE_AND_CROP_COUNTS = {"SIDD": (40, 1280), "DND": (50, 1000)}


def _warn_if_incomplete(benchmark: str, image_count: int, crop_count: int) -> None:
    if (image_count, crop_count) != (expected := _IMAGE_AND_CROP_COUNTS[benchmark]):
        print(
            f"warning: these are {image_count} images and {crop_count} crops, "
            f"but {benchmark} scores only its full set of {expected[0]} and {expected[1]}",
            file=sys.stderr,
        )


def _reject_existing_files(paths: list[Path], overwrite: bool) -> None:
    if not overwrite and (existing := next((path for path in paths if path.exists()), None)):
        raise RCDMError(f"{existing} exists: choose another -o, or add --overwrite")


def write_sidd_submission(denoise: DenoiseFunction, mat_path: Path, output_path: Path, overwrite: bool) -> None:
    """Applies `denoise` to each block in `mat_path`, and writes a CSV to `output_path`. `overwrite` replaces one."""
    if not mat_path.is_file():
        raise RCDMError(f"there is no file {mat_path}: give BenchmarkNoisyBlocksSrgb.mat")
    if output_path.suffix.lower() != ".csv":
        raise RCDMError(f"{output_path} must end in .csv")
    _reject_existing_files([output_path], overwrite)
    blocks = MatSource(mat_path)
    _warn_if_incomplete("SIDD", len(blocks.array), len(blocks.names))
    with atomic_write(output_path) as temporary_path, temporary_path.open("wb") as file:
        file.write(b"ID,BLOCK\n")
        for index, name in enumerate(track(blocks.names, "SIDD")):
            file.write(b"%d,%s\n" % (index, base64.b64encode(denoise(blocks.read_image(name)).tobytes())))
    print(f"Wrote {output_path}")


def write_dnd_submission(denoise: DenoiseFunction, directory: Path, output_directory: Path, overwrite: bool) -> None:
    """Applies `denoise` to each crop of DND in `directory`, and writes one `.mat` per image to `output_directory`."""
    dataset = DNDDataset({"dataroot_lq": directory})
    if output_directory.resolve() == (directory / "images_srgb").resolve():
        raise RCDMError(f"{output_directory} holds DND's own images, under the submission's names: choose another -o")
    _reject_existing_files([output_directory / file.name for file in dataset.boxes], overwrite)
    _warn_if_incomplete("DND", len(dataset.boxes), len(dataset))
    for file, boxes in track(dataset.boxes.items(), "DND"):
        cell_array = np.empty((1, len(boxes)), object)
        for box_index in range(len(boxes)):
            cell_array[0, box_index] = denoise(dataset.read_crop(file, box_index))
        with atomic_write(output_directory / file.name) as temporary_path:
            scipy.io.savemat(temporary_path, {"Idenoised": cell_array, "israw": False, "eval_version": "1.0"})
    print(f"Wrote {len(dataset.boxes)} files to {output_directory}")
