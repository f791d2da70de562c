"""`rcdm compare`: the quality and the cost of several denoisers on one set of pairs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from rich.markup import escape
from rich.progress import track
from torch import Tensor

from rcdm_arch.devices import select_device
from rcdm_core.errors import RCDMError, import_extra
from rcdm_core.range_mapping import RangeMapping
from rcdm_model.data.paired import RCDMPairedDataset
from rcdm_model.data.subsets import subsample_dataset
from rcdm_model.data.value_ranges import DatasetStatistics, MappedDataset
from rcdm_model.evaluation import figures
from rcdm_model.evaluation.denoisers import ModelSources, NamedDenoiser, load_denoiser, make_non_local_means
from rcdm_model.evaluation.profiling import set_current_device
from rcdm_model.evaluation.scoring import score_denoiser
from rcdm_model.evaluation.tables import write_table
from rcdm_model.metrics import rcdm_psnr, to_metric_input

_NON_LOCAL_MEANS_STRENGTHS = (2, 3, 5, 7, 10, 14, 20, 28, 40, 56)
_SUBSAMPLE_COUNT, _CONTACT_SHEET_ROW_COUNT = 12, 4


def _compute_psnr(result: Tensor, clean: Tensor) -> float:
    return rcdm_psnr(to_metric_input(result), to_metric_input(clean))


def _tune_non_local_means(samples: Sequence[dict[str, Any]]) -> NamedDenoiser:
    """Returns non-local means at the strength that scores best on a crop of each of `samples`."""
    crops = [(sample["lq"][None, :, :128, :128], sample["gt"][:, :128, :128]) for sample in samples]
    return max(
        map(make_non_local_means, _NON_LOCAL_MEANS_STRENGTHS),
        key=lambda denoiser: fmean(_compute_psnr(denoiser.denoise(noisy)[0], clean) for noisy, clean in crops),
    )


def _make_names_distinct(denoisers: Sequence[NamedDenoiser], specifications: Sequence[str]) -> list[NamedDenoiser]:
    """Names that collide get their entry of `specifications`, or their position if that is repeated too."""
    original_names, names = [denoiser.name for denoiser in denoisers], []
    for number, (name, specification) in enumerate(zip(original_names, specifications, strict=True), 1):
        suffix = specification if specifications.count(specification) == 1 else f"#{number}"
        names.append(name if original_names.count(name) == 1 else f"{name} {suffix}")
    return [replace(denoiser, name=name) for denoiser, name in zip(denoisers, names, strict=True)]


def _adapt_to_range(denoiser: NamedDenoiser, mapping: RangeMapping, statistics: DatasetStatistics) -> NamedDenoiser:
    """Returns `denoiser` for data under `mapping`. Inside, it keeps its own range if the dataset fits that."""
    own = statistics.select_mapping(denoiser.value_range)
    if own == mapping:
        return denoiser
    return replace(
        denoiser, denoise=lambda noisy: mapping.apply(own.invert(denoiser.denoise(own.apply(mapping.invert(noisy)))))
    )


def _make_captioned_crops(
    sample: dict[str, Any], denoisers: Sequence[NamedDenoiser], device: torch.device
) -> list[tuple[str, Tensor]]:
    region, crops = figures.find_detailed_region(sample["gt"]), []
    for denoiser in denoisers:
        result = denoiser.denoise(sample["lq"][None].to(device))[0]
        crops.append((f"{denoiser.name}\n{_compute_psnr(result, sample['gt']):.2f} dB", result[region]))
    return [*crops, (f"clean\n{Path(sample['gt_path']).stem}", sample["gt"][region])]


def compare_models(
    noisy_path: Path,
    clean_path: Path,
    models: Sequence[str],
    sources: ModelSources,
    output_directory: Path,
    lpips: bool,
    device_name: str | None,
) -> None:
    """Scores `models`, the noisy input and non-local means.

    Args:
        noisy_path: The inputs: a directory, an LMDB or a SIDD `.mat` file.
        clean_path: The ground truth, under the same names.
        models: Specifications for `load_denoiser`.
        sources: The aliases that `models` may use, and the loader of ONNX files.
        output_directory: Receives a table, a plot and a contact sheet.
        lpips: Whether to score LPIPS, for grayscale or RGB.
        device_name: As in `select_device`.
    """
    import_extra("matplotlib", "compare")
    device = select_device(device_name)
    set_current_device(device)
    networks = _make_names_distinct([load_denoiser(model, sources, device) for model in models], models)
    channels, *other_channels = {network.channels for network in networks}
    if other_channels:
        counts = ", ".join(f"{network.name} takes {network.channels}" for network in networks)
        raise RCDMError(f"the models must take the same number of channels, but {counts}")
    pairs = RCDMPairedDataset(
        {"dataroot_lq": noisy_path, "dataroot_gt": clean_path, "channels": channels, "phase": "test"}
    )
    statistics = DatasetStatistics(pairs)
    dataset = MappedDataset(pairs, statistics.select_mapping())
    networks = [_adapt_to_range(network, dataset.mapping, statistics) for network in networks]
    lpips, samples = lpips and channels in (1, 3), subsample_dataset(dataset, _SUBSAMPLE_COUNT)
    denoisers = [NamedDenoiser("noisy input", lambda image: image), _tune_non_local_means(samples), *networks]

    rows = []
    for denoiser in denoisers:
        indices = track(range(len(dataset)), escape(denoiser.name), transient=True)
        rows.append(score_denoiser(denoiser, map(dataset.__getitem__, indices), lpips, device))
    rows[0]["Time (ms)"] = None
    write_table(rows, output_directory / "table")
    figures.plot_quality_against_time(rows[1:], output_directory / "quality_time.png")
    by_contrast = sorted(samples, key=lambda sample: -float(sample["gt"].std((1, 2)).mean()))
    crops = [_make_captioned_crops(sample, denoisers, device) for sample in by_contrast[:_CONTACT_SHEET_ROW_COUNT]]
    figures.plot_contact_sheet(crops, output_directory / "crops.png")
    lpips_note = "; LPIPS on VGG-16" if lpips else ""
    print(
        f"{len(dataset)} pairs, with torch in fp32 on {device}{lpips_note}. "
        f"The table and figures are in {output_directory}"
    )
