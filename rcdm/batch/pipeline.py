"""Runs a plan. While one image is in the network, the next is decoded and the previous one is encoded."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import rcdm
from rcdm import pretrained
from rcdm.batch import provenance
from rcdm.batch.discovery import is_input_format
from rcdm.batch.overwrite import OverwritePolicy
from rcdm.batch.planning import Job, Plan
from rcdm.batch.progress import ProgressReporter
from rcdm.batch.provenance import Provenance, compute_digest
from rcdm.batch.results import DenoiseResult
from rcdm.batch.settings import DenoiseSettings, NetworkSettings
from rcdm.batch.sidecars import copy_sidecars
from rcdm_core.atomic import atomic_write
from rcdm_core.concurrency import OrderedTasks
from rcdm_core.errors import RCDMError, is_out_of_memory, summarize_error
from rcdm_core.temporary import remove_abandoned_directories
from rcdm_io import Format, Image, ImageFile, Target, formats, read_image, write_image

# Limits on the size of an image's decoded pixels.
_MAX_PIPELINED_BYTES = 50_000_000  # a larger image is the only one in memory
_MAX_CONCURRENT_BYTES = 3_000_000  # a smaller image cannot occupy every core, so it is denoised alongside the next
_CONCURRENT_IMAGE_COUNT = 2
_INCOMPLETE = "missing a comparison or a sidecar"  # the outcome of an error after the result has been written
# Each defines `denoise_image` and `create_preview`. The raw one needs the `raw` extra.
_RESULT_MODULES = {"srgb": "rcdm.batch.results", "raw": "rcdm.batch.raw_results"}


@dataclass
class _LoadedJob:
    job: Job
    source: ImageFile
    output_format: Format
    provenance: Provenance
    timestamps_ns: tuple[int, int]  # access and modification

    @property
    def pixel_bytes(self) -> int:
        """The size of the result's pixels. A mosaic grows to three channels."""
        pixels = self.source.image.pixels
        return (
            pixels[..., 0].nbytes * 3
            if self.source.format.is_raw
            else sum(page.pixels.nbytes for page in self.source.image.pages)
        )


