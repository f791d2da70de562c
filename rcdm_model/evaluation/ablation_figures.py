"""The paper's Figs. 3 and 6. Each function writes one image file to `path`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rcdm_arch import RCDM
from rcdm_arch.path import interpolate_path, run_sampler
from rcdm_model.data.subsets import subsample_dataset
from rcdm_model.evaluation.figures import create_figure, find_detailed_region, plot_contact_sheet


def _compute_noise_level(sample: Mapping[str, Tensor]) -> float:
    """Returns the root mean square of the noise, in 8-bit levels."""
    return 255 * float((sample["lq"] - sample["gt"]).square().mean().sqrt())


def plot_scores_by_steps(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Fig. 6, from the table `rows` for 1, 2, 3... steps."""
    columns = [column for column in ("PSNR", "LPIPS", "Time (ms)") if column in rows[0]]
    step_counts = range(1, len(rows) + 1)
    with create_figure(path, 1, len(columns), (3, 2.6)) as (grid_row,):
        for axes, column in zip(grid_row, columns, strict=True):
            axes.plot(step_counts, [row[column] for row in rows], marker="o")
            axes.set(xlabel="Steps", ylabel=column, xticks=step_counts)


def plot_trajectory(network: RCDM, dataset: Any, device: torch.device, path: Path) -> None:
    """Fig. 3a: the sampling trajectory of `network` on a noisy sample of `dataset`, above the true path."""
    sample = max(subsample_dataset(dataset, 8), key=_compute_noise_level)
    noisy, clean = sample["lq"][None].to(device), sample["gt"][None].to(device)
    region, timesteps = find_detailed_region(sample["gt"]), network.compute_timesteps(noisy)
    sampled_row, true_row = [], []
    for index, t in enumerate(timesteps.T):
        x = run_sampler(network.predict_derivative, noisy, timesteps[:, : index + 1])
        sampled_row.append((f"sampled, t = {float(t):.2f}", x[0][region]))
        true_row.append((f"true, t = {float(t):.2f}", interpolate_path(clean, noisy, t)[0][region]))
    plot_contact_sheet([sampled_row, true_row], path)


def plot_timesteps(network: RCDM, dataset: Any, device: torch.device, path: Path) -> None:
    """Fig. 3b: the learned timesteps of `network` against the noise level of each sample of `dataset`."""
    samples = subsample_dataset(dataset, 200)
    timesteps = torch.cat([network.compute_timesteps(sample["lq"][None].to(device)) for sample in samples]).cpu()
    with create_figure(path, 1, 1, (5, 3.2)) as ((axes,),):
        for index, t in enumerate(timesteps.T[1:-1], 1):
            axes.scatter([_compute_noise_level(sample) for sample in samples], t, s=8, label=f"after step {index}")
        axes.set(xlabel="Noise (8-bit levels, RMS)", ylabel="t", ylim=(-0.03, 1.03))
        axes.legend()
