"""The figures of the model card. Each test prints its measurements, which `pytest tests/quality -rP` shows."""

import functools
import runpy

import cv2
import numpy as np
import pytest
import torch
from skimage import data

from rcdm import Denoiser, pretrained
from rcdm_arch.devices import has_fast_bf16
from rcdm_model.metrics import rcdm_lpips
from tests.support.images import compute_psnr, read_rgb
from tests.support.shared_data import get_shared_data, load_real_pairs

DENOISER, FP32_DENOISER = Denoiser(device="cpu"), Denoiser(device="cpu", bf16=False)
VALIDATION_IMAGES = ("gb82-dog", "gb82-house", "gb82-girl", "clic-2684452d", "clic-b939ac34")  # by options/shipped.yml
MIN_PSNR = {"sidd": 38.43, "polyu": 38.23, "cc60": 39.37, "renoir": 36.3}  # just under the model card's figures


def compute_psnrs(denoiser, pairs):
    """Returns the PSNR of each unrounded result, as papers report it."""
    return np.array([compute_psnr(denoiser(noisy / np.float32(255)), clean / 255) for noisy, clean in pairs])


def compute_mean_psnr(denoiser, pairs):
    return float(compute_psnrs(denoiser, pairs).mean())


def compute_rms_difference(first, second):
    """Returns the difference in 8-bit levels."""
    return float(np.sqrt(np.square(first - second).mean()) * 255)


@functools.cache
def load_lamps_image():
    return read_rgb(get_shared_data("wild") / "lamps.png") / np.float32(255)


def load_sample_crops():
    """Returns crops of scikit-image's samples, which are not in the training set."""
    return [image[60:252, 140:332] for image in (data.astronaut(), data.chelsea(), data.coffee())]


def add_gaussian_noise(clean, sigma):
    return (clean + np.random.default_rng(0).normal(0, sigma, clean.shape)).clip(0, 255).round().astype(np.uint8)


def compress_jpeg(image, quality):
    return cv2.imdecode(cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)[..., ::-1]


def test_the_weights_fit_in_the_wheel():
    assert (
        sum(file.stat().st_size for file in (pretrained.WEIGHTS, pretrained.INT8_GRAPH, pretrained.FP32_GRAPH)) <= 8e6
    )


@pytest.mark.parametrize("name", MIN_PSNR)
def test_psnr_on_real_pairs(name):
    pairs = load_real_pairs(name)
    results, before = compute_psnrs(DENOISER, pairs), compute_psnrs(lambda noisy: noisy, pairs)
    int8_loss = compute_mean_psnr(FP32_DENOISER, pairs[::5]) - results[::5].mean()
    print(
        "noisy, int8, its loss, least gain:",
        np.round([before.mean(), results.mean(), int8_loss, min(results - before)], 3),
    )
    assert results.mean() >= MIN_PSNR[name]
    assert int8_loss < 0.05
    assert (results > before).all()


@pytest.mark.parametrize("neighbor_name", ["a clean photo", "white", "black"])
def test_a_noiseless_neighbor_does_not_change_psnr(neighbor_name):
    """Scored 64 pixels or more from the boundary."""
    image = read_rgb(get_shared_data("photos") / "gb82-house.jpg")[:256, :256]
    neighbor = {"a clean photo": image, "white": np.full_like(image, 255), "black": np.zeros_like(image)}[neighbor_name]
    pairs = [(noisy, clean[:, :192]) for noisy, clean in load_real_pairs("sidd")[::16]]
    isolated_psnr = compute_mean_psnr(lambda noisy: DENOISER(noisy)[:, :192], pairs)
    print(
        loss := isolated_psnr
        - compute_mean_psnr(lambda noisy: DENOISER(np.hstack([noisy, neighbor / 255]))[:, :192], pairs)
    )
    assert abs(loss) < 0.02


def test_the_receptive_field_is_bounded():
    image = load_lamps_image()[:880, :880]
    assert np.array_equal(DENOISER(image[8:800, 40:])[192:-192, 192:], DENOISER(image)[200:608, 232:])


@pytest.mark.parametrize(("bf16", "max_difference"), [(None, 0.1), (False, 0.03)])
def test_the_tile_size_has_a_negligible_effect(bf16, max_difference):
    print(
        difference := compute_rms_difference(
            *(Denoiser(device="cpu", bf16=bf16, tile=tile)(load_lamps_image()) for tile in (None, 2048))
        )
    )
    assert difference < max_difference


