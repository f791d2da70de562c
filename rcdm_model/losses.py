"""Losses for `train:pixel_opt` and `train:perceptual_opt`, in addition to BasicSR's."""

import torch
import torch.nn.functional as F
from basicsr.utils.registry import LOSS_REGISTRY
from torch import Tensor, nn

from rcdm_core.mosaic import compand, expand
from rcdm_model.filters import apply_differentiable_blur, compute_luma

_TYPICAL_CAMERA_TO_SRGB = ((1.7, -0.6, -0.1), (-0.2, 1.5, -0.3), (0.0, -0.5, 1.5))
_MEAN_BLOCK_SIZE = 16
_LIMITED_RANGE = 219 / 255  # of luma in BT.601


@LOSS_REGISTRY.register()
class LogMSELoss(nn.Module):
    """The mean over images of log MSE, which maximizes mean PSNR and weights all noise levels equally.

    An image's weight in the gradient stops increasing once its MSE is below `floor`.
    """

    def __init__(self, loss_weight: float = 1.0, floor: float = 5e-5) -> None:
        super().__init__()
        self.loss_weight, self.floor = loss_weight, floor

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Returns the scalar loss of (b, c, h, w) `prediction` and `target`."""
        return self.loss_weight * (self.compute_mse(prediction, target) / self.floor).log1p().mean()

    def compute_mse(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Returns the (b,) mean squared errors of (b, c, h, w) images."""
        return (prediction - target).square().mean((1, 2, 3))


@LOSS_REGISTRY.register()
class RawLoss(LogMSELoss):
    """`LogMSELoss` of companded camera RGB, as an editor will develop it.

    Half of the error is measured after a color matrix, which amplifies chroma. The error of block means in linear RGB
    is added with `mean_weight`, because an estimate under a square root is otherwise biased in deep shadows.
    """

    def __init__(self, loss_weight: float = 1.0, floor: float = 1e-5, mean_weight: float = 3.0) -> None:
        super().__init__(loss_weight, floor)
        self.mean_weight = mean_weight
        self.matrix: Tensor
        self.register_buffer("matrix", torch.tensor(_TYPICAL_CAMERA_TO_SRGB)[:, :, None, None], persistent=False)

    def compute_mse(self, prediction: Tensor, target: Tensor) -> Tensor:
        error = prediction - target
        developed_error = (self.matrix * error[:, None]).sum(2)
        predicted_means, target_means = (
            compand(F.avg_pool2d(expand(image), _MEAN_BLOCK_SIZE, ceil_mode=True)) for image in (prediction, target)
        )
        pixel_mse = (error.square() + developed_error.square()).mean((1, 2, 3)) / 2
        return pixel_mse + self.mean_weight * super().compute_mse(predicted_means, target_means)


@LOSS_REGISTRY.register()
class TextureLoss(nn.Module):
    """Compares the local high-frequency energy of luma, and ignores its phase."""

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Returns the scalar loss of square (b, 3, n, n) `prediction` and `target`."""
        with torch.autocast(target.device.type, enabled=False):
            luma = 255 * torch.cat([compute_luma(prediction), compute_luma(target)], 1)
            energy = apply_differentiable_blur((luma - apply_differentiable_blur(luma, 1.5)) ** 2, 3)
            actual, expected = (energy + 0.25).log().unbind(1)
            return self.loss_weight * (actual - expected).square().mean()


@LOSS_REGISTRY.register()
class PSNRLoss(nn.Module):
    """The negative mean PSNR in dB, with the option names of NAFNet's recipes. `toY` scores BT.601 luma."""

    def __init__(self, loss_weight: float = 1.0, reduction: str = "mean", toY: bool = False) -> None:
        super().__init__()
        if reduction != "mean":
            raise ValueError(f"PSNRLoss supports only reduction=mean, not {reduction!r}")
        self.loss_weight, self.uses_luma = loss_weight, toY

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Returns the scalar loss of (b, c, h, w) `prediction` and `target`."""
        error = _LIMITED_RANGE * compute_luma(prediction - target) if self.uses_luma else prediction - target
        return self.loss_weight * 10 * (error.square().mean((1, 2, 3)) + 1e-8).log10().mean()
