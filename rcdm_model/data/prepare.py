"""`rcdm prepare`: converts downloaded pairs to the LMDBs that the option files read."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import lmdb
from basicsr.utils.lmdb_util import LmdbMaker
from rich.progress import track

from rcdm_core.atomic import atomic_write
from rcdm_core.concurrency import count_available_cpus, map_ordered
from rcdm_core.errors import RCDMError
from rcdm_model.data.images import encode_image
from rcdm_model.data.matching import match_names, read_pair
from rcdm_model.data.sources import DirectorySource, MatSource, Source, open_source

_SIDD_NAME = re.compile(r"(?P<prefix>(?:.*/)?(?P<scene>\d{4})_[^/]*/(?:\d{4}_)?)(?:NOISY|GT)_SRGB_(?P<frame>\d+)")
_SIDD_VALIDATION_FILES = ("ValidationNoisyBlocksSrgb.mat", "ValidationGtBlocksSrgb.mat")
_MAX_THREADS = 32  # each holds a pair of up to 16 MP


@dataclass(frozen=True)
class _Split:
    noisy: Source
    clean: Source
    names: dict[str, tuple[str, str]]  # in `noisy` and in `clean`, by LMDB key
    crop_size: int | None  # None keeps each image whole


class _Record(NamedTuple):
    key: str
    shape: tuple[int, ...]
    files: list[bytes]  # the encoded input and ground truth


def compute_crop_offsets(length: int, crop_size: int) -> list[int]:
    """Returns offsets along `length` at a stride of 3/4 of `crop_size`, with the last crop aligned to the end."""
    return [*range(0, length - crop_size, crop_size * 3 // 4), max(length - crop_size, 0)]


def _encode_records(split: _Split, key: str) -> list[_Record]:
    noisy_name, clean_name = split.names[key]
    pair = read_pair(split.noisy, noisy_name, split.clean, clean_name)
    regions = {key: (slice(None), slice(None))}
    if size := split.crop_size:
        tops, lefts = (compute_crop_offsets(length, size) for length in pair[0].shape[:2])
        crops = [(slice(top, top + size), slice(left, left + size)) for top in tops for left in lefts]
        regions = {f"{key}_s{number:03d}": region for number, region in enumerate(crops, 1)}
    return [
        _Record(name, pair[0][region].shape, [encode_image(image[region])[1] for image in pair])
        for name, region in regions.items()
    ]


def _write_split(split: _Split, directory: Path) -> None:
    directory.mkdir()
    with ExitStack() as stack:
        paths = directory / "input_crops.lmdb", directory / "gt_crops.lmdb"
        writers = [stack.enter_context(closing(LmdbMaker(str(path), batch=64))) for path in paths]
        encoded = map_ordered(partial(_encode_records, split), split.names, min(count_available_cpus(), _MAX_THREADS))
        for records in track(encoded, directory.name, len(split.names)):
            for record in records:
                for writer, content in zip(writers, record.files, strict=True):
                    writer.put(content, record.key, record.shape)


def _write_splits(splits: dict[str, _Split], output_directory: Path) -> None:
    """No split becomes visible until all are complete."""
    for name in splits:
        if (output_directory / name).exists():
            raise RCDMError(f"{output_directory / name} exists: remove it, or choose another -o")
    try:
        with ExitStack() as stack:
            for name, split in splits.items():
                _write_split(split, stack.enter_context(atomic_write(output_directory / name)))
    except lmdb.Error as error:
        raise RCDMError(f"cannot write an LMDB in {output_directory}, where the disk may be full: {error}") from error
    for name, split in splits.items():
        print(f"Wrote {len(split.names)} pairs to {output_directory / name}")


def _assign_keys(names: Sequence[tuple[str, str]]) -> dict[str, tuple[str, str]]:
    """Percent-encodes each ground-truth name, because BasicSR's keys are ASCII and end at the first dot."""
    return {quote(os.fsencode(clean), safe="").replace(".", "%2E"): (noisy, clean) for noisy, clean in names}


def prepare_pairs(
    noisy_path: Path, clean_path: Path, output_directory: Path, validation_count: int | None, crop_size: int
) -> None:
    """Writes the splits `train` and `val`.

    Args:
        noisy_path: The inputs: a directory, an LMDB or a SIDD `.mat` file.
        clean_path: The ground truth, under the same names.
        output_directory: Receives one directory per split.
        validation_count: How many pairs, the last by name, go to `val`. By default a tenth.
        crop_size: The size of the crops in `train`.
    """
    sources = open_source(noisy_path), open_source(clean_path)
    names = match_names(*sources)
    validation_count = max(1, len(names) // 10) if validation_count is None else validation_count
    if (train_count := len(names) - validation_count) < 1:
        raise RCDMError(f"--val {validation_count} leaves none of the {len(names)} pairs for training: lower it")
    splits = {
        "train": _Split(*sources, _assign_keys(names[:train_count]), crop_size),
        "val": _Split(*sources, _assign_keys(names[train_count:]), None),
    }
    _write_splits({name: split for name, split in splits.items() if split.names}, output_directory)


def _find_sidd_training_split(directory: Path, crop_size: int) -> _Split | None:
    source = DirectorySource(directory)
    names: dict[str, tuple[str, str]] = {}
    for match in filter(None, map(_SIDD_NAME.fullmatch, source.names)):
        noisy, clean = (f"{match['prefix']}{role}_SRGB_{match['frame']}" for role in ("NOISY", "GT"))
        for name in (noisy, clean):
            if name not in source.names:
                raise RCDMError(f"{source.get_location(match[0])} has no matching {Path(name).name}.PNG: download it")
        if names.setdefault(f"{match['scene']}_SRGB_{match['frame']}", (noisy, clean)) != (noisy, clean):
            raise RCDMError(f"scene {match['scene']} is in {directory} twice: keep SIDD Medium or Small, not both")
    return _Split(source, source, names, crop_size) if names else None


def _find_sidd_validation_split(directory: Path) -> _Split | None:
    files = {file.name: file for name in _SIDD_VALIDATION_FILES for file in directory.rglob(name)}
    if not files:
        return None
    if missing := set(_SIDD_VALIDATION_FILES) - files.keys():
        raise RCDMError(f"{missing.pop()} is not in {directory}: download both validation files")
    noisy, clean = (MatSource(files[name]) for name in _SIDD_VALIDATION_FILES)
    match_names(noisy, clean)
    names = {f"ValidationBlocksSrgb_{index}": (name, name) for index, name in enumerate(noisy.names)}
    return _Split(noisy, clean, names, None)


def prepare_sidd(directory: Path, output_directory: Path, crop_size: int) -> None:
    """Writes those of SIDD's splits that are under `directory` to `output_directory`, in crops of `crop_size`."""
    splits = {"train": _find_sidd_training_split(directory, crop_size), "val": _find_sidd_validation_split(directory)}
    if not any(splits.values()):
        raise RCDMError(
            f"{directory} holds neither SIDD's sRGB scenes nor its validation .mat files: unpack them there"
        )
    _write_splits({name: split for name, split in splits.items() if split}, output_directory)
    for name in (name for name, split in splits.items() if not split):
        print(f"{directory} does not hold SIDD's {'training scenes' if name == 'train' else 'validation .mat files'}.")
