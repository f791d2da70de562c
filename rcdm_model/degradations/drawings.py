"""Synthetic scenes with content that photos lack: solid colors, hard edges, lines and text."""

import string

import cv2
import numpy as np
from numpy.typing import NDArray

_CHARACTERS = list(string.ascii_letters + string.digits + "      .,-")
_BLACK_OR_WHITE_PROBABILITY, _ACHROMATIC_PROBABILITY = 0.25, 0.45  # the second includes the first
_ANTIALIASING_PROBABILITY, _TEXT_PROBABILITY = 0.75, 0.55


def _sample_color(rng: np.random.Generator) -> list[float]:
    quantile = rng.random()
    if quantile < _BLACK_OR_WHITE_PROBABILITY:
        return [255.0 * rng.integers(2)] * 3
    return [rng.uniform(0, 255)] * 3 if quantile < _ACHROMATIC_PROBABILITY else rng.uniform(0, 255, 3).tolist()


def draw_scene(size: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Returns a random (size, size, 3) drawing."""
    canvas = np.empty((size, size, 3), np.uint8)
    canvas[:] = _sample_color(rng)
    line_type = cv2.LINE_AA if rng.random() < _ANTIALIASING_PROBABILITY else cv2.LINE_8
    stroke_color = _sample_color(rng)
    for _ in range(rng.integers(3 + size // 12)):
        vertices = rng.integers(-size // 2, size * 3 // 2, (3, 2))
        start, end = vertices[:2].tolist()
        match rng.integers(5):
            case 0:
                cv2.circle(canvas, start, int(rng.integers(2, size // 2 + 3)), _sample_color(rng), -1, line_type)
            case 1:
                cv2.rectangle(canvas, start, end, _sample_color(rng), int(rng.choice([-1, 1])))
            case 2:
                cv2.fillConvexPoly(canvas, vertices.astype(np.int32), _sample_color(rng), line_type)
            case _:
                cv2.line(canvas, start, end, stroke_color, int(rng.integers(1, 4)), line_type)
    if rng.random() < _TEXT_PROBABILITY:
        scale, font = float(np.exp(rng.uniform(-1.2, 0.4))), int(rng.integers(8))
        line_height = int(scale * rng.uniform(26, 50))
        for baseline in range(int(rng.integers(line_height)), size + line_height, line_height):
            text, thickness = "".join(rng.choice(_CHARACTERS, size // 4)), 1 + int(scale * rng.random() * 2)
            cv2.putText(canvas, text, (-4, baseline), font, scale, stroke_color, thickness, line_type)
    return canvas
