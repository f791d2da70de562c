"""Installs a checkpoint as the pretrained weights and graphs of its domain. usage: ship_weights.py CHECKPOINT"""

import sys
from pathlib import Path

import onnx
from onnx.external_data_helper import set_external_data

from rcdm import pretrained
from rcdm.export import export_network
from rcdm_arch.checkpoint import load_network

source = Path(sys.argv[1])
files = pretrained.FILES[load_network(source).config["domain"]]
export_network(source, files.weights, steps=1, int8=False, overwrite=True)
export_network(files.weights, files.int8_graph, steps=1, int8=True, overwrite=True)
export_network(files.weights, files.fp32_graph, steps=1, int8=False, overwrite=True)

# The fp32 graph's kernels are already in the package, byte for byte, so it references them as external data.
model, weights_content = onnx.load(files.fp32_graph), files.weights.read_bytes()
for tensor in model.graph.initializer:
    if tensor.name.endswith(".weight"):
        set_external_data(tensor, files.weights.name, weights_content.index(tensor.raw_data), len(tensor.raw_data))
        tensor.ClearField("raw_data")
files.fp32_graph.write_bytes(model.SerializeToString())
