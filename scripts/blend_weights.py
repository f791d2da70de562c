"""Interpolates between a checkpoint and its fine-tuning. usage: blend_weights.py START END END_WEIGHT RESULT"""

import sys
from pathlib import Path

from rcdm_arch.checkpoint import load_network, save_safetensors

start, end, end_weight, result = sys.argv[1:]
network, start_weights = load_network(Path(end)), load_network(Path(start)).state_dict()
for name, weight in network.state_dict().items():
    weight.lerp_(start_weights[name], 1 - float(end_weight))
save_safetensors(network, Path(result))
