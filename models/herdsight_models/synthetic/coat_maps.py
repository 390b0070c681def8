"""A coat laid flat, one map for each view, free of pose and light."""

import numpy as np

from herdsight_models.arrays import FloatArray
from herdsight_models.synthetic.coats import Coat

MAP_SIDE = 20
MAP_LENGTH = MAP_SIDE**2 + 3  # the markings, then the pigment


def _compute_probe_points() -> FloatArray:
    steps = np.linspace(-1, 1, MAP_SIDE)
    along, across = (grid.ravel() for grid in np.meshgrid(steps, steps, indexing="ij"))

    def wrap_around_trunk(angle: FloatArray) -> list[FloatArray]:
        return [0.82 * along - 0.04, 0.32 * np.sin(angle), 1.05 + 0.38 * np.cos(angle)]

    cheek = 1.35 * across * (0.5 + 0.5 * np.abs(across))  # denser along the blaze
    face = [0.26 + 0.27 * along, (0.1 - 0.025 * along) * np.sin(cheek), 0.08 * np.cos(cheek) - 0.07]
    rear = [-0.45 - 0.45 * np.cos(1.9 * across), 0.3 * np.sin(1.7 * across), 1.0 + 0.4 * along]
    views = [
        face,
        wrap_around_trunk(1.35 * across),
        wrap_around_trunk(1.3 + 1.1 * across),
        wrap_around_trunk(1.1 * across - 1.3),
        rear,
    ]
    return np.array(views, np.float32).transpose(0, 2, 1)


PROBE_POINTS = _compute_probe_points()
MAP_COUNT = len(PROBE_POINTS)


def render_coat_maps(coat: Coat) -> FloatArray:
    """A row each for face, top, left, right and rear, from -1 (colored hair) to 1 (white)."""
    whiteness = np.append(
        coat.evaluate_face(PROBE_POINTS[0]), coat.evaluate_body(PROBE_POINTS[1:].reshape(-1, 3))
    )
    markings = np.tanh(whiteness / 2).reshape(len(PROBE_POINTS), -1)
    pigment = np.tile(coat.pigment * 8, (len(PROBE_POINTS), 1))
    return np.hstack([markings, pigment]).astype(np.float32)
