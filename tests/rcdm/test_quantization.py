"""The calibration of int8 graphs."""

import numpy as np
import onnx
import pytest

from rcdm import pretrained
from rcdm.export.calibration import load_pairs
from rcdm.export.quantization import quantize_graph
from rcdm.inference.engines.runtime import onnxruntime
from rcdm_arch.checkpoint import load_network


def test_a_weak_input_channel_keeps_its_precision():
    """The convolution selects a channel that has a sixth of the other's range."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18]>
        select (float[1, 2, 32, 32] noisy) => (float[1, 1, 32, 32] denoised) {
            [convolution] denoised = Conv(noisy, kernels)
        }
    """)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([0, 1]).reshape(1, 2, 1, 1), "kernels"))
    images = np.float32(np.random.default_rng(0).uniform(-1, 1, (4, 2, 32, 32)) * np.reshape([6, 1], (2, 1, 1)))
    session = onnxruntime.InferenceSession(quantize_graph(model, [(x, x) for x in images]).SerializeToString())
    error = session.run(None, {"noisy": images[:1]})[0][0, 0] - images[0, 1]
    shared_scale_error = 12 / 255 / np.sqrt(12)
    assert error.std() < shared_scale_error / 3


@pytest.mark.parametrize("domain", ["srgb", "raw"])
def test_simulated_pairs_calibrate_and_others_check(domain):
    calibration_pairs, check_pairs = load_pairs(load_network(pretrained.FILES[domain].weights), None)
    assert len({noisy.tobytes() for noisy, _ in calibration_pairs + check_pairs}) == 128
    assert (min(noisy.min() for noisy, _ in calibration_pairs) < 0) == (domain == "raw")
