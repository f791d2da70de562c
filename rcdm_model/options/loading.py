"""Converts an option file to the dictionary that BasicSR's builders read."""

from collections.abc import Sequence
from pathlib import Path

from rcdm_core.errors import RCDMError
from rcdm_model.options.parsing import PATH_KEYS, Options, apply_override, read_option_file
from rcdm_model.options.validation import validate_options


def load_options(name: str, overrides: Sequence[str], is_train: bool, debug: bool = False) -> Options:
    """Reads and validates an option file. Nothing is written.

    Args:
        name: A path, or the name of a packaged file.
        overrides: `--force_yml` entries.
        is_train: Whether the run trains or tests.
        debug: Shortens the intervals of logging, saving and validation, and prefixes the run's name with `debug_`.

    Returns:
        The options of a single process, with their defaults and output directories.
    """
    options = read_option_file(name)
    for entry in overrides:
        apply_override(options, entry)
    options = validate_options(options, is_train)

    options["name"] = str(options["name"])
    if Path(options["name"]).is_absolute() or ".." in options["name"] or not Path(options["name"]).name:
        raise RCDMError(f"option 'name' is '{options['name']}', which is not a valid directory name")
    if debug:
        options["name"] = "debug_" + options["name"].removeprefix("debug_")
        options["logger"].update(print_freq=1, save_checkpoint_freq=8)
        (options.get("val") or {}).update(val_freq=8)
    for key, dataset in options["datasets"].items():
        dataset.update(phase=key.split("_")[0], scale=options.get("scale", 1))
    for section in (options["path"], *options["datasets"].values()):
        for key, value in section.items():
            if key.startswith(PATH_KEYS) and isinstance(value, str):
                section[key] = str(Path(value).expanduser())
    options.update(is_train=is_train, dist=False, rank=0, world_size=1, root_path=str(Path.cwd()))
    _add_output_directories(options)
    return options


def _add_output_directories(options: Options) -> None:
    """Sets BasicSR's paths under `path:experiments_root` or `path:results_root`, or else the working directory."""
    paths, name = options["path"], options["name"]
    experiments_root, results_root = paths.pop("experiments_root", None), paths.pop("results_root", None)
    if options["is_train"]:
        root = Path(experiments_root or "experiments", name).absolute()
        directories = {"experiments_root": root, "models": root / "models", "training_states": root / "training_states"}
        options["tb_logger_path"] = str(Path(experiments_root or "", "tb_logger", name).absolute())
    else:
        root = Path(results_root or "results", name).absolute()
        directories = {"results_root": root}
    directories |= {"log": root, "visualization": root / "visualization"}
    paths.update({key: str(directory) for key, directory in directories.items()})
