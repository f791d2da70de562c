"""Each TIFF layout against an independent decoder: tifffile with imagecodecs, or libtiff's tools."""

import io
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from rcdm_io import read_image
from rcdm_io.errors import DamagedFileError, UnsupportedFeatureError
from rcdm_io.formats.tiff import samples
from tests.support.cameras import encode_with_pillow
from tests.support.images import make_noisy_pair
from tests.support.shared_data import get_shared_case

NOISY = make_noisy_pair()[0]
SIZES = st.tuples(st.integers(1, 50), st.integers(1, 50))
SEGMENTS = st.sampled_from([{"tile": (16, 16)}, {"tile": (32, 16)}, {"rowsperstrip": 16}, {}])


def encode_tiff(pixels, is_planar=False, **options):
    """Returns a TIFF of (h, w, c) `pixels`. A second or fourth channel is alpha."""
    channel_count, file = pixels.shape[2], io.BytesIO()
    layout = {"photometric": "rgb" if channel_count > 2 else "minisblack", "metadata": None}
    if channel_count > 1:
        layout["planarconfig"] = "separate" if is_planar else "contig"
    layout["extrasamples"] = {2: ["unassalpha"], 4: ["unassalpha"], 5: ["unspecified"] * 2}.get(channel_count)
    stored = pixels[..., 0] if channel_count == 1 else np.moveaxis(pixels, 2, 0) if is_planar else pixels
    tifffile.imwrite(file, stored, **layout | options)
    return file.getvalue()


def decode_with_tifffile(content):
    planes = tifffile.TiffFile(io.BytesIO(content)).pages[0].asarray(squeeze=False)[:, 0]
    return np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)


def overwrite_tags(content, **values):
    file = io.BytesIO(content)
    with tifffile.TiffFile(file) as tiff:
        for name, value in values.items():
            tiff.pages[0].tags[name].overwrite(value)
    return file.getvalue()


def run_tiffcp(content, flags):
    Path("source.tif").write_bytes(content)
    subprocess.run(["tiffcp", *flags.split(), "source.tif", "copy.tif"], check=True, capture_output=True)
    return Path("copy.tif").read_bytes()


@settings(max_examples=200)
@given(
    size=SIZES,
    channel_count=st.integers(1, 5),
    dtype=st.sampled_from(["u1", "u2", "f2", "f4", "f8"]),
    compression=st.sampled_from([None, "lzw", "adobe_deflate", "deflate", "lzma", "packbits"]),
    has_predictor=st.booleans(),
    is_planar=st.booleans(),
    segments=SEGMENTS,
    byteorder=st.sampled_from("<>"),
    bigtiff=st.booleans(),
)
def test_lossless_layouts_are_exact(size, channel_count, dtype, has_predictor, segments, **options):
    values = np.random.default_rng(0).random((*size, channel_count))
    pixels = (values * (1 if dtype[0] == "f" else np.iinfo(dtype).max)).astype(dtype)
    content = encode_tiff(pixels, predictor=has_predictor and options["compression"] is not None, **segments, **options)
    image = read_image(content).image
    assert image.pixels.dtype == dtype and np.array_equal(image.pixels, decode_with_tifffile(content))
    assert image.alpha_index == {2: 1, 4: 3}.get(channel_count)


@given(size=SIZES, channel_count=st.integers(1, 4), is_planar=st.booleans(), segments=SEGMENTS, data=st.data())
def test_jpeg_layouts_match_libtiff(size, channel_count, is_planar, segments, data):
    pixels = np.dstack([make_noisy_pair(*size)[0]] * 2)[..., :channel_count]
    codec = data.draw(st.sampled_from(["jpeg", "jpeg:r"])) if channel_count == 3 and not is_planar else "jpeg:r"
    flags = "-t -w 16 -l 32" if "tile" in segments else "-s -r 16"
    content = run_tiffcp(encode_tiff(pixels, is_planar), f"-c {codec} {flags}")
    # tifffile does not decode every interleaved JPEG, and tiffcp does not copy every planar one.
    expected = decode_with_tifffile(content if is_planar else run_tiffcp(content, "-c none"))
    assert np.array_equal(read_image(content).image.pixels, expected)


@given(size=SIZES, bit_depth=st.integers(1, 15), channel_count=st.sampled_from([1, 3]), is_planar=st.booleans())
def test_packed_samples_are_scaled_to_their_dtype(size, bit_depth, channel_count, is_planar):
    dtype = np.uint8 if bit_depth <= 8 else np.uint16
    values = np.random.default_rng(0).integers(2**bit_depth, size=(*size, channel_count), dtype=dtype)
    content = encode_tiff(values, is_planar, bitspersample=bit_depth, rowsperstrip=7)
    expected = decode_with_tifffile(content) / (2**bit_depth - 1) * np.iinfo(dtype).max
    assert np.abs(read_image(content).image.pixels - expected).max() < 0.51


