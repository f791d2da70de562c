"""The mapping between an image's values and the network's range."""

import numpy as np
import pytest
import torch

from rcdm_core.errors import RCDMError
from rcdm_core.range_mapping import IDENTITY, UNIT_RANGE, RangeMapping, measure_mapping, validate_value_range
from rcdm_core.samples import sample_pixels
from tests.support.images import make_noisy_pair

PHOTO = make_noisy_pair(96, 128, dtype=np.float32)[0].transpose(2, 0, 1)


def measure(image, *arguments):
    return measure_mapping(sample_pixels(image), *arguments)


@pytest.mark.parametrize("transfer", ["srgb", "linear", "unknown"])
@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1e-12, 0), (0.01, 0.3), (4095, 100), (50, -25), (3, -9)])
def test_any_range_maps_into_the_unit_range_and_back(transfer, gain, offset):
    image = PHOTO * gain + offset
    mapping = measure(image, transfer)
    mapped = mapping.apply(image)
    low, high = np.quantile(mapped, [0.005, 0.995])
    assert 0 <= low < low + 0.25 < high < 1.05 and mapped.dtype == np.float32
    assert np.abs(mapping.invert(mapped) - image).max() < 1e-4 * gain
    np.testing.assert_allclose(mapping.apply(torch.from_numpy(image)), mapped, atol=1e-4)


def test_ordinary_photos_and_constants_get_the_identity():
    dark = (PHOTO * 20).astype(np.uint8)
    for image in (PHOTO, dark, dark / np.float32(255), dark.astype(np.uint16) * 257, np.full_like(PHOTO, 0.123)):
        assert measure(image) == IDENTITY


def test_hot_pixels_do_not_set_the_range():
    image = PHOTO / 100
    expected = measure(image).apply(image).std()
    with_defects = image.copy()
    with_defects[:, 3::19, 5::23] = 1
    assert measure(with_defects).apply(image).std() == pytest.approx(expected, rel=0.15)


def test_a_small_bright_object_stays_inside_the_range():
    image = PHOTO / 1000
    image[:, 40:48, 40:48] = 0.9
    mapped = measure(image).apply(image)
    assert mapped.max() < 1 and mapped[:, :32].std() > 5 * image[:, :32].std()


def test_a_recorded_range_is_used_only_for_data_that_fits_it():
    assert measure(PHOTO * 900, "unknown", (0, 4095)) == RangeMapping((0, 4095))
    assert measure(PHOTO / 50, "unknown", UNIT_RANGE) == IDENTITY
    for image in (PHOTO / 16, PHOTO * 65535):
        assert measure(image, "srgb", (0, 4095)) == measure(image) != IDENTITY


@pytest.mark.parametrize("value_range", [[1, 1], [2, 1], [0], [0, float("inf")], ["0", "1"], 3])
def test_an_invalid_value_range_is_named(value_range):
    with pytest.raises(RCDMError, match="value_range must be two increasing numbers"):
        validate_value_range(value_range)


def test_unclipped_gaussian_noise_is_not_another_range():
    clean = np.zeros((3, 96, 128), np.float32)
    clean[..., 64:] = 1
    assert measure(clean + np.random.default_rng(0).normal(0, 50 / 255, clean.shape).astype(np.float32)) == IDENTITY
