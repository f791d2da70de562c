"""The training batches of one rank, from BasicSR's loader and prefetcher, through an optional replay buffer."""

from collections.abc import Iterator

import torch
from basicsr.data import build_dataloader
from basicsr.data.prefetch_dataloader import CPUPrefetcher, CUDAPrefetcher

from rcdm_model.data.infinite import DistributedIndexSampler, InfiniteDataset
from rcdm_model.data.replay import Batch, ReplayBuffer
from rcdm_model.options import schema
from rcdm_model.options.parsing import Options
from rcdm_model.runner import signals


def get_batch_sizes(options: Options) -> tuple[int, int]:
    """Returns the number of pairs that a process trains on in an iteration, and the number that it loads."""
    settings = options["datasets"]["train"]
    batch_size = settings["batch_size_per_gpu"] * (1 if options["dist"] else max(1, options["num_gpu"]))
    return batch_size, batch_size // (settings.get("replay") or {"reuse": 1})["reuse"]


def iter_batches(
    dataset: InfiniteDataset, iterations: range, options: Options, device: torch.device
) -> Iterator[Batch]:
    """Starts the loader's workers, and returns the batches of `iterations`. A replay buffer is kept on `device`."""
    settings, (batch_size, loaded_size) = options["datasets"]["train"], get_batch_sizes(options)
    replay, chunk_indices = None, iterations
    if settings.get("replay"):
        replay = ReplayBuffer(schema.Replay(**settings["replay"]), batch_size, iterations, dataset.seed, device)
        chunk_indices = replay.chunk_indices
    sampler = DistributedIndexSampler(chunk_indices, loaded_size, options["rank"], options["world_size"])
    use_cuda = settings.get("prefetch_mode") == "cuda"
    settings = settings | {
        "batch_size_per_gpu": settings["batch_size_per_gpu"] * loaded_size // batch_size,
        "persistent_workers": settings["num_worker_per_gpu"] > 0,
        "pin_memory": use_cuda or settings.get("pin_memory", False),
        "prefetch_mode": None,  # the thread of mode `cpu` hangs on an error, and the workers already prefetch
    }
    loader = build_dataloader(dataset, settings, options["num_gpu"], options["dist"], sampler)
    loader.worker_init_fn = signals.ignore_signals_in_worker
    prefetcher = CUDAPrefetcher(loader, options) if use_cuda else CPUPrefetcher(loader)
    return replay.iter_batches(prefetcher.next) if replay else iter(prefetcher.next, None)
