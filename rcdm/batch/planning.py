"""Assigns output paths to input files."""

import os
import sys
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rcdm.batch.discovery import InputScanner, has_image_suffix
from rcdm.batch.settings import FALLBACK_FORMATS, OutputSettings, select_comparison_format
from rcdm_core.errors import RCDMError
from rcdm_io import Format, formats, read_header

_MAX_NAME_LENGTH = 255


@dataclass(frozen=True)
class Job:
    input_path: Path
    output_path: Path
    format: Format | None  # None selects it from the input's content
    compare: bool

    @property
    def domain(self) -> str:
        """The domain of the weights that the input needs."""
        return "raw" if formats.has_raw_suffix(self.input_path) else "srgb"

    @property
    def output_paths(self) -> list[Path]:
        """The result, then the comparison if there is one."""
        if not self.compare:
            return [self.output_path]
        comparison = _append_to_stem(self.output_path, "compare")
        if (own := formats.get_format_by_suffix(comparison)) and (format := select_comparison_format(own)) is not own:
            comparison = _append_to_stem(self.output_path, "compare", format.suffixes[0])
        return [self.output_path, comparison]


@dataclass(frozen=True)
class Plan:
    settings: OutputSettings
    jobs: list[Job]
    scanner: InputScanner  # holds the rejected inputs
    aliases: dict[Path, list[Path]]  # for each output path, those that equal it on a case-insensitive file system


def create_plan(inputs: Sequence[Path], settings: OutputSettings) -> Plan:
    """Plans a run without writing anything.

    Args:
        inputs: The files and directories on the command line.
        settings: The output options.

    Returns:
        One job for each input file, and the inputs that were rejected.

    Raises:
        RCDMError: The options conflict, or two inputs have the same output path.
    """
    scanner, output = InputScanner(), settings.path
    output_file = output if output and not output.is_dir() and has_image_suffix(output) else None
    _validate_settings(settings, output_file)
    if output_file:
        jobs = _create_single_job(inputs, output_file, settings, scanner)
    else:
        jobs = _create_jobs(inputs, settings, scanner)
    jobs_by_output = _index_by_output(jobs)
    accepted_jobs = []
    for job in jobs:
        producer = jobs_by_output.get(os.path.realpath(job.input_path), job)
        if producer is job or job.input_path in inputs:
            accepted_jobs.append(job)
        else:  # probably an edited result
            scanner.ignored.append((job.input_path, f"this is the output path of {producer.input_path}"))
    return Plan(settings, accepted_jobs, scanner, _find_aliases(jobs))


def _validate_settings(settings: OutputSettings, output_file: Path | None) -> None:
    format = settings.format or (formats.get_format_by_suffix(output_file) if output_file else None)
    if format and not settings.is_depth_supported(format):
        raise RCDMError(
            f"{format.name} does not support --depth {settings.bit_depth}: choose PNG or TIFF, or omit --depth"
        )
    if format and format.is_raw and settings.preview:
        raise RCDMError(f"--preview cannot be written as {format.name}: omit --format")
    if settings.compare and settings.preview:
        raise RCDMError("--compare and --preview are mutually exclusive: omit one")
    if settings.path and settings.path.is_file() and not output_file:
        raise RCDMError(f"-o {settings.path} is a file with no image extension: give a directory or an image's name")


def _create_single_job(
    inputs: Sequence[Path], output_file: Path, settings: OutputSettings, scanner: InputScanner
) -> list[Job]:
    """Returns the job for an `-o` that names the result itself, or none if the input is rejected."""
    format = formats.get_format_by_suffix(output_file)
    if not (format and format.writable):
        *names, last_name = (format.name for format in formats.FORMATS if format.writable)
        raise RCDMError(f"{output_file.suffix} files are not written: choose {', '.join(names)} or {last_name}")
    if len(inputs) > 1 or inputs[0].is_dir():
        raise RCDMError(f"-o {output_file} names one file, but there are several inputs: give a directory")
    if settings.format and settings.format is not format:
        raise RCDMError(f"-o {output_file} conflicts with --format {settings.format.name}: omit one")
    if not scanner.validate_input(inputs[0], is_explicit=True):
        return []
    return [Job(inputs[0], output_file, format, settings.compare)]


