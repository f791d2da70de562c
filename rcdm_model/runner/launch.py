"""The entry points of `train.py` and `test.py`, with BasicSR's flags."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch.distributed as dist

from rcdm_core.errors import exit_on_error
from rcdm_model.options.loading import load_options
from rcdm_model.options.parsing import Options, find_option_file
from rcdm_model.plugins import import_plugins
from rcdm_model.runner.distributed import init_distributed
from rcdm_model.runner.loop import run_testing, run_training


def _parse_arguments(argv: Sequence[str] | None, is_train: bool) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=f"{'Train' if is_train else 'Test'} a BasicSR model.")
    parser.add_argument("-opt", "--opt", required=True, help="an option file, or the name of a packaged one")
    parser.add_argument("--force_yml", nargs="+", action="extend", default=[], metavar="SECTION:KEY=VALUE")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm"], default="none")
    parser.add_argument("--auto_resume", action="store_true", help="resume from the newest readable state")
    parser.add_argument("--debug", action="store_true", help="log, save and validate often, as debug_NAME")
    parser.add_argument("--plugin", action="append", default=[], metavar="MODULE", help="import this first")
    parser.add_argument("--local_rank", "--local-rank", help=argparse.SUPPRESS)
    return parser.parse_args(argv)


@contextmanager
def _set_up_process(args: argparse.Namespace, is_train: bool) -> Iterator[Options]:
    """Imports the plugins, joins the process group, and yields this rank's options."""
    import_plugins(args.plugin)
    options = load_options(args.opt, args.force_yml, is_train, args.debug) | {"auto_resume": args.auto_resume}
    init_distributed(options, args.launcher)
    yield options
    if options["dist"]:
        dist.destroy_process_group()


def launch_training(argv: Sequence[str] | None = None) -> None:
    """Trains with the command-line arguments `argv`, by default those of this process."""
    args = _parse_arguments(argv, is_train=True)
    with _set_up_process(args, is_train=True) as options:
        run_training(options, find_option_file(args.opt))


def launch_testing(argv: Sequence[str] | None = None) -> None:
    """Tests with the command-line arguments `argv`, by default those of this process."""
    args = _parse_arguments(argv, is_train=False)
    with _set_up_process(args, is_train=False) as options:
        run_testing(options)


if __name__ == "__main__":
    with exit_on_error():
        launch_training()
