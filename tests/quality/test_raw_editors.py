"""Real raw files beside their DNGs, in darktable, LibRaw and RawTherapee.

The network is replaced by the identity, which leaves plain interpolation: these tests are about the file.
"""

import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
import rawpy

from rcdm import RawDenoiser
from tests.support.checkers import filter_tags, read_tags
from tests.support.images import read_rgb
from tests.support.raw_files import render_with_libraw
from tests.support.shared_data import get_shared_data

THUMBNAIL_SIZE = (48, 48)


@pytest.fixture(autouse=True)
def _skip_network(monkeypatch):
    monkeypatch.setattr(RawDenoiser, "_run_engine", lambda self, image, strength: image)


def render_with_darktable(path):
    """Returns sRGB of at most 400 pixels, with no workflow: darktable 4.2 applies filmic to mosaics only."""
    settings = ["--conf", "write_sidecar_files=never", "--conf", "plugins/darkroom/workflow=none"]
    core = ["--configdir", "darktable", "--cachedir", "darktable", "--library", ":memory:"]
    size = ["--width", "400", "--height", "400", "--hq", "false"]
    command = ["darktable-cli", path, "rendered.png", *size, "--core", *core, *settings]
    subprocess.run(command, check=True, capture_output=True)
    return consume_image("rendered.png")


def render_with_rawtherapee(path, directory):
    """Returns a crop of 64 pixels in the neutral profile."""
    Path("crop.pp3").write_text("[Crop]\nEnabled=true\nX=1000\nY=1000\nW=64\nH=64\n[RAW]\nCA=false\n")
    command = [
        "env",
        f"HOME={directory}",
        "rawtherapee-cli",
        "-q",
        "-o",
        "rendered.png",
        "-n",
        "-p",
        "crop.pp3",
        "-c",
        path,
    ]
    subprocess.run(command, check=True, capture_output=True)
    return consume_image("rendered.png")


def consume_image(name):
    image = read_rgb(name)
    Path(name).unlink()
    return image / np.float32(np.iinfo(image.dtype).max)


def assert_same_rendering(actual, expected, has_gain_map):
    """Compares the aspect ratio, and the colors of thumbnails. Neither editor applies a gain map to a source."""
    assert actual.shape[0] / actual.shape[1] == pytest.approx(expected.shape[0] / expected.shape[1], rel=0.015)
    # darktable's camera list crops up to 1% from the right of a source, and nothing from a DNG.
    actual = actual[:, : round(len(actual) * expected.shape[1] / len(expected))]
    actual, expected = (cv2.resize(image, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA) for image in (actual, expected))
    region = np.s_[21:27, 21:27] if has_gain_map else np.s_[:]
    difference = 255 * (actual - expected)[region]
    print(difference.mean((0, 1)), np.abs(difference).mean())
    assert np.abs(difference.mean((0, 1))).max() < 2 and np.abs(difference).mean() < 3


@pytest.mark.parametrize(
    ("name", "vendor"),
    [
        ("Canon_EOS_350D.CR2", "Canon"),
        ("Olympus_XZ1.orf", "Olympus"),
        ("Panasonic_Lumix_DMC-LX7.rw2", "Panasonic:"),
        ("X100V_compressed.RAF", "FujiFilm"),
        ("pixel3.dng", "IFD0:ColorMatrix"),
    ],
)
def test_editors_render_a_dng_as_its_source(rcdm, tmp_path, name, vendor):
    source = get_shared_data("raw-files") / name
    rcdm("denoise", source, "-o", "result.dng")  # with the CR2's sidecar
    shutil.copyfile(source, name)  # without it
    has_gain_map = name == "pixel3.dng"
    assert_same_rendering(render_with_darktable("result.dng"), render_with_darktable(name), has_gain_map)
    # By default, LibRaw lowers a white level that the data does not reach, as RCDM does where the sensor clips.
    actual, expected = (
        render_with_libraw(path, half_size=True, adjust_maximum_thr=0.75) for path in ("result.dng", name)
    )
    assert_same_rendering(actual, expected, has_gain_map)
    assert render_with_rawtherapee("result.dng", tmp_path).shape == (64, 64, 3)

    before, after = read_tags(source, "result.dng")
    expected_tags = filter_tags(before, vendor, "IFD0:Model", "ExifIFD:DateTimeOriginal", "ExifIFD:FNumber")
    changed = {name for name, value in expected_tags.items() if after.get(name) != value}
    assert len(expected_tags) > 4 and not {name for name in changed if "Image" not in name and "Version" not in name}


def test_panasonics_distortion_data_gives_the_framing_of_the_cameras_jpeg(rcdm):
    source = get_shared_data("raw-files") / "Panasonic_Lumix_DMC-LX7.rw2"
    rcdm("denoise", source, "-o", "result.jpg")
    with rawpy.imread(str(source)) as raw:
        camera_jpeg = cv2.imdecode(np.frombuffer(raw.extract_thumb().data, np.uint8), cv2.IMREAD_COLOR)

    def compute_edges(image):
        gray = cv2.resize(np.float32(image[..., 1]), (320, 240), interpolation=cv2.INTER_AREA)
        return (gray - cv2.GaussianBlur(gray, (0, 0), 3)).ravel()

    corrected, uncorrected = (
        np.corrcoef(compute_edges(image), compute_edges(camera_jpeg))[0, 1]
        for image in (read_rgb("result.jpg"), render_with_libraw(source, half_size=True))
    )
    print(corrected, uncorrected)
    assert corrected > 0.75 > 2 * uncorrected
