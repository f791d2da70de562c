"""PSNR, SSIM and LPIPS as denoising papers compute them: clamped, unrounded, and by default on the whole image.

The registered functions have BasicSR's signature. `img` and `img2` are (h, w, BGR) arrays on a scale of 0 to 255,
`crop_border` excludes that many pixels on each edge, and `test_y_channel` scores luma only. BasicSR also passes the
option `better`, which they ignore.
"""

import functools
import warnings

import cv2
import numpy as np
import torch
from basicsr.metrics.metric_util import to_y_channel
from basicsr.utils.registry import METRIC_REGISTRY
from numpy.typing import NDArray
from safetensors.torch import load_file
from scipy.ndimage import gaussian_filter1d
from torch import Tensor, nn

from rcdm_core.errors import RCDMError, import_extra, summarize_error

MAX_PSNR = 100  # keeps a mean finite when one result is exact
_MAX_CLAMPED_FRACTION = 0.25
_SSIM_SIGMA, _SSIM_RADIUS = 1.5, 5
_SSIM_C1, _SSIM_C2 = 1e-4, 9e-4


def to_metric_input(image: Tensor) -> NDArray[np.float32]:
    """Converts a (c, h, w) RGB `image` in [0, 1] to (h, w, BGR) on a scale of 0 to 255."""
    return (image.detach().float().cpu().flip(0).permute(1, 2, 0) * 255).contiguous().numpy()


def validate_ground_truth(image: Tensor, location: str) -> None:
    """Raises if clamping to [0, 1] would make much of the (c, h, w) `image` constant. `location` names it."""
    if ((image - 0.5).abs() > 0.75).float().mean() > _MAX_CLAMPED_FRACTION:
        raise RCDMError(
            f"the ground truth of {location} spans {image.min():.4g} to {image.max():.4g} on the metrics' scale of 0 "
            "to 1, so it cannot be scored: store every dataset in the same units, and use RCDMModel or SupervisedModel"
        )


def _extract_scored_region(image: NDArray, crop_border: int, test_y_channel: bool = False) -> NDArray[np.float64]:
    """Returns (h, w, c) in [0, 1]."""
    image = np.atleast_3d(image).clip(0, 255)
    height, width, channels = image.shape
    if not 0 <= 2 * crop_border < min(height, width):
        raise RCDMError(f"crop_border={crop_border} does not fit an image of {width}×{height}")
    if test_y_channel and channels not in (1, 3):
        raise RCDMError(f"test_y_channel needs grayscale or RGB, not {channels} channels")
    image = image[crop_border : height - crop_border, crop_border : width - crop_border]
    return (to_y_channel(image) if test_y_channel else image).astype(np.float64) / 255


@METRIC_REGISTRY.register()
def rcdm_psnr(
    img: NDArray, img2: NDArray, crop_border: int = 0, test_y_channel: bool = False, better: str = "higher"
) -> float:
    """Returns the PSNR in dB, at most `MAX_PSNR`."""
    x, y = (_extract_scored_region(image, crop_border, test_y_channel) for image in (img, img2))
    return float(-10 * np.log10(np.maximum(np.square(x - y).mean(), 10 ** (-MAX_PSNR / 10))))


@METRIC_REGISTRY.register()
def rcdm_ssim(
    img: NDArray, img2: NDArray, crop_border: int = 0, test_y_channel: bool = False, better: str = "higher"
) -> float:
    """Returns MATLAB's SSIM, whose 11×11×11 Gaussian window spans the channels as well as the pixels."""
    x, y = (_extract_scored_region(image, crop_border, test_y_channel) for image in (img, img2))
    channel_filter = gaussian_filter1d(np.eye(x.shape[2]), _SSIM_SIGMA, axis=0, mode="nearest", radius=_SSIM_RADIUS)

    def compute_local_mean(volume: NDArray) -> NDArray:
        planes = cv2.GaussianBlur(volume, (2 * _SSIM_RADIUS + 1,) * 2, _SSIM_SIGMA, borderType=cv2.BORDER_REPLICATE)
        return cv2.transform(planes, channel_filter)

    mean_x, mean_y = compute_local_mean(x), compute_local_mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = compute_local_mean(x * y) - product, compute_local_mean(x * x + y * y) - squares
    numerator = (2 * product + _SSIM_C1) * (2 * covariance + _SSIM_C2)
    return float((numerator / ((squares + _SSIM_C1) * (variances + _SSIM_C2))).mean())


@functools.cache
def load_lpips_network() -> nn.Module:
    """Returns LPIPS on torchvision's VGG-16, whose weights come from timm's copy on Hugging Face."""
    lpips, hub = import_extra("lpips", "compare"), import_extra("huggingface_hub", "compare")
    try:
        vgg_weights = load_file(hub.hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    except OSError as error:
        raise RCDMError(f"LPIPS could not download timm/vgg16.tv_in1k: {summarize_error(error)}") from error
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # lpips uses torchvision's deprecated `pretrained` argument
        network = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    network.net.load_state_dict(
        {key: vgg_weights["features." + key.partition(".")[2]] for key in network.net.state_dict()}
    )
    result: nn.Module = network.to("cuda" if torch.cuda.is_available() else "cpu")
    return result


@METRIC_REGISTRY.register()
@torch.inference_mode()
def rcdm_lpips(img: NDArray, img2: NDArray, crop_border: int = 0, better: str = "lower") -> float:
    """Returns the LPIPS distance. Lower is better."""
    pair = torch.from_numpy(np.stack([_extract_scored_region(image, crop_border) for image in (img, img2)]))
    if pair.shape[3] not in (1, 3):
        raise RCDMError(f"LPIPS scores grayscale or RGB, not {pair.shape[3]} channels")
    network, pair = load_lpips_network(), pair.flip(3).permute(0, 3, 1, 2)
    return float(network(*pair.to(next(network.parameters())).split(1), normalize=True))
