"""Training and scoring in any units, on grayscale, and without ground truth."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

from rcdm import Denoiser, pretrained
from rcdm.export.calibration import load_pairs
from rcdm.inference.engines.runtime import onnxruntime
from rcdm_arch import checkpoint
from rcdm_model.data.paired import RCDMPairedDataset
from rcdm_model.models.self_supervision import sample_neighbor_pairs
from rcdm_model.options.loading import load_options
from rcdm_model.options.networks import merge_checkpoint_config
from tests.support.images import compute_psnr, make_noisy_pair, read_rgb
from tests.support.training import (
    LATEST_WEIGHTS,
    STOCK_OPTIONS,
    TEST_ARGS,
    TRAIN_OPTIONS,
    VALIDATION_ROOTS,
    load_saved,
    make_train_args,
    parse_scores,
)


def write_pairs(convert, roots=("", "val/")):
    """Writes TIFFs of `convert`(float RGB) to `noisy` and `clean` under each of `roots`."""
    for root in roots:
        for index in range(6):
            pair = make_noisy_pair(32, 40, index + 10 * len(root), np.float32)
            for name, image in zip(("noisy", "clean"), map(convert, pair), strict=True):
                Path(root, name).mkdir(parents=True, exist_ok=True)
                layout = {"photometric": "minisblack", "planarconfig": "contig"} if image.shape[2:] == (4,) else {}
                tifffile.imwrite(Path(root, name, f"{index}.tif"), image, **layout)


def train_briefly(rcdm, *overrides):
    recipe = "train:total_iter=30", "train:optim_g:lr=1e-2", "train:noisy_end_share=1", "network_g:steps=1"
    return parse_scores(rcdm(*make_train_args(*recipe, "val:val_freq=30", *overrides)))[-1]


def test_pairs_train_alike_in_any_units(rcdm):
    write_pairs(lambda image: image * 3000 + 500)
    score = train_briefly(rcdm)
    assert compute_psnr(*make_noisy_pair()) + 3 < score < 45
    assert load_saved()["config"]["value_range"] == pytest.approx([500, 3500], abs=400)
    write_pairs(lambda image: np.rint(image * 4095).astype(np.uint16))
    assert train_briefly(rcdm, "name=integers") == pytest.approx(score, abs=0.1)


def test_every_command_uses_the_recorded_range(rcdm):
    write_pairs(lambda image: image * 3000 + 500)
    score = train_briefly(rcdm)
    low, high = load_saved()["config"]["value_range"]
    testing = f"path:pretrain_network_g={LATEST_WEIGHTS}", "val:save_img=true"
    assert parse_scores(rcdm(*TEST_ARGS, *testing)) == [score]
    expected = tifffile.imread(next(Path("results").rglob("0_*.tif")))

    rcdm("export", "run.onnx", "--weights", LATEST_WEIGHTS)
    for weights in (LATEST_WEIGHTS, "run.onnx"):
        rcdm("denoise", "val/noisy/0.tif", "--weights", weights, "-o", "a.tif", "--overwrite")
        assert compute_psnr(tifffile.imread("a.tif").clip(low, high) / 3000, expected.clip(low, high) / 3000) > 60
    noisy = tifffile.imread("val/noisy/0.tif").transpose(2, 0, 1)[None]
    (result,) = onnxruntime.InferenceSession("run.onnx").run(None, {"noisy": noisy})
    np.testing.assert_allclose(result[0].transpose(1, 2, 0), expected.clip(low, high), atol=0.1)

    Path("options.yml").write_text(TRAIN_OPTIONS.replace("steps: 2", "steps: 1"))
    rcdm("compare", *VALIDATION_ROOTS, LATEST_WEIGHTS, "run.onnx", "options.yml", "shipped", "shipped", "--no-lpips")
    rows = list(csv.DictReader(Path("results/compare/table.csv").read_text().splitlines()))
    noisy_score, _, *own_scores, pretrained_score, _ = (float(row["PSNR"]) for row in rows)
    assert np.ptp(own_scores) < 0.01 and own_scores[0] == pytest.approx(score, abs=1.5)
    assert noisy_score + 8 < pretrained_score < 50 and len({row["Model"] for row in rows}) == len(rows)


def test_clamped_constants_are_never_scored(rcdm):
    write_pairs(lambda image: image, [""])
    write_pairs(lambda image: image * 4095, ["val/"])
    assert "cannot be scored" in rcdm(*make_train_args(), status=1)
    assert not Path("experiments/run").exists()
    Path("stock.yml").write_text(STOCK_OPTIONS.replace("PairedImageDataset", "RCDMPairedDataset"))
    validation = "datasets:val={dataroot_lq: val/noisy, dataroot_gt: val/clean}", "val:metrics:psnr:type=rcdm_psnr"
    assert "cannot be scored" in rcdm("train", "-opt", "stock.yml", "--force_yml", *validation, status=1)


def test_the_pretrained_weights_are_fine_tuned_on_grayscale(rcdm):
    write_pairs(lambda image: np.rint(image[..., 0] * 255).astype(np.uint8))
    start = f"path:pretrain_network_g={pretrained.WEIGHTS}", "train:total_iter=2", "train:optim_g:lr=1e-5"
    for channels in ("~", 1):
        score = parse_scores(
            rcdm(*make_train_args(*start, f"name=run{channels}", f"network_g={{type: RCDM, channels: {channels}}}"))
        )[-1]
        noisy, clean = (tifffile.imread(f"val/{name}/0.tif") for name in ("noisy", "clean"))
        result = Denoiser(LATEST_WEIGHTS.replace("run", f"run{channels}"))(noisy)
        assert min(score, compute_psnr(result, clean)) > compute_psnr(noisy, clean) + 8


def test_a_packed_mosaic_is_not_flipped_by_default():
    write_pairs(lambda image: np.dstack([image, image[..., :1] ** 2])[:, :32], [""])
    options = {"dataroot_lq": "noisy", "dataroot_gt": "clean", "phase": "train", "gt_size": 32, "channels": 4}
    expected = torch.from_numpy(tifffile.imread("noisy/0.tif")).permute(2, 0, 1)
    for overrides, is_fixed in (({}, True), ({"use_rot": True}, False)):
        dataset = RCDMPairedDataset(options | overrides)
        assert all(torch.equal(dataset[0]["lq"], expected) for _ in range(20)) == is_fixed


@pytest.mark.parametrize(("domain", "expected"), [("srgb", None), ("raw", False)])
def test_raw_pairs_keep_their_phase_unless_an_option_flips_them(domain, expected):
    overrides = ["datasets:train:use_hflip=~", "datasets:train:use_rot=true", f"network_g:domain={domain}"]
    options = load_options("rcdm_stage1.yml", overrides, is_train=True)
    merge_checkpoint_config(options)
    assert (options["datasets"]["train"]["use_hflip"], options["datasets"]["train"]["use_rot"]) == (expected, True)


def test_neighbor_pairs_are_adjacent_pixels_of_one_cell():
    positions = torch.stack(torch.meshgrid(torch.arange(41), torch.arange(60), indexing="ij"))[None].float()
    source, target = sample_neighbor_pairs(positions)
    assert ((source - target).abs().sum(1) == 1).all()
    assert torch.equal(source // 2, positions[..., :20, :30]) and torch.equal(target // 2, source // 2)
    assert len((torch.cat([source, target], 1) % 2).flatten(2)[0].T.unique(dim=0)) == 8


def test_noisy_images_alone_train_weights_that_denoise(rcdm, train):
    overrides = "datasets:train:dataroot_lq=noisy", "datasets:train:gt_size=32", "train:total_iter=60"
    rcdm(
        "train",
        "-opt",
        "self_supervised.yml",
        "--force_yml",
        *overrides,
        "network_g:widths=[8,16]",
        "network_g:blocks=[1,1]",
    )
    weights, (noisy, clean) = LATEST_WEIGHTS.replace("run", "self_supervised"), make_noisy_pair(seed=50)
    assert compute_psnr(Denoiser(weights)(noisy), clean) > compute_psnr(noisy, clean) + 6

    unpaired = "datasets:test:dataroot_lq=noisy", "datasets:test:dataroot_gt=~", f"path:pretrain_network_g={weights}"
    assert "no ground truth" in rcdm("test", "-opt", "test_sidd.yml", "--force_yml", *unpaired)
    assert compute_psnr(read_rgb(next(Path("results").rglob("0_*.png"))), read_rgb("clean/0.png")) > 30
    assert "network_g:steps=1" in train("train:self_supervised=true", status=1)


@pytest.mark.parametrize(("domain", "scale"), [("srgb", 3000), ("raw", 2)])
def test_int8_is_calibrated_in_the_units_of_the_network(domain, scale):
    write_pairs(lambda image: image * scale, [""])
    network = checkpoint.load_network(pretrained.FILES[domain].weights)
    calibration_pairs, check_pairs = load_pairs(network, (Path("noisy"), Path("clean")))
    clean = tifffile.imread("clean/0.tif").transpose(2, 0, 1)
    if domain == "raw":
        assert np.array_equal(calibration_pairs[0][1], clean)
    else:
        assert np.ptp(calibration_pairs[0][1]) == pytest.approx(np.ptp(clean) / scale, rel=0.3)
    assert not {pair[0].tobytes() for pair in calibration_pairs} & {pair[0].tobytes() for pair in check_pairs}
