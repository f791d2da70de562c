"""The range, the color space and the lossless coding of AVIF and HEIC, and their unsupported features."""

import struct

import imagecodecs
import numpy as np
import pytest

from rcdm_io import formats, read_image, read_pixels
from rcdm_io.color.cicp import ColorDescription
from rcdm_io.errors import DamagedFileError, UnsupportedFeatureError
from rcdm_io.formats.heif.boxes import pack_box
from rcdm_io.formats.heif.items import HeifFile, Item, Property
from tests.support.cameras import encode_heic, encode_with_pillow
from tests.support.checkers import decode_with_libavif
from tests.support.conversion import convert_file
from tests.support.images import make_noisy_pair
from tests.support.shared_data import get_shared_case

NOISY = make_noisy_pair(64, 64)[0]
RAMP = np.tile(np.arange(256, dtype=np.uint8), (64, 1))


def replace_color(content, color):
    """Returns `content` with another `nclx` property, or with none."""
    heif = HeifFile.parse(content)
    heif.primary.properties = [entry for entry in heif.primary.properties if entry.box_type != b"colr"]
    if color:
        heif.primary.set_color(color)
    return heif.serialize()


@pytest.mark.parametrize("has_nclx", [True, False])
@pytest.mark.parametrize("subsampling", ["4:0:0", "4:2:0", "4:4:4"])
def test_limited_range_avif_is_expanded(subsampling, has_nclx):
    content = encode_with_pillow(np.dstack([RAMP] * 3), "AVIF", range="limited", subsampling=subsampling, quality=100)
    content = content if has_nclx else replace_color(content, None)
    assert np.abs(read_pixels(content) - decode_with_libavif(content).astype(int)).max() <= 1
    assert np.abs(decode_with_libavif(convert_file(content, formats.AVIF)[0])[..., 0] - RAMP.astype(int)).mean() < 1


@pytest.mark.parametrize("bit_depth", [8, 10])
def test_limited_range_gray_heic_is_expanded(bit_depth):
    levels = np.full((64, 64), 16, np.uint8)
    levels[32:] = 235
    content = encode_heic(levels if bit_depth == 8 else levels.astype("uint16") << 8, quality=-1)
    pixels = read_pixels(replace_color(content, ColorDescription(1, 13, 6, is_full_range=False)))
    assert np.unique(pixels).tolist() == [0, np.iinfo(pixels.dtype).max]


def test_the_containers_range_overrides_the_bitstreams():
    limited = encode_with_pillow(NOISY, "AVIF", range="limited", subsampling="4:4:4")
    content = replace_color(limited, ColorDescription(is_full_range=True))
    assert np.abs(read_pixels(content) - decode_with_libavif(content).astype(int)).max() <= 1


@pytest.mark.parametrize("cicp", [(9, 16), (9, 18), (12, 13)])
@pytest.mark.parametrize("codec", ["AV1", "HEVC"])
def test_a_color_space_that_only_the_bitstream_states_is_kept(codec, cicp):
    if codec == "AV1":
        content = bytes(imagecodecs.avif_encode(NOISY, 90, primaries=cicp[0], transfer=cicp[1], matrix=9, speed=10))
    else:
        content = encode_heic(NOISY, color_primaries=cicp[0], transfer_characteristics=cicp[1], matrix_coefficients=9)
    stripped = replace_color(content, None)
    assert np.array_equal(read_pixels(stripped), read_pixels(content))
    assert HeifFile.parse(convert_file(stripped, formats.AVIF)[0]).primary.color.cicp == cicp


@pytest.mark.parametrize("channel_count", [1, 3, 4])
@pytest.mark.parametrize("bit_depth", [8, 10, 12])
def test_lossless_avif_stays_lossless(bit_depth, channel_count):
    pixels = np.random.default_rng(0).integers(2**bit_depth, size=(16, 16, channel_count))
    pixels = pixels.astype("u1" if bit_depth == 8 else "u2")
    content = bytes(imagecodecs.avif_encode(pixels.squeeze(), 100, bitspersample=bit_depth, speed=10))
    result, losses = convert_file(content, formats.AVIF)
    assert not losses and np.array_equal(decode_with_libavif(result), pixels)
    assert convert_file(content, formats.AVIF, quality=90)[1] == ["its lossless coding"]


