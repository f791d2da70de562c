"""The engines that run the sampler on a tile: ONNX Runtime and torch."""

import platform
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from rcdm import pretrained
from rcdm.inference.engines.torch_threads import limit_torch_threads
from rcdm_core.arrays import Array
from rcdm_core.errors import RCDMError, import_extra
from rcdm_core.range_mapping import ValueRange

# Files of NVIDIA's driver on Linux, WSL and Windows, and of AMD's on Linux.
_GPU_DRIVER_PATHS = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1", "C:/Windows/System32/nvcuda.dll", "/dev/kfd")


class Engine(Protocol):
    """A loaded network. It can be pickled, with its weights."""

    device: str
    domain: str  # "srgb" or "raw": the data that the weights were trained for
    channel_count: int
    supports_noise_level_offset: bool  # required for a strength above 1
    value_range: ValueRange | None  # that of the training data, if the weights record one
    tile_size: int  # the default, in pixels

    @property
    def worker_count(self) -> int:
        """The number of tiles to run concurrently."""

    def import_array(self, array: Array) -> Array:
        """Returns `array` in the library and on the device that the engine computes with. It may be `array` itself."""

    def __call__(self, noisy: Array, noise_level_offset: tuple[float, float]) -> Array:
        """Runs the sampler, or raises `MemoryError`.

        Args:
            noisy: Float32 (b, channel_count, h, w) with a white level of 1: a NumPy array, or from `import_array`.
            noise_level_offset: For luma and for chroma, each from 0 to 1.

        Returns:
            A new array of the library and with the shape of `noisy`, not clamped.
        """


def _detect_accelerator() -> str | None:
    """Returns torch's default device, or None if there is no GPU driver. Importing torch takes over a second."""
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if not (is_apple_silicon or any(Path(file).exists() for file in _GPU_DRIVER_PATHS)) or not find_spec("torch"):
        return None
    from rcdm_arch.devices import select_device

    return str(select_device())


def create_engine(
    weights: Path | None, domain: str, device: str | None, steps: int | None, bf16: bool | None
) -> Engine:
    """Returns the engine for `weights`, `device`, `steps` and `bf16`, which are the arguments of `Denoiser`.

    ONNX Runtime runs `.onnx` files, and the pretrained weights of `domain` on a CPU. torch runs everything else.
    """
    files = pretrained.FILES[domain]
    is_graph = weights is not None and weights.suffix.lower() == ".onnx"
    if device in (None, "auto"):
        device = "cpu" if is_graph else _detect_accelerator() or ("auto" if weights else "cpu")
    if is_graph and (device != "cpu" or bf16):
        raise RCDMError(
            f"{weights} runs on the CPU in its exported precision: device={device}, bf16={bf16} needs a checkpoint"
        )
    if is_graph or (weights is None and device == "cpu" and not bf16):
        from rcdm.inference.engines.onnx_engine import OnnxEngine

        return OnnxEngine(weights or (files.int8_graph if bf16 is None else files.fp32_graph), steps)
    import_extra("torch", "torch")
    import_extra("safetensors", "torch")
    from rcdm.inference.engines.torch_engine import TorchEngine

    limit_torch_threads()
    return TorchEngine(weights or files.weights, device, steps, bf16)
