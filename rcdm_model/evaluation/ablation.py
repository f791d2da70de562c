"""`rcdm ablate`: the paper's Tables II and III and Figs. 3 and 6, from five training runs."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch
from basicsr.archs import build_network
from basicsr.utils import get_time_str

from rcdm_arch.checkpoint import read_checkpoint
from rcdm_arch.devices import select_device
from rcdm_core.atomic import atomic_write
from rcdm_core.errors import RCDMError, import_extra
from rcdm_core.range_mapping import UNIT_RANGE, RangeMapping
from rcdm_model.data.value_ranges import MappedDataset
from rcdm_model.evaluation import ablation_figures
from rcdm_model.evaluation.denoisers import format_steps, wrap_network
from rcdm_model.evaluation.scoring import score_denoiser
from rcdm_model.evaluation.tables import write_table
from rcdm_model.options import schema
from rcdm_model.options.loading import load_options
from rcdm_model.options.parsing import Options, read_option_file
from rcdm_model.options.sections import validate_section
from rcdm_model.runner.builders import build_datasets

_STAGE2_RUNS = ("stage2", "stage2_even")  # they start from the weights of `stage1`
_LOADER_KEYS = ("name", "num_worker_per_gpu", "pin_memory", "prefetch_mode")  # they change no sample


class Recipe(msgspec.Struct):
    """An option file and its overrides."""

    options: str
    force_yml: list[str] = []


class Plan(msgspec.Struct):
    """The schema of the files in options/ablation/."""

    name: str
    stage1: Recipe
    stage2: Recipe
    control: Recipe
    diffusion: Recipe
    every_run: list[str] = []
    processes: schema.PositiveInt = 1


class Ablation:
    """The five runs of `plan`, each with `overrides`. `lpips` adds LPIPS to the tables."""

    def __init__(self, plan: Plan, overrides: Sequence[str], lpips: bool) -> None:
        self.plan, self.lpips, self.device = plan, lpips, select_device()
        self.output_directory = Path("results", plan.name)
        variants = {
            "stage1": (plan.stage1, []),
            "stage2": (plan.stage2, ["network_g:times=learned"]),
            "stage2_even": (plan.stage2, ["network_g:times=even"]),
            "control": (plan.control, []),
            "diffusion": (plan.diffusion, []),
        }
        self.recipes = {
            run: Recipe(base.options, [*plan.every_run, *base.force_yml, *overrides, *extra, f"name={plan.name}_{run}"])
            for run, (base, extra) in variants.items()
        }
        self.options: dict[str, Options] = {
            run: load_options(recipe.options, recipe.force_yml, is_train=True) for run, recipe in self.recipes.items()
        }
        stage1_weights = os.path.relpath(self._get_weights_path("stage1"))
        for run in _STAGE2_RUNS:
            self.recipes[run].force_yml.append(f"path:pretrain_network_g={stage1_weights}")
        self.dataset: Any = build_datasets(self.options["stage1"]).get("val")
        if self.dataset is None:
            raise RCDMError(f"{plan.stage1.options} has no datasets:val to score on")

    def _describe_training(self, run: str) -> dict[str, Any]:
        """Returns the options that determine the weights of `run`, as JSON data."""
        options = self.options[run]
        dataset = {key: value for key, value in options["datasets"]["train"].items() if key not in _LOADER_KEYS}
        description = {key: options.get(key) for key in ("model_type", "manual_seed", "network_g", "train")}
        start = self._describe_training("stage1") if run in _STAGE2_RUNS else options["path"].get("pretrain_network_g")
        return dict(
            json.loads(json.dumps(description | {"dataset": dataset, "processes": self.plan.processes, "start": start}))
        )

    def _archive_if_outdated(self, run: str) -> None:
        """Renames the directory of `run`, as BasicSR does, unless it is known to have had the current options."""
        record_path, description = self.output_directory / "options" / f"{run}.json", self._describe_training(run)
        if record_path.exists() and json.loads(record_path.read_text()) == description:
            return
        if (directory := Path(self.options[run]["path"]["experiments_root"])).exists():
            archive = directory.rename(f"{directory}_archived_{get_time_str()}")
            print(f"The options of {run} have changed, so it is trained again. The earlier run is in {archive}")
        with atomic_write(record_path) as temporary_path:
            temporary_path.write_text(json.dumps(description))

    def train_run(self, run: str) -> None:
        """Starts or resumes `run` in `plan.processes` subprocesses, unless it is complete under the same options."""
        options, recipe = self.options[run], self.recipes[run]
        self._archive_if_outdated(run)
        if Path(options["path"]["training_states"], f"{options['train']['total_iter']}.state").exists():
            print(f"{run} is already trained.")
            return
        args = ["-opt", recipe.options, "--auto_resume", "--force_yml", *recipe.force_yml]
        command = ["-m", "rcdm_model.runner.launch", *args]
        if self.plan.processes > 1:
            torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={self.plan.processes}"]
            command = [*torchrun, *command, "--launcher", "pytorch"]
        if subprocess.run([sys.executable, *command], check=False).returncode:
            raise RCDMError(f"the run '{run}' did not finish: run the same command again to resume")

    def write_report(self) -> None:
        """Scores the trained runs, and writes the tables and the figures to `output_directory`."""
        directory = self.output_directory
        value_range = self._load_network("stage1").value_range
        self.dataset = MappedDataset(self.dataset, RangeMapping(value_range or UNIT_RANGE))
        table2 = [
            self._score_run("stage 1, 3 steps", "stage1", steps=3),
            self._score_run("stage 1, 1 step", "stage1", steps=1),
            self._score_run("stage 2, 3 steps", "stage2", steps=3),
            self._score_run("control: trained at t = 1 only, 1 step", "control", steps=1),
        ]
        write_table(table2, directory / "table2")
        table3 = [
            self._score_run("RCDM, 3 learned steps", "stage2", steps=3),
            self._score_run("RCDM, 3 uniform steps", "stage2_even", steps=3),
            self._score_run("DDIM, 3 steps", "diffusion", sampler="ddim", steps=3),
            self._score_run("DDPM, every timestep", "diffusion", sampler="ddpm"),
        ]
        write_table(table3, directory / "table3")
        rows_by_steps = [self._score_run(f"stage 2, {format_steps(n)}", "stage2", steps=n) for n in range(1, 6)]
        write_table(rows_by_steps, directory / "fig6")
        ablation_figures.plot_scores_by_steps(rows_by_steps, directory / "fig6.png")
        with torch.no_grad():
            network = self._load_network("stage2", steps=3)
            ablation_figures.plot_trajectory(network, self.dataset, self.device, directory / "fig3_path.png")
            ablation_figures.plot_timesteps(network, self.dataset, self.device, directory / "fig3_times.png")
        print(f"The tables and figures are in {directory}")

    def _get_weights_path(self, run: str) -> Path:
        return Path(self.options[run]["path"]["models"], "net_g_latest.pth")

    def _load_network(self, run: str, **overrides: Any) -> Any:
        checkpoint = read_checkpoint(self._get_weights_path(run))
        config = self.options[run]["network_g"] if run == "diffusion" else checkpoint.config | {"type": "RCDM"}
        network = build_network(config | overrides)
        checkpoint.load_weights(network)
        return network.to(self.device).eval()

    def _score_run(self, label: str, run: str, **overrides: Any) -> dict[str, Any]:
        """Returns a table row, which is cached until the checkpoint or the validation set changes."""
        cache_path = self.output_directory / "scores" / f"{'_'.join(map(str, [run, *overrides.values()]))}.json"
        modification_time = self._get_weights_path(run).stat().st_mtime_ns
        key = repr((modification_time, self.options["stage1"]["datasets"]["val"], self.lpips))
        if not cache_path.exists() or json.loads(cache_path.read_text())["key"] != key:
            print(f"Scoring {label}", flush=True)
            network = self._load_network(run, **overrides)
            samples = map(self.dataset.__getitem__, range(len(self.dataset)))
            row = score_denoiser(
                wrap_network(label, network, network.config["channels"]), samples, self.lpips, self.device
            )
            with atomic_write(cache_path) as temporary_path:
                temporary_path.write_text(json.dumps({"key": key, "row": row}))
        row = json.loads(cache_path.read_text())["row"] | {"Model": label}
        return {column: value for column, value in row.items() if column not in ("Parameters (M)", "Peak MB")}


def run_ablation(plan_file: str, overrides: Sequence[str], lpips: bool) -> None:
    """Trains and scores the `Plan` in `plan_file`. `overrides` and `lpips` are those of `Ablation`."""
    for module in ("diffusers", "matplotlib"):
        import_extra(module, "ablate")
    ablation = Ablation(msgspec.convert(validate_section(read_option_file(plan_file), Plan), Plan), overrides, lpips)
    for run in ablation.recipes:
        ablation.train_run(run)
    ablation.write_report()
