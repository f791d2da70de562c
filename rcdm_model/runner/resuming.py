"""Selects the training state that a run resumes from, and checks it against the run's options."""

import sys
from pathlib import Path

from basicsr.models.base_model import BaseModel
from basicsr.utils import check_resume

from rcdm_arch.checkpoint import read_torch_file
from rcdm_core.errors import RCDMError
from rcdm_model.models.checkpointing import TrainingState, get_immutable_options, reconcile_state
from rcdm_model.models.model import RCDMModel
from rcdm_model.options.parsing import Options


def _read_state(file: Path, options: Options) -> TrainingState:
    """Also sets `path:resume_state` and `path:pretrain_network_g` in `options`."""
    state = read_torch_file(file)
    if not {"epoch", "iter", "optimizers", "schedulers"} <= state.keys():
        raise RCDMError(f"{file} is not a training state")
    options["path"]["resume_state"] = str(file)
    if "params" in state:
        options["path"]["pretrain_network_g"] = str(file)
    else:  # BasicSR's models store their weights in a separate file
        check_resume(options, state["iter"])
        read_torch_file(Path(options["path"]["pretrain_network_g"]))
    return state


def _read_newest_state(options: Options) -> TrainingState | None:
    directory = Path(options["path"]["training_states"])
    files = [file for file in directory.glob("*.state") if file.stem.isdigit()]
    for file in sorted(files, key=lambda file: int(file.stem), reverse=True):
        try:
            return _read_state(file, options)
        except RCDMError as error:
            print(f"Skipped {file.name}: {error}", file=sys.stderr)
    if files:
        raise RCDMError(f"no training state in {directory} is readable: to restart, omit --auto_resume")
    print(f"There is no training state in {directory}, so the run starts at iteration 0.", file=sys.stderr)
    return None


def load_state(options: Options) -> TrainingState | None:
    """Returns the state in `path:resume_state`, the newest readable one with `--auto_resume`, or None.

    Points `path` in `options` to that state, and takes `manual_seed` from it if that is unset.
    """
    requested, state_path = get_immutable_options(options), options["path"].get("resume_state")
    if state_path and options["auto_resume"]:
        raise RCDMError("both --auto_resume and path:resume_state are given: choose one")
    state = None
    if state_path:
        state = _read_state(Path(state_path), options)
    elif options["auto_resume"]:
        state = _read_newest_state(options)
    if state is None:
        return None

    file, total_iter = options["path"]["resume_state"], options["train"]["total_iter"]
    if state["iter"] > total_iter:
        raise RCDMError(f"{file} is at iteration {state['iter']}, past train:total_iter={total_iter}")
    for key, stored in state.get("fixed", {}).items():
        if requested.get(key) not in (None, stored):
            raise RCDMError(
                f"option '{key}' is {requested[key]}, but was {stored} for {file}: restore it, or start a new run"
            )
    if options.get("manual_seed") is None:
        options["manual_seed"] = state["optimizers"][0]["param_groups"][0].get("manual_seed", 0)
    return state


def record_seed(model: BaseModel) -> None:
    """Stores the seed in a parameter group of `model`, which the state of every BasicSR model includes."""
    model.optimizers[0].param_groups[0]["manual_seed"] = model.opt["manual_seed"]


def resume_model(model: BaseModel, state: TrainingState) -> None:
    """Restores `state` into `model`, under the current options. An `RCDMModel` reconciles the two itself."""
    model.resume_training(state if isinstance(model, RCDMModel) else reconcile_state(state, model))
