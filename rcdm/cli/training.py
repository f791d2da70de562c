"""The commands that prepare datasets and train."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rcdm.cli.arguments import BASICSR_COMMAND_SETTINGS, CleanPath, NoisyPath, OutputPath

app = typer.Typer()
prepare_app = typer.Typer(help="Convert downloaded pairs to LMDBs.", no_args_is_help=True)
app.add_typer(prepare_app, name="prepare")

CropSize = Annotated[int, Option(min=16, help="The size of the crops that large images are split into.")]


@app.command(**BASICSR_COMMAND_SETTINGS)
def train(context: typer.Context) -> None:
    """Train from an option file, with BasicSR's flags."""
    from rcdm_model.runner import launch

    launch.launch_training(context.args)


@prepare_app.command("sidd")
def prepare_sidd(
    directory: Annotated[Path, Argument(help="Holds SIDD Medium or Small (sRGB), and the two validation .mat files.")],
    output_path: OutputPath = Path("datasets/SIDD"),
    crop: CropSize = 512,
) -> None:
    """SIDD as it is downloaded, into the LMDBs that the stage options read."""
    from rcdm_model.data import prepare

    prepare.prepare_sidd(directory, output_path, crop)


@prepare_app.command("pairs")
def prepare_pairs(
    noisy: NoisyPath,
    clean: CleanPath,
    output_path: OutputPath = Path("datasets/pairs"),
    val: Annotated[
        int | None, Option(min=0, help="Validate on the last N pairs by name.", show_default="a tenth")
    ] = None,
    crop: CropSize = 512,
) -> None:
    """Your own camera's pairs, into LMDBs for training and validation."""
    from rcdm_model.data import prepare

    prepare.prepare_pairs(noisy, clean, output_path, val, crop)
