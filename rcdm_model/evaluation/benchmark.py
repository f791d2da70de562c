"""`rcdm bench`: times RCDM and its baselines in one process, interleaved. The baselines have random weights."""

import copy
import itertools
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
import torch
from basicsr.models import build_model
from numpy.typing import NDArray
from torch import Tensor, nn

from rcdm_arch import NRTNet
from rcdm_arch.backbones.image_to_image import SpandrelNet
from rcdm_arch.devices import has_fast_bf16
from rcdm_core.errors import RCDMError
from rcdm_core.mosaic import BAYER, tile_pattern
from rcdm_core.tiling import apply_tiled
from rcdm_model.data.images import to_tensor
from rcdm_model.evaluation import profiling
from rcdm_model.evaluation.denoisers import TILE_SIZE
from rcdm_model.evaluation.raw_baseline import NAFNET_32, export_packed_nafnet, run_packed_nafnet
from rcdm_model.evaluation.tables import write_table
from rcdm_model.options.loading import load_options

Pixels = NDArray[np.uint8]  # (h, w, RGB)
Workload = Callable[[], object]

_CALIBRATION_SIZE = 128  # of the image from which a workload's duration is extrapolated
_TRAINING_BATCH_SIZE, _TRAINING_CROP_SIZE = 16, 128


@dataclass(frozen=True)
class Candidate:
    """One row of the table."""

    name: str
    make_workload: Callable[[Pixels], Workload]
    is_traceable: bool = True  # torch's dispatcher observes its allocations
    is_compiled: bool = False


@dataclass(frozen=True)
class Runtimes:
    """What the application supplies, since this package does not import it."""

    denoiser: Callable[[Pixels], Pixels]
    create_raw_denoiser: Callable[[], Callable[..., NDArray]]
    create_session: Callable[[bytes], Any]  # of ONNX Runtime, with its default settings


def _make_inference_candidate(
    name: str, network: Callable[[Tensor], Tensor], device: torch.device, dtype: torch.dtype, is_compiled: bool = False
) -> Candidate:
    def make_workload(pixels: Pixels) -> Workload:
        height, width = pixels.shape[:2]
        padded = np.pad(pixels, [(0, -height % 8), (0, -width % 8), (0, 0)], mode="edge")  # for Restormer
        image = to_tensor(padded)[None].to(device)
        return partial(torch.no_grad()(apply_tiled), lambda tile: network(tile.to(dtype)).float(), image, TILE_SIZE)

    return Candidate(name, make_workload, not is_compiled, is_compiled)


def _iter_baseline_candidates(name: str, network: nn.Module, device: torch.device, best: bool) -> Iterator[Candidate]:
    yield _make_inference_candidate(f"{name}, usual (fp32, eager)", network.to(device).eval(), device, torch.float32)
    if best:
        dtype = torch.bfloat16 if has_fast_bf16(device) else torch.float32
        optimized = torch.compile(copy.deepcopy(network).to(dtype).to(memory_format=torch.channels_last), dynamic=False)
        label = f"{name}, best ({'bf16' if dtype == torch.bfloat16 else 'fp32'}, compiled)"
        yield _make_inference_candidate(label, optimized, device, dtype, is_compiled=True)


def _iter_denoise_candidates(
    denoiser: Callable[[Pixels], Pixels], device: torch.device, best: bool
) -> Iterator[Candidate]:
    yield Candidate(
        "RCDM, pretrained weights, Denoiser()", lambda pixels: partial(denoiser, pixels), is_traceable=False
    )
    yield Candidate(
        "OpenCV non-local means",
        lambda pixels: partial(cv2.fastNlMeansDenoisingColored, pixels, None, 10, 10),
        is_traceable=False,
    )
    yield from _iter_baseline_candidates("NAFNet-32", SpandrelNet("NAFNet", **NAFNET_32), device, best)


