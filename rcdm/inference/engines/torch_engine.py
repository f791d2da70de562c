"""Runs a checkpoint in torch, on any device."""

from pathlib import Path

import torch

from rcdm.inference.loading import load_registered_network
from rcdm_arch.devices import disable_tf32, has_fast_bf16, select_device
from rcdm_core.arrays import Array, is_tensor, to_numpy
from rcdm_core.errors import translate_out_of_memory


class TorchEngine:
    """An `Engine` for the checkpoint `path`. The other arguments are those of `Denoiser`."""

    worker_count = 1

    def __init__(self, path: Path, device: str | None, steps: int | None, bf16: bool | None) -> None:
        torch_device = select_device(device)
        self.network = load_registered_network(path, steps).to(torch_device)
        self.device = str(torch_device)
        self.tile_size = 1024 if torch_device.type == "cpu" else 2048
        self.domain = self.network.config["domain"]
        self.channel_count = self.network.config["channels"]
        self.supports_noise_level_offset = self.network.supports_noise_level_offset
        self.value_range = self.network.value_range
        self.bf16 = has_fast_bf16(torch_device) if bf16 is None else bf16

    def import_array(self, array: Array) -> torch.Tensor:
        if not is_tensor(array):  # torch takes no read-only, reversed or byte-swapped array
            array = torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
        return array.to(self.device, torch.float32 if array.dtype == torch.float64 else None)  # MPS has no float64

    def __call__(self, noisy: Array, noise_level_offset: tuple[float, float]) -> Array:
        with translate_out_of_memory():
            x = torch.as_tensor(noisy, device=self.device)
            conditioning = {}
            if self.supports_noise_level_offset:
                conditioning["noise_level_offset"] = x.new_tensor(noise_level_offset).expand(len(x), 2)
            with torch.no_grad(), disable_tf32(), torch.autocast(x.device.type, torch.bfloat16, self.bf16):
                result = self.network(x, **conditioning)
            return result if is_tensor(noisy) else to_numpy(result)
