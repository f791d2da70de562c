"""Weights on disk: BasicSR's `.pth` and safetensors, with the network's configuration. See docs/formats.md."""

import io
import json
import pickle
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from rcdm_arch.backbones import BUILT_IN_BACKBONES
from rcdm_arch.migration import TIMESTEP_PREDICTOR_KEY, infer_config, upgrade_config
from rcdm_arch.rcdm import EMBEDDED_CONFIG_KEY, RCDM
from rcdm_core.atomic import atomic_write
from rcdm_core.errors import RCDMError, summarize_error

FORMAT_VERSION = 4


class ArchitectureError(RCDMError):
    """The file is readable, but does not hold an `RCDM`."""


@dataclass(frozen=True)
class Checkpoint:
    """One state dict from a file."""

    path: Path
    weights: dict[str, Tensor]
    config: dict[str, Any]  # the arguments of `RCDM`; empty if they are unknown

    @property
    def is_plain_network(self) -> bool:
        """Whether the weights are those of the bare network of an `ImageToImage`, as `SupervisedModel` saves them."""
        return TIMESTEP_PREDICTOR_KEY not in self.weights and "steps" in self.config

    def load_weights(self, network: nn.Module, strict: bool = True) -> None:
        """Copies the weights into `network`. `strict` is that of `load_state_dict`."""
        try:
            self._select_module(network).load_state_dict(self.weights, strict)
        except (AttributeError, RuntimeError) as error:
            mismatch = str(error).splitlines()[-1].strip()[:160]
            raise RCDMError(
                f"the weights in {self.path} do not match network_g ({mismatch}): "
                "omit its sizes, so that they come from the checkpoint"
            ) from error

    def validate_architecture(self) -> None:
        """Raises unless the weights are those of an `RCDM`. A built-in backbone is checked without allocating it."""
        if TIMESTEP_PREDICTOR_KEY not in self.weights and not self.is_plain_network:
            raise ArchitectureError(f"{self.path} does not hold an RCDM network")
        with self._report_config_mismatch():
            if self.config and self.config["backbone"]["type"] in BUILT_IN_BACKBONES:
                with torch.device("meta"):
                    RCDM(**self.config).load_state_dict(self.weights, assign=True)

    def build_network(self, **overrides: Any) -> RCDM:
        """Returns the stored network, with `overrides` applied to its configuration."""
        self.validate_architecture()
        if not self.config:
            raise RCDMError(f"{self.path} does not record its backbone: load it through its option file")
        with self._report_config_mismatch():
            network = RCDM(**self.config | overrides)
            self._select_module(network).load_state_dict(self.weights)
        return network

    def _select_module(self, network: nn.Module) -> nn.Module:
        """Returns the part of `network` that the weights belong to."""
        is_wrapped = self.is_plain_network and isinstance(network, RCDM)
        return network.get_submodule("backbone.network") if is_wrapped else network

    @contextmanager
    def _report_config_mismatch(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise RCDMError(f"the weights in {self.path} do not match its configuration, {self.config}") from error


def _pack_state_dict(network: nn.Module, config: dict[str, Any]) -> dict[str, Tensor]:
    weights = OrderedDict((name, tensor.cpu()) for name, tensor in network.state_dict().items())
    setattr(weights, EMBEDDED_CONFIG_KEY, config)
    return weights


def find_embedded_config(weights: Mapping[str, Tensor]) -> dict[str, Any] | None:
    """Returns the configuration inside a stored state dict: an attribute in a `.pth` file, and else a tensor."""
    if EMBEDDED_CONFIG_KEY in weights:
        return dict(json.loads(bytes(weights[EMBEDDED_CONFIG_KEY].tolist())))
    return getattr(weights, EMBEDDED_CONFIG_KEY, None)


def pack_networks(networks: Mapping[str, nn.Module], config: dict[str, Any]) -> dict[str, Any]:
    """Returns the contents of a `.pth` file for `networks`, which have keys such as `params`, and their `config`."""
    state_dicts = {key: _pack_state_dict(network, config) for key, network in networks.items()}
    return state_dicts | {"config": config, "format_version": FORMAT_VERSION}


def save_torch_file(contents: dict[str, Any], path: Path) -> None:
    """Writes `contents` atomically to the `.pth` or `.state` file `path`."""
    buffer = io.BytesIO()  # torch.save reports a full disk as a mismatch of file offsets
    torch.save(contents, buffer)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(buffer.getbuffer())


def save_safetensors(network: RCDM, path: Path) -> None:
    """Writes the weights and the configuration of `network` atomically to `path`."""
    metadata = {"config": json.dumps(network.config), "format_version": str(FORMAT_VERSION)}
    weights = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    weights[EMBEDDED_CONFIG_KEY] = torch.tensor(list(metadata["config"].encode()), dtype=torch.uint8)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(safetensors.torch.save(weights, metadata))


def read_torch_file(path: Path) -> dict[str, Any]:
    """Returns the contents of the `.pth` or `.state` file `path`, without executing pickled code."""
    if not path.is_file():
        raise RCDMError(f"there is no file {path}")
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise RCDMError(f"{path} is not a checkpoint, or holds pickled code, which is never run") from error
    except Exception as error:  # torch's errors share no base class
        raise RCDMError(f"{path} is truncated or not a checkpoint: {summarize_error(error)[:100]}") from error
    if not isinstance(contents, dict):
        raise ArchitectureError(f"{path} holds a {type(contents).__name__}, not a state dict")
    return contents


def _read_safetensors(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        contents = {key: json.loads(metadata[key]) for key in ("config", "format_version") if key in metadata}
        return contents | {"params": safetensors.torch.load_file(path)}
    except (safetensors.SafetensorError, ValueError) as error:
        raise RCDMError(f"{path} is truncated or not a safetensors file: {error}") from error


def read_checkpoint(path: Path, key: str = "params_ema") -> Checkpoint:
    """Reads a `.pth`, `.state` or `.safetensors` file of any format version up to `FORMAT_VERSION`.

    Args:
        path: The file.
        key: The state dict to take, with `params` as the fallback. The default is the EMA, which validation scores.

    Returns:
        Finite weights, and their configuration in the current format.
    """
    if not path.is_file():
        raise RCDMError(f"there is no checkpoint {path}: train one, or give another path")
    contents = _read_safetensors(path) if path.suffix.lower() == ".safetensors" else read_torch_file(path)
    if (version := contents.get("format_version", 0)) > FORMAT_VERSION:
        raise RCDMError(f"{path} has format version {version}, from a newer RCDM: upgrade to read it")
    weights = contents.get(key) or contents.get("params") or contents
    if not all(isinstance(tensor, Tensor) for tensor in weights.values()):
        raise ArchitectureError(f"{path} does not hold an RCDM network")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise RCDMError(f"{path} holds weights that are not finite: use an earlier checkpoint")
    config = contents.get("config")
    weights = {name: tensor for name, tensor in weights.items() if name != EMBEDDED_CONFIG_KEY}
    return Checkpoint(path, weights, upgrade_config(config, version) if config else infer_config(weights))


def load_network(path: Path, steps: int | None = None) -> RCDM:
    """Returns the network in the checkpoint `path`, frozen and in eval mode. `steps` overrides the recorded number."""
    overrides = {} if steps is None else {"steps": steps}
    return read_checkpoint(path).build_network(**overrides).eval().requires_grad_(False)
