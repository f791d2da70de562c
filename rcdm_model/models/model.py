"""The paper's two training stages, as a BasicSR model."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from basicsr.models.sr_model import SRModel
from basicsr.utils import get_root_logger
from basicsr.utils.dist_util import master_only
from basicsr.utils.registry import MODEL_REGISTRY
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from rcdm_arch import RCDM
from rcdm_arch.checkpoint import read_checkpoint
from rcdm_arch.devices import disable_tf32
from rcdm_arch.losses import compute_stage1_loss, compute_stage2_loss
from rcdm_arch.modes import use_eval_mode
from rcdm_core.errors import RCDMError
from rcdm_core.range_mapping import UNIT_RANGE, RangeMapping
from rcdm_model.data.value_ranges import map_sample, resolve_value_range
from rcdm_model.models.augmentation import apply_mixup, crop_progressively
from rcdm_model.models.checkpointing import Checkpointer, reconcile_state
from rcdm_model.models.optimizers import build_optimizers
from rcdm_model.models.random_streams import RandomStream
from rcdm_model.models.sanity_checks import reject_batch_normalization, validate_backbone
from rcdm_model.models.self_supervision import sample_neighbor_pairs
from rcdm_model.models.step import LossTerms, TrainingStep
from rcdm_model.models.validation import denoise_image, score_dataset
from rcdm_model.options import schema
from rcdm_model.options.validation import resolve_model_options
from rcdm_model.schedulers import SCHEDULERS


@MODEL_REGISTRY.register()
class RCDMModel(SRModel):
    """Trains and tests an `RCDM`, under RCDM's launcher or BasicSR's pipelines.

    A subclass may override `loss` and `prepare_network`, and extend `train_schema` with options of its own.
    """

    train_schema: type[schema.Train] = schema.Train  # of the section `train`, which `settings` holds

    def __init__(self, opt: dict[str, Any]) -> None:
        opt = resolve_model_options(opt, self.train_schema)
        self.iteration = 0  # the one in progress, or else the last completed
        self.best_metric_results: dict[str, dict[str, Any]] = {}
        if opt["is_train"]:
            self.settings = msgspec.convert(opt["train"], self.train_schema)
            self.progressive_schedule = msgspec.convert(opt["datasets"]["train"], schema.ProgressiveSchedule)
        super().__init__(opt)
        self.networks = {"params": self.get_bare_model(self.net_g)}
        if hasattr(self, "net_g_ema"):
            self.networks["params_ema"] = self.net_g_ema
        config = self.describe_network()
        self.domain: str = config.get("domain", "srgb")
        self.mapping = self._select_mapping(config)
        if self.is_train:
            reject_batch_normalization(self.net_g, self.settings.accumulation)
            if self.settings.compile:
                getattr(self.networks["params"], "backbone", self.networks["params"]).compile(dynamic=False)
            self.step = TrainingStep(self.net_g, self.networks.get("params_ema"), self.optimizers, self.settings)
            self.checkpointer = Checkpointer(self, self.networks, config, self.evaluate_network)

    # The method.

    def loss(self, noisy: Tensor, clean: Tensor, draws: Tensor) -> Tensor | LossTerms:
        """Returns the scalar loss of one micro-batch, or its terms by name.

        Args:
            noisy: x₁, (b, c, h, w).
            clean: x₀, (b, c, h, w). With `self_supervised` there is none, and this is `noisy`.
            draws: (b,) uniform samples from [0, 1), which depend only on the seed and the position in the run.
        """
        if self.settings.self_supervised:  # only at t = 1, since any other x_t would contain the target's noise
            return self._compute_stage1_terms(*sample_neighbor_pairs(noisy), torch.ones_like(draws))
        if self.settings.stage == 1:
            return self._compute_stage1_terms(noisy, clean, self.map_draws_to_t(draws))
        return self._compute_stage2_terms(noisy, clean)

    def _compute_stage1_terms(self, noisy: Tensor, clean: Tensor, t: Tensor) -> LossTerms:
        """Prediction training: one evaluation of the backbone at the (b,) times `t`."""

        def compute_distance(predicted_v: Tensor, v: Tensor) -> LossTerms:
            return {"l_pix": self.cri_pix(predicted_v, v)} | self.compute_perceptual_terms(noisy - predicted_v, clean)

        return compute_stage1_loss(self.net_g, clean, noisy, t, compute_distance)

    def _compute_stage2_terms(self, noisy: Tensor, clean: Tensor) -> LossTerms:
        """Fine training: the whole sampler, with gradients through every step and timestep."""
        x0_per_step = self.net_g(noisy, steps=self.sample_unroll_steps(), return_all_steps=True)
        pixel_loss = compute_stage2_loss(x0_per_step, clean, self.cri_pix, self.settings.step_weights)
        return {"l_pix": pixel_loss} | self.compute_perceptual_terms(x0_per_step[-1], clean)

    def map_draws_to_t(self, draws: Tensor) -> Tensor:
        """Returns (b,) times for (b,) `draws`: 1 with probability `noisy_end_share`, and otherwise U[0, 1]."""
        uniform_probability = 1 - self.settings.noisy_end_share
        return torch.where(draws < uniform_probability, draws / uniform_probability, 1)

    def sample_unroll_steps(self) -> int | None:
        """Returns this iteration's entry of `unroll_steps`, or None for the network's default."""
        choices = self.settings.unroll_steps
        return int(self.make_rng(RandomStream.UNROLL_STEPS).choice(choices)) if choices else None

    def compute_perceptual_terms(self, prediction: Tensor, clean: Tensor) -> LossTerms:
        """Returns `perceptual_opt` of (b, c, h, w) images. BasicSR's loss has optional content and style terms."""
        output = self.cri_perceptual(prediction, clean) if self.cri_perceptual else ()
        terms = zip(("l_percep", "l_style"), output if isinstance(output, tuple) else (output,), strict=False)
        return {name: term for name, term in terms if term is not None}

    def make_rng(self, stream: RandomStream | int) -> np.random.Generator:
        """Returns a generator that depends only on the seed, the iteration and `stream`, and so not on the rank."""
        return np.random.default_rng([self.opt["manual_seed"], self.iteration - 1, stream, 1])

    def prepare_network(self, network: nn.Module) -> None:
        """Validates `network` and selects its trainable parameters, before DDP wraps it."""
        if not isinstance(network, RCDM):
            name = self.opt["network_g"]["type"]
            raise RCDMError(f"to make {name} the backbone, write network_g: {{type: RCDM, backbone: {{type: {name}}}}}")
        validate_backbone(network)
        if self.is_train:
            network.time_predictor.requires_grad_(self.settings.stage == 2 and network.config["times"] == "learned")
            network.activation_checkpointing = self.settings.activation_checkpointing

    def describe_network(self) -> dict[str, Any]:
        """Returns the configuration that a checkpoint records."""
        config: dict[str, Any] = self.get_bare_model(self.net_g).config
        return config

    def run_network(self, network: nn.Module, noisy: Tensor) -> Tensor:
        """Returns the result of `network` for (b, c, h, w) `noisy` of any size."""
        return network(noisy)

    def evaluate_network(self, network: nn.Module, noisy: Tensor) -> Tensor:
        """`run_network` in eval mode and in IEEE fp32. It is not compiled, since each size would compile it again."""
        with use_eval_mode(network), disable_tf32(), torch.compiler.set_stance("force_eager"):
            return self.run_network(network, noisy)

    def _select_mapping(self, config: dict[str, Any]) -> RangeMapping:
        """Returns the mapping of the training set, or else of the first dataset, and records its range in `config`."""
        datasets, stored = self.opt["datasets"], config.get("value_range")
        dataset = datasets.get("train") or next(iter(datasets.values()))
        channels = dataset.get("channels") or config["channels"]
        value_range = resolve_value_range(dataset | {"channels": channels}, stored and tuple(stored), self.domain)
        config["value_range"] = value_range and list(value_range)
        if value_range and value_range != UNIT_RANGE:
            get_root_logger().info("Values from {:.6g} to {:.6g} are scaled to [0, 1].".format(*value_range))
        return RangeMapping(value_range or UNIT_RANGE)

    def get_scoring_mapping(self, sample: dict[str, Any]) -> RangeMapping:
        """Returns the mapping under which `sample` and its result are scored, with a peak of 1."""
        if self.domain == "raw" and "gt" in sample:  # a brightened frame's white is above 1
            return RangeMapping((0, max(1, float(sample["gt"].max()))))
        return self.mapping

    # Overrides that SRModel's constructor calls.

    def model_to_device(self, net: nn.Module) -> nn.Module:
        self.prepare_network(net.to(self.device))
        if self.opt["dist"] and self.is_train:
            return DistributedDataParallel(net, find_unused_parameters=self.opt.get("find_unused_parameters", False))
        return net

    def load_network(self, net: nn.Module, load_path: str, strict: bool = True, param_key: str | None = None) -> None:
        """Loads the EMA weights, which validation scored, unless `path:param_key_g` names another state dict."""
        checkpoint = read_checkpoint(Path(load_path), self.opt["path"].get("param_key_g") or "params_ema")
        checkpoint.load_weights(self.get_bare_model(net), strict)

    def setup_optimizers(self) -> None:
        network = self.get_bare_model(self.net_g)
        self.optimizers = build_optimizers(network, self.settings.optim_g, self.settings.times_lr)

    def setup_schedulers(self) -> None:
        arguments = dict(self.settings.scheduler)
        scheduler_class = SCHEDULERS[arguments.pop("type")]
        self.schedulers = [scheduler_class(optimizer, **arguments) for optimizer in self.optimizers]

    # Overrides that a training loop calls.

    def feed_data(self, data: dict[str, Any]) -> None:
        data = map_sample(data, self.mapping)
        self.lq = data["lq"].to(self.device)
        self.gt = data["gt"].to(self.device) if "gt" in data else self.lq

    def optimize_parameters(self, current_iter: int) -> None:
        self.iteration, rank = current_iter, self.opt["rank"]
        rng = self.make_rng(RandomStream.BATCH)
        draws = torch.from_numpy(rng.random((self.opt["world_size"], len(self.lq)), np.float32)[rank])
        torch.manual_seed(rng.integers(2**62) + rank)  # for a backbone's dropout
        pairs = crop_progressively(torch.stack([self.lq, self.gt]), self.progressive_schedule, current_iter, rng)
        noisy, clean = apply_mixup(pairs, self.settings.mixing_augs, rng)
        self.log_dict = self.step(self.loss, (noisy, clean, draws[: len(noisy)].to(self.device)), current_iter)

    def get_current_log(self) -> dict[str, float]:
        """Returns the loss terms, and in stage 2 the mean of each inner timestep."""
        network = self.networks["params"]
        if self.settings.stage == 1 or not isinstance(network, RCDM):
            return self.log_dict
        with torch.no_grad():
            timesteps = network.compute_timesteps(self.lq).mean(0).tolist()
        return self.log_dict | {f"times/t{index}": t for index, t in enumerate(timesteps[1:-1], 1)}

    @master_only
    def save(self, epoch: int, current_iter: int) -> None:
        """Writes the weights and the training state. BasicSR passes -1 for both arguments at the end of a run."""
        progress = {"epoch": max(epoch, 0), "finished": current_iter == -1, "bad_batches": self.step.nonfinite_count}
        self.checkpointer.save_state(self.iteration, self.best_metric_results, progress)

    def resume_training(self, resume_state: Mapping[str, Any]) -> None:
        self.best_metric_results = self.checkpointer.restore_state(resume_state)
        super().resume_training(reconcile_state(resume_state, self))
        self.iteration, self.step.nonfinite_count = resume_state["iter"], resume_state["bad_batches"]

    def test(self) -> None:
        """Denoises `lq` into `output`, with the EMA network if there is one."""
        network = self.networks.get("params_ema", self.networks["params"])
        denoise, settings = partial(self.evaluate_network, network), self.opt["val"]
        self.output = denoise_image(denoise, self.lq, settings["tile"], settings["self_ensemble"])
        if self.mapping.value_range == UNIT_RANGE and self.domain != "raw":
            self.output.clamp_(0, 1)

    def validation(
        self, dataloader: DataLoader, current_iter: int | str, tb_logger: Any, save_img: bool = False
    ) -> None:
        """Scores a dataset. The first metric on the first dataset selects `net_g_best.pth`."""
        dataset: Any = dataloader.dataset
        name, label = dataset.opt["name"], self.iteration if self.is_train else current_iter
        self.metric_results = score_dataset(self, dataset, label, tb_logger, save_img)
        if not self.metric_results:
            return
        self._initialize_best_metric_results(name)
        for metric, value in self.metric_results.items():
            self._update_best_metric_result(name, metric, value, label)
        self._log_validation_metric_values(label, name, tb_logger)
        primary_record = next(iter(self.best_metric_results[name].values()))
        if self.is_train and name == next(iter(self.best_metric_results)) and primary_record["iter"] == label:
            self.checkpointer.save_best_weights(self.iteration)
