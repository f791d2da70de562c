"""Each format and pixel layout, through the command."""

import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

from rcdm import Denoiser
from tests.support.cameras import P3_PROFILE, make_camera_exif
from tests.support.checkers import assert_valid, decode_with_vips
from tests.support.images import compute_psnr, make_noisy_pair, write_rgb

NOISY, CLEAN = make_noisy_pair()


@pytest.mark.parametrize("name", ["a.jpg", "A.JPEG", "a b.c.PNG", "é日本[1].tif", "[red]a.webp", "a.avif"])
def test_the_format_and_the_file_name_are_kept(rcdm, name):
    Image.fromarray(NOISY).save(name, quality=95) if "tif" not in name else Image.fromarray(NOISY).save(name)
    assert name in rcdm("denoise", name, "-o", "out")
    assert Image.open(Path("out", name)).format == Image.open(name).format
    assert compute_psnr(decode_with_vips(Path("out", name)), CLEAN) > compute_psnr(decode_with_vips(name), CLEAN) + 5


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("suffix", "dtype"), [("png", "u1"), ("png", "u2"), ("tif", "u1"), ("tif", "u2"), ("tif", "f4"), ("tif", "f8")]
)
def test_depth_channels_and_alpha_are_exact(rcdm, suffix, dtype, channels):
    noisy = make_noisy_pair(dtype=np.dtype(dtype))[0]
    pixels = np.dstack([noisy, noisy[::-1]])[..., :channels].squeeze()
    if suffix == "tif":
        extra = {"extrasamples": ["unassalpha"]} if channels % 2 == 0 else {}
        tifffile.imwrite("a.tif", pixels, photometric="rgb" if channels > 2 else "minisblack", **extra)
    else:
        interpretation = ("grey16", "rgb16") if dtype == "u2" else ("b-w", "srgb")
        pyvips.Image.new_from_array(pixels, interpretation=interpretation[channels > 2]).pngsave("a.png")
    rcdm("denoise", f"a.{suffix}")
    result = tifffile.imread("a_denoised.tif") if suffix == "tif" else decode_with_vips("a_denoised.png")
    expected = Denoiser()(pixels, transfer="unknown" if dtype.startswith("f") else "srgb")
    assert result.dtype == pixels.dtype and np.array_equal(result, expected)
    assert_valid(f"a_denoised.{suffix}")


def test_a_dark_16_bit_image_is_not_treated_as_8_bit(rcdm):
    write_rgb("a.png", NOISY.astype("uint16"))
    rcdm("denoise", "a.png")
    result = decode_with_vips("a_denoised.png")
    assert result.dtype == "uint16" and abs(result.mean() - NOISY.mean()) < 10


@pytest.mark.parametrize("suffix", ["webp", "avif"])
def test_alpha_is_exact_in_lossy_formats(rcdm, suffix):
    Image.fromarray(np.dstack([NOISY, NOISY[::-1, :, 0]])).save(f"a.{suffix}")
    rcdm("denoise", f"a.{suffix}")
    Image.open(f"a.{suffix}").save("b.png")
    rcdm("denoise", "b.png", "--format", suffix)
    for result in (f"a_denoised.{suffix}", f"b_denoised.{suffix}"):
        assert np.array_equal(np.array(Image.open(result))[..., 3], np.array(Image.open(f"a.{suffix}"))[..., 3])
        assert_valid(result)


def test_lossless_webp_stays_lossless(rcdm):
    Image.fromarray(NOISY).save("a.webp", lossless=True, icc_profile=P3_PROFILE)
    rcdm("denoise", "a.webp")
    assert np.array_equal(decode_with_vips("a_denoised.webp"), Denoiser()(NOISY))


def test_a_10_bit_avif_stays_10_bit(rcdm):
    pyvips.Image.new_from_array(NOISY.astype("uint16") * 257, interpretation="rgb16").heifsave(
        "a.avif", bitdepth=10, Q=95
    )
    rcdm("denoise", "a.avif")
    assert pyvips.Image.new_from_file("a_denoised.avif", revalidate=True).get("bits-per-sample") == 10
    assert compute_psnr(decode_with_vips("a_denoised.avif") / 65535, CLEAN / 255) > 32


