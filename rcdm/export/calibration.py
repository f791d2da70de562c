"""The pairs that calibrate an int8 graph, and the others that check it: simulated ones, or the user's."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rcdm_arch import RCDM
from rcdm_core.errors import RCDMError
from rcdm_model.data.paired import RCDMPairedDataset
from rcdm_model.data.simulated import SimulatedCameraDataset, SimulatedRawDataset
from rcdm_model.data.subsets import select_indices
from rcdm_model.data.value_ranges import DatasetStatistics

Pairs = list[tuple[NDArray[np.float32], NDArray[np.float32]]]  # noisy and clean (c, h, w), in the network's range

_PAIR_COUNT, _CROP_SIZE = 64, 128
# The excluded sample images are those that the model card scores.
_SIMULATOR_OPTIONS = {"gt_size": _CROP_SIZE, "exclude": ["astronaut.png", "chelsea.png", "coffee.png"]}
_SIMULATORS = {"srgb": SimulatedCameraDataset, "raw": SimulatedRawDataset}


def _simulate_pairs(network: RCDM, seed: int) -> Pairs:
    channel_count = network.config["channels"]
    samples = _SIMULATORS[network.config["domain"]](_SIMULATOR_OPTIONS).generate_pairs(range(_PAIR_COUNT), seed)
    first_channel = 0 if channel_count == 3 else 1  # other networks get green first
    indices = [(first_channel + index) % 3 for index in range(channel_count)]
    return [(sample["lq"][indices].numpy(), sample["gt"][indices].numpy()) for sample in samples]


def _read_pairs(network: RCDM, noisy_path: Path, clean_path: Path) -> tuple[Pairs, Pairs]:
    """Alternate images calibrate and check. Each gives random crops of one size, on the grid of any mosaic."""
    dataset = RCDMPairedDataset(
        {"dataroot_lq": noisy_path, "dataroot_gt": clean_path, "channels": network.config["channels"], "phase": "val"}
    )
    if len(dataset) < 2:
        raise RCDMError(f"--pairs needs two pairs or more, to calibrate and to check, but {noisy_path} has one")
    mapping = DatasetStatistics(dataset).select_mapping(network.value_range, network.config["domain"])
    indices = select_indices(dataset, 2 * _PAIR_COUNT)
    rng, halves = np.random.default_rng(0), (Pairs(), Pairs())
    for position, sample in enumerate(map(dataset.__getitem__, indices)):
        for _ in range(2 * _PAIR_COUNT // len(indices)):
            top, left = (rng.integers(max(size - _CROP_SIZE, 0) // 6 + 1) * 6 for size in sample["lq"].shape[1:])
            region = np.s_[:, top : top + _CROP_SIZE, left : left + _CROP_SIZE]
            noisy, clean = (mapping.apply(sample[key][region].numpy().copy()) for key in ("lq", "gt"))
            halves[position % 2].append((noisy, clean))
    height, width = np.min([noisy.shape[1:] for noisy, _ in halves[0]], 0)  # the calibrator stacks its activations
    return [(noisy[:, :height, :width], clean[:, :height, :width]) for noisy, clean in halves[0]], halves[1]


def load_pairs(network: RCDM, paths: tuple[Path, Path] | None) -> tuple[Pairs, Pairs]:
    """Returns two disjoint sets for `network`, from the noisy and the clean `paths`, or else from its simulator."""
    return _read_pairs(network, *paths) if paths else (_simulate_pairs(network, 0), _simulate_pairs(network, 1))
