"""Adapts checkpoints, option files and classical filters to one denoiser interface."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rcdm_arch.checkpoint import ArchitectureError, load_network, read_torch_file
from rcdm_arch.devices import disable_tf32
from rcdm_core.errors import RCDMError, import_extra
from rcdm_core.pixels import from_float32
from rcdm_core.range_mapping import IDENTITY, ValueRange
from rcdm_core.tiling import apply_tiled
from rcdm_model.data.images import to_tensor
from rcdm_model.models.model import RCDMModel
from rcdm_model.options.loading import load_options
from rcdm_model.options.networks import get_channel_count, merge_checkpoint_config
from rcdm_model.options.parsing import read_option_file
from rcdm_model.runner.builders import build_model

TILE_SIZE = 1024  # for every network alike


@dataclass(frozen=True)
class NamedDenoiser:
    name: str
    denoise: Callable[[Tensor], Tensor]  # maps (1, channels, h, w) in [0, 1] to the same shape
    network: nn.Module | None = None  # for profiling
    channels: int = 3
    value_range: ValueRange | None = None  # that of the training data, which `denoise` expects scaled to [0, 1]


@dataclass(frozen=True)
class ModelSources:
    """What the application supplies, since this package does not import it."""

    aliases: Mapping[str, Path]  # checkpoints by name
    load_graph: Callable[[Path, int | None], Any]  # returns the engine of an ONNX file, at a number of steps


def format_steps(steps: int) -> str:
    """Returns `steps` with its unit, for a label."""
    return "1 step" if steps == 1 else f"{steps} steps"


def _require_srgb_domain(config: Mapping[str, Any], name: str) -> None:
    if (domain := config.get("domain", "srgb")) != "srgb":
        raise RCDMError(f"{name} has domain={domain}, but `rcdm compare` scores sRGB pairs: use `rcdm test`")


def wrap_network(
    name: str, network: nn.Module, channels: int, forward: Callable[[Tensor], Tensor] | None = None
) -> NamedDenoiser:
    """Returns a denoiser that runs `network`, or its wrapper `forward`, in tiles and in IEEE fp32."""

    def denoise(noisy: Tensor) -> Tensor:
        with torch.no_grad(), disable_tf32():
            return apply_tiled(forward or network, noisy, TILE_SIZE)

    return NamedDenoiser(name, denoise, network.eval(), channels)


def make_non_local_means(strength: float) -> NamedDenoiser:
    """Returns OpenCV's 8-bit non-local means, with h = `strength` and the default windows."""

    def denoise(noisy: Tensor) -> Tensor:
        bgr = from_float32(noisy[0].flip(0).permute(1, 2, 0).contiguous().numpy(force=True), "uint8")
        if bgr.shape[2] == 3:
            result = cv2.fastNlMeansDenoisingColored(bgr, None, strength, strength)
        else:
            result = np.dstack([cv2.fastNlMeansDenoising(plane, None, strength) for plane in cv2.split(bgr)])
        return to_tensor(result[..., ::-1])[None]

    return NamedDenoiser(f"non-local means (h = {strength:g})", denoise)


def _load_from_options(file: str, device: torch.device) -> NamedDenoiser:
    """Runs the file's model class, so that its normalization applies. Training options select the latest weights."""
    is_train = bool(read_option_file(file).get("train"))
    options = load_options(file, [f"num_gpu={int(device.type == 'cuda')}"], is_train)
    if is_train:
        weights_path = Path(options["path"]["models"], "net_g_latest.pth")
        options.update(is_train=False, path={"pretrain_network_g": str(weights_path)})
    merge_checkpoint_config(options)
    _require_srgb_domain(options["network_g"], file)
    model = build_model(options)

    def run_model(noisy: Tensor) -> Tensor:
        height, width = noisy.shape[2:]
        window = options["network_g"].get("window_size", 1)
        model.feed_data({"lq": F.pad(noisy, (0, -width % window, 0, -height % window), mode="replicate")})
        model.test()
        return model.output[..., :height, :width]

    if (scale := max(options.get("scale", 1), options["network_g"].get("upscale", 1))) != 1:
        raise RCDMError(f"{file} has a scale of {scale}, so it is not a denoiser")
    denoiser = wrap_network(options["name"], model.net_g, get_channel_count(options), run_model)
    if isinstance(model, RCDMModel):  # the caller scales the values
        denoiser, model.mapping = replace(denoiser, value_range=model.mapping.value_range), IDENTITY
    return denoiser


def _load_graph(engine: Any, name: str) -> NamedDenoiser:
    """`engine` runs on the CPU, in the precision of its graph."""
    _require_srgb_domain({"domain": engine.domain}, name)

    def denoise(noisy: Tensor) -> Tensor:
        return torch.from_numpy(apply_tiled(lambda tile: engine(tile, (0, 0)), noisy.numpy(force=True), TILE_SIZE))

    return NamedDenoiser(f"{name} (ONNX)", denoise, None, engine.channel_count, engine.value_range)


def _load_with_spandrel(path: Path, device: torch.device) -> NamedDenoiser:
    spandrel = import_extra("spandrel", "compare")
    if find_spec("spandrel_extra_arches"):
        import_extra("spandrel_extra_arches", "restormer").install(ignore_duplicates=True)
    weights = safetensors.torch.load_file(path) if path.suffix == ".safetensors" else read_torch_file(path)
    try:
        baseline = spandrel.ModelLoader(device).load_from_state_dict(weights)
    except spandrel.UnsupportedModelError as error:
        raise RCDMError(
            f"{path} is neither RCDM's nor known to spandrel: give its BasicSR options instead, "
            "or for Restormer install the `restormer` extra"
        ) from error
    if baseline.scale != 1 or baseline.input_channels != baseline.output_channels:
        raise RCDMError(f"{path} is a {baseline.architecture.name} that changes an image's size or channels")
    return wrap_network(path.stem, baseline.model, baseline.input_channels, lambda noisy: baseline(noisy).clone())


def load_denoiser(specification: str, sources: ModelSources, device: torch.device) -> NamedDenoiser:
    """Returns a denoiser on `device`.

    Args:
        specification: An option file, a checkpoint, an ONNX file or an alias. A suffix such as `@3` sets the steps.
        sources: The aliases, and the loader of ONNX files.
        device: Where it runs.
    """
    if specification.lower().endswith((".yml", ".yaml")):
        return _load_from_options(specification, device)
    name, separator, steps = specification.rpartition("@")
    if not (separator and steps.isdigit()):
        name, steps = specification, ""
    path = sources.aliases.get(name, Path(name))
    if path.suffix.lower() == ".onnx":
        return _load_graph(sources.load_graph(path, int(steps) if steps else None), path.stem)
    try:
        network = load_network(path, int(steps) if steps else None)
    except ArchitectureError:
        return _load_with_spandrel(path, device)
    _require_srgb_domain(network.config, name)
    if name not in sources.aliases:
        name = path.resolve().parents[1].name if path.match("models/net_g_*") else path.stem
    is_plain = network.config["backbone"]["type"] == "ImageToImage" and network.config["steps"] == 1
    label = name if is_plain else f"{name} (RCDM, {format_steps(network.config['steps'])})"
    return replace(wrap_network(label, network.to(device), network.config["channels"]), value_range=network.value_range)
