"""Metadata is preserved, or its loss is reported. ExifTool is the reference reader."""

import io
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

from rcdm_io import formats
from rcdm_io.formats.heif.boxes import pack_box
from rcdm_io.formats.heif.items import HeifFile, Property
from tests.support.cameras import (
    P3_PROFILE,
    VIDEO,
    add_thumbnail,
    encode_heic,
    encode_with_pillow,
    make_camera_exif,
    make_motion_photo,
    make_ultra_hdr,
    make_xmp,
)
from tests.support.checkers import (
    assert_valid,
    decode_with_vips,
    filter_tags,
    read_tags,
    read_warnings,
    run_exiftool,
    write_tags,
)
from tests.support.conversion import convert_file
from tests.support.images import compute_psnr, make_noisy_pair

NOISY, CLEAN = make_noisy_pair()
SUFFIXES = ["jpg", "png", "tif", "webp", "avif"]
EXIF_GROUPS = ("ExifIFD:", "GPS:", "Canon:", "IFD0:Make", "IFD0:Artist", "IFD0:HostComputer", "IFD0:Orientation")


@pytest.fixture(scope="module")
def tagged_directory(tmp_path_factory):
    """A directory with one image in each format, with camera EXIF and user-edited XMP and IPTC."""
    directory = tmp_path_factory.mktemp("tagged")
    for suffix in SUFFIXES:
        settings = {} if suffix == "tif" else {"exif": make_camera_exif(), "quality": 95}
        Image.fromarray(NOISY).save(directory / f"a.{suffix}", icc_profile=P3_PROFILE, **settings)
    for suffix in ("tif", "avif"):
        write_tags(directory / f"a.{suffix}", "-tagsFromFile", directory / "a.jpg", "-exif:all", "-makernotes")
    assignments = ["-Artist=Café 東京", "-HostComputer=iPhone", "-XMP:Rating=4", "-XMP:Subject=été", "-Comment=héllo"]
    write_tags(
        directory,
        *assignments,
        "-IPTC:CodedCharacterSet=UTF8",
        "-IPTC:Keywords=cat",
        "-IPTC:By-line=Zoë",
        "-IPTC:City=Köln",
    )
    return directory


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_same_format_keeps_every_tag(rcdm, tagged_directory, suffix):
    source, result = tagged_directory / f"a.{suffix}", f"b.{suffix}"
    assert "not kept" not in rcdm("denoise", source, "-o", result)
    before, after = read_tags(source, result)
    assert after.items() >= before.items() and after["Canon:OwnerName"] == "Studio Nord"
    assert read_warnings(result) <= read_warnings(source)
    assert_valid(result)


@pytest.mark.parametrize(
    ("source", "target"),
    [*(("jpg", suffix) for suffix in SUFFIXES[1:]), *((suffix, "jpg") for suffix in SUFFIXES[1:]), ("tif", "png")],
)
def test_another_format_keeps_exif_xmp_iptc_and_the_profile(rcdm, tagged_directory, source, target):
    source, result = tagged_directory / f"a.{source}", f"b.{target}"
    losses = re.findall(r"not kept: (.*)\)", rcdm("denoise", source, "-o", result))
    assert losses == (["its lossless coding"] if source.suffix in (".png", ".tif") and target == "jpg" else [])
    before, after = read_tags(source, result)
    if target == "webp":  # its pixels are rotated instead
        before["IFD0:Orientation"] = 1
    has_iptc = target not in ("webp", "avif")
    assert (
        after.items()
        >= filter_tags(
            before, *EXIF_GROUPS, "XMP-xmp", "XMP-dc", "ICC_Profile", *(["IPTC"] if has_iptc else [])
        ).items()
    )
    assert after["Canon:LensModel"] == "EF50mm f/1.8 II"
    if not has_iptc:
        assert (after["XMP-dc:Creator"], after["XMP-photoshop:City"]) == ("Zoë", "Köln")
    if source.suffix in (".jpg", ".png"):
        assert [value for name, value in after.items() if name.endswith(":Comment")] == ["héllo"]
    assert not [
        warning for warning in read_warnings(result) - read_warnings(source) if "Missing required" not in warning
    ]
    assert_valid(result)
    assert compute_psnr(np.array(ImageOps.exif_transpose(Image.open(result))), np.rot90(CLEAN, -1)) > 32


