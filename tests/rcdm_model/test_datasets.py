"""From downloads to LMDBs, and from benchmarks' files to submissions."""

import base64
import csv
from pathlib import Path

import numpy as np
import pytest
import pyvips
import scipy.io
import tifffile

from rcdm import Denoiser
from rcdm_core.pixels import to_float32
from rcdm_model.data.paired import PairedImageDataset, RCDMPairedDataset
from rcdm_model.data.prepare import compute_crop_offsets
from tests.support.datasets import write_dnd, write_pairs, write_sidd_blocks
from tests.support.images import make_noisy_pair, read_rgb, write_rgb


def write_sidd_download(prefixed=True):
    for scene in (1, 2):
        for role, image in zip(("NOISY", "GT"), make_noisy_pair(40, 70, scene), strict=True):
            write_rgb(
                f"SIDD/Data/000{scene}_001_S6_00100/{f'000{scene}_' if prefixed else ''}{role}_SRGB_010.PNG", image
            )
    write_sidd_blocks("SIDD/ValidationGtBlocksSrgb.mat", 1)
    return write_sidd_blocks("SIDD/ValidationNoisyBlocksSrgb.mat", 0)


def read_with_stock_basicsr(directory):
    roots = {"dataroot_lq": f"{directory}/input_crops.lmdb", "dataroot_gt": f"{directory}/gt_crops.lmdb"}
    dataset = PairedImageDataset(roots | {"io_backend": {"type": "lmdb"}, "phase": "val", "scale": 1})
    samples = map(dataset.__getitem__, range(len(dataset)))
    return {s["lq_path"]: [(s[key].permute(1, 2, 0) * 255).round().numpy() for key in ("lq", "gt")] for s in samples}


def test_crop_offsets_match_restormers():
    assert compute_crop_offsets(1400, 512) == [0, 384, 768, 888]
    assert compute_crop_offsets(896, 512) == [0, 384] and compute_crop_offsets(512, 512) == compute_crop_offsets(
        100, 512
    ) == [0]


@pytest.mark.parametrize("prefixed", [True, False], ids=["Medium", "Small"])
def test_sidd_becomes_lmdbs_with_nafnets_keys(rcdm, prefixed):
    blocks = write_sidd_download(prefixed)
    rcdm("prepare", "sidd", "SIDD", "--crop", 32)
    train, val = (read_with_stock_basicsr(Path(f"datasets/SIDD/{split}").resolve()) for split in ("train", "val"))
    assert list(train) == [f"000{scene}_SRGB_010_s00{crop}" for scene in (1, 2) for crop in range(1, 7)]
    assert np.array_equal(train["0002_SRGB_010_s006"], [image[8:, 38:] for image in make_noisy_pair(40, 70, 2)])
    assert len(val) == 6 and np.array_equal(val["ValidationBlocksSrgb_4"][0], blocks[1, 1])
    assert "exists" in rcdm("prepare", "sidd", "SIDD", status=1)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("Data/0002_001_S6_00100/0002_GT_SRGB_010.PNG", None, "no matching 0002_GT_SRGB_010.PNG"),
        ("Data/0002_001_S6_00100/0002_GT_SRGB_010.PNG", b"broken", "0002_GT_SRGB_010.PNG: the file is not an image"),
        ("ValidationGtBlocksSrgb.mat", None, "ValidationGtBlocksSrgb.mat is not in"),
        ("ValidationGtBlocksSrgb.mat", b"<html>", "not a readable .mat"),
    ],
)
def test_a_bad_download_is_named_and_leaves_no_lmdb(rcdm, file, content, message):
    write_sidd_download()
    Path("SIDD", file).write_bytes(content) if content else Path("SIDD", file).unlink()
    assert message in rcdm("prepare", "sidd", "SIDD", status=1)
    assert not list(Path("datasets/SIDD").glob("*"))


def test_own_pairs_keep_16_bits_and_hold_out_the_last(rcdm):
    write_pairs(dtype=np.uint16)
    rcdm("prepare", "pairs", "noisy", "clean", "--val", 2)
    roots = {"dataroot_lq": "datasets/pairs/val/input_crops.lmdb", "dataroot_gt": "datasets/pairs/val/gt_crops.lmdb"}
    validation_set = RCDMPairedDataset(roots | {"phase": "val"})
    assert len(validation_set) == 2
    assert np.array_equal((validation_set[1]["lq"].permute(1, 2, 0) * 65535).round(), read_rgb("noisy/5.png"))


