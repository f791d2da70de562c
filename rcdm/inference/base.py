"""What the denoisers of both domains share: the engine, its pickling, and its recovery from running out of memory."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from rcdm.inference import engines
from rcdm.inference.engines.torch_threads import limit_torch_threads
from rcdm.inference.strength import Strength
from rcdm_core import tiling
from rcdm_core.arrays import Array, get_namespace
from rcdm_core.errors import RCDMError
from rcdm_core.pixels import to_float32

if TYPE_CHECKING:
    import torch

ProgressCallback = Callable[[float], object]
_DOMAIN_INPUTS = {"srgb": "developed images", "raw": "raw files"}


class DomainError(RCDMError):
    """The weights are for raw data and the input is not, or the reverse."""


class BaseDenoiser:
    """Loads weights that were trained for `domain`.

    Args:
        weights: A `.pth`, `.safetensors` or `.onnx` file, by default the pretrained weights.
        device: "cpu", "cuda", "cuda:1" or "mps", by default a GPU if torch finds one.
        steps: The number of sampler steps, by default that of the weights.
        bf16: False forces fp32, and True bf16. By default, the pretrained weights run in int8 on a CPU, and torch uses
            bf16 where the hardware supports it.
        tile: The maximum tile size in pixels, by default the engine's.
    """

    domain: ClassVar[str]

    def __init__(
        self,
        weights: str | Path | None = None,
        device: "str | torch.device | None" = None,
        steps: int | None = None,
        bf16: bool | None = None,
        tile: int | None = None,
    ) -> None:
        if tile is not None and tile < tiling.MIN_TILE_SIZE:
            raise RCDMError(f"tile must be at least {tiling.MIN_TILE_SIZE}, not {tile}")
        self.weights = Path(weights).expanduser() if weights else None
        device_name = None if device is None else str(device)
        self._engine: engines.Engine | bytes = engines.create_engine(
            self.weights, self.domain, device_name, steps, bf16
        )
        if self.engine.domain != self.domain:
            raise DomainError(
                f"the weights {self.weights} are for {_DOMAIN_INPUTS[self.engine.domain]}, "
                f"not for {_DOMAIN_INPUTS[self.domain]}: omit them to use the pretrained ones"
            )
        self.device, self.tile = self.engine.device, tile or self.engine.tile_size

    def __getstate__(self) -> dict[str, Any]:
        # Given the engine itself, `multiprocessing` would send each tensor as shared memory with a file descriptor.
        return vars(self) | {"_engine": pickle.dumps(self.engine)}

    @property
    def engine(self) -> engines.Engine:
        """The engine. It is unpickled on first use, because a pool hangs if a worker fails to unpickle its task."""
        if isinstance(engine := self._engine, bytes):
            self._engine = engine = pickle.loads(engine)
            limit_torch_threads()
        return engine

    def _validate_strength(self, strength: Strength) -> None:
        if any(strength.noise_level_offset) and not self.engine.supports_noise_level_offset:
            raise RCDMError(
                f"strength={strength.maximum:g} needs weights trained with a noise-level offset; "
                f"{self.weights} supports strength <= 1"
            )

    def _run_engine(self, image: Array, strength: Strength) -> Array:
        """Returns the sampler's output for float32 (b, c, h, w) `image`, in smaller parts if memory runs out.

        An RGB network gets a gray image in all three channels, and a gray network gets each RGB channel separately.
        """
        xp, (batch_size, channel_count, height, width) = get_namespace(image), image.shape
        if channel_count < self.engine.channel_count:
            return self._run_engine(xp.concat([image] * self.engine.channel_count, axis=1), strength).mean(
                1, keepdims=True
            )
        try:
            noisy = image.reshape(-1, self.engine.channel_count, height, width)
            return self.engine(noisy, strength.noise_level_offset).reshape(image.shape)
        except MemoryError as error:
            if batch_size > 1:
                return xp.concat(
                    [self._run_engine(half, strength) for half in (image[: batch_size // 2], image[batch_size // 2 :])]
                )
            if (tile_size := max(height, width) // 2) < tiling.MIN_TILE_SIZE:
                raise RCDMError(f"device={self.device} is out of memory even for a {width}×{height} tile") from error
            self.tile = min(self.tile, tile_size)
            return tiling.apply_tiled(lambda tile: self._run_engine(to_float32(tile), strength), image, tile_size)