def test_a_result_of_a_result_has_one_marker(rcdm, tagged_directory):
    rcdm("denoise", tagged_directory, "-o", "once")
    rcdm("denoise", *Path("once").iterdir(), "-o", "twice")
    assert [file.read_bytes().count(b"RCDM stamp") for file in Path("twice").iterdir()] == [1] * len(SUFFIXES)


@pytest.mark.parametrize("target", ["jpg", "png"])
def test_extended_xmp_is_preserved(rcdm, target):
    Image.fromarray(NOISY).save("a.jpg")
    Path("description").write_text(description := "é & ü " * 20_000 + "end", "utf-8")
    write_tags("a.jpg", "-XMP:Description<=description", "-XMP:Rating=3")
    rcdm("denoise", "a.jpg", "-o", f"b.{target}")
    rcdm("denoise", f"b.{target}", "-o", "c.jpg")
    for actual in read_tags(f"b.{target}", "c.jpg"):
        assert (actual["XMP-dc:Description"], actual["XMP-xmp:Rating"]) == (description, 3)
    assert b"HasExtendedXMP" not in Path(f"b.{target}").read_bytes() or target == "jpg"
    assert_valid("c.jpg")


def test_exif_too_large_for_jpeg_loses_only_what_is_named(rcdm):
    exif = Image.Exif()
    exif.update({271: "Maker", 34665: {34855: 6400, 37500: bytes(range(256)) * 300}})
    Image.fromarray(NOISY).save("a.png", exif=exif)
    assert "not kept: its MakerNote" in rcdm("denoise", "a.png", "-o", "b.jpg")
    assert read_tags("b.jpg")[0].items() >= {"IFD0:Make": "Maker", "ExifIFD:ISO": 6400}.items()


