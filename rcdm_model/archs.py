"""Registers RCDM's architectures with BasicSR, and BasicSR's architectures as backbones."""

from basicsr.utils.registry import ARCH_REGISTRY

from rcdm_arch import RCDM, NRTNet, backbones
from rcdm_arch.backbones.image_to_image import SpandrelNet

for architecture in (RCDM, NRTNet, SpandrelNet):
    ARCH_REGISTRY.register(architecture)
backbones.REGISTRIES.append(ARCH_REGISTRY)
