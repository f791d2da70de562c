"""The two engines, and the graphs that `rcdm export` writes for one of them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors
import torch

from rcdm import Denoiser, RawDenoiser, RCDMError, pretrained
from rcdm.inference import engines
from rcdm.inference.engines import onnx_engine
from rcdm.inference.engines.runtime import onnxruntime
from rcdm_arch import checkpoint
from tests.support.datasets import write_pairs
from tests.support.images import compute_psnr, make_noisy_pair, read_rgb, write_rgb
from tests.support.shared_data import REPOSITORY_ROOT
from tests.support.training import make_random_network


def run_python(code):
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("strength", [1, 1.7])
def test_the_pretrained_graphs_agree_with_the_pretrained_weights(steps, strength):
    noisy, clean = make_noisy_pair(75, 101, dtype=np.float32)
    expected = Denoiser(pretrained.WEIGHTS, "cpu", steps, bf16=False)(noisy, strength)
    np.testing.assert_allclose(Denoiser(None, "cpu", steps, bf16=False)(noisy, strength), expected, atol=1e-4)
    assert compute_psnr(Denoiser(None, "cpu", steps)(noisy, strength), expected) > compute_psnr(expected, clean) + 12


def test_the_int8_graph_holds_the_pretrained_kernels():
    """Each weight matches within one step of its 7-bit scale, so weights of another run or iteration fail."""
    import onnx

    stored = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(pretrained.INT8_GRAPH).graph.initializer}
    kernels = {
        f"network.{name}": w.numpy() for name, w in checkpoint.read_checkpoint(pretrained.WEIGHTS).weights.items()
    }
    kernels["network.backbone.stem.weight"] /= stored["equalized_input_factors"]
    compared = [name for name, w in kernels.items() if w.ndim == 4 and f"{name}_quantized" in stored]
    assert len(compared) > 25
    for name in compared:
        scale = stored[f"{name}_scale"].reshape(-1, 1, 1, 1)
        assert np.abs(stored[f"{name}_quantized"]).max() <= 64  # more would saturate without VNNI
        assert (np.abs(stored[f"{name}_quantized"] - kernels[name] / scale) <= 1).all()
        assert np.abs((stored[f"{name}_quantized"] - kernels[name] / scale).sum((2, 3))).max() < 0.51


def test_the_default_loads_no_torch_and_turns_telemetry_off_first(monkeypatch):
    write_rgb("a.png", make_noisy_pair()[0])
    result = run_python("""
import os, sys
from rcdm import cli
from rcdm.inference import engines
engines._GPU_DRIVER_PATHS = ()
sys.addaudithook(lambda event, args: event == "import" and args[0] == "onnxruntime"
                 and print("telemetry", os.environ.get("ORT_DISABLE_TELEMETRY")))
try:
    cli.main(["denoise", "a.png", "--steps", "2", "--strength", "1.5"])
finally:
    print("loaded", {"torch", "basicsr", "cv2", "scipy"} & set(sys.modules))
""")
    assert result.returncode == 0 and Path("a_denoised.png").exists(), result.stderr
    assert "telemetry 1" in result.stdout and "telemetry None" not in result.stdout
    assert "loaded set()" in result.stdout


@pytest.mark.parametrize(
    ("settings", "engine"),
    [({}, "Onnx"), ({"bf16": False}, "Onnx"), ({"bf16": True}, "Torch"), ({"weights": pretrained.WEIGHTS}, "Torch")],
)
def test_the_engine_is_selected_by_the_arguments(settings, engine, monkeypatch):
    monkeypatch.setattr(engines, "_GPU_DRIVER_PATHS", (".",))  # a driver, but torch finds no GPU
    assert type(Denoiser(**settings).engine).__name__ == f"{engine}Engine"


def test_an_unusable_graph_is_reported():
    Path("cut.onnx").write_bytes(pretrained.INT8_GRAPH.read_bytes()[:300])
    for settings, cause in [
        ({"weights": "cut.onnx"}, "truncated"),
        ({"weights": "gone.onnx"}, "no file"),
        ({"weights": pretrained.INT8_GRAPH, "device": "cuda"}, "runs on the CPU"),
        ({"steps": 65}, "from 1 to 64"),
    ]:
        with pytest.raises(RCDMError, match=cause):
            Denoiser(**settings)


def test_export_to_safetensors(rcdm):
    rcdm("export", "out.safetensors", "--steps", 2)
    with safetensors.safe_open("out.safetensors", "pt") as file:
        assert json.loads(file.metadata()["config"])["backbone"]["type"] == "PhotoNet"
    noisy, _ = make_noisy_pair()
    assert np.array_equal(Denoiser("out.safetensors")(noisy), Denoiser(pretrained.WEIGHTS, steps=2)(noisy))
    assert "exists" in rcdm("export", "out.safetensors", status=1)
    assert ".onnx" in rcdm("export", "other.safetensors", "--int8", status=1)


def test_export_to_onnx_holds_the_sampler_at_any_size(rcdm, weights):
    rcdm("export", "out.onnx", "--weights", weights, "--steps", 2)
    assert str(REPOSITORY_ROOT).encode() not in Path("out.onnx").read_bytes()
    session = onnxruntime.InferenceSession("out.onnx")
    assert [entry.name for entry in session.get_inputs()] == ["noisy"]
    for shape in ((1, 3, 1, 1), (1, 3, 3, 9), (3, 3, 45, 18)):
        image = torch.rand(shape)
        expected = make_random_network()(image, steps=2).clamp(0, 1).detach()
        np.testing.assert_allclose(session.run(None, {"noisy": image.numpy()})[0], expected, atol=1e-4)
    with pytest.raises(RCDMError, match="export it again with --steps 3"):
        Denoiser("out.onnx", steps=3)


def test_own_weights_run_in_int8(rcdm):
    network = checkpoint.load_network(pretrained.WEIGHTS)
    network.backbone.head.weight *= 0.5
    checkpoint.save_safetensors(network, Path("mine.safetensors"))
    write_pairs()
    rcdm("export", "mine.onnx", "--int8", "--weights", "mine.safetensors", "--pairs", "noisy", "clean")
    noisy, _ = make_noisy_pair()
    write_rgb("a.png", noisy)
    rcdm("denoise", "a.png", "--weights", "mine.onnx", "--steps", 2)
    result = read_rgb("a_denoised.png")
    assert (
        compute_psnr(result, Denoiser("mine.safetensors", steps=2)(noisy))
        > 48
        > compute_psnr(result, Denoiser(steps=2)(noisy))
    )
    assert Path("mine.onnx").stat().st_size < 2e6


@pytest.mark.parametrize(("cpu_count", "expected"), [(1, [1, 1]), (2, [2, 2]), (6, [3, 3]), (64, [8, 4])])
def test_concurrent_tiles_follow_the_cores_and_change_no_pixel(monkeypatch, cpu_count, expected):
    denoiser, noisy = Denoiser(device="cpu", tile=128), make_noisy_pair(200, 260)[0]
    expected_result = denoiser(noisy)
    monkeypatch.setattr(onnx_engine, "count_available_cpus", lambda: cpu_count)
    assert [each.engine.worker_count for each in (denoiser, RawDenoiser(device="cpu"))] == expected
    assert np.array_equal(denoiser(noisy), expected_result)
