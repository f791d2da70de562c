"""The `denoise` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from rcdm.cli.arguments import Device, Plugins, Steps, Weights

app = typer.Typer()


@app.command()
def denoise(
    inputs: Annotated[list[Path], Argument(help="Photos, or directories of them.", show_default=False)],
    output_path: Annotated[
        Path | None, Option("--out", "-o", help="A directory, or the name of one result.", show_default="NAME_denoised")
    ] = None,
    strength: Annotated[float, Option(min=0, max=2, help="0 returns the input, and above 1 smooths more.")] = 1.0,
    luminance: Annotated[
        float | None, Option(min=0, max=2, help="The strength for luma noise.", show_default="--strength")
    ] = None,
    colour: Annotated[
        float | None, Option(min=0, max=2, help="The strength for chroma noise.", show_default="--strength")
    ] = None,
    preview: Annotated[
        bool, Option("--preview", help="Only write a contact sheet of crops at several strengths.")
    ] = False,
    steps: Steps = None,
    weights: Weights = None,
    device: Device = None,
    format: Annotated[
        Literal["jpg", "jpeg", "png", "tif", "tiff", "webp", "avif", "dng"] | None,
        Option(case_sensitive=False, help="Convert the results.", show_default="each photo's own; DNG for raw"),
    ] = None,
    depth: Annotated[
        Literal["8", "16"] | None, Option(help="Bits in the results.", show_default="each photo's own")
    ] = None,
    quality: Annotated[
        int | None, Option(min=1, max=100, help="For JPEG, WebP and AVIF.", show_default="95, or to suit a JPEG")
    ] = None,
    transfer: Annotated[
        Literal["srgb", "linear"] | None, Option(help="The curve of the inputs.", show_default="each file's profile")
    ] = None,
    compare: Annotated[bool, Option("--compare", help="Also write a before-and-after image.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Redo earlier results. Originals are never replaced.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Denoise photos, keeping their depth, alpha and metadata."""
    from rcdm.batch.pipeline import Batch
    from rcdm.batch.planning import create_plan
    from rcdm.batch.settings import DenoiseSettings, NetworkSettings, OutputSettings
    from rcdm_io.formats import FORMATS_BY_SUFFIX

    bit_depth = int(depth) if depth else None
    output_format = FORMATS_BY_SUFFIX[f".{format}"] if format else None
    plan = create_plan(inputs, OutputSettings(output_path, output_format, bit_depth, compare, preview))
    settings = DenoiseSettings(strength, luminance, colour, quality, bit_depth, transfer)
    if not Batch(plan, NetworkSettings(weights, device, steps), settings, overwrite).run():
        raise typer.Exit(1)