class Batch:
    """One run of `rcdm denoise`. With `overwrite`, it replaces earlier results."""

    def __init__(self, plan: Plan, network: NetworkSettings, settings: DenoiseSettings, overwrite: bool) -> None:
        if network.weights and not network.weights.is_file():
            raise RCDMError(f"there is no checkpoint {network.weights}: train one, or omit --weights")
        settings.resolve_strength()  # an invalid one ends the command
        self.plan, self.network, self.settings = plan, network, settings
        self.overwrite_policy = OverwritePolicy(overwrite, plan.aliases)
        self.reporter = ProgressReporter()
        # These are keyed by domain, and filled on first use.
        self._settings_digests: dict[str, bytes] = {}
        self._denoisers: dict[str, Any] = {}
        self._domain_errors: dict[str, str] = {}

    def _compute_provenance(self, job: Job, content: bytes) -> Provenance:
        if self.plan.settings.preview:
            return Provenance(compute_digest(content), provenance.PREVIEW_DIGEST)
        if job.domain not in self._settings_digests:
            weights = self.network.weights or pretrained.FILES[job.domain].weights
            digest = provenance.compute_settings_digest(self.settings, self.network.steps, weights)
            self._settings_digests[job.domain] = digest
        return Provenance(compute_digest(content), self._settings_digests[job.domain])

    def _load_denoiser(self, job: Job) -> Any:
        """Returns the denoiser for `job`, or None after reporting that the weights are for the other domain.

        Invalid weights or an invalid device end the whole command.
        """
        from rcdm.inference.base import DomainError

        if job.domain not in self._denoisers and job.domain not in self._domain_errors:
            denoiser_class = rcdm.RawDenoiser if job.domain == "raw" else rcdm.Denoiser
            try:
                self._denoisers[job.domain] = denoiser_class(
                    self.network.weights, self.network.device, self.network.steps
                )
            except DomainError as error:
                self._domain_errors[job.domain] = str(error)
        if job.domain in self._domain_errors:
            self.reporter.report_failure(job.input_path, self._domain_errors[job.domain])
        return self._denoisers.get(job.domain)

    def run(self) -> bool:
        """Runs every job that is not already done, and returns whether none failed."""
        scanner = self.plan.scanner
        for path, reason in scanner.ignored:
            self.reporter.report_ignored(path, reason)
        for path, reason in scanner.failures:
            self.reporter.report_failure(path, reason)
        if not (self.plan.jobs or scanner.failures or scanner.earlier_result_count):
            names = ", ".join(format.name for format in formats.FORMATS if is_input_format(format))
            raise RCDMError(f"there are no images to denoise: the supported formats are {names}")
        self.reporter.counts["excluded as earlier results"] = scanner.earlier_result_count
        for directory in {job.output_path.parent for job in self.plan.jobs}:
            remove_abandoned_directories(directory)  # even if there is nothing left to write there
        pending = [(job, size) for job in self.plan.jobs if (size := self._get_pending_size(job)) is not None]
        with self.reporter.show_bar(sum(size for _, size in pending)):
            self._run_jobs(pending)
        self.reporter.print_summary()
        return not self.reporter.has_errors

    @contextmanager
    def _report_job_errors(self, job: Job, outcome: str = "failed") -> Iterator[None]:
        """Reports any exception as the `outcome` of `job` and suppresses it, so that the other jobs continue."""
        try:
            yield
        except (RCDMError, OSError) as error:
            self.reporter.report_failure(job.input_path, str(error), outcome)
        except Exception as error:
            reason = "out of memory" if is_out_of_memory(error) else f"{type(error).__name__}: {summarize_error(error)}"
            self.reporter.report_failure(job.input_path, reason, outcome)

    def _get_pending_size(self, job: Job) -> int | None:
        """Returns the size of the input file, or None if `job` is already done or must not run."""
        with self._report_job_errors(job):
            if any(path.exists() for path in job.output_paths):
                expected = self._compute_provenance(job, job.input_path.read_bytes())
                is_current = [self.overwrite_policy.check_output(path, expected) for path in job.output_paths]
                if all(is_current):
                    with self._report_job_errors(job, _INCOMPLETE):
                        copy_sidecars(job.input_path, job.output_path)
                    self.reporter.report_skipped(job.input_path, job.output_path)
                    return None
            return job.input_path.stat().st_size
        return None

    def _run_jobs(self, pending: Sequence[tuple[Job, int]]) -> None:
        """Runs each job, given with the size of its input file, and writes the results in order."""
        with (
            ThreadPoolExecutor(1) as reader,
            ThreadPoolExecutor(1) as writer,
            ThreadPoolExecutor(_CONCURRENT_IMAGE_COUNT) as processor,
        ):
            writes: OrderedTasks[None] = OrderedTasks(writer)
            prefetch: Future[_LoadedJob | None] | None = None
            completed_bytes = 0
            for index, (job, file_size) in enumerate(pending):
                loaded = prefetch.result() if prefetch else self._load_input(job)
                pixel_bytes = loaded.pixel_bytes if loaded else 0
                prefetch = None
                if index + 1 < len(pending) and pixel_bytes < _MAX_PIPELINED_BYTES:
                    prefetch = reader.submit(self._load_input, pending[index + 1][0])
                if loaded and not self._load_denoiser(job):
                    loaded = None
                if (
                    loaded
                    and self._denoisers[job.domain].engine.worker_count > 1
                    and pixel_bytes < _MAX_CONCURRENT_BYTES
                ):
                    future = processor.submit(self._process_image, loaded, completed_bytes, file_size)
                    writes.submit(self._write_when_ready, loaded, future)
                elif loaded and (result := self._process_image(loaded, completed_bytes, file_size)):
                    writes.submit(self._write_result, loaded, result)
                writes.collect_results(_get_max_pending_writes(pixel_bytes))
                completed_bytes += file_size
                loaded = result = None  # releases the pixels before the next image is decoded
            writes.collect_results()

    def _load_input(self, job: Job) -> _LoadedJob | None:
        with self._report_job_errors(job):
            status, content = job.input_path.stat(), job.input_path.read_bytes()
            source = read_image(provenance.strip_legacy_marker(content), job.input_path.suffix)
            if not is_input_format(source.format):
                raise RCDMError(
                    f"the content is {source.format.name}, which is not supported: convert it to PNG or TIFF"
                )
            return _LoadedJob(
                job,
                source,
                job.format or self.plan.settings.select_format(source.format),
                self._compute_provenance(job, content),
                (status.st_atime_ns, status.st_mtime_ns),
            )
        return None

    def _process_image(self, loaded: _LoadedJob, completed_bytes: int, file_size: int) -> DenoiseResult | None:
        job, denoiser = loaded.job, self._denoisers[loaded.job.domain]
        results = import_module(_RESULT_MODULES[job.domain])

        def update_progress(fraction: float) -> None:
            self.reporter.update_bar(job.input_path, completed_bytes + fraction * file_size)

        with self._report_job_errors(job):
            update_progress(0)
            if self.plan.settings.preview:
                return results.create_preview(loaded.source, loaded.output_format, self.settings, denoiser)
            return results.denoise_image(
                loaded.source, loaded.output_format, self.settings, job.compare, denoiser, update_progress
            )
        return None

    def _write_when_ready(self, loaded: _LoadedJob, future: Future[DenoiseResult | None]) -> None:
        if result := future.result():
            self._write_result(loaded, result)

    def _write_result(self, loaded: _LoadedJob, result: DenoiseResult) -> None:
        job = loaded.job
        primary, *comparisons = zip(job.output_paths, result.outputs, strict=True)
        with self._report_job_errors(job):
            self._write_output(loaded, *primary)
            with self._report_job_errors(job, _INCOMPLETE):
                for comparison in comparisons:
                    self._write_output(loaded, *comparison)
                if not self.plan.settings.preview:
                    result.notes += copy_sidecars(job.input_path, job.output_path)
            self.reporter.report_success(job.input_path, job.output_path, result.outcome, result.notes)

    def _write_output(self, loaded: _LoadedJob, path: Path, output: tuple[Image, Target]) -> None:
        with atomic_write(path) as temporary_path:
            write_image(temporary_path, *output, marker=provenance.BLANK_PAYLOAD)
            provenance.write_marker(temporary_path, loaded.provenance)
            if not self.plan.settings.preview:
                os.utime(temporary_path, ns=loaded.timestamps_ns)
            # A file may have been created or edited at `path` since the first check.
            self.overwrite_policy.check_output(path, loaded.provenance)


def _get_max_pending_writes(pixel_bytes: int) -> int:
    """Returns how many results may remain unwritten after an image of `pixel_bytes` has been submitted."""
    if pixel_bytes < _MAX_CONCURRENT_BYTES:
        return _CONCURRENT_IMAGE_COUNT + 1
    return 1 if pixel_bytes < _MAX_PIPELINED_BYTES else 0
