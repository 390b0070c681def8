"""One crop of one cow, framed as a detector or a person would frame her."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from herdsight_models.arrays import Box, FloatArray, ImageArray
from herdsight_models.synthetic import optics, scenery
from herdsight_models.synthetic.anatomy import BONES, Body, build_rotation, sample_pose
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.raycast import PinholeCamera, RayHits, cast_rays
from herdsight_models.synthetic.shading import shade_animal
from herdsight_models.synthetic.viewpoints import View, Viewpoint

UP, _FORWARD = np.array([0.0, 0, 1]), np.array([1.0, 0, 0])
_TRUNK, _HEAD, _WHOLE = BONES == "trunk", BONES == "head", BONES != ""
_LYING_RATE = {View.TOP: 0.15, View.LEFT: 0.12, View.RIGHT: 0.12, View.OBLIQUE: 0.25}


@dataclass(frozen=True)
class Portrait:
    image: ImageArray  # her box, stretched to a square
    trunk: FloatArray  # 1 where it shows her trunk
    aspect: float  # the box's width over its height


def render_portrait(rng: Generator, coat: Coat, view: View, size: int) -> ImageArray:
    return render_crop(rng, coat, Viewpoint.sample(rng, view), size).image


def render_crop(rng: Generator, coat: Coat, viewpoint: Viewpoint, size: int) -> Portrait:
    """Everything but the coat is drawn afresh: pose, light, dirt, neighbors and surroundings."""
    scene, is_face = scenery.render_backdrop(rng, size), viewpoint.view == View.FACE
    neighbor_view = View.OBLIQUE if is_face else viewpoint.view
    if rng.random() < (0.12 if is_face else 0.22):
        _draw_animal(
            rng,
            scene,
            Coat.sample(rng),
            Viewpoint.sample(rng, neighbor_view),
            rng.uniform(0.4, 0.8),
        )
    hits, aspect = _draw_animal(rng, scene, coat, viewpoint, offset=0)
    trunk = np.zeros((size, size), np.float32)
    trunk[hits.mask] = _TRUNK[hits.parts]
    if not is_face and rng.random() < 0.1:  # one who stands in front of her
        occluder_viewpoint = Viewpoint.sample(rng, neighbor_view)
        trunk[
            _draw_animal(rng, scene, Coat.sample(rng), occluder_viewpoint, rng.uniform(0.6, 0.9))[
                0
            ].mask
        ] = 0
    if rng.random() < (0.2 if viewpoint.view == View.OBLIQUE else 0.08):
        scenery.draw_bars(rng, scene, int(rng.integers(1, 4)))
    return Portrait(optics.simulate_camera(rng, scene), trunk, aspect)


def render_cutout(
    rng: Generator, coat: Coat, viewpoint: Viewpoint, size: int
) -> tuple[FloatArray, FloatArray]:
    """All of her in a square, unstretched and on black, and her mask."""
    body = _sample_body(rng, viewpoint)
    camera, _ = _aim_camera(rng, body, viewpoint)
    bounds = camera.project_bounds(body)
    low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    (x, y), radius = (low + high) / 2, (high - low).max() / 2
    hits = cast_rays(body, camera, (x - radius, y - radius, x + radius, y + radius), size, size)
    sprite = np.zeros((size, size, 3), np.float32)
    distance = np.linalg.norm(body.compute_center(_TRUNK) - camera.position)
    shade_animal(rng, sprite, coat, hits, float(2 * radius * distance))
    return sprite, hits.mask.astype(np.float32)


def _sample_body(rng: Generator, viewpoint: Viewpoint) -> Body:
    return sample_pose(rng, lying=rng.random() < _LYING_RATE.get(viewpoint.view, 0))


def _draw_animal(
    rng: Generator, scene: FloatArray, coat: Coat, viewpoint: Viewpoint, offset: float
) -> tuple[RayHits, float]:
    body = _sample_body(rng, viewpoint)
    camera, is_framed = _aim_camera(rng, body, viewpoint)
    bounds = camera.project_bounds(body)[is_framed]
    low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    extent = high - low
    direction = rng.uniform(0, 2 * np.pi)
    shift = offset * extent * (np.cos(direction), np.sin(direction))
    margins = rng.normal(0.0, 0.028 if viewpoint.view == View.FACE else 0.04, (2, 2))
    if rng.random() < 0.12:  # cut off by the edge of the frame
        margins[rng.integers(2), rng.integers(2)] -= rng.uniform(0.05, 0.25)
    low, high = low + shift - extent * margins[0], high + shift + extent * margins[1]
    window: Box = (low[0], low[1], high[0], high[1])
    distance = np.linalg.norm(body.compute_center(is_framed) - camera.position)
    hits = cast_rays(body, camera, window, len(scene), len(scene))
    shade_animal(rng, scene, coat, hits, float(extent.mean() * distance))
    return hits, float((high[0] - low[0]) / (high[1] - low[1]))


def _aim_camera(
    rng: Generator, body: Body, viewpoint: Viewpoint
) -> tuple[PinholeCamera, NDArray[np.bool_]]:
    distance, bearing = rng.uniform(2.8, 7), viewpoint.bearing
    if viewpoint.view == View.FACE:
        direction = body.head_axes @ build_rotation(0, viewpoint.elevation, bearing) @ UP
        is_framed = _HEAD if rng.random() < 0.94 else _HEAD | (BONES == "ears")
        # A turned head hangs with the muzzle towards the side that it faces.
        roll = rng.normal(-bearing * rng.uniform(0, 0.5), 5)
        up = -body.head_axes[:, 0]
        return PinholeCamera.look_at(
            body.compute_center(_HEAD), direction, up, distance, roll
        ), is_framed
    direction = build_rotation(bearing, -viewpoint.elevation) @ _FORWARD
    if viewpoint.view != View.TOP:
        is_framed, up, roll = _WHOLE if rng.random() < 0.85 else _TRUNK, UP, rng.normal(0, 6)
    elif viewpoint.heading is None:
        is_framed, up, roll = (
            _TRUNK if rng.random() < 0.6 else _WHOLE,
            _FORWARD,
            rng.uniform(0, 360),
        )
    else:  # as she is once her trunk has been found and turned level
        is_framed, up, roll = _TRUNK, _FORWARD, viewpoint.heading + rng.normal(0, 4)
    return PinholeCamera.look_at(
        body.compute_center(_TRUNK), direction, up, distance, roll
    ), is_framed
