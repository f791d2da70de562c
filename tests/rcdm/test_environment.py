"""`rcdm denoise` among system directories, long names, closed streams and killed runs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.images import make_noisy_pair, write_rgb
from tests.support.processes import start_command

NOISY = make_noisy_pair(16, 16)[0]
SYSTEM_DIRECTORIES = (
    *("@eaDir/a.jpg", "#recycle", "#Recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "~snapshot"),
    *("$RECYCLE.BIN/S-1-5-21", "$Recycle.Bin", "RECYCLER", "System Volume Information", "__MACOSX", "lost+found"),
)


def list_files(directory):
    return {path.relative_to(directory).as_posix() for path in Path(directory).rglob("*") if path.is_file()}


def test_system_directories_are_skipped_unless_they_are_arguments(rcdm):
    expected = {f"{name}/a.jpg" for name in ("@home", "#1", "$5 prints", "recycle", "Recycled", "snapshot")}
    for name in (*expected, *(f"2024/{directory}/b.jpg" for directory in SYSTEM_DIRECTORIES)):
        write_rgb(Path("in", name), NOISY)
    rcdm("denoise", "in", "-o", "out")
    assert list_files("out") == expected
    rcdm("denoise", "in/2024/#recycle", "-o", "restored")
    assert list_files("restored") == {"b.jpg"}


@pytest.mark.parametrize("stem", ["a" * 251, "é" * 124], ids=["ascii", "multibyte"])
def test_a_name_at_the_length_limit_is_reported_as_written(rcdm, stem):
    write_rgb(f"in/{stem}.png", NOISY)
    Path(f"in/{stem}.xmp").write_text("rating")
    assert rcdm("denoise", "in", "-o", "out").endswith("\n1 denoised\n")
    assert list_files("out") == list_files("in")
    assert rcdm("denoise", "in", "-o", "out").endswith("\n1 skipped\n")


def test_a_sidecars_failure_is_not_the_results(rcdm):
    write_rgb("in/a.png", NOISY)
    Path("in/a.xmp").write_text("rating")
    Path("out/a.xmp").mkdir(parents=True)
    for outcome in ("denoised", "skipped"):
        text = rcdm("denoise", "in", "-o", "out", status=1)
        assert "a.xmp" in text and f"\n1 missing a comparison or a sidecar, 1 {outcome}\n" in text


@pytest.fixture
def closed_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    yield write_descriptor
    os.close(write_descriptor)


def denoise_with_streams(**settings):
    """Checks that a run writes every result, and returns its exit status and its stderr."""
    for name in "ab":
        write_rgb(f"in/{name}.png", NOISY)
    process = start_command("denoise", "in", "-o", "out", **{"stderr": subprocess.PIPE} | settings)
    stderr = process.communicate(timeout=180)[1]
    assert list_files("out") == {"a.png", "b.png"}
    return process.returncode, stderr


def test_a_closed_pipe_is_not_a_failure(closed_pipe):
    assert denoise_with_streams(stdout=closed_pipe) == (0, "")


def test_a_closed_descriptor_is_not_a_failure():
    assert denoise_with_streams(preexec_fn=lambda: os.close(1)) == (0, "")


@pytest.mark.parametrize(("name", "expected"), [("ignored.psd", 0), ("damaged.png", 1)])
def test_the_exit_status_is_true_without_any_output(closed_pipe, name, expected):
    Path("in").mkdir()
    Path("in", name).write_text("not an image")
    assert denoise_with_streams(stdout=closed_pipe, stderr=closed_pipe) == (expected, None)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_log_is_named_and_no_image_is():
    with Path("/dev/full").open("w") as log:
        assert denoise_with_streams(stdout=log) == (1, "error: cannot write to stdout: No space left on device\n")


def test_the_next_run_removes_a_killed_runs_files_even_if_it_writes_nothing(rcdm):
    write_rgb("in/day/a.png", NOISY)
    rcdm("denoise", "in", "-o", "out")
    code = "import os, rcdm.cli; os.fsync = lambda _: os.kill(os.getpid(), 9); rcdm.cli.main()"
    killed = subprocess.run([sys.executable, "-c", code, "denoise", "in", "-o", "out", "--overwrite"])
    assert killed.returncode == -signal.SIGKILL and list(Path("out/day").glob(".partial-*/a.png"))
    assert "1 skipped" in rcdm("denoise", "in", "-o", "out")
    assert list(Path("out/day").iterdir()) == [Path("out/day/a.png")]