def test_damaged_metadata_does_not_fail_the_image(rcdm):
    Image.fromarray(NOISY).save("a.jpg", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f" + bytes(20), xmp=b"<x:xmpmeta><broken")
    for suffix in SUFFIXES:
        assert ("damaged EXIF" in rcdm("denoise", "a.jpg", "-o", f"b.{suffix}")) == (suffix == "tif")
        assert b"<x:xmpmeta><broken" in Path(f"b.{suffix}").read_bytes()


def test_png_text_and_trailing_chunks_are_preserved(rcdm):
    text = PngImagePlugin.PngInfo()
    text.add_text("Légende", "café")
    text.add_itxt("Title", "東京", zip=True)
    for index in range(60):
        text.add_text(f"Note{index}", "x" * 2000, zip=True)
    png, late_chunk = encode_with_pillow(NOISY, "PNG", pnginfo=text), b"eXIf" + make_camera_exif()[6:]
    late_chunk = struct.pack(">I", len(late_chunk) - 4) + late_chunk + struct.pack(">I", zlib.crc32(late_chunk))
    Path("a.png").write_bytes(png[:-12] + late_chunk + png[-12:])
    rcdm("denoise", "a.png", "-o", "b.png")
    rcdm("denoise", "a.png", "-o", "b.tif")
    before, after, converted = read_tags("a.png", "b.png", "b.tif")
    assert after == before and Image.open("b.png").text == Image.open("a.png").text
    assert (converted["XMP-text:Title"], converted["Canon:OwnerName"]) == ("東京", "Studio Nord")
    assert_valid("b.png")


def test_chunks_that_depend_on_a_palette_are_dropped_with_it(rcdm):
    text = PngImagePlugin.PngInfo()
    text.add(b"bKGD", b"\1")
    Image.fromarray(NOISY).convert("P").save("a.png", pnginfo=text, transparency=3)
    rcdm("denoise", "a.png")
    assert_valid("a_denoised.png")
    assert np.array_equal(decode_with_vips("a_denoised.png")[..., 3], decode_with_vips("a.png")[..., 3])


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("byteorder", "<>")
def test_geotiff_and_private_tags_are_preserved(rcdm, byteorder, bigtiff):
    keys = (1, 1, 0, 1, 3072, 0, 1, 32633)
    extra = [(33550, 12, 3, (10.0, 10.0, 0.0)), (34735, 3, 8, keys), (42113, 2, 0, "0"), (65001, 10, 2, (1, 3, -2, 7))]
    tifffile.imwrite("a.tif", NOISY, byteorder=byteorder, bigtiff=bigtiff, extratags=extra, resolution=(300, 300))
    rcdm("denoise", "a.tif")
    before, after = read_tags("a.tif", "a_denoised.tif")
    assert after == before and "IFD0:PixelScale" in after
    with tifffile.TiffFile("a_denoised.tif") as result:
        assert result.pages[0].tags[65001].value == (1, 3, -2, 7) and result.is_bigtiff == bigtiff
    assert_valid("a_denoised.tif")
    assert "not kept: its GeoTIFF tags" in rcdm("denoise", "a.tif", "-o", "b.png")


def test_photoshop_layers_are_named_and_nothing_points_to_them(rcdm):
    resources = b"8BIM\4\0\0\0\0\0\0\2\0\1" + b"8BIM\4\x0b\0\0\0\0\0\4here"
    layers = b"Adobe Photoshop Document Data Block\0"
    tifffile.imwrite("a.tif", NOISY, extratags=[(34377, 1, 0, resources), (37724, 7, 0, layers)])
    assert "not kept: its Photoshop layers" in rcdm("denoise", "a.tif")
    with tifffile.TiffFile("a_denoised.tif") as result:
        assert 37724 not in result.pages[0].tags and result.pages[0].tags[34377].value == resources[14:]


@pytest.mark.parametrize("target", SUFFIXES[1:])
def test_resolution_survives_conversion(rcdm, target):
    Image.fromarray(NOISY).save("a.jpg", dpi=(300, 300))
    rcdm("denoise", "a.jpg", "-o", f"b.{target}")
    rcdm("denoise", f"b.{target}", "-o", "c.jpg")
    assert Image.open("c.jpg").info["dpi"] == (300, 300)


def test_a_motion_photo_keeps_its_video(rcdm):
    Path("a.jpg").write_bytes(make_motion_photo(NOISY))
    assert "not kept" not in rcdm("denoise", "a.jpg")
    assert Path("a_denoised.jpg").read_bytes().endswith(b"\xff\xd9" + VIDEO)
    assert "not kept: its video" in rcdm("denoise", "a.jpg", "-o", "b.tif")
    same_format, converted = read_tags("a_denoised.jpg", "b.tif")
    assert same_format["XMP-GCamera:MicroVideoOffset"] == len(VIDEO)
    assert filter_tags(converted, "XMP-") == {"XMP-xmp:Rating": 5}


def test_a_preview_after_the_pixels_stays_at_its_offset(rcdm):
    primary, preview = encode_with_pillow(NOISY, quality=98), encode_with_pillow(CLEAN)
    Path("a.jpg").write_bytes(primary + preview)
    rcdm("denoise", "a.jpg")
    assert Path("a_denoised.jpg").read_bytes()[len(primary) :] == preview


def test_a_gain_map_is_kept_and_still_indexed(rcdm):
    Path("a.jpg").write_bytes(make_ultra_hdr(NOISY))
    write_tags("a.jpg", "-XMP:Rating=5", "-IPTC:CopyrightNotice=Me")
    rcdm("denoise", "a.jpg", "-o", "b.jpg")
    before, after = read_tags("a.jpg", "b.jpg")
    assert after == before and "MPImage2:MPImage2" in after
    gain_maps = [
        pyvips.Image.uhdrload_buffer(Path(name).read_bytes()).get("gainmap-data") for name in ("a.jpg", "b.jpg")
    ]
    assert gain_maps[0] == gain_maps[1]
    assert "not kept: its gain map" in rcdm("denoise", "a.jpg", "-o", "b.png")
    assert b"hdr-gain-map" not in Path("b.png").read_bytes()


def test_an_mpo_keeps_its_other_frames(rcdm):
    Image.fromarray(NOISY).save("a.mpo", save_all=True, append_images=[Image.fromarray(CLEAN)] * 2, quality=95)
    rcdm("denoise", "a.mpo")
    with Image.open("a.mpo") as source, Image.open("a_denoised.mpo") as result:
        assert compute_psnr(np.array(result), CLEAN) > 32
        source.seek(2), result.seek(2)
        assert np.array_equal(source, result)
    assert run_exiftool("-s3", "-MPImage1:MPImageLength", "a_denoised.mpo") == run_exiftool(
        "-s3", "-MPImage2:MPImageStart", "a_denoised.mpo"
    )


def test_an_avif_keeps_its_other_items(rcdm):
    container = HeifFile.parse(encode_with_pillow(NOISY, "AVIF", quality=95))
    depth = HeifFile.parse(encode_with_pillow(CLEAN[..., 0], "AVIF")).primary
    depth.properties.append(Property(b"auxC", b"\0\0\0\0urn:mpeg:mpegB:cicp:systems:auxiliary:depth\0"))
    depth.references = {b"auxl": [container.primary_id]}
    container.add_item(depth)
    Path("a.avif").write_bytes(container.serialize() + pack_box(b"mpvd", VIDEO))
    assert "not kept" not in rcdm("denoise", "a.avif")
    result = Path("a_denoised.avif").read_bytes()
    assert (
        depth.data in result
        and result.endswith(VIDEO)
        and compute_psnr(decode_with_vips("a_denoised.avif"), CLEAN) > 32
    )
    assert_valid("a_denoised.avif")
    assert "not kept: its depth map or mattes, its video" in rcdm("denoise", "a.avif", "-o", "b.jpg")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_survives_a_round_trip_through_avif(rcdm, orientation):
    Image.fromarray(CLEAN).save("a.png", exif=make_camera_exif(orientation=orientation))
    rcdm("denoise", "a.png", "-o", "b.avif")
    rcdm("denoise", "b.avif", "-o", "c.avif")
    rcdm("denoise", "c.avif", "-o", "d.png")
    expected = np.array(ImageOps.exif_transpose(Image.open("a.png")))
    assert (
        compute_psnr(decode_with_vips("c.avif"), expected) > 35
        and compute_psnr(np.array(ImageOps.exif_transpose(Image.open("d.png"))), expected) > 35
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_webp_needs_no_orientation_tag(orientation):
    exif = Image.Exif()
    exif.update({274: orientation, 34665: {40962: 64, 40963: 48}})
    packet = make_xmp(f'xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="{orientation}"')
    content = encode_with_pillow(CLEAN, exif=exif, xmp=packet, quality=95)
    result = Image.open(io.BytesIO(convert_file(content, formats.WEBP)[0]))
    assert compute_psnr(np.array(result), np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))) > 35
    assert result.getexif()[274] == 1 and b'tiff:Orientation="1"' in result.info["xmp"]
    assert result.getexif().get_ifd(34665) == {40962: result.width, 40963: result.height}


