import numpy as np
import pytest

from rcdm_core import mosaic
from rcdm_core.errors import RCDMError

PATTERNS = [
    mosaic.shift_pattern(known, *offset)
    for known in (mosaic.BAYER, mosaic.XTRANS)
    for offset in np.ndindex(known.shape)
]


def test_companding_is_odd_and_invertible():
    linear = np.linspace(-1, 40, 1001)
    np.testing.assert_allclose(mosaic.expand(mosaic.compand(linear)), linear, atol=1e-12)
    np.testing.assert_array_equal(mosaic.compand(-linear), -mosaic.compand(linear))


def test_interpolation_keeps_measured_samples_and_flat_colors_at_every_phase():
    noise = np.random.default_rng(0).normal(size=(17, 21)).astype(np.float32)
    flat = np.broadcast_to(np.float32([0.2, 0.5, 0.9])[:, None, None], (3, 17, 21))
    for pattern in PATTERNS:
        resampled = mosaic.sample_mosaic(mosaic.interpolate_mosaic(noise, pattern), mosaic.shift_pattern(pattern, 2, 2))
        np.testing.assert_allclose(resampled, noise[2:-2, 2:-2], atol=1e-6)
        result = mosaic.interpolate_mosaic(mosaic.sample_mosaic(flat, pattern), pattern)
        np.testing.assert_allclose(result, flat[:, 2:-2, 2:-2], atol=1e-6)


def test_the_offset_leads_to_a_phase_that_training_shows():
    trained = [mosaic.BAYER, *(mosaic.shift_pattern(mosaic.XTRANS, 2 * y, 2 * x) for y, x in np.ndindex(3, 3))]
    for pattern in PATTERNS:
        aligned = mosaic.shift_pattern(pattern, *mosaic.find_pattern_offset(pattern))
        assert any(np.array_equal(aligned, known) for known in trained)


def test_an_unknown_pattern_is_named():
    with pytest.raises(RCDMError, match="RRGG/RRGG/GGBB/GGBB is neither Bayer nor X-Trans"):
        mosaic.find_pattern_offset(mosaic.BAYER.repeat(2, 0).repeat(2, 1))
