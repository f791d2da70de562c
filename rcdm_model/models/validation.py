"""Scores a dataset as BasicSR does, but without rounding to 8 bits, and sharded across the ranks."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from basicsr.metrics import calculate_metric
from basicsr.utils import get_root_logger
from torch import Tensor
from torch.utils.data import default_collate
from tqdm import tqdm

from rcdm_core.atomic import atomic_write
from rcdm_core.pixels import from_float32
from rcdm_core.tiling import apply_tiled
from rcdm_model.data.images import encode_image, to_display_rgb
from rcdm_model.data.value_ranges import map_sample
from rcdm_model.metrics import MAX_PSNR, to_metric_input, validate_ground_truth
from rcdm_model.options.parsing import Options

if TYPE_CHECKING:
    from rcdm_model.models.model import RCDMModel

_LOGGED_IMAGE_COUNT, _LOGGED_IMAGE_SIZE = 4, 256  # in TensorBoard


def apply_self_ensemble(denoise: Callable[[Tensor], Tensor], image: Tensor) -> Tensor:
    """Returns the mean of `denoise` over the eight rotations and reflections of (b, c, h, w) `image`."""

    def average_rotations(x: Tensor) -> Tensor:
        return torch.stack([denoise(x.rot90(k, (2, 3))).rot90(-k, (2, 3)) for k in range(4)]).mean(0)

    return (average_rotations(image) + average_rotations(image.flip(3)).flip(3)) / 2


def denoise_image(denoise: Callable[[Tensor], Tensor], image: Tensor, tile_size: int, self_ensemble: bool) -> Tensor:
    """Returns the output of `denoise` for (b, c, h, w) `image`, computed in tiles."""
    denoise_tiled = partial(apply_tiled, denoise, tile_size=tile_size)
    return apply_self_ensemble(denoise_tiled, image) if self_ensemble else denoise_tiled(image)


def score_dataset(
    model: "RCDMModel", dataset: Any, label: int | str, tb_logger: Any, save_img: bool
) -> dict[str, float]:
    """Runs `model.test` on every sample.

    Args:
        model: Its options name the metrics.
        dataset: Samples with `lq` and, to be scored, `gt`.
        label: The iteration, or the name of a test run.
        tb_logger: A TensorBoard writer for the first few results, or None.
        save_img: Whether to write every result under `path:visualization`.

    Returns:
        The mean of each metric, by name.
    """
    options, name = model.opt, dataset.opt["name"]
    metrics = options["val"]["metrics"] or {}
    if "gt" not in dataset[0]:
        metrics, save_img = {}, save_img or not options["is_train"]  # else a test would have no output
        destination = f" Its results go to {options['path']['visualization']}" if save_img else ""
        get_root_logger().info(f"{name} has no ground truth, so it is not scored.{destination}")
    scores = torch.zeros(len(dataset), len(metrics), dtype=torch.float64, device=model.device)
    shard = range(options["rank"], len(dataset), options["world_size"])

    for count, index in enumerate(tqdm(shard, name, disable=not options["val"]["pbar"] or options["rank"] > 0)):
        sample = dataset[index]
        model.feed_data(default_collate([sample]))
        model.test()
        result, mapping = model.mapping.invert(model.output[0].cpu()), model.get_scoring_mapping(sample)
        if save_img:
            _save_result(result, sample, name, label, options)
        result, sample = mapping.apply(result).clamp(0, 1), map_sample(sample, mapping)
        if tb_logger and count < _LOGGED_IMAGE_COUNT:
            tb_logger.add_image(f"{name}/{count}", _make_comparison(result, sample), label)
        if metrics:
            validate_ground_truth(sample["gt"], f"sample {index} of {name}")
            images = {"img": to_metric_input(result), "img2": to_metric_input(sample["gt"])}
            for column, metric in enumerate(metrics.values()):
                scores[index, column] = calculate_metric(images, metric)

    if metrics and options["dist"]:
        dist.all_reduce(scores)
    scores[scores == torch.inf] = MAX_PSNR  # BasicSR's PSNR of an exact result
    return dict(zip(metrics, scores.mean(0).tolist(), strict=True))


def _make_comparison(result: Tensor, sample: dict[str, Any]) -> Tensor:
    """Returns RGB crops of the input, the (c, h, w) `result` and any ground truth, concatenated horizontally."""
    panels = [sample["lq"], result, *([sample["gt"]] if "gt" in sample else [])]
    return torch.cat([to_display_rgb(panel)[:, :_LOGGED_IMAGE_SIZE, :_LOGGED_IMAGE_SIZE] for panel in panels], 2)


def _save_result(result: Tensor, sample: dict[str, Any], dataset_name: str, label: int | str, options: Options) -> None:
    """Writes the (c, h, w) `result` at the bit depth of its input, under BasicSR's file name."""
    source = Path(sample["lq_path"])
    stem = source.stem if source.is_absolute() else source.with_suffix("").as_posix().replace("/", "_")
    if options["is_train"]:
        directory, suffix = stem, label
    else:
        directory, suffix = dataset_name, options["val"]["suffix"] or options["name"]
    extension, content = encode_image(from_float32(result.permute(1, 2, 0).numpy(), sample.get("dtype", "uint8")))
    path = Path(options["path"]["visualization"], directory, f"{stem}_{suffix}{extension}")
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)
