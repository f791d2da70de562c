"""The independent random number streams of a training iteration."""

from enum import IntEnum


class RandomStream(IntEnum):
    """Part of a generator's seed. Changing a value changes every run that uses it."""

    BATCH = 0  # t, dropout, progressive crops and mixup
    UNROLL_STEPS = 1
    CONTROL_COUNTS = 2
    CROP_TRIM = 3
    DIFFUSION_NOISE = 4  # plus a timestep, so it must stay the last
