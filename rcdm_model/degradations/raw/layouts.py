"""The ways in which a raw file samples color.

Each maps (b, 3, h + 4, w + 4) irradiance to (b, 2, 3, h, w) linear white-balanced pairs, input first.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rcdm_core import mosaic
from rcdm_core.mosaic import Pattern
from rcdm_model.degradations import demosaic, ranges
from rcdm_model.degradations.raw.readout import Sensor, read_out, sample_sensor
from rcdm_model.degradations.rng import BatchRNG
from rcdm_model.filters import apply_gaussian_blur, compute_luma

Layout = Callable[[Tensor, BatchRNG], Tensor]
_INNER = slice(mosaic.INTERPOLATION_MARGIN, -mosaic.INTERPOLATION_MARGIN)


def _add_green_imbalance(signal: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Gives green opposite gain errors in the even and the odd rows of (b, 3, h, w) `signal`, in place."""
    error = batch_rng.uniform(*ranges.GREEN_IMBALANCE)
    signal[:, 1:2, ::2] *= 1 + error
    signal[:, 1:2, 1::2] *= 1 - error
    return signal


def _record_mosaic(signal: Tensor, sensor: Sensor, pattern: Pattern, batch_rng: BatchRNG) -> Tensor:
    """Returns the (b, 1, h, w) white-balanced noisy mosaic of (b, 3, h, w) `signal`."""
    channel_indices = torch.from_numpy(mosaic.tile_pattern(pattern, *signal.shape[2:])).expand(len(signal), 1, -1, -1)

    def sample(rgb: Tensor) -> Tensor:
        return rgb.expand_as(signal).gather(1, channel_indices)

    signal = batch_rng.random_apply(ranges.GREEN_IMBALANCE_PROBABILITY, _add_green_imbalance, signal.clone())
    frames = read_out(sample(signal), sample(sensor.black_error), sensor, 2, batch_rng)
    return frames * sample(sensor.white_balance)


def _compute_ground_truth(signal: Tensor, sensor: Sensor) -> Tensor:
    """Clips and white-balances (b, 3, h, w) `signal`."""
    return signal.minimum(sensor.white_level) * sensor.white_balance


def _capture_mosaic(pattern: Pattern, irradiance: Tensor, batch_rng: BatchRNG) -> Tensor:
    sensor = sample_sensor(batch_rng)
    signal = sensor.add_black_error(irradiance)
    noisy = mosaic.interpolate_mosaic(_record_mosaic(signal, sensor, pattern, batch_rng)[:, 0].numpy(), pattern)
    return torch.stack([torch.from_numpy(noisy), _compute_ground_truth(signal[..., _INNER, _INNER], sensor)], 1)


def _capture_xtrans(irradiance: Tensor, batch_rng: BatchRNG) -> Tensor:
    """At any even phase, since a tile can start at any of them."""

    def capture(top: int, left: int, selected_rng: BatchRNG, indices: list[int]) -> Tensor:
        return _capture_mosaic(mosaic.shift_pattern(mosaic.XTRANS, top, left), irradiance[indices], selected_rng)

    return batch_rng.random_choice([(1, partial(capture, 2 * y, 2 * x)) for y, x in np.ndindex(3, 3)])


def _smooth_chroma_noise(pairs: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Blurs the chroma of the noise in (b, 2, 3, h, w) `pairs`, as sRAW's subsampling and some converters do."""
    noisy, clean = pairs.unbind(1)
    luma_noise = compute_luma(noisy - clean)
    chroma_noise = apply_gaussian_blur(noisy - clean - luma_noise, batch_rng.uniform(*ranges.RAW_CHROMA_NOISE_SIGMA))
    return torch.stack([clean + luma_noise + chroma_noise, clean], 1)


def _capture_demosaiced(irradiance: Tensor, batch_rng: BatchRNG) -> Tensor:
    """A linear DNG from a converter or a phone. Its ground truth has gone through the same demosaicing."""
    sensor = sample_sensor(batch_rng)
    signal = sensor.add_black_error(irradiance)
    clean = mosaic.sample_mosaic(_compute_ground_truth(signal, sensor).numpy(), mosaic.BAYER)
    mosaics = torch.stack(
        [_record_mosaic(signal, sensor, mosaic.BAYER, batch_rng), torch.from_numpy(clean)[:, None]], 1
    )
    pairs = demosaic.demosaic_pairs(mosaics, ranges.RAW_DEMOSAIC_WEIGHTS, batch_rng)
    pairs = batch_rng.random_apply(ranges.RAW_CHROMA_SMOOTHING_PROBABILITY, _smooth_chroma_noise, pairs)
    phases = [rng.integers(1, 3, 2) for rng in batch_rng]  # the file does not say where the mosaic started
    crops = [pair[..., top : top - 4, left : left - 4] for pair, (top, left) in zip(pairs, phases, strict=True)]
    return torch.stack(crops)


def _record_planes(irradiance: Tensor, sensor: Sensor, batch_rng: BatchRNG) -> Tensor:
    """Measures every channel of (b, c, h + 4, w + 4) `irradiance` at every pixel. Returns (b, 2, c, h, w)."""
    signal = sensor.add_black_error(irradiance[..., _INNER, _INNER])
    noisy = read_out(signal, sensor.black_error, sensor, 1, batch_rng) * sensor.white_balance
    return torch.stack([noisy, _compute_ground_truth(signal, sensor)], 1)


def _capture_full_color(irradiance: Tensor, batch_rng: BatchRNG) -> Tensor:
    """sRAW, or a pixel-shift composite."""
    pairs = _record_planes(irradiance, sample_sensor(batch_rng), batch_rng)
    return batch_rng.random_apply(ranges.RAW_CHROMA_SMOOTHING_PROBABILITY, _smooth_chroma_noise, pairs)


def _capture_monochrome(irradiance: Tensor, batch_rng: BatchRNG) -> Tensor:
    """One channel, which the network sees three times."""
    sensor = sample_sensor(batch_rng)
    sensor = replace(sensor, white_balance=sensor.white_balance[:, 1:2], black_error=sensor.black_error[:, 1:2])
    return _record_planes(irradiance[:, 1:2], sensor, batch_rng).expand(-1, -1, 3, -1, -1)


LAYOUTS: dict[str, Layout] = {
    "bayer": partial(_capture_mosaic, mosaic.BAYER),
    "xtrans": _capture_xtrans,
    "demosaiced": _capture_demosaiced,
    "full_color": _capture_full_color,
    "monochrome": _capture_monochrome,
}
