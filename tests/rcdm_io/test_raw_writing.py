"""Linear DNGs and developed images, from camera RGB that is given rather than denoised."""

import struct
from pathlib import Path

import numpy as np
import pytest
import rawpy
import simplejpeg
import tifffile

from rcdm_core.errors import RCDMError
from rcdm_core.pixels import linear_to_srgb, srgb_to_linear
from rcdm_io import Image, create_target, find_conversion_losses, formats, read_image, write_image
from tests.support import raw_files
from tests.support.cameras import encode_with_pillow, make_camera_exif, make_xmp
from tests.support.checkers import filter_tags, read_tags, read_warnings, write_tags
from tests.support.images import make_scene
from tests.support.raw_files import pack_opcode_list, render_with_libraw, to_camera_rgb, write_dng, write_scene


def read_source(srgb, **tags):
    """Returns a raw file of (h, w, 3) `srgb`, and its exact camera RGB on the scale of the file's container."""
    write_scene("a.dng", srgb, **tags)
    source = read_image(Path("a.dng"))
    return source, (to_camera_rgb(srgb) * source.container.white_level).round().astype(np.uint16)


def rewrite_as_dng(srgb, **tags):
    """Writes b.dng, and returns the losses."""
    source, pixels = read_source(srgb, **tags)
    target = create_target(source, formats.DNG)
    write_image(Path("b.dng"), Image.from_pixels(pixels), target)
    return find_conversion_losses(source, target)


def develop(srgb, **tags):
    source, pixels = read_source(srgb, **tags)
    return source.container.develop(pixels) / 65535


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("shape", [(24, 24), (33, 47), (256, 256), (300, 530)])
def test_libraw_renders_a_dng_of_any_size_as_its_scene(shape, byteorder):
    assert rewrite_as_dng(scene := make_scene(*shape), byteorder=byteorder) == []
    np.testing.assert_allclose(render_with_libraw("b.dng"), scene, atol=0.5 / 255)
    assert not read_warnings("b.dng")


def test_the_preview_shows_the_cropped_scene():
    rewrite_as_dng(scene := make_scene(200, 300), DefaultCropOrigin=[20, 10], DefaultCropSize=[240, 160])
    with rawpy.imread("b.dng") as raw:
        preview = simplejpeg.decode_jpeg(raw.extract_thumb().data) / 255
    assert np.abs(preview - scene[10:170:2, 20:260:2]).mean() < 2 / 255


def test_a_dng_reads_back_as_it_was_written():
    rewrite_as_dng(scene := make_scene(64, 96))
    data = read_image(Path("b.dng")).container.sensor_data
    assert data.pattern is None
    np.testing.assert_allclose(data.samples / data.white_level, to_camera_rgb(scene), atol=3e-4)


def test_floats_keep_their_range():
    samples = np.geomspace(1e-6, 40, 64 * 96 * 3, dtype=np.float32).reshape(64, 96, 3)
    write_dng("a.dng", samples, None)
    source = read_image(Path("a.dng"))
    write_image(
        Path("b.dng"), Image.from_pixels(samples * source.container.white_level), create_target(source, formats.DNG)
    )
    data = read_image(Path("b.dng")).container.sensor_data
    np.testing.assert_allclose(np.float32(data.samples) / data.white_level, samples, rtol=1e-3)
    integer_step = 1 / source.container.white_level  # LibRaw truncates floats
    np.testing.assert_allclose(raw_files.read_linear_dng("b.dng"), samples, rtol=1e-3, atol=integer_step)


def test_a_dng_keeps_its_metadata_and_corrections():
    scene, warp = make_scene(64, 96), pack_opcode_list(raw_files.create_warp(0.98, 0.02))
    tags = {"BaselineExposure": 0.75, "DefaultCropOrigin": [4, 2], "DefaultCropSize": [80, 60], "OpcodeList3": warp}
    tags |= {"ForwardMatrix1": np.eye(3), "ProfileName": "Portrait", "NoiseProfile": [0.01, 0.001]}
    _, pixels = read_source(scene, **tags)
    Path("a.jpg").write_bytes(encode_with_pillow(np.zeros((8, 8, 3), np.uint8), exif=make_camera_exif()))
    write_tags("a.dng", "-tagsFromFile", "a.jpg", "-exif:all", "-makernotes", "-XMP:Rating=4", "-IFD0:Orientation#=6")
    write_image(Path("b.dng"), Image.from_pixels(pixels), create_target(read_image(Path("a.dng")), formats.DNG))

    before, after = read_tags("a.dng", "b.dng")
    expected = filter_tags(before, "ExifIFD:ISO", "ExifIFD:Date", "GPS", "Canon", "XMP-xmp", "IFD0:Ori", "IFD0:AsShot")
    expected |= filter_tags(before, "IFD0:Baseline", "IFD0:ColorMatrix", "IFD0:ForwardMatrix", "IFD0:ProfileName")
    assert after.items() >= expected.items() and {"Canon:OwnerName", "IFD0:Orientation"} <= expected.keys()
    assert (after["SubIFD:DefaultCropOrigin"], after["SubIFD:DefaultCropSize"]) == ("4 2", "80 60")
    assert not [name for name in after if name.endswith(("NoiseProfile", "CFAPattern2", "BlackLevel"))]
    with tifffile.TiffFile("b.dng") as tiff:
        assert tiff.pages[0].pages[0].tags["OpcodeList3"].value == warp