@pytest.mark.parametrize("quality", [98, 100])
@pytest.mark.parametrize("options", [{}, {"tile_cols": 1, "tile_rows": 1}])
def test_the_quantizer_decides_whether_av1_is_lossless(options, quality):
    content = encode_with_pillow(np.tile(NOISY, (3, 3, 1)), "AVIF", quality=quality, speed=10, **options)
    assert read_image(content).container.is_lossless == (quality == 100)


def test_lossless_coding_carries_over_between_webp_and_avif():
    avif, avif_losses = convert_file(encode_with_pillow(NOISY, "WEBP", lossless=True), formats.AVIF)
    webp, webp_losses = convert_file(avif, formats.WEBP)
    assert avif_losses == webp_losses == [] and np.array_equal(imagecodecs.webp_decode(webp), NOISY)


@pytest.mark.parametrize("format", [formats.HEIC, formats.AVIF], ids=lambda row: row.name)
def test_a_stereo_pair_is_read_with_its_group_properties(format):
    content = encode_heic(NOISY) if format is formats.HEIC else encode_with_pillow(NOISY, "AVIF")
    heif, group = HeifFile.parse(content), Item(b"", properties=[Property(b"udes", bytes(4) + b"en\0pair\0\0\0")])
    second_id = heif.add_item(HeifFile.parse(content).primary)
    heif.meta_boxes[b"grpl"] = pack_box(b"ster", struct.pack(">5I", 0, 100, 2, heif.primary_id, second_id))
    heif.groups[100] = group
    assert np.array_equal(read_pixels(heif.serialize()), read_pixels(content))
    result, losses = convert_file(heif.serialize(), formats.AVIF)
    assert losses == ["its other frames"] if format is formats.HEIC else HeifFile.parse(result).groups == {100: group}


def test_a_heics_gain_map_and_light_levels_are_named():
    heif, gain_map = HeifFile.parse(encode_heic(NOISY)), HeifFile.parse(encode_heic(NOISY[..., 0])).primary
    gain_map.properties.append(Property(b"auxC", bytes(4) + b"urn:com:apple:photo:2020:aux:hdrgainmap\0"))
    gain_map.references = {b"auxl": [heif.primary_id]}
    heif.add_item(gain_map)
    heif.primary.properties.append(Property(b"clli", struct.pack(">HH", 1000, 400)))
    assert convert_file(heif.serialize(), formats.JPEG)[1] == ["its gain map", "its HDR light levels"]


@pytest.mark.parametrize(("item_type", "name"), [(b"unci", "uncompressed"), (b"avc1", "H.264"), (b"abcd", "abcd")])
def test_another_codec_is_refused_by_name(item_type, name):
    heif = HeifFile.parse(encode_with_pillow(NOISY, "AVIF"))
    heif.primary.item_type = item_type
    with pytest.raises(UnsupportedFeatureError, match=name):
        read_image(heif.serialize())


@pytest.mark.parametrize(("box_type", "error_type"), [(b"mini", UnsupportedFeatureError), (b"free", DamagedFileError)])
def test_a_file_without_a_meta_box_is_explained(box_type, error_type):
    with pytest.raises(error_type, match="mini box|no meta box"):
        read_image(pack_box(b"ftyp", b"mif3avif") + pack_box(box_type, bytes(20)))


def test_shared_files_match_libavif():
    gray = get_shared_case("files/grey_limited_range.avif").read_bytes()
    assert (read_pixels(gray).min(), read_pixels(gray).max()) == (0, 255)
    assert read_image(get_shared_case("files/pq_in_bitstream.avif")).metadata.cicp == (9, 16)
