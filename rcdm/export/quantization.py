"""Quantizes a graph's chain of convolutions to int8."""

import contextlib
import copy
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from rcdm.export.calibration import Pairs
from rcdm.inference.engines import Engine, runtime  # `runtime` turns telemetry off before the quantizer loads
from rcdm_core.errors import RCDMError
from rcdm_core.range_mapping import UNIT_RANGE

_CONNECTING_OPS = {"Relu", "Add", "Mul", "Transpose", "Reshape", "Unsqueeze", "Expand"}
_MAX_PSNR_LOSS = 0.3  # dB
_RANGE_PERCENTILE = 99.99  # rare peaks would coarsen every other value
_MAX_CHANNEL_GAIN = 6  # a larger one leaves a channel's kernels too few levels


def _find_convolution_chain(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Returns the dense convolutions and the operations that connect them. The scaling around them stays float."""
    chain = []
    chain_outputs: set[str] = set()
    for node in graph.node:
        is_dense = node.op_type == "Conv" and all(entry.i == 1 for entry in node.attribute if entry.name == "group")
        operands = node.input[: 2 if node.op_type in ("Add", "Mul") else 1]
        if is_dense or (node.op_type in _CONNECTING_OPS and chain_outputs.issuperset(operands)):
            chain.append(node)
            chain_outputs.update(node.output)
    return chain


def _round_kernels(kernels: NDArray) -> NDArray:
    """Returns (out, in, h, w) `kernels` rounded to the quantizer's grid so that each h×w kernel keeps its sum.

    Rounding each weight independently changes the response to flat areas, which tints shadows.
    """
    step = np.abs(kernels).max((1, 2, 3), keepdims=True).clip(min=1e-12) / 64
    exact = (kernels / step).reshape(*kernels.shape[:2], -1)
    error = exact.round() - exact
    sum_error = error.sum(2, keepdims=True).round()
    rank = (-error * np.sign(sum_error)).argsort(2).argsort(2)  # 0 for the weight that contributed most to it
    correction = np.where(rank < np.abs(sum_error), np.sign(sum_error), 0)
    return (exact.round() - correction).reshape(kernels.shape) * step


def _iter_calibration_inputs(model: onnx.ModelProto, pairs: Pairs) -> Iterator[dict[str, NDArray]]:
    """Yields mostly default inputs, with some later timesteps and some noise-level offsets."""
    for index, (noisy, clean) in enumerate(pairs):
        t = 1 / 3 if index % 16 == 1 else 1
        offset = 1 if index % 16 == 2 else 0
        feed = {
            "noisy": [clean + t * (noisy - clean)],
            "span": [t, 0],
            "slack": 0,
            "excess": [offset, offset],
            "range": UNIT_RANGE,
        }
        yield {entry.name: np.array(feed[entry.name], np.float32) for entry in model.graph.input}


def _measure_channel_gains(model: onnx.ModelProto, tensor_name: str, pairs: Pairs) -> NDArray[np.float32]:
    """Returns the (c, 1, 1) gains that give each channel of a (1, c, h, w) tensor of `model` about the same range."""
    probe = copy.deepcopy(model)
    probe.graph.output.append(onnx.ValueInfoProto(name=tensor_name))
    session = runtime.onnxruntime.InferenceSession(probe.SerializeToString())
    tensors = [session.run([tensor_name], feed)[0][0] for feed in _iter_calibration_inputs(model, pairs)]
    peaks = np.percentile(np.abs(np.hstack(tensors)), _RANGE_PERCENTILE, (1, 2), keepdims=True).clip(min=1e-6)
    return (peaks.max() / peaks).clip(max=_MAX_CHANNEL_GAIN).astype(np.float32)


def _scale_initializer(graph: onnx.GraphProto, name: str, factors: NDArray) -> None:
    (tensor,) = (tensor for tensor in graph.initializer if tensor.name == name)
    tensor.raw_data = (onnx.numpy_helper.to_array(tensor) * factors).tobytes()


def _insert_multiplication(graph: onnx.GraphProto, index: int, source: str, result: str, factors: NDArray) -> None:
    graph.initializer.append(onnx.numpy_helper.from_array(factors, f"{result}_factors"))
    graph.node.insert(index, onnx.helper.make_node("Mul", [source, f"{result}_factors"], [result], f"scale_{result}"))


def _equalize_ends(model: onnx.ModelProto, first: onnx.NodeProto, last: onnx.NodeProto, pairs: Pairs) -> None:
    """Amplifies the weak input channels of the convolution `first` and output channels of `last`, in place.

    The model's result is unchanged. All channels of a tensor share one int8 scale, which is otherwise too coarse for
    the weak ones, such as the local color.
    """
    graph, source, result = model.graph, first.input[0], last.output[0]
    input_gains, output_gains = (_measure_channel_gains(model, name, pairs) for name in (source, result))
    first.input[0], last.output[0] = "equalized_input", "equalized_output"
    _insert_multiplication(graph, list(graph.node).index(first), source, first.input[0], input_gains)
    _insert_multiplication(graph, list(graph.node).index(last) + 1, last.output[0], result, 1 / output_gains)
    _scale_initializer(graph, first.input[1], 1 / input_gains)
    for name, factors in zip(last.input[1:], (output_gains[..., None], output_gains.ravel()), strict=False):
        _scale_initializer(graph, name, factors)


def quantize_graph(model: onnx.ModelProto, pairs: Pairs) -> onnx.ModelProto:
    """Returns the int8 version of `model`, calibrated on `pairs`. Modifies `model`."""
    from onnxruntime import quantization

    class CalibrationReader(quantization.CalibrationDataReader):
        feeds = _iter_calibration_inputs(model, pairs)

        def get_next(self) -> dict[str, NDArray] | None:
            return next(self.feeds, None)

    chain = _find_convolution_chain(model.graph)
    stored_names = {tensor.name for tensor in model.graph.initializer}
    convolutions = [node for node in chain if node.op_type == "Conv" and stored_names.issuperset(node.input[1:])]
    # A sampler of several steps uses each kernel several times, and a kernel can be scaled for only one of them.
    kernels = {node.input[1] for node in convolutions}
    if len(kernels) == len(convolutions) > 0:
        _equalize_ends(model, convolutions[0], convolutions[-1], pairs)
    for tensor in model.graph.initializer:
        if tensor.name in kernels:
            tensor.raw_data = _round_kernels(onnx.numpy_helper.to_array(tensor)).astype(np.float32).tobytes()

    logging.disable(logging.WARNING)  # it advises, on the root logger, a step that this graph does not need
    try:
        with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(None):
            fp32_path, int8_path = Path(directory, "fp32.onnx"), Path(directory, "int8.onnx")
            onnx.save(model, fp32_path)
            quantization.quantize_static(
                fp32_path,
                int8_path,
                CalibrationReader(),
                nodes_to_quantize=[node.name for node in chain],
                activation_type=quantization.QuantType.QUInt8,
                calibrate_method=quantization.CalibrationMethod.Percentile,
                extra_options={"CalibPercentile": _RANGE_PERCENTILE},
                per_channel=True,
                reduce_range=True,  # with 7-bit weights, processors without VNNI cannot saturate
            )
            return onnx.load(int8_path)
    finally:
        logging.disable(logging.NOTSET)


def verify_quality(quantized: Engine, exact: Engine, pairs: Pairs) -> None:
    """Raises `RCDMError` if `quantized` loses over `_MAX_PSNR_LOSS` against `exact` on `pairs`."""

    def compute_errors_db(engine: Engine) -> NDArray:
        errors = [np.square(engine(noisy[None], (0, 0)) - clean).mean() for noisy, clean in pairs]
        return 10 * np.log10(np.add(errors, 5e-5))

    if not (loss := float(np.mean(compute_errors_db(quantized) - compute_errors_db(exact)))) <= _MAX_PSNR_LOSS:
        raise RCDMError(
            f"--int8 loses {loss:.2f} dB, above the limit of {_MAX_PSNR_LOSS} dB: "
            "omit --int8, or calibrate it with --pairs that resemble the training data"
        )
