"""Device selection and floating-point precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from rcdm_core.errors import RCDMError, summarize_error


def select_device(name: str | torch.device | None = None) -> torch.device:
    """Returns the device `name`. None and `auto` select the accelerator if there is one, and otherwise the CPU."""
    if name is None or name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError) as error:
        raise RCDMError(
            f"cannot use the device '{name}' (try cpu, cuda or mps): {summarize_error(error)[:120]}"
        ) from error


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Makes cuDNN convolve fp32 in IEEE precision. Its default on recent GPUs is TF32, with a 10-bit mantissa."""
    # This per-operator flag overrides torch's global one, and torch.export leaves it set.
    convolutions: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    previous, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = previous


def has_fast_bf16(device: torch.device) -> bool:
    """Returns whether `device` supports bf16 natively. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
