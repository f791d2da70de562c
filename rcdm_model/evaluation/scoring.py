"""One row of a table: a denoiser's quality and cost on a set of pairs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from rcdm_model import metrics
from rcdm_model.evaluation import profiling
from rcdm_model.evaluation.denoisers import NamedDenoiser

_COLUMNS = ("Model", "PSNR", "SSIM", "LPIPS", "Parameters (M)", "GMAC", "Calls", "Time (ms)", "Peak MB")


def _compute_metrics(result: Tensor, clean: Tensor, lpips: bool) -> dict[str, float]:
    """Both images are (c, h, w)."""
    images = metrics.to_metric_input(result), metrics.to_metric_input(clean)
    scores = {"PSNR": metrics.rcdm_psnr(*images), "SSIM": metrics.rcdm_ssim(*images)}
    return scores | {"LPIPS": metrics.rcdm_lpips(*images)} if lpips else scores


def _profile_network(denoiser: NamedDenoiser, noisy: Tensor) -> dict[str, float]:
    """Measures the cost of one (1, c, h, w) image."""
    if denoiser.network is None:
        return {}
    return {
        "Parameters (M)": sum(weight.numel() for weight in denoiser.network.parameters()) / 1e6,
        "GMAC": profiling.count_gmacs(partial(denoiser.denoise, noisy)),
        "Peak MB": profiling.measure_peak_megabytes(partial(denoiser.denoise, noisy)),
    }


@contextmanager
def _count_calls(network: nn.Module | None) -> Iterator[Counter[str]]:
    """Counts the calls of `network`, and of its `backbone` if it has one, under those two keys."""
    counts: Counter[str] = Counter()
    if network is None:
        yield counts
        return
    with (
        network.register_forward_hook(lambda *_: counts.update(["network"])),
        getattr(network, "backbone", network).register_forward_hook(lambda *_: counts.update(["backbone"])),
    ):
        yield counts


def score_denoiser(
    denoiser: NamedDenoiser, samples: Iterable[dict[str, Any]], lpips: bool, device: torch.device
) -> dict[str, Any]:
    """Runs `denoiser` on `device` over `samples`, which have (c, h, w) `lq` and `gt`. `lpips` adds that column.

    Returns:
        The mean of each column, or None where it does not apply. GMAC and memory are those of the first sample, which
        also serves as the warm-up.
    """
    measurements: dict[str, list[float]] = defaultdict(list)
    profile: dict[str, float] = {}
    for sample in samples:
        metrics.validate_ground_truth(sample["gt"], sample["gt_path"])
        noisy = sample["lq"][None].to(device)
        profile = profile or _profile_network(denoiser, noisy)
        with _count_calls(denoiser.network) as calls:
            result, seconds = profiling.measure_time(partial(denoiser.denoise, noisy), device)
        for column, value in (_compute_metrics(result[0], sample["gt"], lpips) | {"Time (ms)": 1000 * seconds}).items():
            measurements[column].append(value)
        if calls:
            measurements["Calls"].append(calls["backbone"] / calls["network"])
    row = profile | {"Model": denoiser.name} | {column: fmean(values) for column, values in measurements.items()}
    return {column: row.get(column) for column in _COLUMNS if lpips or column != "LPIPS"}
