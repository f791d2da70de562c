"""Measures the time, the multiply-accumulates and the memory of a workload: a function without arguments."""

import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

Result = TypeVar("Result")


def set_current_device(device: torch.device) -> None:
    """Makes `device` the current GPU if it names one, because BasicSR's models and LPIPS use the current GPU."""
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)


def _synchronize_device(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def measure_time(workload: Callable[[], Result], device: torch.device) -> tuple[Result, float]:
    """Returns the result of `workload`, and the seconds until `device` has completed it."""
    _synchronize_device(device)
    start = time.perf_counter()
    result = workload()
    _synchronize_device(device)
    return result, time.perf_counter() - start


def count_gmacs(workload: Callable[[], object]) -> float:
    """Returns the billions of multiply-accumulates in the convolutions and matrix products of `workload`."""
    with FlopCounterMode(display=False) as counter:
        workload()
    return counter.get_total_flops() / 2e9


class _MemoryTracker(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self.live_bytes = self.peak_bytes = 0

    def _record_release(self, byte_count: int) -> None:
        self.live_bytes -= byte_count

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for tensor in tree_leaves((args, result)):
            if isinstance(tensor, torch.Tensor) and (storage := tensor.untyped_storage()) not in self.storages:
                self.storages.add(storage)
                self.live_bytes += storage.nbytes()
                weakref.finalize(storage, self._record_release, storage.nbytes())
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)
        return result


def measure_peak_megabytes(workload: Callable[[], object]) -> float:
    """Returns the peak size of the live tensors that `workload` uses, weights included. It is device-independent."""
    with _MemoryTracker() as tracker:
        workload()
    return tracker.peak_bytes / 1e6
