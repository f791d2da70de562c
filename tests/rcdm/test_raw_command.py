"""`rcdm denoise` on synthetic raw files."""

import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest

from rcdm import pretrained
from rcdm_core.mosaic import BAYER, XTRANS, tile_pattern
from tests.support import raw_files
from tests.support.cameras import make_xmp
from tests.support.checkers import assert_valid, decode_with_vips, read_tags, write_tags
from tests.support.images import compute_psnr, make_noisy_pair, make_scene, write_rgb
from tests.support.raw_files import read_linear_dng, record_samples, render_with_libraw, write_dng, write_scene
from tests.support.shared_data import get_shared_case, get_shared_data

SCENE = make_scene(66, 96)


@pytest.mark.parametrize("pattern", [BAYER, BAYER[::-1], XTRANS, None], ids=["RGGB", "GBRG", "X-Trans", "linear"])
def test_a_raw_file_becomes_a_denoised_dng(rcdm, pattern):
    write_scene("a.dng", SCENE, pattern, electrons=200)
    assert "not kept" not in rcdm("denoise", "a.dng")
    rcdm("denoise", "a.dng", "--strength", 0, "-o", "plain.dng")
    denoised, plain = (compute_psnr(render_with_libraw(name), SCENE) for name in ("a_denoised.dng", "plain.dng"))
    assert denoised > plain + 11


def test_a_monochrome_file_stays_monochrome(rcdm):
    write_dng("a.dng", record_samples(SCENE[..., 1:2] ** 2, None, electrons=200), None)
    rcdm("denoise", "a.dng")
    rcdm("denoise", "a.dng", "--format", "png")
    developed = decode_with_vips("a_denoised.png") / 65535
    assert developed.shape == (66, 96) and developed.std() > 0.03
    assert compute_psnr(raw_files.srgb_to_linear(developed), SCENE[..., 1] ** 2) > 38
    np.testing.assert_allclose(render_with_libraw("a_denoised.dng")[..., 0], developed, atol=0.5 / 255)


@pytest.mark.parametrize(
    ("flags", "name", "dtype"),
    [
        (("--format", "tif"), "a_denoised.tif", np.uint16),
        (("--depth", 16), "a_denoised.tif", np.uint16),
        (("--depth", 8), "a_denoised.tif", np.uint8),
        (("-o", "b.jpg"), "b.jpg", np.uint8),
    ],
)
def test_other_formats_are_developed_from_the_same_data(rcdm, flags, name, dtype):
    write_scene("a.dng", SCENE, electrons=2000)
    write_tags("a.dng", "-XMP:Rating=4", "-ISO=3200")
    rcdm("denoise", "a.dng")
    rcdm("denoise", "a.dng", *flags)
    pixels, (tags,) = decode_with_vips(name), read_tags(name)
    assert pixels.dtype == dtype
    assert compute_psnr(pixels / np.iinfo(dtype).max, render_with_libraw("a_denoised.dng")) > 44
    assert (tags["XMP-xmp:Rating"], tags["ExifIFD:ISO"], tags["ICC_Profile:ProfileDescription"]) == (4, 3200, "sRGB")
    assert "IFD0:DNGVersion" not in tags
    assert_valid(name)


@pytest.mark.parametrize(
    ("name", "index", "expected"),
    [
        ("low_clip", np.s_[:28], (255, 255, 255)),
        ("white_xy", np.s_[:], (63, 137, 56)),
        ("baseline_exposure", np.s_[:], (118, 118, 118)),
        ("float_highlight", np.s_[32:, 48:], (118, 118, 118)),
    ],
)
def test_the_shared_cases_develop_to_their_colors(rcdm, name, index, expected):
    rcdm("denoise", get_shared_case(f"raw/{name}.dng"), "-o", "a.tif")
    assert np.abs(decode_with_vips("a.tif")[index] / 257 - expected).max() < 1


@pytest.mark.parametrize("pattern", [BAYER, XTRANS])
def test_clipped_samples_stay_white_and_nothing_else_is_clipped(rcdm, pattern):
    ramp = np.linspace(0.3, 2.5, 192)[:, None] * raw_files.NEUTRAL
    samples = record_samples(np.broadcast_to(ramp, (96, 192, 3)), pattern, electrons=3000)
    write_dng("a.dng", samples, pattern)
    rcdm("denoise", "a.dng")
    result = read_linear_dng("a_denoised.dng")
    measured = np.take_along_axis(result, tile_pattern(pattern, 96, 192)[..., None], 2)[..., 0]
    assert (measured[samples == raw_files.WHITE_LEVEL] == 1).all() and (result[:, ramp > 1.1] == 1).all()
    is_compared = (ramp < 0.93) & (np.arange(192) > 0)[:, None]  # the outermost column has neighbors on one side only
    np.testing.assert_allclose(result.mean(0)[is_compared], ramp[is_compared], rtol=0.02)


def test_a_gain_map_is_applied_and_clips_nothing(rcdm):
    gains = 1 + 2 * (np.arange(96) + 0.5) / 96
    gain_map = raw_files.create_gain_map([[1, 3], [1, 3]], (0, 0, 64, 96))
    write_dng("a.dng", record_samples(np.full((64, 96, 3), 0.5)), OpcodeList2=raw_files.pack_opcode_list(gain_map))
    rcdm("denoise", "a.dng")
    np.testing.assert_allclose(read_linear_dng("a_denoised.dng").mean((0, 2)), 0.5 * gains, rtol=0.02)
    assert not [name for name in read_tags("a_denoised.dng")[0] if "Opcode" in name]


