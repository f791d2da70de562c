"""Validators that share no code with RCDM's writers. scripts/install_checkers.sh installs them."""

import io
import json
import re
import subprocess
from pathlib import Path

import imagecodecs
import numpy as np
import pyvips
from PIL import Image, ImageCms

_VALIDATORS = {
    ".jpg": "djpeg -strict -outfile /dev/null",
    ".png": "pngcheck",
    ".tif": "tiffinfo -D",
    ".webp": "webpinfo -diag",
    ".avif": "avifdec --info",
}
# Warnings about what the standards allow: private tags and blocks, and TIFF's later Deflate.
_ALLOWED_WARNINGS = re.compile("Unknown (field|chunk|APP15 'RCDM)|Invalid value for IFD0 tag 0x0103 Compression")
# Tags that describe the file or the encoding of its pixels.
_ENCODING_TAGS = re.compile(
    r"SourceFile|(System|ExifTool|Composite|QuickTime|Meta):.*|MPImage\d:MPImage(Start|Length)|RIFF:WebP_Flags"
    r"|.*:(Strip.*|Tile.*|RowsPerStrip|Compression|Predictor|PlanarConfiguration|SampleFormat|EncodingProcess|FileType)"
    r"|.*:(SubfileType|FileTypeExtension|Interlace)"
)


def run_exiftool(*args):
    process = subprocess.run(["exiftool", "-q", *map(str, args)], capture_output=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def write_tags(path, *assignments):
    run_exiftool("-overwrite_original", "-m", "-charset", "iptc=UTF8", *assignments, path)


def read_tags(*paths):
    """Returns the tags that ExifTool reads in each file, keyed by group and name."""
    files = json.loads(run_exiftool("-json", "-a", "-G1", "-n", "-b", "-m", *paths))
    return [{name: value for name, value in file.items() if not _ENCODING_TAGS.fullmatch(name)} for file in files]


def filter_tags(tags, *groups):
    return {name: value for name, value in tags.items() if name.startswith(groups)}


def assert_valid(path):
    process = subprocess.run(
        [*_VALIDATORS[Path(path).suffix].split(), path], capture_output=True, text=True, errors="replace"
    )
    errors = [line for line in process.stderr.splitlines() if not _ALLOWED_WARNINGS.search(line)]
    assert process.returncode == 0 and not errors, process.stdout + process.stderr


def read_warnings(path):
    """Returns the warnings of `exiftool -validate`."""
    lines = run_exiftool("-validate", "-warning", "-error", "-a", "-s3", path).decode().splitlines()[1:]
    return {line for line in lines if not _ALLOWED_WARNINGS.search(line)}


def decode_with_libavif(content):
    """Returns the (h, w, c) pixels of the AVIF `content`, with values below 2 ** its bit depth."""
    return np.atleast_3d(imagecodecs.avif_decode(content))


def decode_with_vips(path):
    return pyvips.Image.new_from_buffer(Path(path).read_bytes(), "").numpy()


def convert_to_srgb(name):
    """Returns the (h, w, 3) pixels of the file `name`, converted from its profile to sRGB by Little CMS."""
    with Image.open(name) as image:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        return np.array(ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB"))
