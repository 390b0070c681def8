"""A generated pen under a wall camera, whose cows walk between cubicles, feed fence and trough."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from herdsight_models.arrays import Box, ImageArray
from herdsight_models.synthetic import scenery
from herdsight_models.synthetic.anatomy import build_rotation, sample_pose
from herdsight_models.synthetic.behavior import Bout
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.portraits import UP
from herdsight_models.synthetic.raycast import PinholeCamera, cast_rays
from herdsight_models.synthetic.shading import shade_animal

_ROW_COUNT = 3  # of cubicles
_FENCE_Y, _ALLEY_Y, _FIRST_ROW_Y, _ROW_SPACING = 0.19, 0.39, 0.57, 0.165
_WALK_SPEED = 0.04  # frame widths a second
_STRIDE_FRAMES = 4
_COW_METERS, _CAMERA_METERS = 2.7, 9
ZONES = {
    "feed": [(0.0, 0.0), (0.86, 0.0), (0.86, 0.17), (0.0, 0.17)],
    "water": [(0.9, 0.14), (1.0, 0.14), (1.0, 0.3), (0.9, 0.3)],
    "cubicle": [(0.0, 0.49), (1.0, 0.49), (1.0, 1.0), (0.0, 1.0)],
}


@dataclass(frozen=True)
class Waypoint:
    """She walks here in a straight line, arrives at `time`, and stays until `until`."""

    time: float
    until: float
    position: tuple[float, float]  # in fractions of the frame's sides
    behavior: str
    bearing: int  # degrees


@dataclass(frozen=True)
class CowState:
    box: Box  # in pixels
    posture: Literal["standing", "lying"]


class Pen:
    def __init__(
        self, coats: Sequence[Coat], bouts: Sequence[Sequence[Bout]], seed: int = 0
    ) -> None:
        """`bouts` has each cow's schedule. The frame grows with the number of cows."""
        self._coats, self._seed, rng = coats, seed, np.random.default_rng(seed)
        self._column_count = max(math.ceil(len(coats) / _ROW_COUNT), 4)
        self.width = 64 * round(2.2 * self._column_count)
        self.height = round(self.width * 9 / 32) * 2
        self._pixels_per_meter = 0.92 * self.width / self._column_count / _COW_METERS
        self.waypoints = self._plan_routes(rng, bouts)
        self._background = self._render_background(rng)
        self._sprites: dict[tuple[int, int, bool, int | None], tuple[ImageArray, NDArray]] = {}

    def render_frame(self, time: float) -> tuple[ImageArray, list[CowState]]:
        """Return the image and each cow's true box, also where another cow hides her."""
        image = self._background.copy()
        placed = [self._place_cow(index, time) for index in range(len(self._coats))]
        for state, pixels, mask in sorted(placed, key=lambda cow: cow[0].box[3]):
            x1, y1, x2, y2 = map(int, state.box)
            cv2.copyTo(pixels, mask, image[y1:y2, x1:x2])
        cv2.putText(image, "GENERATED", (8, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3)
        return image, [state for state, _, _ in placed]

    def get_state(self, index: int, time: float) -> CowState:
        return self._place_cow(index, time)[0]

    def _plan_routes(self, rng: Generator, bouts: Sequence[Sequence[Bout]]) -> list[list[Waypoint]]:
        """Give each bout a position. Feeding and standing take the longest-free place."""
        routes: list[list[Waypoint]] = [[] for _ in bouts]
        place_count = round(1.3 * self._column_count)
        free_from = {name: rng.random(place_count) - 1 for name in ("feeding", "standing")}
        schedule = [(bout, index) for index, own_bouts in enumerate(bouts) for bout in own_bouts]
        for bout, index in sorted(schedule, key=lambda item: item[0].start):
            row, column = divmod(index, self._column_count)
            position = (column + 0.5) / self._column_count, _FIRST_ROW_Y + row * _ROW_SPACING
            bearing = int(rng.choice([-110, -70, 70, 110]))
            if bout.behavior == "drinking":
                position, bearing = (0.9, 0.23), -90
            elif bout.behavior in free_from and free_from[bout.behavior].min() <= bout.start:
                place = int(free_from[bout.behavior].argmin())
                free_from[bout.behavior][place] = bout.end
                is_feeding = bout.behavior == "feeding"
                position = 0.78 * (place + 0.8) / place_count, _FENCE_Y if is_feeding else _ALLEY_Y
                bearing = int(rng.choice([-130, 130])) if is_feeding else bearing
            route = routes[index]
            walk_seconds = math.dist(route[-1].position, position) / _WALK_SPEED if route else 0
            if bout.start + walk_seconds < bout.end:
                start = route[-1].until if route else bout.start
                route.append(
                    Waypoint(start + walk_seconds, bout.end, position, bout.behavior, bearing)
                )
        return routes

    def _place_cow(self, index: int, time: float) -> tuple[CowState, ImageArray, NDArray]:
        route = self.waypoints[index]
        step = min(bisect_right(route, time, key=lambda waypoint: waypoint.until), len(route) - 1)
        target, previous = route[step], route[max(step - 1, 0)]
        position, bearing, stride = np.array(target.position), target.bearing, None
        if step and time < target.time:
            offset = position - previous.position
            position -= offset * (target.time - time) / (target.time - previous.until)
            bearing, stride = -90 if offset[0] > 0 else 90, int(2 * time) % _STRIDE_FRAMES
        is_lying = target.behavior == "lying" and stride is None
        key = index, bearing, is_lying, stride
        if key not in self._sprites:
            self._sprites[key] = self._render_sprite(*key)
        pixels, mask = self._sprites[key]
        size, frame_size = np.array(mask.shape[::-1]), np.array([self.width, self.height])
        x, y = (position * frame_size - size / 2).clip(0, frame_size - size).astype(int).tolist()
        box = x, y, x + mask.shape[1], y + mask.shape[0]
        return CowState(box, "lying" if is_lying else "standing"), pixels, mask

    def _render_sprite(
        self, index: int, bearing: int, is_lying: bool, stride: int | None
    ) -> tuple[ImageArray, NDArray]:
        rng = np.random.default_rng([self._seed, index, is_lying])
        body = sample_pose(rng, 2 * np.pi * (stride or 0) / _STRIDE_FRAMES, is_lying)
        direction = build_rotation(bearing, -25)[:, 0]
        camera = PinholeCamera.look_at(body.centers[0], direction, UP, _CAMERA_METERS)
        bounds = camera.project_bounds(body)
        low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
        width, height = (
            ((high - low) * _CAMERA_METERS * self._pixels_per_meter).astype(int).tolist()
        )
        hits = cast_rays(body, camera, (low[0], low[1], high[0], high[1]), width, height)
        scene = np.zeros((height, width, 3), np.float32)
        shade_animal(
            np.random.default_rng(self._seed),
            scene,
            self._coats[index],
            hits,
            width / self._pixels_per_meter,
        )
        return (scene.clip(0, 1) * 255).astype(np.uint8), hits.mask.astype(np.uint8)

    def _render_background(self, rng: Generator) -> ImageArray:
        scene = scenery.render_ground(rng, self.width, self.height, np.array((0.42, 0.4, 0.37)))
        tints = {"feed": (1.2, 1.1, 0.6), "water": (0.6, 0.9, 1.4), "cubicle": (1.3, 1.2, 1.0)}
        for kind, polygon in ZONES.items():
            (x1, y1), _, (x2, y2), _ = np.multiply(polygon, (self.width, self.height)).astype(int)
            scene[y1:y2, x1:x2] *= tints[kind]
        return (scene.clip(0, 1) * 255).astype(np.uint8)
