"""Rejects invalid options before anything is written, and fills in the defaults.

RCDM's launcher calls `validate_options`. BasicSR's pipelines do not, so `RCDMModel` calls `resolve_model_options`.
Both validate the model's sections with `_validate_model_sections`, which is idempotent.
"""

import re

import msgspec
import torch
from basicsr.utils.registry import ARCH_REGISTRY, DATASET_REGISTRY, LOSS_REGISTRY, METRIC_REGISTRY, MODEL_REGISTRY

from rcdm_core.errors import RCDMError
from rcdm_model.options import schema
from rcdm_model.options.networks import RCDM_TYPES, merge_checkpoint_config
from rcdm_model.options.parsing import Options, convert_numeric_strings
from rcdm_model.options.sections import (
    find_component,
    get_defaults,
    reject_unknown_keys,
    validate_component,
    validate_section,
)
from rcdm_model.schedulers import SCHEDULERS

# BasicSR creates a directory for every other key under `path`.
_NON_DIRECTORY_KEYS = re.compile("strict_load|pretrain_network|resume|param_key|experiments_root|results_root")
_BASICSR_FORKS = {"ImageCleanModel": "Restormer", "ImageRestorationModel": "NAFNet"}  # by their model type


def validate_options(options: Options, is_train: bool) -> Options:
    """Returns the parsed `options` of a training or test run, with their defaults.

    Every key is validated for a model that declares a `train_schema`. Any other model may have keys of its own.
    """
    for key in ("datasets", "network_g", "path", "train", "val", "logger"):
        if not isinstance(options.get(key) or {}, dict):
            raise RCDMError(f"option '{key}' is '{options[key]}', but must be a section of keys and values")
    train_schema = find_train_schema(options.get("model_type"))
    has_schema = train_schema is not None
    options = validate_section(options, schema.Run) if has_schema else _add_loop_defaults(options)
    for key in ("name", "datasets", "train" if is_train else "val"):
        if not options.get(key):
            raise RCDMError(
                f"option '{key}' is missing: are these options for {'testing' if is_train else 'training'}?"
            )

    options["num_gpu"] = _resolve_gpu_count(options.get("num_gpu", "auto"), has_schema)
    if "network_g" in options:
        validate_component(options["network_g"], ARCH_REGISTRY, "network_g:")
    options["datasets"] = {
        key: _validate_dataset(key, dataset, has_schema, is_train)
        for key, dataset in options["datasets"].items()
        if dataset is not None
    }
    if is_train and "train" not in options["datasets"]:
        raise RCDMError("option 'datasets:train' is missing")
    if is_train and options["datasets"]["train"].get("prefetch_mode") == "cuda" and not options["num_gpu"]:
        raise RCDMError("option 'datasets:train:prefetch_mode' is cuda, but this run has no GPU: remove it")
    _validate_model_sections(options, train_schema, is_train)
    return options


def resolve_model_options(options: Options, train_schema: type[schema.Train]) -> Options:
    """Returns a copy of `options` from either launcher, with the sections that `RCDMModel` reads completed."""
    if options["is_train"] and options["num_gpu"] > 1 and not options["dist"]:
        raise RCDMError(
            f"option 'num_gpu' resolves to {options['num_gpu']}, which would multiply the batch: "
            "set it to 1, and for several GPUs use torchrun with --launcher pytorch"
        )
    options = options | {
        "num_gpu": _resolve_gpu_count(min(options["num_gpu"], 1), has_schema=True),
        "path": dict(options.get("path") or {}),
        "network_g": convert_numeric_strings(options["network_g"]),
        "train": convert_numeric_strings(options.get("train")),
        "val": validate_section(options.get("val") or {}, schema.Validation, "val:"),
    }
    _validate_model_sections(options, train_schema, options["is_train"])
    merge_checkpoint_config(options)
    return options


def _validate_model_sections(options: Options, train_schema: type[schema.Train] | None, is_train: bool) -> None:
    """Validates and completes `val:metrics` and `train`, in place."""
    for name, metric in ((options.get("val") or {}).get("metrics") or {}).items():
        _validate_metric(metric, f"val:metrics:{name}:")
    if not is_train:
        return
    if train_schema:
        options["train"] = train = validate_section(options["train"], train_schema, "train:")
        for key in ("pixel_opt", "perceptual_opt"):
            if train[key] is not None:
                validate_component(train[key], LOSS_REGISTRY, f"train:{key}:")
        validate_component(train["scheduler"], SCHEDULERS.items(), "train:scheduler:")
        _validate_batch_sizes(options["datasets"]["train"])
    _validate_supervision(options)
    _complete_cosine_schedule(options["train"])


def find_train_schema(model_type: object) -> type[schema.Train] | None:
    """Returns the `train_schema` of the registered `model_type`, or None if it is not one of RCDM's models."""
    if isinstance(model_type, str) and model_type in _BASICSR_FORKS and model_type not in MODEL_REGISTRY:
        raise RCDMError(
            f"model_type={model_type} belongs to {_BASICSR_FORKS[model_type]}'s fork of BasicSR: "
            "pass its .pth file to `rcdm compare` instead"
        )
    return getattr(find_component(model_type, MODEL_REGISTRY, "model_type"), "train_schema", None)