def test_the_borders_of_an_odd_sized_image_score_equally():
    """The same pixels at the right and bottom, where the network pads, and rotated to the left and top."""

    def compute_border_psnr(transform):
        pairs = [(noisy[:249, :249], clean[:249, :249]) for noisy, clean in load_real_pairs("sidd")[::8]]
        errors = [transform(DENOISER(transform(noisy / 255))) - clean / 255 for noisy, clean in pairs]
        return np.mean(
            [compute_psnr(border := np.vstack([e[-4:], e[:, -4:].swapaxes(0, 1)]), 0 * border) for e in errors]
        )

    print(loss := compute_border_psnr(lambda image: image[::-1, ::-1]) - compute_border_psnr(lambda image: image))
    assert loss < 0.1


def test_noise_is_removed_from_images_with_no_ground_truth():
    """The residual noise is also close to that in SCUNet's published results."""
    directory = get_shared_data("wild")
    measure = runpy.run_path(directory.parents[1] / "measure.py")
    residual_noise = {
        value: measure["wild"](functools.partial(DENOISER, strength=value), directory) for value in (1, 1.5, 2)
    }
    print(means := [np.mean(list(value.values())) for value in residual_noise.values()], residual_noise[1])
    assert means[0] < 0.25
    assert means[2] < means[1] < means[0] - 0.02
    for file in (directory / "scunet").iterdir():
        noisy = measure["read"](directory / "noisy" / file.name)
        assert residual_noise[1][file.stem] < measure["noise_left"](noisy, measure["read"](file)) + 0.1


def test_three_steps_have_lower_lpips_than_one():
    pairs, actual = load_real_pairs("sidd")[::16], {}
    for steps in (1, 3):
        results = [(Denoiser(device="cpu", steps=steps)(noisy / 255), clean / 255) for noisy, clean in pairs]
        distances = [rcdm_lpips(255 * result[..., ::-1], 255 * clean[..., ::-1]) for result, clean in results]
        actual[steps] = np.mean([compute_psnr(*pair) for pair in results]), np.mean(distances)
    print(actual)
    assert 0 < actual[1][0] - actual[3][0] < 0.3
    assert actual[3][1] < 0.92 * actual[1][1]


@pytest.mark.parametrize(("name", "stride"), [("sidd", 18), ("polyu", 6)])
def test_one_step_has_the_highest_psnr_and_other_counts_are_close(name, stride):
    pairs = [(noisy[:160, :160], clean[:160, :160]) for noisy, clean in load_real_pairs(name)[::stride]]
    print(actual := [compute_mean_psnr(Denoiser(device="cpu", steps=n), pairs) for n in (1, 2, 3, 4, 5, 12)])
    assert actual[0] - 0.5 < min(actual[1:]) <= max(actual[1:]) < actual[0]


@pytest.mark.skipif(not has_fast_bf16(torch.device("cpu")), reason="this CPU has no bf16, so it is never used")
@pytest.mark.parametrize("name", ["sidd", "polyu"])
def test_bf16_has_a_negligible_loss(name):
    pairs = load_real_pairs(name)[::6]
    print(loss := compute_mean_psnr(FP32_DENOISER, pairs) - compute_mean_psnr(Denoiser(device="cpu", bf16=True), pairs))
    assert loss < 0.02


@pytest.mark.parametrize("sigma", [0, 0.5, 4])
def test_a_16_bit_sky_shows_no_banding(sigma):
    """The sky spans 20 8-bit levels. Banding would appear as steps in the column means."""
    sky = np.linspace((90, 140, 200), (110, 160, 220), 1000)[None].repeat(600, 0)
    noisy = ((sky + np.random.default_rng(0).normal(0, sigma, sky.shape)) * 257).round().astype(np.uint16)
    difference = ((DENOISER(noisy) / 257 - FP32_DENOISER(noisy) / 257).mean(0))[8:-8].reshape(-1, 8, 3).mean(1)
    print(step := np.abs(np.diff(difference, axis=0)).max(), levels := len(np.unique(DENOISER(noisy)[300, :, 0])))
    assert step < 0.1 and levels > 800


