"""BasicSR's builders, with the failures that options can cause reported as one-line errors."""

from typing import Any

from basicsr import models
from basicsr.data import build_dataloader, build_dataset
from basicsr.metrics import calculate_metric
from torch import Tensor
from torch.utils.data import DataLoader

from rcdm_core.errors import RCDMError, summarize_error
from rcdm_core.range_mapping import IDENTITY
from rcdm_model.data.paired import RCDMPairedDataset
from rcdm_model.metrics import to_metric_input, validate_ground_truth
from rcdm_model.models.model import RCDMModel
from rcdm_model.options import schema
from rcdm_model.options.parsing import Options


def build_model(options: Options) -> Any:
    """Returns the BasicSR model that `options` describe."""
    try:
        return models.build_model(options)
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise RCDMError(
            f"cannot build {options['model_type']} for '{options['name']}': {summarize_error(error)}"
        ) from error


def build_datasets(options: Options) -> dict[str, Any]:
    """Returns each dataset of `options` by its key. A dataset's `channels` defaults to the network's."""
    datasets = {}
    for key, settings in options["datasets"].items():
        if "channels" in settings:
            settings = settings | {"channels": settings["channels"] or options.get("network_g", {}).get("channels")}
        try:
            datasets[key] = dataset = build_dataset(settings)
        except (AssertionError, KeyError, OSError, ValueError) as error:
            raise RCDMError(f"cannot open datasets:{key}: {summarize_error(error)}") from error
        if not len(dataset):
            raise RCDMError(f"datasets:{key} holds no images: check its dataroot")
        # A third-party dataset may open file handles on its first read, and then cannot be sent to a worker.
        if settings["type"] in schema.DATASETS:
            sample = dataset[0]
            if settings["phase"] != "train" and "gt" in sample:
                _dry_run_metrics(sample["gt"], options)
    return datasets


def _dry_run_metrics(clean: Tensor, options: Options) -> None:
    """Evaluates each metric on the (c, h, w) image `clean`, so that none fails at the first validation."""
    image = to_metric_input(clean[:, :512, :512])
    for name, metric in ((options.get("val") or {}).get("metrics") or {}).items():
        try:
            calculate_metric({"img": image, "img2": 255 - image}, metric)
        except (AssertionError, KeyError, TypeError, ValueError) as error:
            raise RCDMError(f"option 'val:metrics:{name}': {summarize_error(error)}") from error


def validate_units(loaders: list[DataLoader], model: Any) -> None:
    """Raises if the first ground truth of one of RCDM's datasets among `loaders` is outside the range of `model`."""
    for dataset in (loader.dataset for loader in loaders):
        if isinstance(dataset, RCDMPairedDataset) and "gt" in (sample := dataset[0]):
            mapping = model.get_scoring_mapping(sample) if isinstance(model, RCDMModel) else IDENTITY
            validate_ground_truth(mapping.apply(sample["gt"]), f"the dataset {dataset.opt['name']}")


def build_validation_loaders(datasets: dict[str, Any], options: Options) -> list[DataLoader]:
    """Returns a loader for each validation or test set among `datasets`, or none if `options` has no `val`."""
    keys = [key for key, settings in options["datasets"].items() if options.get("val") and settings["phase"] != "train"]
    return [build_dataloader(datasets[key], options["datasets"][key]) for key in keys]
