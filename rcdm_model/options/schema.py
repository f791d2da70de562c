"""Every option that RCDM's model and datasets read, with its type and default. docs/options.md explains them."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from rcdm_core.tiling import MIN_TILE_SIZE

PositiveInt = Annotated[int, Meta(ge=1)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
Probability = Annotated[float, Meta(ge=0, le=1)]
DecayRate = Annotated[float, Meta(ge=0, lt=1)]
PositiveFloat = Annotated[float, Meta(gt=0)]
NonNegativeFloat = Annotated[float, Meta(ge=0)]
Component = dict[str, Any]  # a `type` and the arguments of that class


class ProgressiveSchedule(Struct, kw_only=True):
    iters: list[PositiveInt] = []
    gt_sizes: list[PositiveInt] = []
    mini_batch_sizes: list[PositiveInt] = []


class Replay(Struct):
    reuse: PositiveInt
    capacity: PositiveInt = 8192


class Dataset(ProgressiveSchedule, kw_only=True):
    type: str
    name: str
    gt_size: PositiveInt | None = None
    batch_size_per_gpu: PositiveInt = 1
    num_worker_per_gpu: NonNegativeInt = 0
    pin_memory: bool = False
    prefetch_mode: Literal["cpu", "cuda"] | None = None
    replay: Replay | None = None
    # Common in BasicSR's option files. They have no effect on `InfiniteDataset`.
    use_shuffle: bool = True
    dataset_enlarge_ratio: PositiveInt = 1
    num_prefetch_queue: PositiveInt = 1
    persistent_workers: bool = False


class IOBackend(Struct):
    type: Literal["disk", "lmdb"]


class ImageDataset(Dataset, kw_only=True):
    io_backend: IOBackend | None = None
    channels: PositiveInt | None = None
    use_hflip: bool | None = None
    use_rot: bool | None = None


class PairedDataset(ImageDataset, kw_only=True):
    dataroot_lq: str
    dataroot_gt: str | None = None
    filename_tmpl: str = "{}"
    meta_info_file: str | None = None


class GaussianDataset(ImageDataset, kw_only=True):
    dataroot_gt: str
    # msgspec crashes the garbage collector on a union of a constrained float and a tuple.
    sigma: float | Annotated[list[float], Meta(min_length=2, max_length=2)]

    def __post_init__(self) -> None:
        if not all(0 <= value < math.inf for value in (self.sigma if isinstance(self.sigma, list) else [self.sigma])):
            raise ValueError(f"sigma must not be negative or infinite, but is {self.sigma}")


class KindWeights(Struct):
    developed: NonNegativeFloat = 40
    in_camera: NonNegativeFloat = 19
    resized: NonNegativeFloat = 2
    edited: NonNegativeFloat = 8
    grainy: NonNegativeFloat = 11
    gaussian: NonNegativeFloat = 5
    untouched: NonNegativeFloat = 4
    textured: NonNegativeFloat = 9
    fleecy: NonNegativeFloat = 2
    base_iso: NonNegativeFloat = 0
    remapped: NonNegativeFloat = 0
    photon_counts: NonNegativeFloat = 0

    def __post_init__(self) -> None:
        if not any(structs.astuple(self)):
            raise ValueError("at least one kind needs a weight above 0")


class SimulatedDataset(Dataset, kw_only=True):
    dataroot_gt: str | None = None
    exclude: list[str] = []
    length: PositiveInt = 64


class SimulatedCameraDataset(SimulatedDataset, kw_only=True):
    kinds: KindWeights = field(default_factory=KindWeights)


class UnpairedDataset(Dataset, kw_only=True):
    dataroot_lq: str


DATASETS: dict[str, type[Dataset]] = {
    "RCDMPairedDataset": PairedDataset,
    "GaussianNoiseDataset": GaussianDataset,
    "SimulatedCameraDataset": SimulatedCameraDataset,
    "SimulatedRawDataset": SimulatedDataset,
    "DNDDataset": UnpairedDataset,
}


class Paths(Struct):
    pretrain_network_g: str | None = None
    param_key_g: str | None = None
    strict_load_g: bool = True
    resume_state: str | None = None
    experiments_root: str | None = None
    results_root: str | None = None


class Optimizer(Struct):
    type: Literal["Adam", "AdamW", "Muon"]
    lr: PositiveFloat
    weight_decay: NonNegativeFloat = 0
    betas: tuple[DecayRate, DecayRate] | None = None
    eps: PositiveFloat = 1e-8


class Mixup(Struct):
    mixup: bool = False
    mixup_beta: PositiveFloat = 1.2
    use_identity: bool = False


class Train(Struct, kw_only=True):
    total_iter: PositiveInt
    optim_g: Optimizer
    stage: Literal[1, 2] = 1
    scheduler: Component = field(default_factory=lambda: {"type": "CosineAnnealingRestartLR"})
    pixel_opt: Component = field(default_factory=lambda: {"type": "CharbonnierLoss", "eps": 1e-6})
    perceptual_opt: Component | None = None
    mixing_augs: Mixup = field(default_factory=Mixup)
    warmup_iter: int = -1
    noisy_end_share: Probability = 0
    unroll_steps: Annotated[list[PositiveInt], Meta(min_length=1)] | None = None
    step_weights: Annotated[list[NonNegativeFloat], Meta(min_length=1)] = field(default_factory=lambda: [1.0])
    times_lr: PositiveFloat = 1e-3
    ema_decay: DecayRate = 0.999
    grad_clip: PositiveFloat | None = 1.0
    accumulation: PositiveInt = 1
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    activation_checkpointing: bool = False
    compile: bool = False
    self_supervised: bool = False


class Validation(Struct):
    val_freq: PositiveInt = 5000
    save_img: bool = False
    suffix: str | None = None
    pbar: bool = False
    self_ensemble: bool = False
    tile: Annotated[int, Meta(ge=MIN_TILE_SIZE)] = 1024  # larger than the crops of SIDD and DND
    metrics: dict[str, Component] | None = None


class Wandb(Struct):
    project: str | None = None
    resume_id: str | None = None


class Logger(Struct):
    print_freq: PositiveInt = 100
    save_checkpoint_freq: PositiveInt = 5000
    use_tb_logger: bool = True
    wandb: Wandb | None = None


class Distributed(Struct):
    backend: str = "nccl"
    port: int | None = None


class Run(Struct):
    name: str
    model_type: str
    datasets: dict[str, dict[str, Any] | None]
    network_g: Component
    path: Paths = field(default_factory=Paths)
    train: dict[str, Any] | None = None  # validated against the model's `train_schema`
    val: Validation | None = None
    logger: Logger = field(default_factory=Logger)
    scale: Literal[1] = 1
    num_gpu: NonNegativeInt | Literal["auto"] = "auto"
    manual_seed: NonNegativeInt | None = None
    dist_params: Distributed | None = None
    find_unused_parameters: bool = False
