"""Levels, corrections and refusals of raw files, before any denoising."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile

from rcdm_core.errors import RCDMError
from rcdm_core.mosaic import BAYER, XTRANS, tile_pattern
from rcdm_io import read_image
from rcdm_io.formats.heif.boxes import pack_box
from rcdm_io.formats.raw.clipping import find_clipping_level
from rcdm_io.formats.raw.libraw import open_raw
from rcdm_io.formats.raw.vendor_metadata import read_root_directory
from rcdm_io.formats.raw.vendor_reader import read_calibrated_mosaic
from rcdm_io.metadata.tags import TagCode
from tests.support import raw_files
from tests.support.cameras import encode_with_pillow, make_camera_exif
from tests.support.images import make_scene
from tests.support.raw_files import BLACK_LEVEL, NEUTRAL, WHITE_LEVEL, pack_opcode_list, write_dng, write_scene
from tests.support.shared_data import get_shared_data

SHAPE = (48, 72)
FLAT = np.full(SHAPE, 5000, np.uint16)


def read_sensor_data(path="a.dng"):
    return read_image(Path(path)).container.sensor_data


def read_linear(path="a.dng"):
    data = read_sensor_data(path)
    return data.read_linear(*map(np.arange, data.samples.shape[:2]))[0]


@pytest.mark.parametrize("byteorder", "<>")
def test_values_below_black_are_kept(byteorder):
    samples = np.random.default_rng(0).integers(1000, 9000, SHAPE, np.uint16)
    write_dng("a.dng", samples, byteorder=byteorder)
    np.testing.assert_allclose(read_linear()[0], (samples - 2048.0) / (WHITE_LEVEL - 2048), atol=1e-6)


def test_black_level_patterns_and_offsets_start_at_the_active_area():
    rows, columns = np.arange(44) % 5 * 1.5, np.arange(64) % 3 * 2.5
    black_level = tile_pattern(np.array([[100.5, 200], [300, 400]]), 44, 64) + rows[:, None] + columns
    samples = np.zeros(SHAPE, np.uint16)
    samples[3:47, 5:69] = (black_level + 0.25 * (WHITE_LEVEL - black_level)).round()
    levels = {"BlackLevel": [100.5, 200, 300, 400], "BlackLevelDeltaV": rows, "BlackLevelDeltaH": columns}
    write_dng("a.dng", samples, ActiveArea=[3, 5, 47, 69], BlackLevelRepeatDim=[2, 2], **levels)
    np.testing.assert_allclose(read_linear(), np.full((1, 44, 64), 0.25), atol=5e-5)
    np.testing.assert_array_equal(read_sensor_data().pattern, BAYER)


def test_a_linearization_table_is_applied():
    write_dng("a.dng", np.full(SHAPE, 60, np.uint16), LinearizationTable=np.arange(128) ** 2, BlackLevel=0)
    np.testing.assert_allclose(read_linear(), 3600 / WHITE_LEVEL, rtol=1e-6)


def test_each_gain_map_applies_to_its_own_samples():
    maps = [
        raw_files.create_gain_map([[1, 2 + index], [1, 2 + index]], (*offset, *SHAPE), step=2)
        for index, offset in enumerate(np.ndindex(2, 2))
    ]
    write_dng("a.dng", FLAT, OpcodeList2=pack_opcode_list(*maps))
    gains = 1 + tile_pattern(np.array([[1, 2], [3, 4]]), *SHAPE) * (np.arange(72) + 0.5) / 72
    np.testing.assert_allclose(read_linear()[0], gains * (5000 - BLACK_LEVEL) / (WHITE_LEVEL - BLACK_LEVEL), rtol=1e-5)


@pytest.mark.parametrize(
    "opcode",
    [(4, struct.pack(">2I", 0, 0)), (5, struct.pack(">9I", 0, 1, 1, 0, 1, 0, 30, 48, 31))],
    ids=["value", "list"],
)
def test_listed_bad_pixels_are_repaired(opcode):
    samples = FLAT.copy()
    samples[0, 1] = samples[:, 30] = 0
    write_dng("a.dng", samples, OpcodeList1=pack_opcode_list(opcode))
    np.testing.assert_array_equal(read_sensor_data().samples[..., 0], FLAT)


@pytest.mark.parametrize("pattern", [BAYER, XTRANS])
@pytest.mark.parametrize(("level", "spread"), [(12000, 0), (14888, 0), (14000, 12)])
def test_a_sensor_that_clips_below_its_white_level_is_found(pattern, level, spread):
    rng = np.random.default_rng(0)
    ramp = np.linspace(3000, 20000, 600) * np.array([0.5, 1, 0.6])[tile_pattern(pattern, 300, 600)]
    samples = np.minimum(rng.normal(ramp, 100), rng.normal(level, spread, ramp.shape)).astype(np.uint16)
    samples[5, 5] = WHITE_LEVEL  # a hot pixel
    actual = find_clipping_level(samples[..., None], pattern, BLACK_LEVEL, WHITE_LEVEL)
    assert level - 5 * spread <= actual <= level - 2 * spread


@pytest.mark.parametrize("electrons", [None, 500, 60_000])
def test_a_bright_flat_area_is_not_taken_for_clipping(electrons):
    scene = np.full((200, 300, 3), 0.95)
    scene[:100] = make_scene(100, 300)
    write_scene("a.dng", scene, electrons=electrons)
    assert read_sensor_data().white_level == WHITE_LEVEL


@pytest.mark.parametrize(("name", "level"), [("Olympus_XZ1.orf", 3971), ("Canon_EOS_350D.CR2", 4095)])
def test_the_white_level_of_real_cameras(name, level):
    assert read_sensor_data(get_shared_data("raw-files") / name).white_level == pytest.approx(level, abs=1)


@pytest.mark.parametrize("chromaticity", [[0.3127, 0.3290], None])
def test_the_white_balance_follows_from_the_color_matrix_if_there_is_no_neutral(chromaticity):
    write_dng("a.dng", FLAT, AsShotNeutral=None, AsShotWhiteXY=chromaticity)
    np.testing.assert_allclose(read_sensor_data().white_balance, 1 / NEUTRAL, rtol=2e-3)


def test_a_white_point_selects_the_matrix_of_its_own_illuminant():
    tungsten = {"ColorMatrix2": np.diag([1.0, 1, 2]), "CalibrationIlluminant2": 17, "AsShotWhiteXY": [0.4476, 0.4074]}
    write_dng("a.dng", FLAT, AsShotNeutral=None, **tungsten)
    np.testing.assert_allclose(
        1 / read_sensor_data().white_balance, np.array([0.4476, 0.4074, 0.29]) / 0.4476, rtol=5e-3
    )


def test_floats_are_scaled_by_the_white_level_and_not_by_their_maximum():
    samples = np.full((*SHAPE, 3), 0.18, np.float32)
    samples[0, 0] = 8
    write_dng("a.dng", samples, None)
    np.testing.assert_array_equal(read_linear(), samples.transpose(2, 0, 1))


def test_the_calibrated_mosaic_is_the_stored_one_less_black():
    write_scene("a.dng", make_scene(*SHAPE), electrons=1000)
    with open_raw(Path("a.dng").read_bytes()) as raw:
        expected = raw.raw_image.astype(int) - BLACK_LEVEL
        np.testing.assert_array_equal(read_calibrated_mosaic(raw, BAYER)[..., 0], expected.clip(min=0))


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"pattern": BAYER.repeat(2, 0).repeat(2, 1)}, "RRGG/RRGG/GGBB/GGBB is neither Bayer nor X-Trans"),
        ({"CFAPlaneColor": b"\3\4\5"}, "only red, green and blue"),
        ({"CFALayout": 2}, "staggered"),
        ({"ColorMatrix1": None}, "color matrix is unknown"),
        ({"WhiteLevel": 100}, "white level 100 is not above"),
        ({"OpcodeList2": pack_opcode_list((12, bytes(40)))}, "requires the opcode ScalePerRow"),
    ],
)
def test_an_unsupported_dng_is_refused_with_the_cause(tags, cause):
    write_dng("a.dng", FLAT, **tags)
    with pytest.raises(RCDMError, match=cause):
        read_sensor_data()


@pytest.mark.parametrize(("compression", "cause"), [(9, "GoPro"), (52546, "JPEG XL")])
def test_an_unsupported_compression_is_named(compression, cause):
    write_dng("a.dng", FLAT)
    with tifffile.TiffFile("a.dng", mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(compression)
    with pytest.raises(RCDMError, match=cause):
        read_sensor_data()


@pytest.mark.parametrize(("content", "cause"), [(b"FOVb" + bytes(99), "Foveon"), (b"text" * 999, "not a raw file")])
def test_other_content_is_refused_with_the_cause(content, cause):
    with pytest.raises(RCDMError, match=cause):
        read_image(content, ".x3f")


def test_a_truncated_dng_is_refused():
    write_dng("a.dng", FLAT)
    with pytest.raises(RCDMError, match="truncated"):
        read_image(Path("a.dng").read_bytes()[:-100], ".dng")


@pytest.mark.parametrize(
    "name",
    ["Canon_EOS_350D.CR2", "Olympus_XZ1.orf", "Panasonic_Lumix_DMC-LX7.rw2", "X100V_compressed.RAF", "pixel3.dng"],
)
def test_a_truncated_camera_file_is_refused(name):
    content = (get_shared_data("raw-files") / name).read_bytes()
    with pytest.raises(RCDMError, match="truncated"):
        read_image(content[: len(content) * 3 // 4], Path(name).suffix)


@pytest.mark.parametrize("vendor", ["Fujifilm", "Canon", "Minolta"])
def test_exif_is_found_in_files_that_are_not_tiffs(vendor):
    block = make_camera_exif()
    preview = encode_with_pillow(np.zeros((8, 8, 3), np.uint8), exif=block)
    canon_box = pack_box(b"uuid", bytes.fromhex("85c0b687820f11e08111f4ce462b6a48"), pack_box(b"CMT1", block[6:]))
    content = {
        "Fujifilm": b"FUJIFILMCCD-RAW ".ljust(148, b"\0") + b"\xff\xd8" + preview[20:],
        "Canon": pack_box(b"ftyp", b"crx \0\0\0\1") + pack_box(b"moov", canon_box),
        "Minolta": b"\0MRM\0\0\0\0\0TTW\0\0\0\0" + block[6:],
    }[vendor]
    assert read_root_directory(content).tags[TagCode.MODEL].data == b"Canon EOS 80D\0"
