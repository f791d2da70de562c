"""Exports a checkpoint as safetensors or as ONNX."""

from pathlib import Path

from rcdm_core.errors import RCDMError, import_extra


def export_network(
    weights: Path, path: Path, steps: int | None, int8: bool, overwrite: bool, pairs: tuple[Path, Path] | None = None
) -> None:
    """Exports a checkpoint.

    Args:
        weights: The checkpoint to read.
        path: The file to write. Its extension, `.safetensors` or `.onnx`, selects the format.
        steps: The number of sampler steps, by default the checkpoint's.
        int8: Whether to quantize the ONNX graph.
        overwrite: Whether to replace an existing file.
        pairs: The noisy and the clean images that calibrate and check `int8`, by default simulated ones.
    """
    suffix = path.suffix.lower()
    if suffix not in (".safetensors", ".onnx") or (int8 and suffix != ".onnx"):
        raise RCDMError(f"{path} must end in {'.onnx, for --int8' if int8 else '.safetensors or .onnx'}")
    if pairs and not int8:
        raise RCDMError("--pairs calibrates the quantization, so it needs --int8")
    if path.exists() and not overwrite:
        raise RCDMError(f"{path} exists: choose another name, or add --overwrite")
    for module in ("torch", "safetensors", *(["onnxscript"] if suffix == ".onnx" else [])):
        import_extra(module, "export")
    from rcdm.inference.loading import load_registered_network
    from rcdm_arch import checkpoint

    network = load_registered_network(weights, steps)
    if suffix == ".safetensors":
        checkpoint.save_safetensors(network, path)
    else:
        from rcdm.export import graphs

        graphs.write_graph(network, path, int8, pairs)
