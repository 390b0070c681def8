"""A generated camera that looks across a lane while cows walk by."""

import cv2
import numpy as np
from numpy.typing import NDArray

from herdsight_models.arrays import Box, FloatArray, ImageArray
from herdsight_models.synthetic import scenery
from herdsight_models.synthetic.anatomy import sample_pose
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.portraits import UP
from herdsight_models.synthetic.raycast import PinholeCamera, cast_rays
from herdsight_models.synthetic.shading import shade_animal

WIDTH, HEIGHT = 640, 360
_WINDOW: Box = (-0.4, -0.225, 0.4, 0.225)
_DISTANCE, _WALK = 6.5, 2.2  # meters
_STRIDES = 2.5


class Lane:
    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        self._scene = scenery.render_ground(rng, WIDTH, HEIGHT, np.array((0.36, 0.52, 0.22)))
        sky = np.linspace((0.55, 0.72, 0.92), (0.86, 0.91, 0.96), HEIGHT // 4)
        self._scene[: len(sky)] = sky[:, None]

    def render_background(self) -> ImageArray:
        return _to_image(self._scene)

    def render_frame(
        self, coat: Coat, walk: int, progress: float, far_side: bool = False
    ) -> ImageArray:
        """A walk has its own light, dirt, stance and camera angle. Progress runs from 0 to 1."""
        scene = self._scene.copy()
        _draw_animal(scene, coat, walk, progress, far_side)
        return _to_image(scene)

    def render_cutout(
        self, coat: Coat, walk: int, progress: float, far_side: bool = False
    ) -> tuple[ImageArray, NDArray[np.bool_]]:
        """Her box in that frame at half the size, and where in it she is."""
        scene = self._scene[::2, ::2].copy()
        mask = _draw_animal(scene, coat, walk, progress, far_side)
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        box = np.s_[y : y + height, x : x + width]
        return (np.clip(scene[box], 0, 1) * 255).astype(np.uint8), mask[box]


def _draw_animal(
    scene: FloatArray, coat: Coat, walk: int, progress: float, far_side: bool
) -> NDArray[np.bool_]:
    rng = np.random.default_rng(walk)
    body = sample_pose(rng, stride=2 * np.pi * _STRIDES * progress)
    target = np.array([0.25 - (progress - 0.5) * _WALK, 0, 0.8])
    direction = np.array([rng.uniform(-0.2, 0.2), 1 if far_side else -1, rng.uniform(0.05, 0.2)])
    camera = PinholeCamera.look_at(target, direction, UP, _DISTANCE)
    hits = cast_rays(body, camera, _WINDOW, scene.shape[1], scene.shape[0])
    shade_animal(rng, scene, coat, hits, (_WINDOW[2] - _WINDOW[0]) * _DISTANCE)
    return hits.mask


def _to_image(scene: FloatArray) -> ImageArray:
    image = (np.clip(cv2.GaussianBlur(scene, (0, 0), 0.7), 0, 1) * 255).astype(np.uint8)
    cv2.putText(image, "GENERATED", (10, HEIGHT - 12), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,) * 3)
    return image
