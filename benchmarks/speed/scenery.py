"""Sprites of generated cows, and the backgrounds onto which they are pasted."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from herdsight_models.arrays import Box, ImageArray
from herdsight_models.synthetic import scenery
from herdsight_models.synthetic.anatomy import sample_pose
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.portraits import UP
from herdsight_models.synthetic.raycast import PinholeCamera, cast_rays
from herdsight_models.synthetic.shading import shade_animal

_WINDOW_METERS, _CAMERA_DISTANCE = (3.2, 2.2), 8  # the distance is in meters too
_FLOOR_COLORS = ((0.45, 0.45, 0.45), (0.4, 0.33, 0.26), (0.62, 0.54, 0.38), (0.33, 0.34, 0.36))


@dataclass(frozen=True)
class Sprite:
    image: ImageArray
    mask: ImageArray

    @classmethod
    def render(cls, coat: Coat, seed: int, phase: float, rightwards: bool, scale: float) -> Sprite:
        """`seed` sets the light, dirt, stance and angle. `scale` is in pixels per meter."""
        rng = np.random.default_rng(seed)
        body = sample_pose(rng, stride=2 * np.pi * phase)
        direction = np.array(
            [rng.uniform(-0.2, 0.2), -1 if rightwards else 1, rng.uniform(0.1, 0.3)]
        )
        camera = PinholeCamera.look_at(np.array([0.3, 0, 0.8]), direction, UP, _CAMERA_DISTANCE)
        (width, height), (x, y) = (
            (round(m * scale) for m in _WINDOW_METERS),
            np.divide(_WINDOW_METERS, 2),
        )
        window = (
            -x / _CAMERA_DISTANCE,
            -y / _CAMERA_DISTANCE,
            x / _CAMERA_DISTANCE,
            y / _CAMERA_DISTANCE,
        )
        hits, scene = (
            cast_rays(body, camera, window, width, height),
            np.zeros((height, width, 3), "f"),
        )
        shade_animal(rng, scene, coat, hits, _WINDOW_METERS[0])
        return cls((scene.clip(0, 1) * 255).astype(np.uint8), hits.mask.astype(np.uint8))

    def resize(self, factor: float) -> Sprite:
        size = [round(side * factor) for side in self.mask.shape[::-1]]
        return Sprite(
            cv2.resize(self.image, size),
            cv2.resize(self.mask, size, None, 0, 0, cv2.INTER_NEAREST),
        )

    def paste(self, target: ImageArray, x: float, y: float) -> Box | None:
        """Draw the sprite centered at `x`, `y`, and return the box of its visible part."""
        (height, width), (rows, columns) = self.mask.shape, target.shape[:2]
        left, top = round(x - width / 2), round(y - height / 2)
        x1, y1, x2, y2 = (
            max(left, 0),
            max(top, 0),
            min(left + width, columns),
            min(top + height, rows),
        )
        region = np.s_[y1 - top : y2 - top, x1 - left : x2 - left]
        if x1 >= x2 or y1 >= y2 or not self.mask[region].any():
            return None
        cv2.copyTo(self.image[region], self.mask[region], target[y1:y2, x1:x2])
        box_x, box_y, width, height = cv2.boundingRect(self.mask[region])
        return x1 + box_x, y1 + box_y, x1 + box_x + width, y1 + box_y + height


def render_background(rng: Generator, width: int, height: int) -> ImageArray:
    """A stained floor under a wall, with rails along it."""
    scene = scenery.render_ground(
        rng, width, height, rng.choice(_FLOOR_COLORS) * rng.uniform(0.8, 1.2)
    )
    wall_height = round(height * rng.uniform(0.1, 0.3))
    scene[:wall_height] = scenery.render_ground(
        rng, width, height, rng.choice(_FLOOR_COLORS) * 1.2
    )[:wall_height]
    for x in rng.integers(0, width, 7).tolist():
        cv2.line(scene, (x, 0), (x, wall_height), [rng.uniform(0.1, 0.8)] * 3, max(width // 200, 1))
    for y in rng.integers(0, wall_height, 3).tolist():
        cv2.line(scene, (0, y), (width, y), [rng.uniform(0.1, 0.8)] * 3, max(width // 300, 1))
    return (scene.clip(0, 1) * 255).astype(np.uint8)
