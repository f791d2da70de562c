"""What a sensor records of its signal: noise, defects, quantization and clipping.

Frames are (b, c, h, w) and linear, with the black level at 0 and no white balance.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rcdm_model.degradations import ranges
from rcdm_model.degradations.rng import BatchRNG
from rcdm_model.degradations.sensor import sample_banding


@dataclass(frozen=True)
class Sensor:
    """The parameters of b captures. Each is (b, 1, 1, 1) unless it says otherwise."""

    shot_noise: Tensor  # the level of one electron
    read_noise: Tensor  # a standard deviation
    white_level: Tensor  # above 1 in a frame that was brightened
    white_balance: Tensor  # (b, 3, 1, 1), with green at 1
    black_error: Tensor  # (b, 3, 1, 1): the true black level less the stated one

    def add_black_error(self, irradiance: Tensor) -> Tensor:
        """Returns the noise-free (b, 3, h, w) signal for white-balanced `irradiance`, before clipping.

        The ground truth keeps the error. A network cannot tell it from faint light, and must not change the mean.
        """
        return irradiance / self.white_balance + self.black_error


def sample_sensor(batch_rng: BatchRNG) -> Sensor:
    """Returns random parameters for each image of `batch_rng`."""
    shot_noise = torch.where(
        batch_rng.bernoulli(ranges.RAW_LOW_NOISE_PROBABILITY),
        batch_rng.log_uniform(*ranges.RAW_LOW_SHOT_NOISE),
        batch_rng.log_uniform(*ranges.RAW_SHOT_NOISE),
    )
    max_read_noise = (2.5 * shot_noise).clamp(min=ranges.RAW_MAX_READ_NOISE)
    read_noise = (shot_noise * batch_rng.log_uniform(*ranges.RAW_READ_NOISE)).minimum(max_read_noise)
    is_brightened = batch_rng.bernoulli(ranges.RAW_UNDEREXPOSURE_PROBABILITY)
    white_level = torch.where(is_brightened, batch_rng.log_uniform(*ranges.RAW_WHITE_LEVEL), 1)
    red_gain, blue_gain = (batch_rng.log_uniform(*ranges.RAW_RED_BLUE_GAIN) for _ in range(2))
    black_error = batch_rng.log_uniform(*ranges.BLACK_ERROR) * (
        batch_rng.normal(1, 1, 1) + batch_rng.normal(3, 1, 1) / 3
    )
    return Sensor(
        shot_noise,
        read_noise,
        white_level,
        torch.cat([red_gain, torch.ones_like(red_gain), blue_gain], 1),
        torch.where(batch_rng.bernoulli(ranges.BLACK_ERROR_PROBABILITY), read_noise * black_error, 0),
    )


def _add_heavy_tails(noise: Tensor, batch_rng: BatchRNG) -> Tensor:
    return noise * (batch_rng.normal(*noise.shape[1:]) * batch_rng.uniform(*ranges.READ_TAIL)).exp()


def _filter_noise(distance: int, noise: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Correlates each sample of `noise` with the four that are `distance` pixels away."""
    neighbors = torch.stack([noise.roll(shift, dim) for shift in (-distance, distance) for dim in (2, 3)]).mean(0)
    return torch.lerp(noise, neighbors, batch_rng.uniform(*ranges.NOISE_FILTER_STRENGTH))


def add_defects(frames: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Makes a few samples of `frames` hot, stuck at infinity, weak or dead, in place."""
    counts = batch_rng.log_uniform(*ranges.DEFECT_COUNT).flatten().round().int().tolist()
    for frame, count, rng in zip(frames.numpy(), counts, batch_rng, strict=True):
        for index in map(tuple, rng.integers(frame.shape, size=(count, 3))):
            hot_level = np.exp(rng.uniform(*np.log(ranges.HOT_PIXEL_LEVEL)))
            outcomes = (frame[index] + hot_level, np.inf, frame[index] * rng.uniform(0, 0.5), 0)
            frame[index] = rng.choice(outcomes, p=(0.55, 0.1, 0.1, 0.25))
            if rng.random() < ranges.DEFECT_PAIR_PROBABILITY:
                offset = rng.choice(ranges.DEFECT_PAIR_OFFSETS)
                frame[(index[0], *((index[1:] + offset) % frame.shape[1:]))] = frame[index]
    return frames


def add_pdaf_stripes(frames: Tensor, batch_rng: BatchRNG) -> Tensor:
    """Changes the gain of regularly spaced samples of `frames`, as phase-detection pixels do in flare, in place."""
    errors = batch_rng.log_uniform(*ranges.PDAF_GAIN_ERROR).flatten().tolist()
    for frame, error, rng in zip(frames, errors, batch_rng, strict=True):
        row_period, column_period = 2 * rng.integers(*ranges.PDAF_ROW_PERIOD), rng.choice([1, 2, 2, 4, 8])
        stripes = frame[:, rng.integers(row_period) :: row_period, rng.integers(column_period) :: column_period]
        stripes *= 1 + error * rng.choice([1, 1, -1])
    return frames


def read_out(signal: Tensor, black_error: Tensor, sensor: Sensor, cfa_period: int, batch_rng: BatchRNG) -> Tensor:
    """Returns the frames that `sensor` records.

    Args:
        signal: (b, c, h, w), noise-free. It includes `black_error`, which broadcasts to it and has no shot noise.
        black_error: See `signal`.
        sensor: The parameters of each capture.
        cfa_period: The distance between the samples that in-camera filtering mixes.
        batch_rng: One generator for each frame.
    """
    mean_electrons = ((signal - black_error) / sensor.shot_noise).clamp(min=0)
    electrons = np.stack([rng.poisson(mean) for mean, rng in zip(mean_electrons.numpy(), batch_rng, strict=True)])
    read_noise = batch_rng.normal(*signal.shape[1:])
    read_noise = batch_rng.random_apply(ranges.READ_TAIL_PROBABILITY, _add_heavy_tails, read_noise)
    read_noise += sample_banding(signal.shape[2], signal.shape[3], batch_rng)
    noise = (torch.from_numpy(electrons) - mean_electrons) * sensor.shot_noise + read_noise * sensor.read_noise
    noise = batch_rng.random_apply(ranges.NOISE_FILTER_PROBABILITY, partial(_filter_noise, cfa_period), noise)

    frames = batch_rng.random_apply(ranges.PDAF_PROBABILITY, add_pdaf_stripes, signal.clone()).add_(noise)
    frames = batch_rng.random_apply(ranges.DEFECT_PROBABILITY, add_defects, frames)
    step = sensor.read_noise * batch_rng.log_uniform(*ranges.QUANTIZATION_STEP)
    min_level = torch.where(batch_rng.bernoulli(ranges.BLACK_CLIP_PROBABILITY), 0, -torch.inf)
    return frames.div_(step).round_().mul_(step).clamp_(min_level, sensor.white_level)
