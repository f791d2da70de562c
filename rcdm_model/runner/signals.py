"""Defers SIGINT and SIGTERM to the end of the iteration, when the training state can be saved."""

import multiprocessing
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_received: list[int] = []


@contextmanager
def defer_signals() -> Iterator[None]:
    """Installs handlers that only record a signal, for `all_reduce_signal`."""
    previous = {number: signal.signal(number, lambda number, _: _received.append(number)) for number in _SIGNALS}
    try:
        yield
    finally:
        _received.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)


def all_reduce_signal(device: torch.device, is_distributed: bool) -> int:
    """Returns the number of a signal that any rank has received, or 0. The ranks communicate on `device`."""
    if not is_distributed:
        return max(_received, default=0)
    number = torch.tensor(max(_received, default=0), device=device)
    dist.all_reduce(number, dist.ReduceOp.MAX)
    return int(number)


def ignore_signals_in_worker(_: int) -> None:
    """A `worker_init_fn`. A signal reaches the whole process group, and the workers must finish the iteration."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def kill_workers() -> None:
    """Kills the loader's workers, which ignore the SIGTERM that Python sends them at exit."""
    if workers := multiprocessing.active_children():
        if hasattr(signal, "SIGCHLD"):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # torch's handler reports each exit as a crash
        for worker in workers:
            worker.kill()
            worker.join()
