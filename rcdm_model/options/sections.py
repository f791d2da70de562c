"""Validates one section of options against a schema or a constructor. An error suggests the nearest valid key.

A `prefix` is the section's full key in messages, such as `train:optim_g:`.
"""

import difflib
import inspect
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, get_args

import msgspec

from rcdm_core.errors import RCDMError
from rcdm_model.options.parsing import Options

Registry = Iterable[tuple[str, Any]]


def _suggest_nearest(name: object, valid_names: Iterable[str]) -> str:
    return f"the nearest is '{difflib.get_close_matches(str(name), list(valid_names), 1, 0)[0]}'"


def reject_unknown_keys(keys: Iterable[str], valid_keys: Collection[str], prefix: str) -> None:
    """Raises if any of `keys` is not in `valid_keys`."""
    for key in keys:
        if key not in valid_keys:
            raise RCDMError(f"unknown option '{prefix}{key}': {_suggest_nearest(key, valid_keys)}")


def _reject_unknown_fields(section: Any, struct: type[msgspec.Struct], prefix: str) -> None:
    if isinstance(section, dict):
        field_types = {field.name: field.type for field in msgspec.structs.fields(struct)}
        reject_unknown_keys(section, field_types, prefix)
        for key, value in section.items():
            for field_type in (field_types[key], *get_args(field_types[key])):
                if isinstance(field_type, msgspec.StructMeta) and issubclass(field_type, msgspec.Struct):
                    _reject_unknown_fields(value, field_type, f"{prefix}{key}:")


def validate_section(section: Options, struct: type[msgspec.Struct], prefix: str = "") -> Options:
    """Returns a copy of `section` with the types and the defaults of `struct`."""
    _reject_unknown_fields(section, struct, prefix)
    try:
        validated: Options = msgspec.to_builtins(msgspec.convert(section, struct, strict=False))
    except msgspec.ValidationError as error:
        problem, _, json_path = str(error).partition(" - at `$.")
        if missing := re.fullmatch(r"Object missing required field `(\w+)`", problem):
            problem, json_path = "a value is required", f"{json_path.rstrip('`')}.{missing[1]}".lstrip(".")
        full_key = (prefix + json_path.rstrip("`").replace(".", ":")).rstrip(":")
        raise RCDMError(f"option '{full_key}': {problem}") from error
    return validated


def get_defaults(struct: type[msgspec.Struct]) -> Options:
    """Returns the default of each optional field of `struct`."""
    return {
        field.name: field.default_factory() if field.default is msgspec.NODEFAULT else field.default
        for field in msgspec.structs.fields(struct)
        if not field.required
    }


def find_component(name: object, registry: Registry, full_key: str) -> Any:
    """Returns the entry `name` of `registry`. `full_key` is the option that gave the name."""
    components = {key.removesuffix("_basicsr"): value for key, value in registry}
    if not isinstance(name, str) or name not in components:
        raise RCDMError(f"option '{full_key}': nothing is registered as '{name}'; {_suggest_nearest(name, components)}")
    return components[name]


def validate_component(section: Options, registry: Registry, prefix: str, extra_keys: Collection[str] = ()) -> None:
    """Raises unless the `type` of `section` is in `registry`, and its other keys are arguments or `extra_keys`."""
    component: Callable[..., Any] = find_component(section.get("type"), registry, f"{prefix}type")
    parameters = inspect.signature(component).parameters
    names = [name for name, parameter in parameters.items() if parameter.kind is not parameter.VAR_KEYWORD]
    # BasicSR's metrics accept any keyword, and ignore it.
    if len(names) == len(parameters) or component.__module__.startswith("basicsr.metrics"):
        reject_unknown_keys(section, ["type", *names, *extra_keys], prefix)
