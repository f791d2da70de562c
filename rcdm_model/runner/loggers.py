"""BasicSR's log file, TensorBoard and wandb."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from basicsr.utils import get_env_info, get_root_logger, get_time_str, init_tb_logger, mkdir_and_rename
from basicsr.utils.options import dict2str

from rcdm_core.errors import RCDMError, summarize_error
from rcdm_model.options.parsing import Options


@contextmanager
def buffer_log(options: Options) -> Iterator[Callable[[], None]]:
    """Buffers BasicSR's log, so that a rejected run prints only its error and writes nothing.

    Yields a function that opens the log file of `options`, whose directory must exist, and flushes the buffer.
    """
    logger = get_root_logger()
    records: list[logging.LogRecord] = []

    def flush_log() -> None:
        logger.removeFilter(records.append)
        if options["rank"] == 0:
            name = f"{'train' if options['is_train'] else 'test'}_{Path(options['name']).name}_{get_time_str()}.log"
            handler = logging.FileHandler(Path(options["path"]["log"], name), encoding="utf-8")
            handler.setFormatter(logger.handlers[0].formatter)
            logger.addHandler(handler)
            stack.callback(handler.close)
            stack.callback(logger.removeHandler, handler)
        logger.info(get_env_info())
        logger.info(dict2str(options))
        for record in records:
            logger.handle(record)

    with ExitStack() as stack:
        logger.setLevel(logging.INFO if options["rank"] == 0 else logging.ERROR)
        logger.addFilter(records.append)  # a filter that returns None drops the record
        stack.callback(logger.removeFilter, records.append)
        yield flush_log


def _uses_tensorboard(options: Options) -> bool:
    """The same condition as in BasicSR's `MessageLogger`."""
    return options["rank"] == 0 and options["logger"]["use_tb_logger"] and "debug" not in options["name"]


@contextmanager
def open_wandb_run(options: Options) -> Iterator[None]:
    """Mirrors TensorBoard if `options` set `logger:wandb:project`. BasicSR's initializer fails with current wandb."""
    settings = options["logger"].get("wandb") or {}
    if settings.get("project") and not options["logger"]["use_tb_logger"]:
        raise RCDMError("logger:wandb mirrors TensorBoard, so it needs logger:use_tb_logger")
    if not (settings.get("project") and _uses_tensorboard(options)):
        yield
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        import wandb
    except ModuleNotFoundError as error:
        raise RCDMError("logger:wandb needs wandb: run pip install wandb") from error
    try:
        run = wandb.init(
            project=settings["project"],
            name=options["name"],
            id=settings.get("resume_id"),
            resume="allow" if settings.get("resume_id") else None,
            config=options,
            sync_tensorboard=True,
        )
    except wandb.Error as error:
        raise RCDMError(f"logger:wandb did not start: {summarize_error(error)}") from error
    with run:
        yield


@contextmanager
def open_tensorboard(options: Options, is_new_run: bool) -> Iterator[Any]:
    """Yields the writer, or None if `options` disable it. `is_new_run` archives the events of an earlier run."""
    if not _uses_tensorboard(options):
        yield None
        return
    if is_new_run:
        mkdir_and_rename(options["tb_logger_path"])
    with init_tb_logger(options["tb_logger_path"]) as writer:
        yield writer