@pytest.mark.parametrize(("format", "keeps_adobe_settings"), [("dng", True), ("tif", False)])
def test_a_sidecar_follows_without_the_edits_that_would_misrender_the_result(rcdm, format, keeps_adobe_settings):
    write_scene("a.dng", SCENE)
    Path("a.dng.xmp").write_bytes((get_shared_data("raw-files") / "Canon_EOS_350D.CR2.xmp").read_bytes())
    Path("a.xmp").write_bytes(make_xmp())
    write_tags("a.xmp", "-XMP:Subject=owl", "-XMP:GPSLatitude=47.5", "-XMP-crs:Exposure2012=1")
    assert "not copied from a.dng.xmp: its darktable history" in rcdm("denoise", "a.dng", "--format", format)
    adobe, darktable = read_tags("a_denoised.xmp", f"a_denoised.{format}.xmp")
    assert (adobe["XMP-dc:Subject"], adobe["XMP-exif:GPSLatitude"], darktable["XMP-xmp:Rating"]) == ("owl", 47.5, 1)
    assert ("XMP-crs:Exposure2012" in adobe) == keeps_adobe_settings
    assert not [name for name in darktable if name.startswith("XMP-darktable")]


def test_a_malformed_sidecar_with_a_history_is_not_copied(rcdm):
    write_scene("a.dng", SCENE)
    Path("a.dng.xmp").write_text('<x xmlns:darktable="http://darktable.sf.net/" darktable:history_end="3"')
    assert "its malformed XMP" in rcdm("denoise", "a.dng")
    assert not Path("a_denoised.dng.xmp").exists()


def test_a_dark_frame_is_brightened_in_a_preview_and_a_comparison(rcdm):
    write_dng("a.dng", record_samples(raw_files.to_camera_rgb(make_scene(300, 600)) / 64, electrons=20_000))
    assert "brightened by 6." in rcdm("denoise", "a.dng", "--preview")
    rcdm("denoise", "a.dng", "--compare")
    sheet, comparison = decode_with_vips("a_preview.png"), decode_with_vips("a_denoised_compare.png")
    assert sheet.shape == (2 * 278, 5 * 260 - 4, 3) and np.median(sheet) > 100 and np.median(comparison) > 100
    original, half, full = (
        np.diff(sheet[22:278, left : left + 256].astype(float), axis=0).std() for left in (0, 260, 520)
    )
    assert original > 1.5 * half > 6 * full


def test_a_result_is_recognized_by_the_next_run(rcdm):
    Path("in").mkdir()
    write_scene("in/a.dng", SCENE)
    rcdm("denoise", "in/a.dng")
    assert "skipped" in rcdm("denoise", "in/a.dng")
    assert "1 excluded as earlier results" in rcdm("denoise", "in", "-o", "out")


def test_a_refused_file_does_not_stop_the_batch(rcdm):
    write_rgb("in/b.jpg", make_noisy_pair()[0])
    write_scene("in/c.dng", SCENE)
    Path("in/a.x3f").write_bytes(b"FOVb" + bytes(99))
    assert "Foveon" in rcdm("denoise", "in", "-o", "out", status=1)
    assert {file.name for file in Path("out").iterdir()} == {"b.jpg", "c.dng"}


@pytest.mark.parametrize(
    ("flags", "message", "written"),
    [
        (("--weights", pretrained.FILES["srgb"].int8_graph), "not for raw files", "b.jpg"),
        (("--weights", pretrained.FILES["raw"].int8_graph), "not for developed images", "a.dng"),
        (("--format", "dng"), "only a raw file can be written as DNG", "a.dng"),
    ],
)
def test_options_for_one_domain_fail_only_the_other(rcdm, flags, message, written):
    write_rgb("in/b.jpg", make_noisy_pair()[0])
    write_scene("in/a.dng", SCENE)
    assert message in rcdm("denoise", "in", "-o", "out", *flags, status=1)
    assert [file.name for file in Path("out").iterdir()] == [written]


@pytest.mark.parametrize(
    ("flags", "names"),
    [((), {"a.dng", "a.JPG", "a_heic.jpg"}), (("--format", "png"), {"a_dng.png", "a.png", "a_heic.png"})],
)
def test_one_exposure_in_several_formats_gets_distinct_names(rcdm, flags, names):
    write_rgb("in/a.JPG", make_noisy_pair()[0])
    write_scene("in/a.dng", SCENE)
    pillow_heif.from_bytes("RGB", (64, 48), make_noisy_pair()[0].tobytes()).save("in/a.heic")
    rcdm("denoise", "in", "-o", "out", *flags)
    assert {file.name for file in Path("out").iterdir()} == names


def test_a_missing_extra_is_named(rcdm, monkeypatch):
    write_scene("a.dng", SCENE)
    pillow_heif.from_bytes("RGB", (64, 48), make_noisy_pair()[0].tobytes()).save("a.heic")
    for module in ("rawpy", "pillow_heif"):
        monkeypatch.setitem(sys.modules, module, None)
    output = rcdm("denoise", "a.dng", "a.heic", status=1)
    assert '".[raw]"' in output and '".[heic]"' in output


def test_a_sidecar_beside_a_rotated_webp_has_no_orientation(rcdm):
    write_scene("a.dng", SCENE, Orientation=6)
    Path("a.xmp").write_bytes(make_xmp('xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="6"'))
    rcdm("denoise", "a.dng", "--format", "webp")
    assert decode_with_vips("a_denoised.webp").shape == (96, 66, 3)
    assert read_tags("a_denoised.xmp")[0]["XMP-tiff:Orientation"] == 1
