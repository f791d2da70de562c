"""Unprocesses sRGB to sensor data, adds noise, and runs an image signal processor (ISP) forwards again."""

import torch
from torch import Tensor

from rcdm_core.pixels import linear_to_srgb, srgb_to_linear
from rcdm_model.degradations import ranges
from rcdm_model.degradations.demosaic import demosaic_pairs
from rcdm_model.degradations.rng import BatchRNG
from rcdm_model.degradations.sensor import add_sensor_noise, sample_bayer
from rcdm_model.filters import raise_to_power

# The fraction of each camera channel (columns) that an sRGB channel (rows) subtracts.
_MIN_CROSSTALK = torch.tensor([[0.0, 0.35, -0.4], [0.02, 0.0, -0.1], [-0.25, 0.3, 0.0]])
_MAX_CROSSTALK = torch.tensor([[0.0, 0.85, 0.08], [0.22, 0.0, 0.42], [0.0, 0.75, 0.0]])


def sample_color_matrix(batch_rng: BatchRNG, crosstalk_range: tuple[float, float] = (0, 1)) -> Tensor:
    """Returns (b, 3, 3) matrices from camera RGB to linear sRGB. Each row sums to 1, which preserves white.

    In `crosstalk_range`, 0 stands for `_MIN_CROSSTALK` and 1 for `_MAX_CROSSTALK`.
    """
    crosstalk = torch.lerp(_MIN_CROSSTALK, _MAX_CROSSTALK, batch_rng.uniform(*crosstalk_range, 9).view(-1, 3, 3))
    return torch.diag_embed(1 + crosstalk.sum(2)) - crosstalk


def to_camera_rgb(scenes: Tensor, matrix: Tensor) -> Tensor:
    """Converts (b, 3, h, w) sRGB to white-balanced linear camera RGB. `matrix`, (b, 3, 3), converts the other way."""
    linear = torch.from_numpy(srgb_to_linear(scenes.numpy(), raise_to_power))
    return (matrix.inverse() @ linear.flatten(2)).view_as(scenes).clamp_(min=0)


def apply_s_curve(images: Tensor) -> Tensor:
    """Returns the smoothstep tone curve of `images` in [0, 1], of any shape."""
    return (3 - 2 * images).mul_(images).mul_(images)


def simulate_isp(scenes: Tensor, shot_noise: Tensor, contrast: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Captures each scene with and without noise.

    Args:
        scenes: (b, 3, h, w) sRGB, with even h and w.
        shot_noise: (b, 1, 1, 1): the linear level of one electron.
        contrast: (b, 1, 1, 1): the weight of an S-curve in the tone curve.
        batch_rng: One generator for each scene.

    Returns:
        (b, 2, 3, h, w) sRGB pairs, input first.
    """
    matrix = sample_color_matrix(batch_rng)
    red_gain, blue_gain = batch_rng.log_uniform(*ranges.RED_GAIN), batch_rng.log_uniform(*ranges.BLUE_GAIN)
    white_balance = sample_bayer(torch.cat([red_gain, torch.ones_like(red_gain), blue_gain], 1).expand_as(scenes))
    signal = sample_bayer(to_camera_rgb(scenes, matrix)) / white_balance
    mosaics = (add_sensor_noise(signal, shot_noise, batch_rng) * white_balance[:, None]).clamp(max=1)
    camera_rgb = demosaic_pairs(mosaics, ranges.DEMOSAIC_WEIGHTS, batch_rng)
    linear = (matrix[:, None] @ camera_rgb.flatten(3)).view_as(camera_rgb).clamp_(0, 1)
    srgb = torch.from_numpy(linear_to_srgb(linear.numpy(), raise_to_power))
    for pair, weight in zip(srgb, contrast.flatten().tolist(), strict=True):
        if weight:
            pair.lerp_(apply_s_curve(pair), weight)
    return srgb
