"""The option files, installed as the package `rcdm_options`."""
