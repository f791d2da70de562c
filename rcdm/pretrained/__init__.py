"""The pretrained weights of each domain. scripts/ship_weights.py writes them."""

from pathlib import Path
from typing import NamedTuple


class PretrainedFiles(NamedTuple):
    weights: Path
    int8_graph: Path
    fp32_graph: Path  # reads its tensors from `weights`


def _list_files(directory: Path) -> PretrainedFiles:
    return PretrainedFiles(directory / "weights.safetensors", directory / "int8.onnx", directory / "fp32.onnx")


FILES = {"srgb": _list_files(Path(__file__).parent), "raw": _list_files(Path(__file__).with_name("raw"))}
WEIGHTS, INT8_GRAPH, FP32_GRAPH = FILES["srgb"]