def test_a_png_keeps_a_color_space_declared_without_a_profile(rcdm):
    info = PngImagePlugin.PngInfo()
    info.add(b"gAMA", struct.pack(">I", 55556))
    Image.fromarray(NOISY).save("a.png", pnginfo=info, dpi=(300, 300))
    rcdm("denoise", "a.png")
    result = Image.open("a_denoised.png").info
    assert result["gamma"] == 0.55556 and round(result["dpi"][0]) == 300


@pytest.mark.parametrize("mode", ["P", "1", "L"])
def test_palette_and_bilevel_files_are_expanded(rcdm, mode):
    Image.fromarray(NOISY).convert(mode).save("a.png")
    rcdm("denoise", "a.png")
    expanded = np.array(Image.open("a.png").convert("RGB" if mode == "P" else "L"))
    assert np.array_equal(decode_with_vips("a_denoised.png"), Denoiser()(expanded))


@pytest.mark.parametrize("size", [(1, 1), (1, 37), (37, 1), (2, 3)])
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_the_smallest_sizes_are_supported(rcdm, size, suffix):
    Image.new("RGB", size, (10, 120, 240)).save(f"a.{suffix}")
    rcdm("denoise", f"a.{suffix}", "--compare")
    assert "1 previewed" in rcdm("denoise", f"a.{suffix}", "--preview")
    result = Image.open(f"a_denoised.{suffix}")
    assert result.size == size and np.abs(np.array(result) - np.array([10, 120, 240])).max() <= 2


def test_content_decides_the_format(rcdm):
    Image.fromarray(NOISY).save("a.jpg", "PNG")
    rcdm("denoise", "a.jpg")
    assert np.array_equal(decode_with_vips("a_denoised.jpg"), Denoiser()(NOISY))


def test_a_16_bit_image_is_rescaled_for_an_8_bit_format(rcdm):
    write_rgb("a.png", NOISY.astype("uint16") * 257)
    rcdm("denoise", "a.png", "--format", "JPG", "--quality", 100)
    assert compute_psnr(decode_with_vips("a_denoised.jpg"), Denoiser()(NOISY)) > 45


def test_a_jpeg_with_extraneous_bytes_between_its_segments_is_read(rcdm):
    write_rgb("a.jpg", NOISY)
    Path("b.jpg").write_bytes(Path("a.jpg").read_bytes().replace(b"\xff\xdb", b"\0\0\xff\xdb", 1))
    rcdm("denoise", "a.jpg", "b.jpg")
    assert np.array_equal(decode_with_vips("a_denoised.jpg"), decode_with_vips("b_denoised.jpg"))


def test_the_comparison_is_oriented_with_the_original_on_the_left(rcdm):
    Image.fromarray(NOISY).save("a.png", exif=make_camera_exif())
    rcdm("denoise", "a.png", "--compare")
    left, right = np.hsplit(np.array(ImageOps.exif_transpose(Image.open("a_denoised_compare.png"))), 2)
    assert np.array_equal(left, np.rot90(NOISY, -1)) and np.array_equal(right, np.rot90(Denoiser()(NOISY), -1))


@pytest.mark.parametrize("sampling", ["1x1", "2x1", "2x2", "1x2", "4x1"])
@pytest.mark.parametrize("quality", [30, 75, 98])
def test_a_jpeg_keeps_its_subsampling_and_about_its_size(rcdm, sampling, quality):
    Image.fromarray(make_noisy_pair(160, 160, sigma=0.02)[0]).save("a.ppm")
    subprocess.run(f"cjpeg -sample {sampling} -quality {quality} -progressive -outfile a.jpg a.ppm".split(), check=True)
    rcdm("denoise", "a.jpg")
    assert Image.open("a_denoised.jpg").layer[0][1:3] == tuple(map(int, sampling.split("x")))
    assert Path("a_denoised.jpg").stat().st_size < 2 * Path("a.jpg").stat().st_size
    assert_valid("a_denoised.jpg")


def test_a_jpeg_that_was_coded_as_rgb_keeps_its_colors(rcdm):
    Image.fromarray(NOISY).save("a.jpg", keep_rgb=True, quality=95)
    rcdm("denoise", "a.jpg")
    assert compute_psnr(np.array(Image.open("a_denoised.jpg")), CLEAN) > 32


@pytest.mark.parametrize(("name", "result"), [("a.jpg", "a_denoised.tif"), ("a.png", "a_denoised.png")])
def test_depth_16_keeps_the_levels_between_those_of_8_bits(rcdm, name, result):
    write_rgb(name, NOISY)
    rcdm("denoise", name, "--depth", 16)
    assert np.array_equal(decode_with_vips(result), Denoiser()(decode_with_vips(name).astype("uint16") * 257))
    assert (decode_with_vips(result) % 257 != 0).mean() > 0.9