def _iter_raw_candidates(runtimes: Runtimes) -> Iterator[Candidate]:
    """Both run on the CPU under ONNX Runtime, from the same mosaic."""
    denoiser, session = runtimes.create_raw_denoiser(), runtimes.create_session(export_packed_nafnet())

    def make_candidate(name: str, run: Callable[[NDArray], object]) -> Candidate:
        def make_workload(pixels: Pixels) -> Workload:
            return partial(
                run, np.take_along_axis(pixels, tile_pattern(BAYER, *pixels.shape[:2])[..., None], 2)[..., 0]
            )

        return Candidate(name, make_workload, is_traceable=False)

    yield make_candidate("RCDM, pretrained weights, RawDenoiser()", lambda mosaic: denoiser(mosaic, BAYER, 0, 255))
    yield make_candidate("NAFNet-32 on packed Bayer (fp32, ONNX Runtime)", partial(run_packed_nafnet, session))


def _iter_call_candidates(preset: str, device: torch.device, best: bool) -> Iterator[Candidate]:
    network = NRTNet(preset).to(device).eval()
    autocast = torch.autocast(device.type, torch.bfloat16, has_fast_bf16(device))  # as in `Denoiser`
    for label, steps in (("one call", 1), ("4 steps", 4)):
        sample = autocast(partial(network, steps=steps))
        yield _make_inference_candidate(f"RCDM {preset}, {label}", sample, device, torch.float32)
    if best:
        compiled = copy.deepcopy(network)
        compiled.backbone.compile(dynamic=False)
        sample = autocast(partial(compiled, steps=1))
        yield _make_inference_candidate(f"RCDM {preset}, one call, compiled", sample, device, torch.float32, True)
    yield from _iter_baseline_candidates("Restormer", SpandrelNet("Restormer", LayerNorm_type="BiasFree"), device, best)


def _make_training_candidate(name: str, overrides: Sequence[str], device: torch.device) -> Candidate:
    """One step of `rcdm train -opt rcdm_stage1.yml`, from a batch in host memory to the updated EMA."""
    options = load_options("rcdm_stage1.yml", [f"num_gpu={int(device.type == 'cuda')}", *overrides], is_train=True)
    model, iterations = build_model(options), itertools.count(1)

    def take_step(batch: Tensor) -> None:
        model.feed_data({"lq": batch, "gt": batch.flip(0)})
        model.optimize_parameters(next(iterations))

    def make_workload(pixels: Pixels) -> Workload:
        """`pixels` is a batch of square crops, stacked vertically."""
        return partial(take_step, torch.stack(to_tensor(pixels).split(pixels.shape[1], 1)))

    return Candidate(name, make_workload)


def _iter_training_candidates(preset: str, device: torch.device, best: bool) -> Iterator[Candidate]:
    if device.type not in ("cpu", "cuda"):
        raise RCDMError(f"BasicSR trains on cpu or cuda, not on {device}")
    yield _make_training_candidate(f"RCDM {preset}, stage 1", [f"network_g:preset={preset}"], device)
    restormer = [
        "model_type=SupervisedModel",
        "network_g={type: SpandrelNet, name: Restormer, LayerNorm_type: BiasFree}",
    ]
    yield _make_training_candidate("Restormer, usual (fp32)", [*restormer, "train:precision=fp32"], device)
    if best:
        for name, overrides in ((f"RCDM {preset}", [f"network_g:preset={preset}"]), ("Restormer", restormer)):
            label = f"{name}, best ({'bf16' if has_fast_bf16(device) else 'fp32'}, compiled)"
            candidate = _make_training_candidate(label, [*overrides, "train:compile=true"], device)
            yield replace(candidate, is_traceable=False, is_compiled=True)


def _make_noisy_image(width: int, height: int) -> Pixels:
    rng = np.random.default_rng(0)
    knots = rng.uniform(30, 220, (12, 16, 3)).astype(np.float32)
    scene = cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC)
    return (scene + 15 * rng.standard_normal(scene.shape, np.float32)).clip(0, 255).astype(np.uint8)


def _estimate_seconds(candidate: Candidate, pixels: Pixels, device: torch.device) -> float:
    workload = candidate.make_workload(pixels[:_CALIBRATION_SIZE, :_CALIBRATION_SIZE])
    seconds = min(profiling.measure_time(workload, device)[1] for _ in range(2))
    return seconds * max(1, math.prod(pixels.shape[:2]) / _CALIBRATION_SIZE**2)


