"""Limits on torch's CPU threads. Importing this module does not import torch."""

import os
import sys

from rcdm_core.concurrency import count_available_cpus


def limit_torch_threads(max_thread_count: int | None = None) -> None:
    """If torch is loaded, lowers its thread count to `max_thread_count`, by default the number of available CPUs."""
    if torch := sys.modules.get("torch"):
        max_thread_count = max_thread_count or count_available_cpus()
        if torch.get_num_threads() > max_thread_count:
            torch.set_num_threads(max_thread_count)


if sys.platform != "win32":
    # GNU OpenMP would wait forever for the parent's threads. A `DataLoader` limits its workers in the same way.
    os.register_at_fork(after_in_child=lambda: limit_torch_threads(1))