def _add_loop_defaults(options: Options) -> Options:
    """Returns the `options` of a model without a schema, with defaults for the keys that the training loop reads."""
    options["path"] = options.get("path") or {}
    directory_keys = [key for key in options["path"] if not _NON_DIRECTORY_KEYS.search(key)]
    reject_unknown_keys(directory_keys, schema.Paths.__struct_fields__, "path:")
    options["logger"] = get_defaults(schema.Logger) | (options.get("logger") or {})
    if options.get("val"):
        options["val"] = get_defaults(schema.Validation) | options["val"]
        if options["val"]["self_ensemble"]:
            raise RCDMError("option 'val:self_ensemble' needs RCDMModel, or SupervisedModel for a plain network")
    return options


def _resolve_gpu_count(num_gpu: int | str, has_schema: bool) -> int:
    """`auto` is one GPU per process, or the CPU if there is none. For RCDM's models, so is 1."""
    available_count = torch.cuda.device_count()
    if num_gpu == "auto" or (has_schema and num_gpu == 1):
        return min(1, available_count)
    if num_gpu and not available_count:
        raise RCDMError(f"option 'num_gpu' is {num_gpu}, but torch finds no GPU: set it to auto or 0")
    return int(num_gpu)


def _validate_dataset(key: str, dataset: Options, has_schema: bool, is_train: bool) -> Options:
    phases = ("train", "val") if is_train else ("test", "val")
    if key.split("_")[0] not in phases:
        raise RCDMError(f"unknown option 'datasets:{key}': a dataset's key starts with {' or '.join(phases)}")
    default_type = "RCDMPairedDataset" if dataset.get("dataroot_lq") else "SimulatedCameraDataset"
    dataset = {"name": key, "type": default_type} | dataset
    if has_schema and dataset["type"] == "PairedImageDataset":
        dataset["type"] = "RCDMPairedDataset"
    if not has_schema and dataset.get("gt_sizes"):
        raise RCDMError(f"option 'datasets:{key}:gt_sizes' needs RCDMModel, or SupervisedModel for a plain network")
    find_component(dataset["type"], DATASET_REGISTRY, f"datasets:{key}:type")
    if struct := schema.DATASETS.get(dataset["type"]):
        dataset = validate_section(dataset, struct, f"datasets:{key}:")
        if key.startswith("train") and dataset["gt_size"] is None:
            raise RCDMError(f"option 'datasets:{key}:gt_size' is missing: give the size of a training crop")
    if replay := dataset.get("replay"):
        dataset["replay"] = replay = validate_section(replay, schema.Replay, f"datasets:{key}:replay:")
        batch_size = dataset.get("batch_size_per_gpu", 1)
        if batch_size % replay["reuse"] or replay["capacity"] < batch_size:
            raise RCDMError(
                f"in datasets:{key}, replay:reuse={replay['reuse']} must divide batch_size_per_gpu={batch_size}, "
                f"and replay:capacity={replay['capacity']} must be at least that size"
            )
    return dataset


def _validate_metric(metric: Options, prefix: str) -> None:
    validate_component(metric, METRIC_REGISTRY, prefix, extra_keys=["better"])
    if metric["type"] == "rcdm_lpips":
        metric.setdefault("better", "lower")
    if metric.get("better", "higher") not in ("higher", "lower"):
        raise RCDMError(f"option '{prefix}better' must be higher or lower, not {metric['better']!r}")


def _validate_supervision(options: Options) -> None:
    """Only self-supervised training needs no ground truth. It trains the sampler's first step alone."""
    dataset, is_self_supervised = options["datasets"]["train"], options["train"].get("self_supervised")
    if dataset["type"] == "RCDMPairedDataset" and not dataset.get("dataroot_gt") and not is_self_supervised:
        raise RCDMError(
            "option 'datasets:train:dataroot_gt' is missing: give the clean images, or use self_supervised.yml"
        )
    is_sampler = options.get("network_g", {}).get("type") in RCDM_TYPES
    if is_self_supervised and is_sampler and (options["network_g"].get("steps"), options["train"]["stage"]) != (1, 1):
        raise RCDMError("option 'train:self_supervised' needs network_g:steps=1 and train:stage=1")


def _validate_batch_sizes(dataset: Options) -> None:
    """Every phase of progressive learning must fit in the loader's batches."""
    schedule = msgspec.convert(dataset, schema.ProgressiveSchedule)
    batch_size, crop_size = dataset.get("batch_size_per_gpu", 1), dataset.get("gt_size") or 0
    sizes = f"gt_sizes={schedule.gt_sizes} and mini_batch_sizes={schedule.mini_batch_sizes}"
    if len(schedule.gt_sizes) != len(schedule.iters) or len(schedule.mini_batch_sizes) not in (0, len(schedule.iters)):
        raise RCDMError(f"in datasets:train, iters={schedule.iters}, {sizes} must have equal lengths")
    if max(schedule.gt_sizes, default=0) > crop_size or max(schedule.mini_batch_sizes, default=0) > batch_size:
        raise RCDMError(
            f"in datasets:train, gt_size={crop_size} and batch_size_per_gpu={batch_size} must cover {sizes}"
        )


def _complete_cosine_schedule(train: Options) -> None:
    """`periods` defaults to the whole run. BasicSR's scheduler would fail at the end of shorter ones."""
    scheduler = train.get("scheduler") or {}
    if scheduler.get("type") in ("CosineAnnealingRestartLR", "CosineAnnealingRestartCyclicLR"):
        periods = scheduler.setdefault("periods", [train["total_iter"]])
        scheduler.setdefault("restart_weights", [1] * len(periods))
        if sum(periods) < train["total_iter"]:
            raise RCDMError(
                f"train:total_iter is {train['total_iter']}, but train:scheduler:periods add up to {sum(periods)}: "
                "lengthen them, or remove them so that the cosine spans total_iter"
            )
