"""Damaged JPEGs are refused, harmless deviations are read, and unsupported features are named."""

import io
import subprocess

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from rcdm_core.errors import RCDMError
from rcdm_io import create_target, read_image, read_pixels, write_image
from rcdm_io.errors import DamagedFileError, UnsupportedFeatureError
from tests.support.cameras import encode_with_pillow
from tests.support.images import make_noisy_pair
from tests.support.shared_data import get_shared_case

NOISY = make_noisy_pair(128, 128)[0]
EOI = b"\xff\xd9"
CODINGS = {"baseline": {}, "progressive": {"progressive": True}, "restarts": {"restart_marker_rows": 1}}
DEVIATIONS = {
    "none": lambda content: content,
    "no EOI": lambda content: content[:-2],
    "zeros instead of EOI": lambda content: content[:-2] + bytes(500),
    "zeros before EOI": lambda content: content[:-2] + bytes(500) + EOI,
    "a flushed buffer": lambda content: content[:-2] + b"\x12\x34\x56\x78" + EOI,
    "zeros before a restart": lambda content: content.replace(b"\xff\xd1", bytes(40) + b"\xff\xd1"),
    "bytes between segments": lambda content: content.replace(b"\xff\xdb", b"junk\xff\xdb", 1),
    "JFIF 2": lambda content: content.replace(b"JFIF\0\1", b"JFIF\0\2"),
}
DAMAGES = {
    "zeroed middle": lambda content: content[:3000] + bytes(1000) + content[4000:],
    "zeroed end": lambda content: content[:-1002] + bytes(1000) + EOI,
    "missing middle": lambda content: content[:3000] + content[3500:],
    "missing end": lambda content: content[:-500] + EOI,
}


@pytest.mark.parametrize("deviation", DEVIATIONS)
@pytest.mark.parametrize("coding", CODINGS)
def test_a_harmless_deviation_changes_nothing_and_hides_no_damage(coding, deviation):
    content = encode_with_pillow(NOISY, quality=95, **CODINGS[coding])
    assert np.array_equal(read_pixels(DEVIATIONS[deviation](content)), Image.open(io.BytesIO(content)))
    for damage in DAMAGES.values():
        with pytest.raises(DamagedFileError):
            read_pixels(DEVIATIONS[deviation](damage(content)))


def test_a_progressive_file_that_ends_between_scans_is_truncated():
    content = encode_with_pillow(NOISY, progressive=True)
    with pytest.raises(DamagedFileError, match="before its last scan"):
        read_pixels(content[: content.rindex(b"\xff\xc4")])


def test_restart_intervals_below_the_frame_are_ignored():
    content = encode_with_pillow(NOISY, subsampling=0, restart_marker_rows=1)
    shortened = content.replace(b"\x08\0\x80\0\x80", b"\x08\0\x40\0\x80", 1)
    assert np.array_equal(read_pixels(shortened), read_pixels(content)[:64])


def test_a_file_without_eoi_is_not_copied_into_its_result():
    source, file = read_image(encode_with_pillow(NOISY)[:-2]), io.BytesIO()
    write_image(file, source.image, create_target(source, source.format))
    assert file.getvalue().endswith(EOI) and not source.metadata.format_specific


@pytest.mark.parametrize("flags", ["-arithmetic", "-sample 3x1", "-sample 2x2,2x1,1x1", "-sample 1x4", "-rgb"])
def test_rare_codings_match_libjpeg(flags):
    ppm = encode_with_pillow(NOISY, "PPM")
    content = subprocess.check_output(["cjpeg", *flags.split()], input=ppm)
    assert np.array_equal(read_pixels(content), read_pixels(subprocess.check_output(["djpeg"], input=content)))


@pytest.mark.parametrize(("bit_depth", "lossless"), [(12, False), (16, True)])
def test_a_higher_precision_is_refused_by_name(bit_depth, lossless):
    content = imagecodecs.jpeg8_encode(NOISY.astype("uint16"), bitspersample=bit_depth, lossless=lossless)
    with pytest.raises(UnsupportedFeatureError, match=f"{bit_depth}-bit JPEG"):
        read_pixels(bytes(content))


def test_shared_files_are_read_or_refused():
    assert read_pixels(get_shared_case("files/no_end_marker.jpg")).shape == (256, 384, 3)
    for name in ("zeroed_4k.jpg", "damaged_tile.tif"):
        with pytest.raises(RCDMError, match="damaged"):
            read_pixels(get_shared_case(f"files/{name}"))
