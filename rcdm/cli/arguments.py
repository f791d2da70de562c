"""Options that several subcommands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Weights = Annotated[
    Path | None, Option(help="A .pth or .safetensors checkpoint.", show_default="the pretrained weights")
]
Steps = Annotated[int | None, Option(min=1, help="Sampler steps.", show_default="the checkpoint's own")]
Device = Annotated[str | None, Option(help="cuda, mps or cpu.", show_default="a GPU if there is one")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
OutputPath = Annotated[Path, Option("--out", "-o", help="The output path.")]
NoisyPath = Annotated[
    Path, Argument(help="The noisy images: a directory, an LMDB or a SIDD .mat file.", show_default=False)
]
CleanPath = Annotated[Path, Argument(help="Their ground-truth images, under the same names.", show_default=False)]

# For a command that passes all of its arguments to BasicSR's parser.
BASICSR_COMMAND_SETTINGS: dict[str, Any] = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "add_help_option": False,
}


def _import_plugins(modules: list[str] | None) -> None:
    if modules:
        from rcdm_model.plugins import import_plugins

        import_plugins(modules)


# Parsing the option imports the modules, so a command only has to declare it.
Plugins = Annotated[
    list[str] | None,
    Option("--plugin", callback=_import_plugins, help="A module that registers your own backbone or BasicSR classes."),
]