@pytest.mark.parametrize("layout", ["thumbnail first", "thumbnail after", "primary below its thumbnail", "unmarked"])
@pytest.mark.parametrize("compression", [None, "packbits"])
def test_a_tiff_preview_is_regenerated(rcdm, layout, compression):
    thumbnail = {"data": NOISY[::4, ::4], "subfiletype": int(layout != "unmarked"), "subifds": int("below" in layout)}
    with tifffile.TiffWriter("a.tif") as file:
        for page in [thumbnail, {"data": NOISY}][:: -1 if "after" in layout else 1]:
            file.write(**page, metadata=None)
    if compression and "below" not in layout:
        subprocess.run(["tiffcp", "-c", compression, "a.tif", "b.tif"], check=True)
        Path("b.tif").replace("a.tif")
    rcdm("denoise", "a.tif")
    with tifffile.TiffFile("a_denoised.tif") as result:
        primary, preview = (page.asarray() for page in result.pages)
    assert np.array_equal(primary, Denoiser()(NOISY)) and preview.shape == (12, 16, 3)
    assert_valid("a_denoised.tif")


@pytest.mark.parametrize("flags", ["-c lzw:2 -t", "-c zip -p separate", "-8 -B", "-c jpeg:100 -r 16"])
def test_libtiff_layouts_are_read(rcdm, flags):
    tifffile.imwrite("plain.tif", NOISY, metadata=None)
    subprocess.run(["tiffcp", *flags.split(), "plain.tif", "a.tif"], check=True)
    rcdm("denoise", "a.tif")
    assert np.array_equal(decode_with_vips("a_denoised.tif"), Denoiser()(decode_with_vips("a.tif")))
    assert_valid("a_denoised.tif")


@pytest.mark.parametrize("color_count", [1, 3])
def test_a_scanners_extra_channels_are_preserved(rcdm, color_count):
    pixels = np.dstack([NOISY[..., :color_count], NOISY[::-1, :, :2]])
    interpretation = "rgb" if color_count == 3 else "minisblack"
    tifffile.imwrite("a.tif", pixels, photometric=interpretation, planarconfig="contig", extrasamples=[0, 0])
    rcdm("denoise", "a.tif")
    with tifffile.TiffFile("a_denoised.tif") as result:
        assert result.pages[0].extrasamples == (0, 0)
        assert np.array_equal(
            result.asarray(), np.dstack([Denoiser()(pixels[..., :color_count]), pixels[..., color_count:]])
        )
    assert "not kept: its extra channels" in rcdm("denoise", "a.tif", "-o", "b.png")
    assert Image.open("b.png").mode == ("RGB" if color_count == 3 else "L")


@pytest.mark.parametrize(("source", "target"), [("avif", "avif"), ("avif", "png"), ("tif", "tif"), ("tif", "png")])
def test_premultiplied_color_is_preserved(rcdm, source, target):
    straight = np.full((32, 32, 4), (76, 152, 128, 64), np.uint8)
    if source == "avif":
        Image.fromarray(straight).save("a.avif", alpha_premultiplied=True, quality=100)
    else:
        tifffile.imwrite("a.tif", np.full_like(straight, (19, 38, 32, 64)), extrasamples=["assocalpha"])
    rcdm("denoise", f"a.{source}", "-o", f"b.{target}")
    assert np.abs(np.array(Image.open(f"b.{target}").convert("RGBA")) - straight.astype(int)).max() <= 8


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_gray_avif_stays_gray(rcdm, dtype):
    noisy, clean = (image[..., 0] for image in make_noisy_pair(dtype=dtype))
    Image.fromarray(noisy).save("a.png")
    rcdm("denoise", "a.png", "-o", "b.avif", "--strength", 0, "--quality", 100)
    rcdm("denoise", "b.avif", "-o", "c.avif")
    assert b"YUV400" in subprocess.run(["avifdec", "c.avif", "c.png"], capture_output=True, check=True).stdout
    assert compute_psnr(np.atleast_3d(decode_with_vips("c.png"))[..., 0], clean) > compute_psnr(noisy, clean) + 5


