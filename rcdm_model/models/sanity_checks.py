"""Runs a network on one synthetic image, to detect a fault before training starts or a checkpoint is written."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rcdm_arch import RCDM
from rcdm_arch.modes import use_eval_mode
from rcdm_core.errors import RCDMError, summarize_error


def _make_test_image(network: nn.Module, channels: int) -> Tensor:
    """Returns (1, channels, 64, 64), on the device of `network`."""
    plane = torch.arange(64 * 64, device=next(network.parameters()).device).sin().view(64, 64)
    return (0.5 + 0.1 * plane).repeat(1, channels, 1, 1)


def validate_backbone(network: RCDM) -> None:
    """Raises unless the backbone of `network` maps x and t to the shape of x."""
    image = _make_test_image(network, network.config["channels"])
    contract = f"the backbone {network.config['backbone']['type']} must map x of {tuple(image.shape)} and t of (1,)"
    try:
        with use_eval_mode(network):
            shape = network.predict_derivative(image, image.new_ones(1)).shape
    except (AttributeError, RuntimeError, TypeError) as error:
        raise RCDMError(f"{contract} to a tensor, but: {summarize_error(error)}") from error
    if shape != image.shape:
        raise RCDMError(f"{contract} to the shape of x, not to {tuple(shape)}")


def reject_batch_normalization(network: nn.Module, accumulation: int) -> None:
    """Raises if `network` normalizes over the batch, which an `accumulation` above 1 would split."""
    layers = [name for name, module in network.named_modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]
    if layers and accumulation > 1:
        raise RCDMError(
            f"train:accumulation={accumulation} would change the statistics of the BatchNorm {layers[0]}: "
            "set it to 1, and save memory with train:activation_checkpointing or a smaller batch"
        )


def is_network_finite(network: nn.Module, denoise: Callable[[nn.Module, Tensor], Tensor], channels: int) -> bool:
    """Returns whether the state dict of `network` is finite, and `denoise` of it and an image of `channels` too."""
    tensors = denoise(network, _make_test_image(network, channels)), *network.state_dict().values()
    return all(tensor.isfinite().all() for tensor in tensors)