def _time_candidates(
    candidates: Sequence[Candidate], pixels: Pixels, round_count: int, max_seconds: float, device: torch.device
) -> Iterator[dict[str, Any]]:
    """Yields a row for each candidate. Its ratio is its time over that of the first candidate in the same round."""
    workloads: dict[str, Workload] = {}
    peak_megabytes, is_included = {}, True
    for candidate in candidates:
        if not candidate.is_compiled:  # a compiled candidate is included if the eager one before it is
            is_included = _estimate_seconds(candidate, pixels, device) <= max_seconds or not workloads
        if is_included:
            workloads[candidate.name] = workload = candidate.make_workload(pixels)
            if candidate.is_traceable:  # either branch is the warm-up
                peak_megabytes[candidate.name] = profiling.measure_peak_megabytes(workload)
            else:
                workload()
    timings = [
        {name: profiling.measure_time(workload, device)[1] for name, workload in workloads.items()}
        for _ in range(round_count)
    ]
    for name in (candidate.name for candidate in candidates):
        ratios = [seconds[name] / seconds[candidates[0].name] for seconds in timings if name in workloads]
        yield {
            "Model": name,
            "Time (ms)": 1000 * median(seconds[name] for seconds in timings) if ratios else None,
            "Ratio": median(ratios) if ratios else None,
            "Spread": f"{min(ratios):.1f} to {max(ratios):.1f}" if ratios else "past --limit",
            "Peak MB": peak_megabytes.get(name),
        }


def _parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([1-9]\d*)[x×]([1-9]\d*)\s*", text)):
        raise RCDMError(f"--sizes takes WIDTHxHEIGHT, as in 256x256,1024x1024, not '{text}'")
    return int(match[1]), int(match[2])


def run_benchmark(
    runtimes: Runtimes,
    device: torch.device,
    sizes: Sequence[str],
    suite_names: Sequence[str],
    preset: str,
    best: bool,
    round_count: int,
    max_seconds: float,
    output_directory: Path,
) -> None:
    """Times each suite, and prints and writes one table.

    Args:
        runtimes: The pretrained denoisers.
        device: Where the torch networks run.
        sizes: Image sizes as `WIDTHxHEIGHT`.
        suite_names: Any of `denoise`, `raw`, `call` and `train`.
        preset: The `NRTNet` of `call` and `train`.
        best: Whether to also time each baseline in bf16 and compiled.
        round_count: The number of timed runs of each candidate.
        max_seconds: Skips a baseline whose estimated duration is longer.
        output_directory: Receives the table.
    """
    shapes = {f"{width}×{height}": (width, height) for width, height in map(_parse_size, sizes)}
    batch_label = f"{_TRAINING_BATCH_SIZE}×{_TRAINING_CROP_SIZE}²"
    batch_shape = _TRAINING_CROP_SIZE, _TRAINING_BATCH_SIZE * _TRAINING_CROP_SIZE
    suites = {
        "denoise": (_iter_denoise_candidates(runtimes.denoiser, device, best), shapes),
        "raw": (_iter_raw_candidates(runtimes), shapes),
        "call": (_iter_call_candidates(preset, device, best), shapes),
        "train": (_iter_training_candidates(preset, device, best), {batch_label: batch_shape}),
    }
    if unknown := set(suite_names) - suites.keys():
        raise RCDMError(f"--work takes {', '.join(suites)}, not '{unknown.pop()}'")
    if {"call", "train"} & set(suite_names) and not find_spec("spandrel_extra_arches"):
        raise RCDMError(
            'call and train need Restormer (non-commercial): pip install ".[restormer]", or add --work denoise'
        )
    profiling.set_current_device(device)
    cv2.setNumThreads(torch.get_num_threads())

    rows = []
    for name in suite_names:
        candidates = list(suites[name][0])
        for label, shape in suites[name][1].items():
            print(f"Timing {name} at {label}", file=sys.stderr)
            torch.compiler.reset()  # torch stops compiling after a few shapes
            results = _time_candidates(candidates, _make_noisy_image(*shape), round_count, max_seconds, device)
            rows += [{"Work": name, "Size": label} | row for row in results]
    write_table(rows, output_directory / "table")
    thread_count = torch.get_num_threads()
    print(
        f"On {device} with {thread_count} threads; medians of {round_count} rounds. The table is in {output_directory}"
    )
