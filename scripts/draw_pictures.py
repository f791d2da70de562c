"""Draws the documentation's figures at 100%, from scikit-image's sample images with simulated noise."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from skimage import data

from rcdm import Denoiser
from rcdm_core.pixels import from_float32, to_float32
from rcdm_model.degradations.isp import simulate_isp
from rcdm_model.degradations.rng import BatchRNG


def add_camera_noise(image: NDArray, seed: int, exposure: float = 1) -> NDArray:
    """Returns the (h, w, 3) `image`, with even h and w, after the simulated sensor, less a 4-pixel border."""
    scene = exposure * torch.from_numpy(to_float32(image.transpose(2, 0, 1)))[None]
    shot_noise = torch.full((1, 1, 1, 1), 0.003)
    noisy = simulate_isp(scene, shot_noise, 0 * shot_noise, BatchRNG([np.random.default_rng(seed)]))[0, 0]
    return from_float32(noisy.numpy().transpose(1, 2, 0)[4:-4, 4:-4], np.uint8)


def save_figure(name: str, rows: list[list[NDArray]]) -> None:
    """Writes the grid `rows` of (h, w, 3) images to docs/`name`."""
    sheet = Image.fromarray(np.vstack([np.hstack(row) for row in rows]))
    sheet.save(Path(__file__).parents[1] / "docs" / name, quality=95, subsampling=0)


denoiser = Denoiser()
crops = [add_camera_noise(data.astronaut()[20:284, 10:450], 0), add_camera_noise(data.chelsea()[20:284, 6:446], 1)]
save_figure("before_after.jpg", [[noisy, denoiser(noisy)] for noisy in crops])

fur_crop = crops[1][:, 130:430]
save_figure("steps.jpg", [[fur_crop, denoiser(fur_crop), Denoiser(steps=3)(fur_crop)]])

partly_clean = add_camera_noise(data.astronaut(), 2, exposure=1.25)
partly_clean[320:, :200] = data.coffee()[80:264, 180:380]
partly_clean = np.pad(partly_clean, [(0, 0), (0, 24), (0, 0)], constant_values=255)
save_figure("clean_areas.jpg", [[partly_clean, denoiser(partly_clean)]])
