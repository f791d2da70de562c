"""A result has the color space of its input, however the file declares it."""

import io
import struct
import subprocess
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from rcdm_io import formats
from rcdm_io.color import icc
from tests.support.cameras import P3_PROFILE, encode_with_pillow
from tests.support.checkers import convert_to_srgb, decode_with_vips, read_tags, write_tags
from tests.support.conversion import convert_file
from tests.support.images import compute_psnr, make_noisy_pair
from tests.support.shared_data import get_shared_case

NOISY, CLEAN = make_noisy_pair()
PATCH = np.full((16, 16, 3), (200, 100, 50), np.uint8)


def save_png(name, pixels, chunk_type, body, **settings):
    info = PngImagePlugin.PngInfo()
    info.add(chunk_type, body)
    Image.fromarray(pixels).save(name, pnginfo=info, **settings)


@pytest.mark.parametrize(
    ("chunk_type", "body", "expected"),
    [
        (b"cICP", bytes([12, 13, 0, 1]), (215, 93, 31)),  # Display P3
        (b"cICP", bytes([1, 8, 0, 1]), (229, 168, 122)),  # linear
        (b"gAMA", struct.pack(">I", 100000), (229, 168, 122)),
        (b"gAMA", struct.pack(">I", 55556), (210, 119, 65)),
    ],
)
@pytest.mark.parametrize("target", ["jpg", "tif", "webp"])
def test_a_color_space_without_a_profile_gets_one(rcdm, target, chunk_type, body, expected):
    save_png("a.png", PATCH, chunk_type, body)
    rcdm("denoise", "a.png", "-o", f"b.{target}", "--strength", 0, "--quality", 100)
    assert np.abs(convert_to_srgb(f"b.{target}") - np.array(expected)).max() <= 3


@pytest.mark.parametrize(("primaries", "expected"), [(12, (215, 93, 31)), (1, None)])
def test_cicp_outranks_a_profile(primaries, expected):
    save_png(
        "a.png", PATCH, b"cICP", bytes([primaries, 13, 0, 1]), icc_profile=icc.build_profile("Adobe", icc.ADOBE_RGB)
    )
    result = io.BytesIO(convert_file(Path("a.png"), formats.TIFF)[0])
    if expected:
        assert np.abs(convert_to_srgb(result) - np.array(expected)).max() <= 1
    else:
        assert "icc_profile" not in Image.open(result).info


def test_a_limited_range_png_keeps_its_flag_or_is_expanded():
    save_png("a.png", np.array([[16, 126, 235]], np.uint8), b"cICP", bytes([1, 13, 0, 0]))
    same_format, converted = (convert_file(Path("a.png"), format)[0] for format in (formats.PNG, formats.TIFF))
    assert b"cICP\1\15\0\0" in same_format and imagecodecs.png_decode(same_format).tolist() == [[16, 126, 235]]
    assert imagecodecs.tiff_decode(converted).tolist() == [[0, 128, 255]]


@pytest.mark.parametrize(("pixels", "is_profile_gray"), [(PATCH[..., 1], False), (PATCH[..., [1, 1, 1]], True)])
def test_a_profile_is_fitted_to_the_channels(pixels, is_profile_gray):
    profile = icc.build_profile("Gamma 1.8", curve=icc.build_gamma_curve(1.8), gray=is_profile_gray)
    result, losses = convert_file(encode_with_pillow(pixels, icc_profile=profile), formats.PNG)
    assert not losses and np.abs(convert_to_srgb(io.BytesIO(result)).astype(int) - 119).max() <= 2


def test_a_truncated_profile_is_dropped_and_named():
    result, losses = convert_file(encode_with_pillow(PATCH, icc_profile=P3_PROFILE[:200]), formats.PNG)
    assert losses == ["its unusable ICC profile"] and b"iCCP" not in result


def test_shared_files_get_the_right_profile():
    gray, wide = (get_shared_case(f"files/{name}") for name in ("grey_rgb_profile.jpg", "cicp_and_icc.png"))
    assert icc.is_gray(Image.open(io.BytesIO(convert_file(gray, formats.PNG)[0])).info["icc_profile"])
    profile = Image.open(io.BytesIO(convert_file(wide, formats.JPEG)[0])).info["icc_profile"]
    assert profile == icc.build_cicp_profile((12, 13), gray=False)


def test_a_cameras_adobe_rgb_gets_a_profile(rcdm):
    Image.fromarray(PATCH).save("a.jpg", quality=100)
    write_tags("a.jpg", "-InteropIndex#=R03", "-ExifIFD:ColorSpace#=65535")
    rcdm("denoise", "a.jpg", "-o", "b.png", "--strength", 0)
    assert np.abs(convert_to_srgb("b.png") - np.array((227, 100, 42))).max() <= 2


def test_a_gray_profile_becomes_rgb_in_webp(rcdm):
    save_png("a.png", PATCH[..., 1], b"gAMA", struct.pack(">I", 55556))
    rcdm("denoise", "a.png", "-o", "b.webp", "--strength", 0)
    assert np.abs(convert_to_srgb("b.webp").astype(int) - 119).max() <= 2


@pytest.mark.parametrize(("curve", "name"), [(16, "PQ"), (18, "HLG")])
def test_hdr_is_kept_or_refused_by_name(rcdm, curve, name):
    save_png("a.png", NOISY, b"cICP", bytes([9, curve, 0, 1]))
    for target in ("jpg", "tif", "webp"):
        assert f"HDR with the {name} curve" in rcdm("denoise", "a.png", "--format", target, status=1)
    rcdm("denoise", "a.png", "-o", "b.avif")
    rcdm("denoise", "b.avif", "-o", "c.avif")
    rcdm("denoise", "c.avif", "-o", "d.png")
    assert b"Transfer Char. : %d" % curve in subprocess.run(["avifdec", "-i", "c.avif"], capture_output=True).stdout
    assert (
        read_tags("d.png")[0].items()
        >= {"PNG-cICP:ColorPrimaries": 9, "PNG-cICP:TransferCharacteristics": curve}.items()
    )
    assert compute_psnr(decode_with_vips("d.png"), CLEAN) > 32


def test_a_10_bit_heic_keeps_its_wide_gamut(rcdm):
    heif_file = pillow_heif.from_bytes("RGB;16", (16, 16), (PATCH.astype("uint16") * 257).tobytes())
    heif_file.save("a.heic", quality=100, color_primaries=12, transfer_characteristics=13, matrix_coefficients=6)
    rcdm("denoise", "a.heic", "--strength", 0, "--format", "jpg")
    rcdm("denoise", "a.heic", "--strength", 0, "--format", "png")
    assert np.abs(convert_to_srgb("a_denoised.jpg") - np.array((215, 93, 31))).max() <= 4
    assert decode_with_vips("a_denoised.png").dtype == np.uint16


@pytest.mark.parametrize(
    ("curve", "expected"),
    [([], True), ([256], True), ([563], False), ([0, 32768, 65535], True), ([0, 14000, 65535], False)],
)
def test_linearity_is_detected_in_each_curve_type(curve, expected):
    data = b"curv" + struct.pack(f">II{len(curve)}H", 0, len(curve), *curve)
    assert icc.is_linear(icc.build_profile("test", curve=data)) is expected
