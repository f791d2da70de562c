"""Saves and restores training states, from which a run resumes bit for bit. See docs/formats.md."""

import json
import math
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from basicsr.models.base_model import BaseModel
from basicsr.utils import get_root_logger
from basicsr.utils.dist_util import master_only
from torch import Tensor, nn

from rcdm_arch.checkpoint import pack_networks, save_torch_file
from rcdm_core.errors import RCDMError
from rcdm_model.models.sanity_checks import is_network_finite
from rcdm_model.options.parsing import Options

TrainingState = dict[str, Any]
BestScores = dict[str, dict[str, Any]]  # BasicSR's `best_metric_results`, by dataset and metric


def get_immutable_options(options: Options) -> dict[str, Any]:
    """Returns those `options`, by full key, that cannot take effect after the first iteration."""
    return {
        "train:stage": options["train"].get("stage"),
        "train:optim_g:type": options["train"].get("optim_g", {}).get("type"),
        **{f"path:{key}": options["path"].get(key) for key in ("pretrain_network_g", "param_key_g")},
    }


def _serialize_scoring_options(options: Options) -> str:
    """Returns the options that a validation score depends on, as JSON."""
    datasets = [settings for key, settings in options["datasets"].items() if key.startswith("val")]
    return json.dumps([datasets, *(options["val"][key] for key in ("metrics", "self_ensemble", "tile"))], default=str)


def _is_unchanged(stored: Any, current: Any) -> bool:
    """Compares JSON options, apart from those that only affect training, and unset ones that a release has added."""
    if isinstance(stored, dict) and isinstance(current, dict):
        keys = (stored.keys() | current.keys()) - {"use_hflip", "use_rot"}
        return all(_is_unchanged(stored.get(key) or None, current.get(key) or None) for key in keys)
    if isinstance(stored, list) and isinstance(current, list):
        return len(stored) == len(current) and all(map(_is_unchanged, stored, current))
    return bool(stored == current)


def reconcile_state(state: Mapping[str, Any], model: BaseModel) -> TrainingState:
    """Advances the schedulers of the new `model` to the iteration of `state`, so that changed options take effect.

    Returns:
        `state` with its own optimizer moments, and the hyperparameters and schedulers of `model`. If the options omit
        `betas`, those of `state` are kept.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the scheduler steps without the optimizer
        for iteration in range(1, state["iter"] + 1):
            model.update_learning_rate(iteration, model.opt["train"].get("warmup_iter", -1))
    current = [optimizer.state_dict()["param_groups"] for optimizer in model.optimizers]
    stored = [optimizer["param_groups"] for optimizer in state["optimizers"]]
    if _list_parameter_indices(current) != _list_parameter_indices(stored):
        raise RCDMError(
            f"{model.opt['path']['resume_state']} has other trainable parameters than these options: "
            "restore train:stage, train:optim_g:type and network_g:times, or start a new run"
        )
    if not model.opt["train"].get("optim_g", {}).get("betas"):
        for group, stored_group in zip(current[0], stored[0], strict=True):
            if "betas" in stored_group:
                group["betas"] = stored_group["betas"]
    optimizers = [
        optimizer | {"param_groups": groups} for optimizer, groups in zip(state["optimizers"], current, strict=True)
    ]
    return {**state, "optimizers": optimizers, "schedulers": [scheduler.state_dict() for scheduler in model.schedulers]}


def _list_parameter_indices(groups_per_optimizer: list[list[dict[str, Any]]]) -> list[list[list[int]]]:
    return [[group["params"] for group in groups] for groups in groups_per_optimizer]


class Checkpointer:
    """Writes a run's checkpoints and states atomically, and only if the networks are finite.

    A state includes the weights, so one file is enough to resume. It needs no generator state, because every random
    number is a function of the seed and the iteration.
    """

    def __init__(
        self,
        model: BaseModel,
        networks: Mapping[str, nn.Module],
        config: dict[str, Any],
        denoise: Callable[[nn.Module, Tensor], Tensor],
    ) -> None:
        """`model` has the optimizers and the options. `denoise` runs one of `networks`, which `config` describes."""
        self.optimizers, self.schedulers, self.options = model.optimizers, model.schedulers, model.opt
        self.networks, self.config, self.denoise = networks, config, denoise
        self.immutable_options = get_immutable_options(model.opt)

    def save_state(self, iteration: int, best_scores: BestScores, progress: Mapping[str, Any]) -> None:
        """Writes the weights of `iteration`, and then its state, which includes `best_scores` and `progress`."""
        weights = self._pack_weights(iteration)
        for label in (iteration, "latest"):
            save_torch_file(weights, self._get_weights_path(label))
        state = {
            "iter": iteration,
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "schedulers": [scheduler.state_dict() for scheduler in self.schedulers],
            "best": best_scores,
            "scoring": _serialize_scoring_options(self.options),
            "fixed": self.immutable_options,
            **progress,
        }
        save_torch_file(weights | state, Path(self.options["path"]["training_states"], f"{iteration}.state"))

    @master_only
    def save_best_weights(self, iteration: int) -> None:
        """Writes the weights of `iteration` to `net_g_best.pth`."""
        save_torch_file(self._pack_weights(iteration), self._get_weights_path("best"))

    def restore_state(self, state: Mapping[str, Any]) -> BestScores:
        """Loads the weights of `state`, and returns those of its best scores that the current options can reproduce."""
        for key, network in self.networks.items():
            network.load_state_dict(state.get(key, state["params"]))
        self.immutable_options = state.get("fixed", {})
        scoring = _serialize_scoring_options(self.options)
        if state["best"] and not _is_unchanged(json.loads(state.get("scoring") or scoring), json.loads(scoring)):
            get_root_logger().info("The validation options have changed, so the best scores are reset.")
            return {}
        metrics = (self.options["val"]["metrics"] or {}).keys()
        return {
            dataset: records
            for dataset, records in state["best"].items()
            if records.keys() == metrics and all(math.isfinite(record["val"]) for record in records.values())
        }

    def _pack_weights(self, iteration: int) -> dict[str, Any]:
        if not all(
            is_network_finite(network, self.denoise, self.config["channels"]) for network in self.networks.values()
        ):
            raise RCDMError(f"the network diverged by iteration {iteration} and was not saved: lower train:optim_g:lr")
        return pack_networks(self.networks, self.config)

    def _get_weights_path(self, label: int | str) -> Path:
        return Path(self.options["path"]["models"], f"net_g_{label}.pth")
