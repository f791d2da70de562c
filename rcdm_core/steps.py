"""The limit on the number of sampler steps, which every engine enforces."""

from rcdm_core.errors import RCDMError

MAX_STEPS = 64


def validate_steps(steps: int) -> int:
    """Returns `steps`, or raises `RCDMError` unless it is an integer from 1 to `MAX_STEPS`."""
    if not isinstance(steps, int) or not 1 <= steps <= MAX_STEPS:
        raise RCDMError(f"steps must be an integer from 1 to {MAX_STEPS}, not {steps!r}")
    return steps
