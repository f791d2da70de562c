"""Trains and tests any BasicSR model, from validated options.

Everything that can fail on those options is built first. Only then is an earlier run archived, or any file written.
"""

import time
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

import filelock
import torch.distributed as dist
from basicsr.models.base_model import BaseModel
from basicsr.utils import AvgTimer, MessageLogger, get_root_logger, make_exp_dirs
from torch.utils.data import DataLoader

from rcdm_core.atomic import atomic_write
from rcdm_core.errors import RCDMError
from rcdm_model.data.infinite import InfiniteDataset
from rcdm_model.models.checkpointing import TrainingState
from rcdm_model.options.networks import merge_checkpoint_config
from rcdm_model.options.parsing import Options
from rcdm_model.runner import batches, builders, distributed, loggers, resuming, signals


def run_training(options: Options, option_file: Path) -> None:
    """Starts or resumes the run that `options` describe, and copies `option_file` into its directory."""
    option_text, state = option_file.read_bytes(), resuming.load_state(options)
    distributed.seed_process(options)
    merge_checkpoint_config(options)
    if not state:
        _reject_checkpoint_inside_run(options)

    with ExitStack() as stack:
        flush_log = stack.enter_context(loggers.buffer_log(options))
        datasets = builders.build_datasets(options)
        validation_loaders = builders.build_validation_loaders(datasets, options)
        dataset, model = InfiniteDataset(datasets["train"], options["manual_seed"]), builders.build_model(options)
        builders.validate_units(validation_loaders, model)
        resuming.record_seed(model)
        if state:
            resuming.resume_model(model, state)
        if options["rank"] == 0:
            stack.enter_context(_acquire_run_lock(options))
        stack.enter_context(loggers.open_wandb_run(options))

        if not state:
            make_exp_dirs(options)
        if options["rank"] == 0:
            _write_option_file(options, option_file.name, option_text)
        flush_log()
        tb_logger = stack.enter_context(loggers.open_tensorboard(options, is_new_run=not state))
        stack.callback(signals.kill_workers)
        stack.enter_context(signals.defer_signals())
        _run_iterations(model, dataset, validation_loaders, state, options, tb_logger)


def _run_iterations(
    model: BaseModel,
    dataset: InfiniteDataset,
    validation_loaders: list[DataLoader],
    state: TrainingState | None,
    options: Options,
    tb_logger: Any,
) -> None:
    logger, start_iter, total_iter = get_root_logger(), state["iter"] if state else 0, options["train"]["total_iter"]
    log_progress = MessageLogger(options, start_iter, tb_logger)

    def is_validation_due(iteration: int) -> bool:
        return bool(validation_loaders) and iteration % options["val"]["val_freq"] == 0

    def run_validation(iteration: int) -> None:
        for loader in validation_loaders:
            model.validation(loader, iteration, tb_logger, options["val"]["save_img"])

    if state and start_iter < total_iter and (is_validation_due(start_iter) or state.get("finished")):
        run_validation(start_iter)  # a state is saved before validation, so it lacks the scores of its iteration

    batch_size, loaded_size = batches.get_batch_sizes(options)
    training_batches = batches.iter_batches(dataset, range(start_iter, total_iter), options, model.device)
    logger.info(
        f"Start training at iteration {start_iter}, with batch size {batch_size} per process, with seed {dataset.seed}."
    )
    data_timer, step_timer, start_time = AvgTimer(), AvgTimer(), time.monotonic()
    for iteration in range(start_iter + 1, total_iter + 1):
        data_timer.start()
        step_timer.start()
        batch, epoch = next(training_batches), dataset.get_epoch((iteration - 1) * loaded_size * options["world_size"])
        data_timer.record()
        model.update_learning_rate(iteration, options["train"].get("warmup_iter", -1))
        model.feed_data(batch)
        model.optimize_parameters(iteration)
        step_timer.record()

        if iteration % options["logger"]["print_freq"] == 0:
            progress = {"epoch": epoch, "iter": iteration, "lrs": model.get_current_learning_rate()}
            timings = {"time": step_timer.get_avg_time(), "data_time": data_timer.get_avg_time()}
            log_progress(progress | timings | model.get_current_log())
        signal_number = signals.all_reduce_signal(model.device, options["dist"])
        if signal_number or iteration % options["logger"]["save_checkpoint_freq"] == 0:
            logger.info("Saving models and training states.")
            model.save(epoch, iteration)
        if signal_number:
            logger.info(f"Stopped and saved at iteration {iteration}. Resume with --auto_resume.")
            if options["dist"]:
                dist.barrier()  # the launcher terminates every rank once the first exits
            raise SystemExit(128 + signal_number)
        if is_validation_due(iteration):
            run_validation(iteration)

    logger.info(f"End of training, after {timedelta(seconds=int(time.monotonic() - start_time))}.")
    model.save(-1, -1)
    if start_iter == total_iter or not is_validation_due(total_iter):
        run_validation(total_iter)


def run_testing(options: Options) -> None:
    """Scores each dataset of `options`, or only denoises it if it has no ground truth."""
    distributed.seed_process(options)
    merge_checkpoint_config(options)
    with loggers.buffer_log(options) as flush_log:
        loaders = builders.build_validation_loaders(builders.build_datasets(options), options)
        model = builders.build_model(options)
        builders.validate_units(loaders, model)
        make_exp_dirs(options)
        flush_log()
        for loader in loaders:
            model.validation(loader, options["name"], None, options["val"]["save_img"])


def _reject_checkpoint_inside_run(options: Options) -> None:
    """A new run archives its directory, which would move the checkpoint that it starts from."""
    weights_path, run_directory = options["path"].get("pretrain_network_g"), Path(options["path"]["experiments_root"])
    if weights_path and Path(weights_path).resolve().is_relative_to(run_directory.resolve()):
        raise RCDMError(
            f"{weights_path} belongs to the run '{options['name']}' itself: choose a new name, or use --auto_resume"
        )


def _acquire_run_lock(options: Options) -> Any:
    run_directory = Path(options["path"]["experiments_root"])
    run_directory.parent.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(run_directory.with_name(f".{run_directory.name}.lock")).acquire(blocking=False)
    except filelock.Timeout:
        raise RCDMError(f"the run '{options['name']}' is still running: stop it, or choose a new name") from None


def _write_option_file(options: Options, name: str, text: bytes) -> None:
    for key in ("models", "training_states"):  # a run that resumes under a new name has no directories yet
        Path(options["path"][key]).mkdir(parents=True, exist_ok=True)
    with atomic_write(Path(options["path"]["experiments_root"], name)) as temporary_path:
        temporary_path.write_bytes(text)
