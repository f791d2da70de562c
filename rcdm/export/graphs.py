"""Exports the sampler as an ONNX graph, and verifies it against torch."""

import json
import logging
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from rcdm.inference.engines.onnx_engine import OnnxEngine
from rcdm_arch import RCDM
from rcdm_arch.path import run_sampler
from rcdm_core.atomic import atomic_write
from rcdm_core.errors import RCDMError, summarize_error
from rcdm_core.range_mapping import UNIT_RANGE

_VERIFIED_SHAPES = [(1, 64, 64), (2, 37, 150)]
_TOLERANCE = 1e-3  # a quarter of an 8-bit level


def _get_input_defaults(network: RCDM) -> dict[str, Any]:
    """Returns the optional inputs of the graph of `network`."""
    defaults: dict[str, Any] = {"span": [1.0, 0.0], "slack": 0.0}
    if network.supports_noise_level_offset:
        defaults["excess"] = [0.0, 0.0]
    if network.value_range not in (None, UNIT_RANGE):
        defaults["range"] = network.value_range
    return defaults


class _Sampler(nn.Module):
    def __init__(self, network: RCDM) -> None:
        super().__init__()
        self.network, self.input_names = network, list(_get_input_defaults(network))

    def forward(self, noisy: Tensor, optional_inputs: list[Tensor]) -> Tensor:
        """Samples (b, c, h, w) `noisy`. docs/formats.md describes `optional_inputs`."""
        inputs = dict(zip(self.input_names, optional_inputs, strict=True))
        span, slack, value_range = inputs["span"], inputs["slack"], inputs.get("range")
        if value_range is not None:
            noisy = (noisy - value_range[0]) / (value_range[1] - value_range[0])
        conditioning = {"noise_level_offset": inputs["excess"].expand(noisy.shape[0], 2)} if "excess" in inputs else {}
        timesteps = span[1] + (span[0] - span[1]) * self.network.compute_timesteps(noisy)
        predict_derivative = partial(self.network.predict_derivative, **conditioning)
        result = run_sampler(predict_derivative, noisy, timesteps).clamp(-slack, 1 + slack)
        return result if value_range is None else value_range[0] + result * (value_range[1] - value_range[0])


def trace_sampler(network: RCDM) -> onnx.ModelProto:
    """Returns the sampler of `network` as an fp32 graph with dynamic batch and image sizes, and no optional inputs."""
    inputs = {name: torch.tensor(value) for name, value in _get_input_defaults(network).items()}
    dynamic_axes = {0: "batch", 2: "height", 3: "width"}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the exporter warns of its own internals
            program = torch.onnx.export(
                _Sampler(network).eval(),
                (torch.rand(2, network.config["channels"], 130, 203), list(inputs.values())),
                input_names=["noisy", *inputs],
                output_names=["denoised"],
                dynamic_shapes=(dynamic_axes, [None] * len(inputs)),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise RCDMError(f"torch cannot export this backbone: {summarize_error(error.__cause__ or error)}") from error
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]  # stack traces, which contain local paths
    return model


def _save_graph(model: onnx.ModelProto, network: RCDM, path: Path) -> None:
    """Writes `model` with an initializer for each input except `noisy`, which makes those inputs optional."""
    with_defaults = onnx.ModelProto()
    with_defaults.CopyFrom(model)
    for entry in model.graph.input[1:]:
        default = np.array(_get_input_defaults(network)[entry.name], np.float32)
        with_defaults.graph.initializer.append(onnx.numpy_helper.from_array(default, entry.name))
    properties = {key: str(network.config[key]) for key in ("steps", "times", "domain")}
    onnx.helper.set_model_props(with_defaults, properties | {"value_range": json.dumps(network.value_range)})
    path.write_bytes(with_defaults.SerializeToString())


def _verify_against_torch(network: RCDM, path: Path) -> None:
    engine = OnnxEngine(path, None)
    for batch_size, height, width in _VERIFIED_SHAPES:
        noisy = (
            np.random.default_rng(0)
            .uniform(0.3, 0.6, (batch_size, engine.channel_count, height, width))
            .astype(np.float32)
        )
        max_error = np.abs(engine(noisy, (0, 0)) - network(torch.from_numpy(noisy)).numpy()).max()
        if not max_error <= _TOLERANCE:
            raise RCDMError(
                f"the ONNX model differs from torch by {max_error:.2g} at {noisy.shape}, so it was not written"
            )


def write_graph(network: RCDM, path: Path, int8: bool, pairs: tuple[Path, Path] | None = None) -> None:
    """Writes `network` to `path`, or raises `RCDMError` if verification fails. See `export_network` for the rest."""
    if int8:  # before tracing, to fail early on bad pairs or without the `train` extra
        from rcdm.export import calibration, quantization

        calibration_pairs, test_pairs = calibration.load_pairs(network, pairs)
    model = trace_sampler(network)
    with atomic_write(path) as temporary_path:
        _save_graph(model, network, temporary_path)
        _verify_against_torch(network, temporary_path)
        if int8:
            fp32_engine = OnnxEngine(temporary_path, None)
            _save_graph(quantization.quantize_graph(model, calibration_pairs), network, temporary_path)
            quantization.verify_quality(OnnxEngine(temporary_path, None), fp32_engine, test_pairs)
