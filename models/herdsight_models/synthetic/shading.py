"""Turns ray hits into a lit, dirty animal and lays her over a scene."""

import cv2
import numpy as np
from numpy.random import Generator

from herdsight_models.arrays import FloatArray
from herdsight_models.synthetic.anatomy import SURFACES, Surface
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.raycast import RayHits
from herdsight_models.synthetic.scenery import generate_noise

_SKIN = (0.78, 0.58, 0.53)


def shade_animal(rng: Generator, scene: FloatArray, coat: Coat, hits: RayHits, span: float) -> None:
    """`span` is the width in meters that the scene covers at the animal's distance."""
    height, width = hits.mask.shape
    if not hits.mask.any():
        return
    sprite = np.zeros_like(scene)
    sprite[hits.mask] = _compute_colors(rng, coat, hits)
    if rng.random() < 0.3:
        stains = generate_noise(rng, width, height, int(rng.integers(4, 14))) - rng.uniform(
            0.3, 1.5
        )
        stains = np.clip(stains, 0, 1) * rng.uniform(0.2, 0.6)
        sprite += cv2.merge([stains] * 3) * (np.array((0.33, 0.27, 0.18), np.float32) - sprite)
    diffuse, sheen = compute_lighting(rng, hits, span)
    sprite = sprite * cv2.merge([diffuse] * 3) + cv2.merge([sheen] * 3)
    cv2.copyTo(sprite, hits.mask.view(np.uint8), scene)


def _compute_colors(rng: Generator, coat: Coat, hits: RayHits) -> FloatArray:
    surfaces = SURFACES[hits.parts]
    on_body = surfaces == Surface.BODY
    on_face = (surfaces == Surface.FACE) | (surfaces == Surface.MUZZLE)
    white = np.zeros(len(surfaces), np.float32)
    white[on_body] = np.clip(coat.evaluate_body(hits.rest_points[on_body]) + 0.5, 0, 1)
    white[on_face] = np.clip(coat.evaluate_face(hits.rest_points[on_face]) + 0.5, 0, 1)

    # Sun browns a black coat, and white hair yellows with bedding.
    dark = coat.pigment + rng.uniform(0, 0.12) * (1 + rng.normal(0, 0.3) * np.array([1, 0, -1]))
    pale = rng.uniform(0.72, 1.0) * (1 - rng.uniform(0, 0.14) * np.array([0, 0.4, 1]))
    dark_colors, pale_colors = np.tile(dark, (len(Surface), 1)), np.tile(pale, (len(Surface), 1))
    dark_colors[Surface.UDDER] = pale_colors[Surface.MUZZLE] = _SKIN
    dark_colors[Surface.MUZZLE], dark_colors[Surface.HOOF] = (0.12, 0.11, 0.11), (0.2, 0.18, 0.15)
    dark_colors[Surface.EYE] = 0.7 if rng.random() < 0.12 else 0.02  # eyes shine under a lamp
    dark_colors[Surface.EAR_TAG] = (0.9, 0.75, 0.1)
    dark_colors, pale_colors = dark_colors.astype(np.float32), pale_colors.astype(np.float32)
    return dark_colors.take(surfaces, 0) + white[:, None] * (pale_colors - dark_colors).take(
        surfaces, 0
    )


def compute_lighting(rng: Generator, hits: RayHits, span: float) -> tuple[FloatArray, FloatArray]:
    height, width = hits.mask.shape
    # Blurring the depth melts the ellipsoids into one hide; the noise is bone and muscle.
    depth = np.minimum(hits.depth, hits.depth[hits.mask].max()) * (width / span)
    relief = cv2.GaussianBlur(depth, (0, 0), width * 0.014)
    relief += (
        generate_noise(rng, width, height, int(rng.integers(7, 18))) * width * rng.uniform(0, 0.009)
    )
    slope_x, slope_y = (cv2.Sobel(relief, -1, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1)))
    lamp_x, lamp_y = rng.normal(0, 0.7), rng.normal(-0.4, 0.7)
    facing = (slope_x * lamp_x + slope_y * lamp_y + 1) / np.sqrt(1 + slope_x**2 + slope_y**2)
    facing = np.maximum(facing / float(np.sqrt(1 + lamp_x**2 + lamp_y**2)), 0)

    ambient = rng.uniform(0.5, 1.0)
    diffuse = ambient + (1.1 - ambient) * facing
    if rng.random() < 0.25:  # patches of sun and shade
        shade = np.clip(generate_noise(rng, width, height, int(rng.integers(2, 5))) * 8, -1, 1)
        diffuse *= 1 + rng.uniform(0.1, 0.35) * shade
    hair = generate_noise(rng, width, height, int(rng.integers(width // 5, width // 2 + 2)))
    diffuse *= 1 + rng.uniform(0, 0.09) * hair
    sheen = np.square(np.square(np.square(facing))) * (1 + 0.2 * hair) * (0.26 * rng.random() ** 2)
    return diffuse, sheen
