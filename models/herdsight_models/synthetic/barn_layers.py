"""A barn's floors and steelwork, as channels-first uint8 layers."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from herdsight_models.arrays import FloatArray
from herdsight_models.synthetic.scenery import generate_noise, render_backdrop, render_ground
from herdsight_models.synthetic.sprites import pack_channels

LAYER_SIZE = 384


def render_floor(seed: int) -> NDArray[np.uint8]:
    """Return RGB concrete, slats, rubber or bedding, with manure, puddles and lime."""
    rng, size = np.random.default_rng(seed), LAYER_SIZE
    floor = render_backdrop(rng, size)
    positions = np.indices((size, size), np.float32).T
    positions += rng.uniform(0, 4) * np.dstack(
        [generate_noise(rng, size, size, 5) for _ in range(2)]
    )
    for angle in rng.uniform(0, np.pi, rng.choice(3, p=(0.35, 0.3, 0.35))):
        phase = positions @ (np.cos(angle), np.sin(angle)) / rng.uniform(4, 36) % 1
        floor[phase < rng.uniform(0.1, 0.45)] *= rng.uniform(0.35, 0.95)
    for cell_count in rng.integers(3, 16, rng.integers(0, 4)).tolist():
        field = sum(generate_noise(rng, size, size, cell_count * 3**n) * 0.55**n for n in range(3))
        opacity = np.clip(
            rng.uniform(1, 10) * (field - rng.uniform(0.2, 2)), 0, rng.uniform(0.3, 1)
        )
        stain = rng.random() * (1 - rng.uniform(0, 0.3) * np.array([0, 0.5, 1]))
        floor += opacity[..., None] * (stain - floor)
    straw = generate_noise(rng, size, size, int(rng.integers(60, 250)))
    return pack_channels(floor * (1 + rng.uniform(0, 0.5) ** 2 * straw)[..., None])


def render_steelwork(seed: int) -> NDArray[np.uint8]:
    """Return premultiplied RGBA of one or two gates, feed fences, cubicle rows or posts."""
    rng, size = np.random.default_rng(seed), LAYER_SIZE
    canvas = np.zeros((size, size, 4), np.uint8)
    for _ in range(rng.choice([1, 1, 1, 2])):
        make_tubes = (_make_gate, _make_gate, _make_cubicles, _make_posts)[rng.integers(4)]
        tubes, width = make_tubes(rng)
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
        moved = (corners + rng.normal(0, 0.11, (4, 2))).astype(np.float32) * size
        perspective = cv2.getPerspectiveTransform(corners, moved)
        color = 255 * rng.uniform(0.12, 0.95) * rng.uniform(0.82, 1, 3)
        for tube in tubes:
            points = cv2.perspectiveTransform(np.array([tube], float), perspective).clip(-2e3, 2e3)
            for shade, fraction, lift in ((0.5, 1, 0), (1, 0.5, width / 6)):
                thickness, rgba = max(round(width * fraction), 1), [*shade * color, 255]
                polyline = (points - lift).astype(np.int32)
                cv2.polylines(canvas, list(polyline), False, rgba, thickness, cv2.LINE_AA)
    return pack_channels(
        canvas[..., :3] / 255 * render_ground(rng, size, size, np.ones(3)), canvas[..., 3] / 255
    )


def _make_gate(rng: Generator) -> tuple[list[FloatArray], float]:
    top, height = rng.uniform(0, 0.55), rng.uniform(0.2, 0.8)
    rail_heights = np.linspace(top, top + height, rng.choice([2, 2, 3, 5, 7]))
    rails = [np.array([(-0.3, y), (1.3, y)]) for y in rail_heights]
    spacing = rng.uniform(0.05, 0.2) * (1 if len(rails) < 4 else 4)
    slants = rng.choice([0, 1, 1], 2) * rng.normal(0, 0.45) * height
    bars = [
        np.array([(x, top), (x + slants[index % 2], top + height)])
        for index, x in enumerate(np.arange(-0.3, 1.3, spacing))
    ]
    return rails + bars, rng.uniform(
        2, min(4 + 12 * height, 3 + 70 * min(spacing, height / len(rails)))
    )


def _make_cubicles(rng: Generator) -> tuple[list[FloatArray], float]:
    radius, angles = rng.uniform(0.05, 0.2), np.linspace(-np.pi / 2, np.pi / 2, 10)
    bend = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    loop = np.vstack([(-0.8, -radius), bend, (-0.2, radius * rng.uniform(0, 1)), (-0.8, radius)])
    first, step = rng.uniform(0.1, 0.7, 2), rng.normal((0.12, 0.15), 0.12)
    return [loop + first + n * step for n in range(rng.integers(1, 5))], 3 + 55 * radius


def _make_posts(rng: Generator) -> tuple[list[FloatArray], float]:
    posts = [np.array([(x, -0.3), (x, 1.3)]) for x in rng.random(rng.integers(1, 4))]
    return posts, rng.uniform(6, 60 / len(posts))
