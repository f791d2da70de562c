"""The public import path of `RCDMModel`, for plugins that subclass it."""

from rcdm_model.models.model import RCDMModel

__all__ = ["RCDMModel"]
