"""Lets spandrel load RCDM's checkpoints: `spandrel.MAIN_REGISTRY.add(ArchSupport.from_architecture(RCDMArch()))`."""

from spandrel import Architecture, ImageModelDescriptor, StateDict, UnsupportedModelError

from rcdm_arch.checkpoint import find_embedded_config
from rcdm_arch.migration import TIMESTEP_PREDICTOR_KEY
from rcdm_arch.rcdm import RCDM
from rcdm_core.range_mapping import UNIT_RANGE


class RCDMArch(Architecture[RCDM]):
    """Every `RCDM` for sRGB images in [0, 1]."""

    def __init__(self) -> None:
        super().__init__(id="RCDM", detect=lambda state_dict: TIMESTEP_PREDICTOR_KEY in state_dict)

    def load(self, state_dict: StateDict) -> ImageModelDescriptor[RCDM]:
        if not (config := find_embedded_config(state_dict)):
            raise UnsupportedModelError("this RCDM state dict has no configuration: convert it with `rcdm export`")
        if config["domain"] != "srgb" or tuple(config["value_range"] or UNIT_RANGE) != UNIT_RANGE:
            raise UnsupportedModelError(
                f"spandrel takes sRGB in [0, 1], not domain={config['domain']} and value_range={config['value_range']}"
            )
        return ImageModelDescriptor(
            RCDM(**config),
            state_dict,
            architecture=self,
            purpose="Restoration",
            tags=[config["backbone"]["type"]],
            supports_half=False,
            supports_bfloat16=False,  # the image itself would be rounded; autocast works
            scale=1,
            input_channels=config["channels"],
            output_channels=config["channels"],
        )
