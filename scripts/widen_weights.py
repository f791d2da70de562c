"""Widens a PhotoNet without changing its output, to train it further. usage: widen_weights.py SOURCE RESULT WIDTH..."""

import sys
from pathlib import Path

import torch

from rcdm_arch import RCDM
from rcdm_arch.checkpoint import read_checkpoint, save_safetensors

source, result, *widths = sys.argv[1:]
checkpoint = read_checkpoint(Path(source))
torch.manual_seed(0)
network = RCDM(**checkpoint.config | {"backbone": checkpoint.config["backbone"] | {"widths": list(map(int, widths))}})

# New channels keep their random weights, and the old channels ignore them.
for name, weight in network.state_dict().items():
    stored, output_rank = checkpoint.weights[name], 1
    if ".ups." in name:  # its output channels are four subpixels of each feature
        weight, stored, output_rank = weight.unflatten(0, (4, -1)), stored.unflatten(0, (4, -1)), 2
    region = tuple(map(slice, stored.shape))
    weight[region[:output_rank]] = 0
    weight[region] = stored
save_safetensors(network, Path(result))