def test_a_noisy_sky_shows_no_seam():
    """The error at tile boundaries is no larger than elsewhere."""
    sky = np.linspace((90, 140, 220), (150, 180, 235), 2400)[None].repeat(400, 0)
    error = (DENOISER(add_gaussian_noise(sky, 12) / 255) * 255 - sky).mean((0, 2))
    print(step := np.abs(np.diff(error[8:-8].reshape(-1, 8).mean(1))).max())
    assert step < 0.5


@pytest.mark.parametrize("name", VALIDATION_IMAGES)
def test_a_clean_image_is_almost_unchanged(name):
    image = read_rgb(get_shared_data("photos") / f"{name}.jpg")
    print(result := compute_psnr(DENOISER(image), image))
    assert result >= (43 if name == "gb82-dog" else 51)  # the grass around the dog has real chroma noise


@pytest.mark.parametrize("color", [0, 1, 64, 128, 254, 255, (200, 30, 90)])
def test_a_flat_area_stays_flat(color):
    flat = np.full((70, 90, 3), color, np.uint8)
    assert np.array_equal(DENOISER(flat), flat)


@pytest.mark.parametrize(("background", "foreground"), [((255, 255, 255), (0, 0, 0)), ((30, 30, 40), (120, 220, 160))])
@pytest.mark.parametrize("line", [cv2.LINE_8, cv2.LINE_AA])
def test_text_and_lines_stay_sharp(background, foreground, line):
    page = np.full((160, 320, 3), background, np.uint8)
    for row in range(1, 7):
        cv2.putText(page, "Pack my box with five dozen jugs", (4, 18 * row), 0, 0.3 + row / 20, foreground, 1, line)
    cv2.circle(page, (160, 150), 30, foreground, 1, line)
    print(result := compute_psnr(DENOISER(page), page))
    assert result >= 50


def test_weak_noise_causes_no_mean_shift():
    images = [add_gaussian_noise(image, 5) for image in load_sample_crops()]
    print(shift := max(np.abs(DENOISER(image).mean((0, 1)) - image.mean((0, 1))).max() for image in images))
    assert shift < 0.5


@pytest.mark.parametrize(("sigma", "quality"), [(15, None), (25, None), (50, None), (15, 60), (15, 75), (15, 95)])
def test_better_than_non_local_means_at_its_best(sigma, quality):
    """Non-local means gets the best strengths for each image, selected against the ground truth."""
    rcdm_psnrs, baseline_psnrs = [], []
    for clean in load_sample_crops():
        noisy = (
            add_gaussian_noise(clean, sigma)
            if quality is None
            else compress_jpeg(add_gaussian_noise(clean, sigma), quality)
        )
        settings = [(h * sigma, color * sigma) for h in (0.2, 0.3, 0.4, 0.5, 0.65) for color in (0.2, 0.4, 0.8)]
        results = (cv2.fastNlMeansDenoisingColored(noisy[..., ::-1], None, *value)[..., ::-1] for value in settings)
        baseline_psnrs.append(max(compute_psnr(result, clean) for result in results))
        rcdm_psnrs.append(compute_psnr(DENOISER(noisy), clean))
    print(np.mean(rcdm_psnrs), np.mean(baseline_psnrs))
    assert np.greater(rcdm_psnrs, baseline_psnrs).all()


def test_texture_at_base_iso_is_kept():
    """The noise in the sky is subtracted from the energy of the forest's finest band."""
    rawpy = pytest.importorskip("rawpy")
    with rawpy.imread(str(get_shared_data("raw-crops") / "frosted-forest-iso64.dng")) as raw:
        noisy = raw.postprocess(use_camera_wb=True) / np.float32(255)
    forest, sky = np.s_[180:380, :300], np.s_[:40, 200:400]

    def compute_energy(image, region):
        luma = image.mean(2)
        return np.square(luma - cv2.GaussianBlur(luma, (0, 0), 1))[region].mean()

    result = DENOISER(noisy)
    kept = np.sqrt(compute_energy(result, forest) / (compute_energy(noisy, forest) - compute_energy(noisy, sky)))
    print(kept, noise_left := np.sqrt(compute_energy(result, sky) / compute_energy(noisy, sky)))
    assert kept > 0.67 and noise_left < 0.25
