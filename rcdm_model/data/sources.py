"""Named images in a directory, an LMDB or one of SIDD's `.mat` files."""

import functools
import re
from collections.abc import Collection
from pathlib import Path
from typing import Protocol

import lmdb
import numpy as np
import scipy.io
from basicsr.utils import FileClient
from numpy.typing import NDArray

from rcdm_core.errors import RCDMError, summarize_error
from rcdm_io import formats
from rcdm_model.data.images import decode_image


class Source(Protocol):
    path: Path

    @property
    def names(self) -> Collection[str]: ...

    def read_image(self, name: str) -> NDArray:
        """Returns the image `name` as (h, w, c), with the stored dtype and channels."""

    def get_location(self, name: str) -> str:
        """Returns the location of the image `name`, for messages."""


def list_image_files(directory: Path) -> list[Path]:
    """Returns the sorted paths of the images under `directory`, except hidden ones."""
    files = (file for file in directory.rglob("*") if file.suffix.lower() in formats.FORMATS_BY_SUFFIX)
    return sorted(file for file in files if not any(part.startswith(".") for part in file.relative_to(directory).parts))


class DirectorySource:
    """A directory. An image's name is its relative path without the extension."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: dict[str, Path] = {}
        for file in list_image_files(path):
            name = file.relative_to(path).with_suffix("").as_posix()
            if self.names.setdefault(name, file) != file:
                raise RCDMError(f"{self.names[name]} and {file} differ only in their extension: keep one")

    def read_image(self, name: str) -> NDArray:
        return decode_image(self.names[name], self.get_location(name))

    def get_location(self, name: str) -> str:
        return str(self.names[name])


@functools.cache
def _get_lmdb_client(path: Path) -> FileClient:
    """Returns one client per process, because LMDB refuses to open a database twice."""
    return FileClient("lmdb", db_paths=str(path))


class LmdbSource:
    """BasicSR's layout: encoded images by key, and a line `KEY.png (h,w,c) level` for each in meta_info.txt."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        if not (index_path := path / "meta_info.txt").is_file():
            raise RCDMError(
                f"{path} is not an LMDB, as it has no meta_info.txt: for a directory, set io_backend:type=disk"
            )
        self.names = dict.fromkeys(re.findall(r"^(.+)\.\w+ \(", index_path.read_text(), re.MULTILINE))

    def read_image(self, name: str) -> NDArray:
        try:
            return decode_image(_get_lmdb_client(self.path).get(name) or b"", self.get_location(name))
        except lmdb.Error as error:
            raise RCDMError(f"the LMDB {self.path} is damaged: {error}") from error

    def get_location(self, name: str) -> str:
        return f"{name} in {self.path}"


class MatSource:
    """One (images, blocks, h, w, RGB) array. A block's name is `image-block`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            arrays = [value for key, value in scipy.io.loadmat(path).items() if not key.startswith("__")]
        except Exception as error:  # SciPy raises many exception types
            raise RCDMError(f"{path} is not a readable .mat file: {summarize_error(error)}") from error
        if len(arrays) != 1 or arrays[0].ndim != 5 or arrays[0].shape[4] != 3 or arrays[0].dtype != np.uint8:
            raise RCDMError(f"{path} does not hold SIDD's sRGB blocks: one uint8 array of (images, blocks, h, w, 3)")
        self.array: NDArray[np.uint8] = arrays[0]
        self.names = {f"{image:02d}-{block:02d}": (image, block) for image, block in np.ndindex(self.array.shape[:2])}

    def read_image(self, name: str) -> NDArray:
        return np.ascontiguousarray(self.array[self.names[name]])

    def get_location(self, name: str) -> str:
        return f"block {name} of {self.path}"


def open_source(path: Path, backend: str | None = None) -> Source:
    """Returns the images at `path`. `backend` is `disk` or `lmdb`, and by default follows from the extension."""
    if not path.exists():
        raise RCDMError(f"there is no dataset {path}: make it with `rcdm prepare`, or give another path")
    if path.is_file():
        return MatSource(path)
    source: Source = (
        LmdbSource(path) if backend == "lmdb" or (backend is None and path.suffix == ".lmdb") else DirectorySource(path)
    )
    if not source.names:
        hint = ": for an LMDB, set io_backend:type=lmdb" if path.suffix == ".lmdb" and backend == "disk" else ""
        raise RCDMError(f"the dataset {path} holds no images{hint}")
    return source