@pytest.mark.parametrize("format", [formats.JPEG, formats.AVIF, formats.TIFF, formats.WEBP], ids=lambda row: row.name)
def test_a_heics_exif_thumbnail_is_kept_or_named(format):
    thumbnail, heif = encode_with_pillow(CLEAN[::4, ::4]), HeifFile.parse(encode_heic(NOISY, exif=make_camera_exif()))
    (exif_item,) = (item for item in heif.items.values() if item.item_type == b"Exif")
    exif_item.data = struct.pack(">I", 6) + add_thumbnail(make_camera_exif(orientation=1), thumbnail)
    result, losses = convert_file(heif.serialize(), format)
    is_kept = format in (formats.JPEG, formats.AVIF)
    assert (thumbnail in result) == is_kept and losses == ([] if is_kept else ["its EXIF thumbnail"])


def test_heic_becomes_jpeg_with_its_metadata(rcdm):
    heif_file = pillow_heif.from_bytes("RGB", NOISY.shape[1::-1], NOISY.tobytes())
    heif_file.save("a.HEIC", quality=95, exif=make_camera_exif(), xmp=make_xmp(), icc_profile=P3_PROFILE)
    rcdm("denoise", "a.HEIC")
    before, after = read_tags("a.HEIC", "a_denoised.jpg")
    assert (
        after.items() >= filter_tags(before, *EXIF_GROUPS, "XMP-xmp", "ICC_Profile").items() and "ExifIFD:ISO" in after
    )
    assert compute_psnr(np.array(ImageOps.exif_transpose(Image.open("a_denoised.jpg"))), np.rot90(CLEAN, -1)) > 32
    assert_valid("a_denoised.jpg")
