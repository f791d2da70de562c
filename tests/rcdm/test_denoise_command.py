"""The output paths and the overwrite policy of `rcdm denoise`."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rcdm import Denoiser
from rcdm.batch import pipeline
from tests.support.checkers import assert_valid, decode_with_vips, read_tags, write_tags
from tests.support.images import make_noisy_pair, read_rgb, write_rgb
from tests.support.processes import start_command, wait_for_exit

NOISY = make_noisy_pair()[0]


def read_tree(directory="."):
    return {p.relative_to(directory).as_posix(): p.read_bytes() for p in Path(directory).rglob("*") if p.is_file()}


@pytest.fixture
def input_files():
    for name in ("a.jpg", "day 2/b.PNG", ".hidden.png", ".cache/c.png"):
        write_rgb(Path("input", name), NOISY)
    for name in ("._a.jpg", "notes.txt", "a.psd"):
        Path("input", name).write_text("not a photo")
    return read_tree("input")


@pytest.mark.parametrize(("flags", "output"), [((), "input_denoised"), (("-o", "x/y"), "x/y")])
def test_a_directory_is_mirrored(rcdm, input_files, flags, output):
    text = rcdm("denoise", "input", *flags)
    assert read_tree(output).keys() == {"a.jpg", "day 2/b.PNG"} and read_tree("input") == input_files
    assert "a.psd: PSD files are not supported" in text and "2 denoised" in text and "\x1b" not in text


@pytest.mark.parametrize("output", ["input", "input/done", "link"])
def test_results_among_the_originals_are_not_denoised_again(rcdm, input_files, output):
    Path("link").symlink_to("input")
    rcdm("denoise", "input", "-o", output)
    first = read_tree("input")
    assert len(first) == len(input_files) + 2 and first.items() >= input_files.items()
    text = rcdm("denoise", "input", "-o", output)
    assert "2 skipped" in text and "2 excluded" in text
    assert "2 denoised" in rcdm("denoise", "input", "-o", output, "--overwrite")
    assert read_tree("input") == first


def test_an_original_is_never_replaced(rcdm):
    for name in ("a.png", "b.png", "a_denoised.png"):
        write_rgb(name, NOISY)
    before = read_tree()
    for flags in (("-o", "a.png"), ("-o", "b.png"), ()):
        assert "never replaced" in rcdm("denoise", "a.png", *flags, "--overwrite", status=1)
    assert read_tree() == before


def test_a_stale_result_is_not_skipped(rcdm):
    write_rgb("a.png", NOISY)
    rcdm("denoise", "a.png")
    assert "other settings" in rcdm("denoise", "a.png", "--strength", 0.5, status=1)
    write_rgb("a.png", NOISY[::-1])
    assert "another input" in rcdm("denoise", "a.png", status=1)


@pytest.mark.parametrize("names", [("x/a.png", "y/a.png"), ("a.jpg", "a.png")])
def test_two_inputs_never_share_an_output_path(rcdm, names):
    for name in names:
        write_rgb(name, NOISY)
    assert "have the same output path" in rcdm("denoise", *names, "-o", "out", "--format", "png", status=1)
    assert not Path("out").exists()


def test_several_directories_keep_their_names(rcdm):
    write_rgb("x/a.png", NOISY)
    write_rgb("y/a.png", NOISY)
    rcdm("denoise", "x", "y", "x", "-o", "out")
    assert read_tree("out").keys() == {"x/a.png", "y/a.png"}


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif"])
def test_strength_zero_returns_even_a_lossy_file_exactly(rcdm, suffix):
    Image.fromarray(NOISY).save(f"a.{suffix}")
    rcdm("denoise", f"a.{suffix}", "--strength", 0)
    assert np.array_equal(decode_with_vips(f"a_denoised.{suffix}"), decode_with_vips(f"a.{suffix}"))


def test_luminance_and_colour_have_strengths_of_their_own(rcdm):
    write_rgb("a.png", NOISY)
    rcdm("denoise", "a.png", "--strength", 1.5, "--luminance", 0.3)
    assert np.array_equal(read_rgb("a_denoised.png"), Denoiser()(NOISY, luminance=0.3, colour=1.5))
    assert "1 skipped" in rcdm("denoise", "a.png", "--strength", 0.3, "--colour", 1.5)
    assert "other settings" in rcdm("denoise", "a.png", "--strength", 1.5, status=1)


def test_a_clean_image_is_not_reported_as_denoised(rcdm):
    write_rgb("in/clean.png", np.full_like(NOISY, 120))
    write_rgb("in/noisy.png", NOISY)
    clean, noisy, summary = rcdm("denoise", "in", "-o", "out").splitlines()
    assert "almost no noise to remove" in clean and "almost" not in noisy
    assert summary == "1 almost unchanged, 1 denoised"


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_an_edited_result_is_never_replaced(rcdm, suffix):
    Path("in").mkdir()
    Image.fromarray(NOISY).save(f"in/a.{suffix}")
    rcdm("denoise", "in", "-o", "in")
    assert_valid(result := Path(f"in/a_denoised.{suffix}"))
    written = result.read_bytes()
    write_tags(result, "-XMP:Rating=5")
    assert read_tags(result)[0]["XMP-xmp:Rating"] == 5
    bit_flips = (
        written[:offset] + bytes([written[offset] ^ 1]) + written[offset + 1 :]
        for offset in (0, len(written) // 2, -13, -2)
    )
    for edited in (result.read_bytes(), written + b"\0", *bit_flips):
        result.write_bytes(edited)
        before = read_tree()
        assert "never replaced" in rcdm("denoise", "in", "-o", "in", "--overwrite", status=1)
        assert read_tree() == before


def test_a_result_with_a_legacy_marker_is_neither_denoised_again_nor_replaced(rcdm):
    for name in ("in/a.jpg", "in/old.jpg", "out/a.jpg"):
        write_rgb(name, NOISY)
    for name in ("in/old.jpg", "out/a.jpg"):
        Path(name).write_bytes(Path(name).read_bytes() + b"\0\0\0\x1cfreeRCDM" + bytes(range(16)))
    before = read_tree()
    text = rcdm("denoise", "in", "-o", "out", "--overwrite", status=1)
    assert "1 excluded" in text and "never replaced" in text and read_tree() == before
    assert "1 denoised" in rcdm("denoise", "in/old.jpg")
    assert Path("in/old_denoised.jpg").read_bytes().endswith(b"\xff\xd9")


def test_names_that_differ_in_case_never_overwrite_each_other(rcdm, monkeypatch):
    write_rgb("in/Day/a.png", NOISY)
    write_rgb("in/day/a.png", NOISY[::-1])
    if len(read_tree()) < 2:
        pytest.skip("the file system is case-insensitive, so it cannot hold both inputs")
    assert "2 denoised" in rcdm("denoise", "in", "-o", "apart", "--overwrite")
    Path("out/Day").mkdir(parents=True)
    Path("out/day").symlink_to("Day")  # simulates a case-insensitive file system
    monkeypatch.setattr(os.path, "realpath", lambda path, **_: os.path.abspath(path))  # noqa: PTH100 - hides the link
    for _ in range(2):
        assert "are the same file on this file system" in rcdm("denoise", "in", "-o", "out", "--overwrite", status=1)
        assert read_tree("out/Day") == read_tree("apart/Day")


def test_sidecars_are_copied_and_the_mtime_is_kept(rcdm):
    write_rgb("in/a.jpg", NOISY)
    os.utime("in/a.jpg", ns=(10**18, 10**18 + 5))
    Path("in/a.xmp").write_text("Adobe's")
    Path("in/a.jpg.xmp").write_text("darktable's")
    rcdm("denoise", "in", "-o", "out", "--format", "tif")
    assert read_tree("out").items() >= {"a.xmp": b"Adobe's", "a.tif.xmp": b"darktable's"}.items()
    assert Path("out/a.tif").stat().st_mtime_ns == Path("in/a.jpg").stat().st_mtime_ns
    Path("out/a.xmp").write_text("edited")
    assert "a.xmp already exists" in rcdm("denoise", "in", "-o", "out", "--format", "tif", "--overwrite")
    assert Path("out/a.xmp").read_text() == "edited"


def test_a_named_pipe_does_not_block(rcdm):
    write_rgb("in/b.png", NOISY)
    for name in ("in/a.png", "in/b.xmp", "c.png"):
        os.mkfifo(name)
    text = rcdm("denoise", "in")
    assert "a.png: the path is a pipe" in text and "1 denoised" in text
    assert "the path is a pipe" in rcdm("denoise", "in/a.png", status=1)
    assert "never replaced" in rcdm("denoise", "in/b.png", "-o", "c.png", status=1)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (MemoryError(), "out of memory"),
        (RuntimeError("can't allocate memory"), "out of memory"),
        (KeyError(7), "KeyError: 7"),
    ],
)
@pytest.mark.parametrize(("owner", "attribute"), [(pipeline, "read_image"), (Denoiser, "denoise_batch"), (os, "utime")])
def test_no_failure_stops_the_other_jobs(rcdm, monkeypatch, owner, attribute, error, cause):
    errors, original = [error], getattr(owner, attribute)

    def fail_once(*args, **kwargs):
        if errors:
            raise errors.pop()
        return original(*args, **kwargs)

    for name in "ab":
        write_rgb(f"in/{name}.png", NOISY)
    monkeypatch.setattr(owner, attribute, fail_once)
    assert cause in rcdm("denoise", "in", "-o", "out", status=1)
    assert read_tree("out").keys() == {"b.png"}


def test_a_jpeg_imports_no_other_formats_libraries():
    write_rgb("a.jpg", NOISY)
    command = [sys.executable, "-X", "importtime", "-m", "rcdm", "denoise", "a.jpg"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "simplejpeg" in imported and not imported & {"tifffile", "rawpy", "pillow_heif", "PIL", "rich.progress"}


def test_weights_and_steps_are_used(rcdm, weights):
    write_rgb("a.png", NOISY)
    rcdm("denoise", "a.png", "--weights", weights, "--steps", 3, "--device", "cpu", "-o", "b.png")
    assert np.array_equal(read_rgb("b.png"), Denoiser(weights, steps=3)(NOISY))


def test_a_name_that_is_not_utf8_is_accepted(rcdm):
    write_rgb(Path("in", os.fsdecode(b"caf\xe9.jpg")), NOISY)
    assert "1 denoised" in rcdm("denoise", "in")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--weights", "no.pth"), "no.pth"),
        (("--device", "tpu9"), "tpu9"),
        (("-o", "b.gif"), ".gif files are not"),
        (("-o", "b.heic"), ".heic files are not"),
        (("-o", "b.jpg", "--depth", 16), "JPEG does not support --depth 16"),
    ],
)
def test_invalid_arguments_give_a_one_line_error(rcdm, flags, cause):
    write_rgb("a.png", NOISY)
    (line,) = rcdm("denoise", "a.png", *flags, status=1).splitlines()
    assert cause in line and read_tree().keys() == {"a.png"}


def test_a_directory_without_images_is_an_error(rcdm):
    assert "no images" in rcdm("denoise", ".", status=1)


def test_a_failed_write_leaves_no_file():
    for name in ("a.png", "b.tif"):
        write_rgb(name, make_noisy_pair(200, 200)[0])
    process = start_command(
        "denoise", ".", "-o", "out", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    )
    assert "2 failed" in wait_for_exit(process, 1)
    assert not list(Path("out").iterdir())
