"""What surrounds a cow: floors, clutter and the bars in front of her. Colors run from 0 to 1."""

import cv2
import numpy as np
from numpy.random import Generator

from herdsight_models.arrays import FloatArray

GRASS = (0.25, 0.45, 0.15)
_GROUNDS = np.array(
    [GRASS, (0.4, 0.52, 0.25), (0.45, 0.45, 0.45), (0.16, 0.16, 0.17), (0.3, 0.23, 0.17),
     (0.65, 0.55, 0.35), (0.75, 0.75, 0.72), (0.45, 0.28, 0.25), (0.08, 0.08, 0.08)]
)  # fmt: skip


def generate_noise(rng: Generator, width: int, height: int, cells: int) -> FloatArray:
    """Smooth noise of about unit deviation, `cells` blobs across."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def render_ground(rng: Generator, width: int, height: int, color: FloatArray) -> FloatArray:
    grain = 1 + rng.uniform(0, 0.25) * generate_noise(rng, width, height, int(rng.integers(3, 9)))
    grain += rng.uniform(0, 0.22) * generate_noise(
        rng, width, height, int(rng.integers(width // 5, width))
    )
    return cv2.merge([grain * float(channel) for channel in color])


def render_backdrop(rng: Generator, size: int) -> FloatArray:
    """Pasture, concrete, slats or straw, with whatever else stands about in a barn."""
    scene = render_ground(rng, size, size, rng.choice(_GROUNDS) * rng.uniform(0.6, 1.3))
    if rng.random() < 0.4:
        for _ in range(rng.integers(1, 6)):
            corners = (rng.uniform(-0.3, 1.3, (4, 2)) * size).astype(np.int32)
            color = rng.choice(_GROUNDS) * rng.uniform(0.4, 1.4)
            cv2.fillConvexPoly(scene, cv2.convexHull(corners), color.tolist())
        scene *= render_ground(rng, size, size, np.ones(3))
    if rng.random() < 0.3:
        draw_bars(rng, scene, int(rng.integers(2, 9)))
    return scene


def draw_bars(rng: Generator, scene: FloatArray, count: int) -> None:
    size = len(scene)
    angle = rng.uniform(0, np.pi)
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    color = rng.uniform(0.05, 0.9) * rng.uniform(0.9, 1.1, 3)
    thickness = max(1, round(size * rng.uniform(0.012, 0.055)))
    for offset in rng.uniform(-0.6, 0.6, count):
        center = size * (0.5 + offset * across)
        start, end = (center + np.outer([-size, size], along)).astype(int).tolist()
        cv2.line(scene, start, end, color.tolist(), thickness)