def test_what_a_dng_cannot_keep_is_named():
    history = make_xmp('xmlns:darktable="http://darktable.sf.net/" darktable:history_end="3"')
    losses = rewrite_as_dng(
        make_scene(32, 48),
        OriginalRawFileData=bytes(16),
        OpcodeList1=pack_opcode_list((6, bytes(16)), flags=1),
        XMP=history,
    )
    assert losses == ["its embedded original raw file", "its opcode TrimBounds", "its darktable history"]
    assert b"history_end" not in Path("b.dng").read_bytes()


def test_content_credentials_are_dropped_and_named():
    assert rewrite_as_dng(make_scene(32, 48), **{"52545": b"a signed manifest"}) == ["its Content Credentials"]
    assert b"manifest" not in Path("b.dng").read_bytes()


def test_what_development_does_not_apply_is_named():
    source, _ = read_source(make_scene(32, 48), OpcodeList3=pack_opcode_list((2, bytes(52))), ProfileToneCurve=[0.0, 1])
    losses = find_conversion_losses(source, create_target(source, formats.TIFF))
    assert losses == ["its opcode WarpFisheye", "its camera profile's look"]


def test_only_a_raw_file_becomes_a_dng():
    with pytest.raises(RCDMError, match="only a raw file"):
        create_target(read_image(encode_with_pillow(np.zeros((8, 8, 3), np.uint8))), formats.DNG)


def test_development_reproduces_the_scene_within_the_crops():
    crops = {"DefaultCropOrigin": [8, 4], "DefaultCropSize": [80, 56], "DefaultUserCrop": [0.25, 0, 0.75, 1]}
    np.testing.assert_allclose(develop(scene := make_scene(64, 96), **crops), scene[18:46, 8:88], atol=0.2 / 255)


def test_development_makes_pixels_square():
    assert develop(make_scene(32, 48), DefaultScale=[1.0, 2]).shape == (64, 48, 3)


@pytest.mark.parametrize("stops", [2.0, -0.5])
def test_baseline_exposure_scales_midtones_and_leaves_white_at_white(stops):
    scene = np.ones((32, 48, 3))
    scene[:16] = linear_to_srgb(np.array(0.18 / 2**stops))
    result = 255 * develop(scene, BaselineExposure=stops)
    np.testing.assert_allclose(result[:16], 118, atol=0.6)
    np.testing.assert_allclose(result[16:], 255, atol=0.1)


def compute_radii(height, width):
    """Returns each pixel's x and y from the center, and its squared radius, in half diagonals."""
    y, x = (
        (np.indices((height, width)) + 0.5 - np.reshape([height, width], (2, 1, 1)) / 2) / np.hypot(height, width) * 2
    )
    return x, y, x**2 + y**2


@pytest.mark.parametrize("list_name", ["OpcodeList2", "OpcodeList3"])
def test_a_warp_is_applied_as_the_specification_defines_it(list_name):
    def draw_scene(x, y):
        return linear_to_srgb(0.3 + 0.1 * np.sin(9 * x) + 0.1 * np.cos(7 * y))[..., None].repeat(3, 2)

    x, y, squared = compute_radii(120, 180)
    scale = 0.95 - 0.06 * squared + 0.02 * squared**2
    source_x = scale * x + 0.01 * 2 * x * y - 0.005 * (squared + 2 * x**2)
    source_y = scale * y - 0.005 * 2 * x * y + 0.01 * (squared + 2 * y**2)
    warp = pack_opcode_list(raw_files.create_warp(0.95, -0.06, 0.02, 0, 0.01, -0.005))
    np.testing.assert_allclose(
        develop(draw_scene(x, y), **{list_name: warp}), draw_scene(source_x, source_y), atol=1e-3
    )


def test_gains_after_demosaicing_are_applied():
    vignette = (3, struct.pack(">7d", 0.8, 0.3, 0, 0, 0, 0.5, 0.5))
    gain_map = raw_files.create_gain_map(np.full((2, 2), 1.5), (0, 0, 64, 96), channel_count=3)
    result = develop(np.full((64, 96, 3), 0.3), OpcodeList3=pack_opcode_list(vignette, gain_map))
    squared = compute_radii(64, 96)[2]
    expected = srgb_to_linear(np.array(0.3)) * 1.5 * (1 + 0.8 * squared + 0.3 * squared**2)
    np.testing.assert_allclose(result[..., 1], linear_to_srgb(expected), atol=1e-3)
