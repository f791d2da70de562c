"""Parses YAML files and `--force_yml` entries as plain data. Neither is ever evaluated."""

import re
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from rcdm_core.errors import RCDMError

Options = dict[str, Any]
PATH_KEYS = ("dataroot", "pretrain_network", "resume_state", "experiments_root", "results_root")  # as prefixes
_STRING_KEYS = (*PATH_KEYS, "name", "suffix", "meta_info_file", "filename_tmpl", "project", "resume_id")
_SCIENTIFIC_NOTATION = re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")


class _Loader(yaml.SafeLoader):
    """Reads `1e-4` as a float, and rejects a duplicate key."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is repeated", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _SCIENTIFIC_NOTATION, list("-+.0123456789"))


def convert_numeric_strings(value: Any) -> Any:
    """Returns a deep copy of `value` with floats for strings such as `1e-4`, which BasicSR's loader leaves."""
    if isinstance(value, dict):
        return {key: convert_numeric_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return [convert_numeric_strings(item) for item in value]
    return float(value) if isinstance(value, str) and _SCIENTIFIC_NOTATION.match(value) else value


def _parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise RCDMError(f"{source}{line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise RCDMError(f"{source}: {' '.join(str(error).split())}") from error


def find_option_file(name: str) -> Path:
    """Returns the path `name` if it exists, or else the packaged file, with or without the prefix `options/`."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    package = Path(str(resources.files("rcdm_options")))
    if not path.is_absolute() and (candidate := package / path.as_posix().removeprefix("options/")).is_file():
        return candidate
    packaged_names = ", ".join(sorted(file.relative_to(package).as_posix() for file in package.rglob("*.yml")))
    raise RCDMError(f"there is no option file {name}: give a path, or one of {packaged_names}")


def read_option_file(name: str) -> Options:
    """Returns the unvalidated contents of the file that `find_option_file` finds for `name`."""
    path = find_option_file(name)
    options = _parse_yaml(path.read_bytes(), str(path))
    if not isinstance(options, dict):
        raise RCDMError(f"{path} holds no options: expected lines of the form key: value")
    return _expand_aliases(options)


def _expand_aliases(value: Any) -> Any:
    """Copies each section of `value`, so that overriding a YAML alias does not change its anchor."""
    return {key: _expand_aliases(item) for key, item in value.items()} if isinstance(value, dict) else value


def apply_override(options: Options, entry: str) -> None:
    """Applies one `--force_yml` `entry`, such as `train:total_iter=400`, to `options` in place."""
    full_key, separator, text = (part.strip() for part in entry.partition("="))
    if not separator:
        raise RCDMError(f"--force_yml {entry}: expected the form section:key=value")
    *sections, key = full_key.split(":")
    for section in sections:
        if options.get(section) is None:
            options[section] = {}
        options = options[section]
        if not isinstance(options, dict):
            raise RCDMError(f"--force_yml {entry}: '{section}' is a value, not a section")
    if text.lower() in ("~", "none", "null"):
        options[key] = None
    else:
        options[key] = text if key.startswith(_STRING_KEYS) else _parse_yaml(text, f"--force_yml {entry}")
