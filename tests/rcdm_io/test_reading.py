"""`read_pixels`, which decodes every training image."""

import multiprocessing
from pathlib import Path

import cv2
import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image

from rcdm_core.errors import RCDMError
from rcdm_io import read_pixels
from tests.support.images import make_noisy_pair

NOISY = make_noisy_pair()[0]
NOISY_16_BIT = make_noisy_pair(dtype=np.uint16)[0]


@pytest.mark.parametrize("name", ["8.png", "16.png", "8.tif", "16.tif", "8.bmp", "8.ppm", "16.ppm", "8.webp"])
def test_lossless_formats_are_exact(name):
    pixels = NOISY if name.startswith("8") else NOISY_16_BIT
    cv2.imwrite(name, pixels[..., ::-1])
    for source in (Path(name), Path(name).read_bytes()):
        actual = read_pixels(source)
        assert actual.dtype == pixels.dtype and np.array_equal(actual, pixels) and actual.flags.writeable


@pytest.mark.parametrize("byteorder", "<>")
def test_a_planar_tiff_is_interleaved(byteorder):
    tifffile.imwrite(
        "a.tif", NOISY_16_BIT.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", byteorder=byteorder
    )
    assert np.array_equal(read_pixels(Path("a.tif")), NOISY_16_BIT)


@pytest.mark.parametrize("name", ["a.avif", "plain.tif", "lzw.tif"])
def test_premultiplied_color_is_returned_straight(name):
    straight = np.full((16, 16, 4), (76, 152, 128, 64), np.uint8)
    if name == "a.avif":
        Image.fromarray(straight).save(name, alpha_premultiplied=True, quality=100)
    else:
        image = pyvips.Image.new_from_array(straight, interpretation="srgb")
        image.tiffsave(name, premultiply=True, compression="lzw" if "lzw" in name else "none")
    assert np.abs(read_pixels(Path(name)).astype(int) - straight).max() <= 4  # one level, divided by an alpha of 0.25


def test_a_forked_worker_decodes_after_its_parent_has_used_libvips():
    image = pyvips.Image.new_from_array(NOISY, interpretation="srgb")
    suffixes = [".png", ".png[interlace]", ".jpg", ".jpg[interlace]", ".tif[compression=lzw,tile]", ".webp", ".avif"]
    files = [image.write_to_buffer(suffix) for suffix in suffixes]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        decoded = pool.map_async(read_pixels, files).get(timeout=60)
    assert all(np.array_equal(pixels, read_pixels(file)) for pixels, file in zip(decoded, files, strict=True))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".ppm", ".webp"])
def test_a_truncated_file_is_reported(suffix):
    content = cv2.imencode(suffix, NOISY)[1].tobytes()
    with pytest.raises(RCDMError, match="truncated"):
        read_pixels(content[: len(content) // 2])
