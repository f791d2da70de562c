"""Checks that each dependency is installed at its lower bound, and denoises a file of each format and codec.

scripts/check_light_install.sh runs it in a temporary directory, with the `raw` and `heic` extras.
"""

import os
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import numpy as np
import pillow_heif
import pyvips
import tifffile
from numpy.typing import NDArray
from packaging.requirements import Requirement
from packaging.version import Version

from rcdm import Denoiser
from rcdm_io import read_image
from rcdm_io.formats.raw import RawContainer
from rcdm_io.image import convert_dtype

GRAY_LEVEL, NOISE_LEVEL, MAX_ERROR = 0.5, 0.05, 0.02
NOISY = np.random.default_rng(0).normal(GRAY_LEVEL, NOISE_LEVEL, (64, 96, 3))
# The dtype of each file that libvips writes, keyed by its name and options.
VIPS_FILES = {
    "baseline.jpg[Q=98]": np.uint8,
    "progressive.jpg[Q=98,interlace]": np.uint8,
    "8_bit.png": np.uint8,
    "16_bit.png[interlace]": np.uint16,
    "lzw.tif[compression=lzw]": np.uint16,
    "jpeg.tif[compression=jpeg,Q=98,tile]": np.uint8,
    "float.tif[compression=deflate,predictor=float]": np.float32,
    "lossy.webp[Q=98]": np.uint8,
    "lossless.webp[lossless]": np.uint8,
    "8_bit.avif[Q=95,effort=0,bitdepth=8]": np.uint8,
    "10_bit.avif[Q=95,effort=0,bitdepth=10]": np.uint16,
}


def check_versions() -> None:
    """Fails if a dependency has no lower bound, or is installed at another version."""
    for requirement in map(Requirement, metadata.requires("rcdm") or []):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("raw", "heic")):
            bounds = [Version(clause.version) for clause in requirement.specifier if clause.operator == ">="]
            installed = Version(metadata.version(requirement.name))
            assert bounds == [installed], f"version {installed} is not the lower bound of {requirement}"


def write_developed_files(directory: Path) -> None:
    """Writes `NOISY` to `directory` in each format except raw."""
    for name, dtype in VIPS_FILES.items():
        interpretation = "rgb16" if dtype is np.uint16 else "srgb"
        image = pyvips.Image.new_from_array(convert_dtype(NOISY, dtype), interpretation=interpretation)
        image.write_to_file(str(directory / name))
    for mode, dtype in {"RGB": np.uint8, "RGB;16": np.uint16}.items():
        heif_file = pillow_heif.from_bytes(mode, NOISY.shape[1::-1], convert_dtype(NOISY, dtype).tobytes())
        heif_file.save(directory / f"heic_{dtype.__name__}.heic", quality=90)


def write_raw_files(directory: Path) -> None:
    """Writes `NOISY` to `directory` as a Bayer DNG with integer samples, and as one with float samples."""
    tags = {
        "DNGVersion": ("B", 4, (1, 4, 0, 0)),
        "CFARepeatPatternDim": ("H", 2, (2, 2)),
        "CFAPattern": ("B", 4, (0, 1, 1, 2)),
        "ColorMatrix1": ("2i", 9, [part for value in np.eye(3, dtype=int).flat for part in (int(value), 1)]),
        "AsShotNeutral": ("2I", 3, (1, 1) * 3),
    }
    extra_tags = [(tifffile.TIFF.TAGS[name], *entry, True) for name, entry in tags.items()]
    for dtype in (np.uint16, np.float32):
        samples = convert_dtype(NOISY[..., :1], dtype)[..., 0]
        tifffile.imwrite(directory / f"raw_{dtype.__name__}.dng", samples, photometric="cfa", extratags=extra_tags)


def run_command(*args: str) -> None:
    """Runs `rcdm` with `args` on a terminal, so that it draws its progress bar."""
    controller, terminal = os.openpty()
    with subprocess.Popen([sys.executable, "-m", "rcdm", *args], stdout=terminal) as process:
        os.close(terminal)
        with suppress(OSError), os.fdopen(controller, "rb") as output:  # Linux reports the end of output as EIO
            output.read()
    assert process.returncode == 0, f"rcdm {' '.join(args)} failed"


def read_result(path: Path) -> NDArray:
    """Returns the values in `path`, with black at 0 and white at 1."""
    file = read_image(path)
    if isinstance(file.container, RawContainer):
        return file.container.sensor_data.read_linear(*map(np.arange, NOISY.shape[:2]))[0]
    return convert_dtype(file.image.pixels, np.float32)


def main() -> None:
    check_versions()
    (inputs := Path("inputs")).mkdir()
    write_developed_files(inputs)
    write_raw_files(inputs)
    run_command("denoise", "--help")
    run_command("denoise", "inputs", "-o", "results")
    run_command("denoise", "inputs/8_bit.png", "inputs/raw_uint16.dng", "-o", "previews", "--preview")
    run_command("denoise", "inputs/raw_uint16.dng", "-o", "developed.jpg", "--compare")
    results = {path.name: read_result(path) for path in Path("results").iterdir()}
    assert len(results) == len(list(inputs.iterdir()))
    for name, pixels in (results | {"fp32": Denoiser(bf16=False)(NOISY)}).items():
        error = np.abs(pixels - GRAY_LEVEL).mean()
        assert error < MAX_ERROR, f"{name} has a mean error of {error:.3f}"
    print(f"The lower bounds denoise {len(results)} kinds of file.")


if __name__ == "__main__":
    main()
