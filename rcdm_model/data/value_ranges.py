"""The range of a dataset's values, which training and scoring scale to [0, 1]."""

from pathlib import Path
from typing import Any

import numpy as np
from basicsr.utils.registry import DATASET_REGISTRY
from torch.utils.data import Dataset

from rcdm_core import range_mapping
from rcdm_core.range_mapping import UNIT_RANGE, RangeMapping, ValueRange
from rcdm_core.samples import Samples, sample_pixels
from rcdm_model.data.paired import RCDMPairedDataset
from rcdm_model.data.simulated import SimulatedCameraDataset, SimulatedRawDataset
from rcdm_model.data.subsets import select_indices
from rcdm_model.options.sections import find_component

_IMAGE_COUNT, _PIXELS_PER_IMAGE = 24, 4096
_MAX_MEAN_SHIFT = 0.02  # between the input and the ground truth of a denoising task


class DatasetStatistics:
    """Pixels from a few whole images of `dataset`."""

    def __init__(self, dataset: RCDMPairedDataset) -> None:
        parts: dict[str, list[Samples]] = {}
        for sample in map(dataset.__getitem__, select_indices(dataset, _IMAGE_COUNT)):
            for key in sorted(sample.keys() & {"lq", "gt"}):
                parts.setdefault(key, []).append(sample_pixels(sample[key], sample_count=_PIXELS_PER_IMAGE))
        by_key = [Samples.concatenate(samples) for samples in parts.values()]
        self.samples = Samples.concatenate(by_key)
        self.mean_shift = np.ptp([part.values.mean() for part in by_key])

    def select_value_range(self, stored: ValueRange | None, domain: str = "srgb") -> ValueRange | None:
        """Returns the range of a network that runs on the dataset.

        Args:
            stored: The range that the network's weights record. It is kept if the data fit it.
            domain: The network's. Raw data has fixed units.

        Returns:
            None if the values are used as they are, and `Denoiser` maps each image on its own.
        """
        if domain == "raw":
            return None
        if stored and range_mapping.fits_range(self.samples, stored):
            return stored
        if self.samples.is_8_bit and self.mean_shift < _MAX_MEAN_SHIFT:
            return None
        low, high = self.samples.extent
        return UNIT_RANGE if range_mapping.is_ordinary(self.samples) or low == high else (low, high)

    def select_mapping(self, stored: ValueRange | None = None, domain: str = "srgb") -> RangeMapping:
        """Returns the mapping that scales `select_value_range` to [0, 1]."""
        return RangeMapping(self.select_value_range(stored, domain) or UNIT_RANGE)


def resolve_value_range(dataset_options: dict[str, Any], stored: ValueRange | None, domain: str) -> ValueRange | None:
    """`DatasetStatistics.select_value_range` for any type of dataset. Only an `RCDMPairedDataset` is measured."""
    dataset_class = find_component(dataset_options["type"], DATASET_REGISTRY, "type")
    if dataset_class in (SimulatedCameraDataset, SimulatedRawDataset):
        return None
    if dataset_class is not RCDMPairedDataset:
        return None if domain == "raw" else stored or UNIT_RANGE
    if not Path(dataset_options["dataroot_lq"]).exists():  # `compare` and `bench` build a model without its data
        return stored
    return DatasetStatistics(RCDMPairedDataset(dataset_options | {"phase": "val"})).select_value_range(stored, domain)


def map_sample(sample: dict[str, Any], mapping: RangeMapping) -> dict[str, Any]:
    """Returns `sample`, or a batch of them, with `mapping` applied to its `lq` and `gt`."""
    return {key: mapping.apply(value) if key in ("lq", "gt") else value for key, value in sample.items()}


class MappedDataset(Dataset):
    """The samples of `dataset` under `mapping`."""

    def __init__(self, dataset: Any, mapping: RangeMapping) -> None:
        self.dataset, self.mapping = dataset, mapping

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return map_sample(self.dataset[index], self.mapping)