@pytest.mark.parametrize("flags", ["-c g3", "-c g3:2d:fill", "-c g4 -f lsb2msb", "-c g4 -t", "-c lzw -f lsb2msb"])
def test_bilevel_codings_are_exact(flags):
    is_white = NOISY[..., 0] > 128
    content = run_tiffcp(encode_tiff(~is_white[..., None], photometric="miniswhite"), flags)
    assert np.array_equal(read_image(content).image.pixels[..., 0], 255 * is_white)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_palette_keeps_its_precision(dtype):
    colors = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=(256, 3), dtype=dtype)
    colormap = colors.T.astype("u2") * (257 if dtype == "u1" else 1)
    pixels = read_image(encode_tiff(NOISY[..., :1], photometric="palette", colormap=colormap)).image.pixels
    assert pixels.dtype == dtype and np.array_equal(pixels, colors[NOISY[..., 0]])


@pytest.mark.parametrize("subsampling", [(1, 1), (2, 1), (2, 2), (4, 2)])
def test_ycbcr_matches_libtiff(subsampling):
    unit_size = subsampling[0] * subsampling[1] + 2
    units = np.random.default_rng(0).integers(256, size=(16, 16 * unit_size // 3 + 1, 3), dtype="u1")
    content = overwrite_tags(
        encode_tiff(units, photometric="ycbcr", subsampling=(1, 1)),
        ImageWidth=8 * subsampling[0],
        YCbCrSubSampling=subsampling,
    )
    Path("a.tif").write_bytes(content)
    subprocess.run(["tiff2rgba", "-n", "a.tif", "b.tif"], check=True)
    assert np.abs(read_image(content).image.pixels - tifffile.imread("b.tif").astype(int)).max() <= 1


def test_segments_are_assembled_across_batches(monkeypatch):
    monkeypatch.setattr(samples, "_BATCH_PIXEL_COUNT", 5 * 16 * 16)
    for segments in ({"tile": (16, 16)}, {"rowsperstrip": 7}):
        assert np.array_equal(read_image(encode_tiff(NOISY, True, compression="lzw", **segments)).image.pixels, NOISY)


@pytest.mark.parametrize("segments", [{"tile": (16, 16)}, {"rowsperstrip": 16}])
def test_old_style_jpeg_is_refused_by_name(segments):
    content = overwrite_tags(encode_tiff(NOISY, compression="jpeg", **segments), Compression=6)
    with pytest.raises(UnsupportedFeatureError, match="old-style JPEG"):
        read_image(content)


@pytest.mark.parametrize("damage", ["zeroed", "shortened", "beyond the end"])
@pytest.mark.parametrize("segments", [{"tile": (32, 32)}, {"rowsperstrip": 16}], ids=["tile", "strip"])
@pytest.mark.parametrize("compression", ["lzw", "deflate", "lzma", "packbits", "jpeg"])
def test_a_damaged_segment_is_refused(compression, segments, damage):
    content = encode_tiff(NOISY, compression=compression, **segments)
    page, unit = tifffile.TiffFile(io.BytesIO(content)).pages[0], "Tile" if "tile" in segments else "Strip"
    (first_offset, offset, *offsets), (first_size, size, *sizes) = page.dataoffsets, page.databytecounts
    if damage == "zeroed":
        content = content[: offset + size - 150] + bytes(148) + content[offset + size - 2 :]
    elif damage == "shortened":
        content = overwrite_tags(content, **{f"{unit}ByteCounts": (first_size, size - 100, *sizes)})
    else:
        content = overwrite_tags(content, **{f"{unit}Offsets": (first_offset, 2**20, *offsets)})
    with pytest.raises(DamagedFileError):
        read_image(content)


def test_a_page_that_points_to_itself_is_read_once():
    content = bytearray(encode_with_pillow(NOISY, "TIFF"))
    (offset,) = struct.unpack_from("<I", content, 4)
    struct.pack_into("<I", content, offset + 2 + 12 * content[offset], offset)
    assert np.array_equal(read_image(bytes(content)).image.pixels, NOISY)


@pytest.mark.parametrize("name", ["planar_grey_alpha.tif", "planar_tiled.tif"])
def test_shared_planar_files_match_libtiff(name):
    content = get_shared_case(f"files/{name}").read_bytes()
    assert np.array_equal(read_image(content).image.pixels, decode_with_tifffile(run_tiffcp(content, "-c none")))