def write_planar_tiff(name, image):
    tifffile.imwrite(f"{name}.tif", image.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")


def write_alpha_tiff(name, image):
    alpha = np.full_like(image[..., :1], 64)
    tifffile.imwrite(f"{name}.tif", np.dstack([image, alpha]), photometric="rgb", extrasamples=["unassalpha"])


def write_avif(name, image):
    pyvips.Image.new_from_array(image, interpretation="srgb").heifsave(f"{name}.avif", lossless=True, compression="av1")


def write_float_tiff(name, image):
    tifffile.imwrite(f"{name}.tif", image, photometric="rgb")


def write_rotated_tiff(name, image):
    tifffile.imwrite(f"{name}.tif", image[::-1, ::-1], photometric="rgb", extratags=[("Orientation", "H", 1, 3)])


@pytest.mark.parametrize(
    ("write", "dtype"),
    [
        (write_planar_tiff, "uint16"),
        (write_alpha_tiff, "uint8"),
        (write_avif, "uint8"),
        (write_float_tiff, "float32"),
        (write_rotated_tiff, "uint8"),
    ],
)
def test_prepare_keeps_the_pixels_of_any_image(rcdm, write, dtype):
    pair = make_noisy_pair(dtype=dtype)
    for directory, image in zip(("noisy", "clean"), pair, strict=True):
        Path(directory).mkdir()
        write(f"{directory}/a", image)
    rcdm("prepare", "pairs", "noisy", "clean", "--val", 0, "-o", ".")
    roots = {"dataroot_lq": "train/input_crops.lmdb", "dataroot_gt": "train/gt_crops.lmdb"}
    sample = RCDMPairedDataset(roots | {"phase": "val"})[0]
    for key, image in zip(("lq", "gt"), pair, strict=True):
        assert np.array_equal(sample[key].permute(1, 2, 0), to_float32(image))


def test_restormers_directories_and_a_listing_are_read():
    for name in ("0001_NOISY_SRGB_010-1.png", "0001_NOISY_SRGB_010-2.png", "._0001.png"):
        for directory, image in zip(("input_crops", "target_crops"), make_noisy_pair(), strict=True):
            write_rgb(f"{directory}/{name}", image)
    roots = {"dataroot_lq": "input_crops", "dataroot_gt": "target_crops", "phase": "val"}
    Path("list.txt").write_text("0001_NOISY_SRGB_010-2.png (48,64,3)\n")
    assert len(RCDMPairedDataset(roots)) == 2
    assert RCDMPairedDataset(roots | {"meta_info_file": "list.txt"}).paths == [("0001_NOISY_SRGB_010-2",) * 2]


def test_the_sidd_submission(rcdm, weights):
    blocks = write_sidd_blocks("BenchmarkNoisyBlocksSrgb.mat", 0)
    assert "full set" in rcdm("submit", "sidd", "BenchmarkNoisyBlocksSrgb.mat", "--weights", weights)
    header, *rows = csv.reader(Path("SubmitSrgb.csv").read_text().splitlines())
    assert header == ["ID", "BLOCK"] and [row[0] for row in rows] == list("012345")
    for (_, text), block in zip(rows, blocks.reshape(6, 24, 32, 3), strict=True):
        assert base64.b64decode(text) == Denoiser(weights, bf16=False)(block).tobytes()
    assert "exists" in rcdm("submit", "sidd", "BenchmarkNoisyBlocksSrgb.mat", status=1)


def test_the_dnd_submission(rcdm):
    crops = write_dnd("DND")
    assert "full set" in rcdm("submit", "dnd", "DND", "-o", "out")
    assert sorted(file.name for file in Path("out").iterdir()) == ["0001.mat", "0002.mat"]
    file = scipy.io.loadmat("out/0002.mat")
    assert file["Idenoised"].shape == (1, 3) and not file["israw"].item() and file["eval_version"].item() == "1.0"
    for result, crop in zip(file["Idenoised"][0], crops[1], strict=True):
        assert result.dtype == np.float32 and np.array_equal(result, Denoiser(bf16=False)(crop))
    assert "own images" in rcdm("submit", "dnd", "DND", "-o", "DND/images_srgb", "--overwrite", status=1)
    Path("DND/images_srgb/0002.mat").write_text("broken")
    assert "0002.mat is truncated" in rcdm("submit", "dnd", "DND", "-o", "again", status=1)
