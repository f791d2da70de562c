"""A simulated raw sensor, which makes pairs for the raw network from clean photos."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from rcdm_core.mosaic import INTERPOLATION_MARGIN, compand
from rcdm_model.degradations import ranges
from rcdm_model.degradations.raw.irradiance import sample_irradiance
from rcdm_model.degradations.raw.layouts import LAYOUTS, Layout
from rcdm_model.degradations.rng import BatchRNG
from rcdm_model.degradations.scenes import Photo


def synthesize_raw_pairs(photos: Sequence[Photo], crop_size: int, batch_rng: BatchRNG) -> tuple[Tensor, Tensor]:
    """Simulates one raw capture of each of b `photos`.

    Returns:
        x₁ and x₀, both (b, 3, crop_size, crop_size): white-balanced camera RGB under `compand`, unclamped.
    """
    irradiance = sample_irradiance(photos, crop_size + crop_size % 2 + 2 * INTERPOLATION_MARGIN, batch_rng)

    def capture(layout: Layout, selected_rng: BatchRNG, indices: list[int]) -> Tensor:
        return layout(irradiance[indices], selected_rng)

    branches = [(weight, partial(capture, LAYOUTS[name])) for name, weight in ranges.RAW_LAYOUT_WEIGHTS.items()]
    noisy, clean = compand(batch_rng.random_choice(branches))[..., :crop_size, :crop_size].unbind(1)
    return noisy, clean