def _create_jobs(inputs: Sequence[Path], settings: OutputSettings, scanner: InputScanner) -> list[Job]:
    """If a camera saved one exposure in two formats, the result of the raw or HEIC file gets the longer name."""
    unique_pairs = {
        (os.path.realpath(input_path), os.path.realpath(output_path)): (input_path, output_path)
        for input_path, output_path in _map_output_paths(inputs, settings.path, scanner)
    }.values()
    jobs = [_create_job(*pair, settings) for pair in unique_pairs]
    output_counts = Counter(_normalize_path(job.output_path) for job in jobs)
    for index, (job, pair) in enumerate(zip(jobs, unique_pairs, strict=True)):
        is_renamable = settings.preview or formats.get_format_by_suffix(job.input_path) in (
            *FALLBACK_FORMATS,
            formats.DNG,
        )
        if is_renamable and output_counts[_normalize_path(job.output_path)] > 1:
            jobs[index] = _create_job(*pair, settings, include_input_suffix=True)
    return jobs


def _map_output_paths(
    inputs: Sequence[Path], output_directory: Path | None, scanner: InputScanner
) -> Iterator[tuple[Path, Path]]:
    """Yields each input file with its path under `output_directory`, or beside the input."""
    for path in inputs:
        if path.is_dir():
            absolute = Path(os.path.abspath(path))  # noqa: PTH100 - a symbolic link keeps its own name
            if output_directory is not None:
                name = absolute.name or "".join(filter(str.isalnum, absolute.drive)) or "root"
                root = output_directory / name if len(inputs) > 1 else output_directory
            elif absolute.name:
                root = absolute.with_name(_join_name(absolute.name, "_denoised"))
            else:  # a file system's root has no siblings
                root = absolute / "denoised"
            yield from ((file, root / file.relative_to(path)) for file in scanner.scan_directory(path))
        elif scanner.validate_input(path, is_explicit=True):
            yield path, (output_directory or path.parent) / path.name


def _create_job(
    input_path: Path, output_path: Path, settings: OutputSettings, include_input_suffix: bool = False
) -> Job:
    input_stem, output_stem = (os.path.realpath(path.parent / path.stem) for path in (input_path, output_path))
    suffix_format = formats.get_format_by_suffix(input_path)
    assumed_format = suffix_format or formats.JPEG
    header = None if assumed_format.is_raw else read_header(input_path)
    format = settings.select_format(assumed_format, header)
    is_requested = settings.format or settings.preview or settings.bit_depth == 16
    is_format_fixed = is_requested or header or format is not assumed_format
    ending = f"_{input_path.suffix[1:].lower()}" if include_input_suffix else ""
    if settings.preview:
        ending += "_preview"
    elif input_stem == output_stem:
        ending += "_denoised"
    ending += format.suffixes[0] if is_format_fixed and format is not suffix_format else output_path.suffix
    output_path = output_path.with_name(_join_name(output_path.stem, ending))
    return Job(input_path, output_path, format if is_format_fixed else None, settings.compare)


def _index_by_output(jobs: Sequence[Job]) -> dict[str, Job]:
    """Returns the job that writes each resolved output path. Raises `RCDMError` if two jobs write the same one."""
    jobs_by_output: dict[str, Job] = {}
    for job in jobs:
        for path in job.output_paths:
            other = jobs_by_output.setdefault(os.path.realpath(path), job)
            if other is not job:
                raise RCDMError(
                    f"{other.input_path} and {job.input_path} have the same output path {path}: denoise them separately"
                )
    return jobs_by_output


def _find_aliases(jobs: Sequence[Job]) -> dict[Path, list[Path]]:
    groups = defaultdict(list)
    for job in jobs:
        for path in job.output_paths:
            groups[_normalize_path(path)].append(path)
    return {path: [other for other in group if other != path] for group in groups.values() for path in group}


def _append_to_stem(path: Path, text: str, suffix: str | None = None) -> Path:
    return path.with_name(_join_name(path.stem, f"_{text}{suffix or path.suffix}"))


def _join_name(stem: str, ending: str) -> str:
    """Returns `stem` + `ending`. If that is too long for a file name, a checksum replaces the end of `stem`."""
    if _get_name_length(stem + ending) > _MAX_NAME_LENGTH:
        ending = f"~{zlib.crc32(os.fsencode(stem)):08x}{ending}"
        while stem and _get_name_length(stem + ending) > _MAX_NAME_LENGTH:
            stem = stem[:-1]
    return stem + ending


def _get_name_length(name: str) -> int:
    """Windows and macOS count UTF-16 code units, and other systems bytes."""
    if sys.platform in ("win32", "darwin"):
        return len(name.encode("utf-16-le", "surrogatepass")) // 2
    return len(os.fsencode(name))


def _normalize_path(path: Path) -> str:
    """Returns `path` as compared by a file system that ignores case and Unicode normalization."""
    return unicodedata.normalize("NFD", os.path.realpath(path)).casefold()
