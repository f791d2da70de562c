"""Imports go one way, downwards: between the top-level packages, and inside the plugin."""

import ast

import pytest

from tests.support.shared_data import REPOSITORY_ROOT

# The packages that each may import, other than itself.
PACKAGES = {
    "rcdm": {"rcdm_model", "rcdm_arch", "rcdm_io", "rcdm_core"},
    "rcdm_model": {"rcdm_arch", "rcdm_io", "rcdm_core"},
    "rcdm_arch": {"rcdm_core"},
    "rcdm_io": {"rcdm_core"},
    "rcdm_core": set(),
}
PLUGIN_LAYERS = ["evaluation", "runner", "models", "data", "options", "degradations"]  # from the top


def list_imports(directory):
    """Returns the dotted names that the modules under `directory` import, also inside functions."""
    files = list((REPOSITORY_ROOT / directory).rglob("*.py"))
    assert files
    names = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would bypass this test"
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_lower_packages(package):
    imported = {name.partition(".")[0] for name in list_imports(package)}
    assert imported & PACKAGES.keys() <= {package, *PACKAGES[package]}


@pytest.mark.parametrize("layer", PLUGIN_LAYERS)
def test_a_plugin_layer_imports_no_higher_layer(layer):
    imported = {name.split(".")[1] for name in list_imports(f"rcdm_model/{layer}") if name.startswith("rcdm_model.")}
    assert not imported & set(PLUGIN_LAYERS[: PLUGIN_LAYERS.index(layer)])
