"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rcdm import pretrained
from rcdm.cli.arguments import Overwrite, Plugins, Steps, Weights

app = typer.Typer()


@app.command()
def export(
    output_path: Annotated[
        Path, Argument(help="The file to write: NAME.safetensors or NAME.onnx.", show_default=False)
    ],
    weights: Weights = None,
    steps: Steps = None,
    int8: Annotated[bool, Option("--int8", help="Quantize the ONNX graph, for speed on a CPU.")] = False,
    pairs: Annotated[
        tuple[Path, Path] | None,
        Option(metavar="NOISY CLEAN", help="Calibrate and check --int8 on these pairs.", show_default="simulated ones"),
    ] = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Write the denoiser as safetensors, or as ONNX that is checked against torch."""
    from rcdm.export import export_network

    export_network(weights or pretrained.WEIGHTS, output_path, steps, int8, overwrite, pairs)
    print(f"Wrote {output_path}")
