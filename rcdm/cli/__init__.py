"""The `rcdm` command. Each subcommand imports what it needs, so that `--help` is fast."""

import math
import os
import signal
import sys
from collections.abc import Sequence

import typer

from rcdm.cli import denoising, evaluation, exporting, training
from rcdm.cli.streams import guard_standard_streams
from rcdm_core.cgroups import read_cpu_quota
from rcdm_core.errors import exit_on_error

app = typer.Typer(
    help="Denoise real photos, and train and test RCDM.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command_group in (denoising, exporting, training, evaluation):
    app.add_typer(command_group.app)


def _limit_openmp_threads() -> None:
    """Applies a CPU quota to torch, LibRaw and OpenBLAS, which read the variable as they load."""
    if math.isfinite(read_cpu_quota()):
        from rcdm_core.concurrency import count_available_cpus

        os.environ.setdefault("OMP_NUM_THREADS", str(count_available_cpus()))


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command line `argv`, by default that of the process, and exits."""
    # SystemExit unwinds the stack, which removes temporary files.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    _limit_openmp_threads()
    with exit_on_error(), guard_standard_streams():
        app(argv, prog_name="rcdm")
