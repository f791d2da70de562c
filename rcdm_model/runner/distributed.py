"""Initializes the process group: through BasicSR's launcher on GPUs, and with gloo on CPUs."""

import multiprocessing
import os
import secrets
import subprocess

import torch.distributed as dist
from basicsr.utils import set_random_seed
from basicsr.utils.dist_util import get_dist_info, init_dist

from rcdm_core.errors import RCDMError
from rcdm_model.options.parsing import Options

# By launcher: the environment variable that holds the rank, and the command that sets it.
_LAUNCHERS = {"pytorch": ("RANK", "torchrun"), "slurm": ("SLURM_PROCID", "srun")}


def _init_gloo(launcher: str, port: int | None = None) -> None:
    """BasicSR's launcher cannot run on CPUs, because it divides the rank by the number of GPUs."""
    multiprocessing.set_start_method("spawn", force=True)  # for the loader's workers, as on GPUs
    if launcher == "slurm":
        hosts = subprocess.check_output(["scontrol", "show", "hostname", os.environ["SLURM_NODELIST"]], text=True)
        os.environ.update(RANK=os.environ["SLURM_PROCID"], WORLD_SIZE=os.environ["SLURM_NTASKS"])
        os.environ.update(MASTER_ADDR=hosts.split()[0], MASTER_PORT=str(port or os.environ.get("MASTER_PORT", 29500)))
    dist.init_process_group("gloo")


def init_distributed(options: Options, launcher: str) -> None:
    """Joins the process group of `launcher`, if any, and sets `dist`, `rank` and `world_size` in `options`."""
    if launcher == "none":
        if (world_size := int(os.environ.get("WORLD_SIZE", 1))) > 1:
            raise RCDMError(
                f"WORLD_SIZE is {world_size}, so several processes would write one run: add --launcher pytorch"
            )
        return
    rank_variable, command = _LAUNCHERS[launcher]
    if rank_variable not in os.environ:
        raise RCDMError(f"--launcher {launcher} must be started by {command}: {rank_variable} is not set")
    settings = options.get("dist_params") or {}
    arguments = {"port": settings.get("port")} if launcher == "slurm" else {}
    if options["num_gpu"]:
        init_dist(launcher, settings.get("backend", "nccl"), **arguments)
    else:
        _init_gloo(launcher, **arguments)
    options["dist"] = True
    options["rank"], options["world_size"] = get_dist_info()


def seed_process(options: Options) -> None:
    """Seeds this rank from `manual_seed` in `options`. If that is unset, rank 0 samples one for all ranks."""
    if options.get("manual_seed") is None:
        seeds = [secrets.randbelow(2**31)]
        if options["dist"]:
            dist.broadcast_object_list(seeds)
        options["manual_seed"] = seeds[0]
    set_random_seed(options["manual_seed"] + options["rank"])
