"""Lists the packages, one of which lies under another name. pyproject.toml describes everything else."""

from setuptools import find_packages, setup

setup(packages=[*find_packages(include=["rcdm*"]), "rcdm_options", "rcdm_options.ablation", "rcdm_options.peers"])
