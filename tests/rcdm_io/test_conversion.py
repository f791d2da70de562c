"""`read_image`, `write_image` and the losses between them."""

import io
from pathlib import Path

import numpy as np
import pytest

from rcdm_io import EncodeOptions, Image, create_target, find_conversion_losses, formats, read_image, write_image
from rcdm_io.marker import SIGNATURE
from tests.support.cameras import encode_with_pillow, make_motion_photo
from tests.support.checkers import assert_valid
from tests.support.images import make_noisy_pair

NOISY = make_noisy_pair()[0]


def encode_file(format, dtype=np.uint8):
    file = io.BytesIO()
    write_image(file, Image.from_pixels(make_noisy_pair(dtype=dtype)[0]), format)
    return file.getvalue()


@pytest.mark.parametrize(
    "format", [row for row in formats.FORMATS if row.writable and not row.is_raw], ids=lambda row: row.name
)
@pytest.mark.parametrize("marker", [b"", b"opaque"])
def test_each_writable_format_round_trips(format, marker):
    path = Path("a").with_suffix(format.suffixes[0])
    write_image(path, Image.from_pixels(NOISY), format, marker)
    assert_valid(path)
    assert (SIGNATURE + marker in path.read_bytes()) == bool(marker)
    actual = read_image(path)
    assert actual.format is format and not actual.metadata.format_specific
    assert np.array_equal(actual.image.pixels, NOISY) == format.writes_lossless == actual.container.is_lossless


@pytest.mark.parametrize(
    ("source_format", "source_dtype", "target_format", "target_dtype", "expected"),
    [
        (formats.PNG, "uint16", formats.TIFF, "uint16", []),
        (formats.JPEG, "uint8", formats.TIFF, "uint16", []),
        (formats.JPEG, "uint8", formats.WEBP, "uint8", []),
        (formats.PNG, "uint8", formats.JPEG, "uint8", ["its lossless coding"]),
        (formats.PNG, "uint16", formats.PNG, "uint8", ["its 16-bit depth (written as 8-bit)"]),
        (formats.AVIF, "uint16", formats.JPEG, "uint8", ["its 12-bit depth (written as 8-bit)"]),
        (formats.TIFF, "float16", formats.PNG, "uint16", ["its 16-bit float depth (written as 16-bit)"]),
        (
            formats.PNG,
            "uint16",
            formats.AVIF,
            "uint16",
            ["its 16-bit depth (written as 12-bit)", "its lossless coding"],
        ),
    ],
)
def test_lost_depth_and_lossless_coding_are_named(source_format, source_dtype, target_format, target_dtype, expected):
    source = read_image(encode_file(source_format, np.dtype(source_dtype)))
    assert find_conversion_losses(source, create_target(source, target_format), target_dtype) == expected


@pytest.mark.parametrize(("quality", "expected"), [(None, []), (90, ["its lossless coding"])])
def test_a_quality_makes_a_lossless_webp_lossy(quality, expected):
    source = read_image(encode_with_pillow(NOISY, "WEBP", lossless=True))
    target = create_target(source, formats.WEBP, options=EncodeOptions(quality))
    assert find_conversion_losses(source, target) == expected


@pytest.mark.parametrize(("format", "expected"), [(formats.JPEG, []), (formats.PNG, ["its video"])])
def test_format_specific_metadata_is_lost_only_in_another_format(format, expected):
    source = read_image(make_motion_photo(NOISY))
    assert find_conversion_losses(source, create_target(source, format)) == expected