def test_a_cropped_avif_keeps_its_crop_and_its_alpha(rcdm):
    pixels = np.dstack([NOISY, NOISY[::-1, :, 0]])
    Image.fromarray(pixels).save("a.png")
    subprocess.run(["avifenc", "--lossless", "--crop", "8,4,32,24", "a.png", "a.avif"], check=True)
    rcdm("denoise", "a.avif")
    result = decode_with_vips("a_denoised.avif")
    assert (
        np.array_equal(result[..., 3], pixels[4:28, 8:40, 3]) and compute_psnr(result[..., :3], CLEAN[4:28, 8:40]) > 30
    )


def test_an_avif_grid_is_denoised(rcdm):
    noisy, clean = make_noisy_pair(64, 128)
    Image.fromarray(noisy).save("a.png")
    subprocess.run(["avifenc", "--grid", "2x1", "--min", "0", "--max", "4", "a.png", "a.avif"], check=True)
    rcdm("denoise", "a.avif")
    assert compute_psnr(np.array(Image.open("a_denoised.avif")), clean) > 32
    assert Path("a_denoised.avif").stat().st_size < Path("a.avif").stat().st_size


def _write_animation(name):
    Image.fromarray(NOISY).save(name, save_all=True, append_images=[Image.fromarray(CLEAN)])


def _write_truncated(name, ending=b""):
    Image.fromarray(make_noisy_pair(200, 200)[0]).save(name)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2] + ending)


def _write_oversized(name):
    write_rgb(name, NOISY)
    png = Path(name).read_bytes()
    header = b"IHDR" + struct.pack(">II", 30000, 30000) + png[24:29]
    Path(name).write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


INVALID_FILES = {
    "cmyk.jpg": (lambda name: Image.fromarray(NOISY).convert("CMYK").save(name), "CMYK"),
    "cmyk.tif": (lambda name: Image.fromarray(NOISY).convert("CMYK").save(name), "CMYK"),
    "frames.png": (_write_animation, "animated"),
    "frames.webp": (_write_animation, "animated"),
    "one_directory.tif": (
        lambda name: tifffile.imwrite(name, NOISY[None, ..., 0].repeat(5, 0), imagej=True, truncate=True),
        "one directory for all",
    ),
    "cut.jpg": (_write_truncated, "truncated"),
    "cut_with_eoi.jpg": (lambda name: _write_truncated(name, b"\xff\xd9"), "truncated"),
    "cut.png": (_write_truncated, "truncated"),
    "cut.tif": (_write_truncated, "truncated"),
    "cut.webp": (_write_truncated, "truncated"),
    "empty.jpg": (lambda name: Path(name).touch(), "is empty"),
    "text.jpg": (lambda name: Path(name).write_text("hello"), "not an image"),
    "raw.NEF": (lambda name: tifffile.imwrite(name, NOISY), "does not support this camera"),
    "mosaic.tif": (lambda name: tifffile.imwrite(name, NOISY[..., 0], photometric="cfa"), "this is a raw file"),
    "32-bit.tif": (lambda name: tifffile.imwrite(name, NOISY[..., 0].astype("uint32")), "32-bit unsigned integer"),
    "frames.avif": (_write_animation, "animated"),
    "cut.avif": (_write_truncated, "truncated"),
    "really.png": (lambda name: Image.fromarray(NOISY).save(name, "BMP"), "the content is BMP"),
    "signed.tif": (lambda name: tifffile.imwrite(name, NOISY[..., 0].astype("int16")), "16-bit signed"),
    "nan.tif": (lambda name: tifffile.imwrite(name, NOISY * np.float32("nan"), photometric="rgb"), "NaN"),
    "enormous.png": (_write_oversized, "limit of 500 megapixels"),
    "missing.jpg": (lambda name: None, "No such file"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_an_invalid_file_is_reported_and_the_batch_continues(rcdm, name):
    write_file, cause = INVALID_FILES[name]
    write_file(name)
    write_rgb("good.png", NOISY)
    (line,) = (line for line in rcdm("denoise", name, "good.png", "-o", "out", status=1).splitlines() if name in line)
    assert cause in line
    assert [file.name for file in Path("out").iterdir()] == ["good.png"]


def test_alpha_is_never_dropped_by_a_conversion(rcdm):
    Image.fromarray(NOISY).convert("RGBA").save("a.png")
    assert "alpha" in rcdm("denoise", "a.png", "-o", "a.jpg", status=1)
