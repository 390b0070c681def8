"""Cows as sprites on which any coat can be painted later.

A sprite is uint8 of shape (7, size, size) and is stretched to fill its square. Its channels are:
RGB; the x and y of each pixel on a flat hide; where the hide shows; alpha. Where the hide shows,
RGB holds half of the diffuse light.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from herdsight_models.arrays import FloatArray
from herdsight_models.synthetic.anatomy import BONES, SURFACES, Surface, build_rotation, sample_pose
from herdsight_models.synthetic.raycast import PinholeCamera, cast_rays
from herdsight_models.synthetic.shading import compute_lighting

SPRITE_SIZE = 176
# The flat hide is a square, in meters: x runs from tail to head, and y away from the spine.
HIDE_HALF_SIZE, HIDE_X_OFFSET, FACE_START = 1.6, 0.45, 1.4
STANDING, LYING, UNKNOWN_POSTURE = 0, 1, -1
_SPINE_HEIGHT = 1.48
_FIXED_COLORS = {
    Surface.MUZZLE: (0.25, 0.2, 0.2),
    Surface.EYE: (0.02, 0.02, 0.02),
    Surface.HOOF: (0.2, 0.18, 0.15),
    Surface.EAR_TAG: (0.9, 0.75, 0.1),
}


@dataclass(frozen=True)
class Sprite:
    pixels: NDArray[np.uint8]
    aspect: float  # width over height, before it was stretched
    posture: int


def project_on_hide(rest_points: FloatArray) -> FloatArray:
    """Return the (count, 2) hide coordinates, in [-1, 1], of points on the unposed body."""
    along, across, height = rest_points.T
    from_spine = np.sign(across) * np.hypot(1.15 * across, np.maximum(_SPINE_HEIGHT - height, 0))
    return np.column_stack([along - HIDE_X_OFFSET, from_spine]) / HIDE_HALF_SIZE


def render_sprite(seed: int, bearing: float, elevation: float) -> Sprite:
    """Return a generated cow in a random pose, seen from those angles in degrees."""
    rng, size = np.random.default_rng(seed), SPRITE_SIZE
    is_lying = rng.random() < 0.33
    body = sample_pose(rng, lying=is_lying)
    girth = rng.uniform(1, 1.55 if is_lying else 1.3)
    stretch = np.diag([rng.uniform(0.85, 1.08), girth, rng.uniform(0.8, 1) if is_lying else 1])
    body = replace(body, centers=body.centers @ stretch, axes=stretch @ body.axes)
    hidden_bones = ["head", "ears"] if rng.random() < 0.15 else []  # behind a feed fence
    if is_lying and rng.random() < 0.5:  # sunk in the bedding
        hidden_bones += [bone for bone in BONES if bone.endswith(("fore", "hind", "tail"))]
    body.centers[np.isin(BONES, hidden_bones)] = body.centers[0]
    direction = build_rotation(bearing, -elevation)[:, 0]
    distance = 2.4 + 6 * rng.random() ** 2
    camera = PinholeCamera.look_at(body.centers[0], direction, np.array([0, 0, 1.0]), distance)
    bounds = camera.project_bounds(body)
    low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    hits = cast_rays(body, camera, (low[0], low[1], high[0], high[1]), size, size)

    surfaces = SURFACES[hits.parts]
    coordinates = project_on_hide(hits.rest_points)
    on_head = np.isin(surfaces, [Surface.FACE, Surface.EAR])
    along, across, outwards = hits.rest_points[on_head].T
    around = 3.5 * np.sign(across) * np.hypot(across, np.minimum(outwards + 0.035, 0))
    face = np.column_stack([along + FACE_START + 0.05 - HIDE_X_OFFSET, around])
    coordinates[on_head] = face / HIDE_HALF_SIZE
    colors = _FIXED_COLORS | {Surface.UDDER: rng.uniform(0.6, 1.1) * np.array([0.8, 0.66, 0.6])}
    palette = np.array([colors.get(surface, (0.5, 0.5, 0.5)) for surface in Surface])
    is_hide = ~np.isin(surfaces, list(colors))

    channels = np.zeros((size, size, 6), np.float32)
    channels[hits.mask] = np.column_stack([palette[surfaces], (coordinates + 1) / 2, is_hide])
    diffuse, sheen = compute_lighting(rng, hits, float((high - low).mean() * distance))
    mask = hits.mask.astype(np.float32)
    rim_shadow = 1 - rng.uniform(0, 0.9) * (1 - cv2.GaussianBlur(mask, (0, 0), size / 30))
    channels[..., :3] *= ((diffuse + 2 * sheen) * rim_shadow)[..., None]
    # Smoothing the outline fills the creases between ellipsoids, which need values of their own.
    alpha = np.clip(4 * cv2.GaussianBlur(mask, (0, 0), 2.2) - 1.3, 0, 1)
    spread = cv2.blur(channels, (9, 9)) / np.maximum(cv2.blur(mask, (9, 9)), 1e-3)[..., None]
    channels = np.where(hits.mask[..., None], channels, spread)
    aspect = float((high[0] - low[0]) / (high[1] - low[1]))
    return Sprite(pack_channels(channels, alpha), aspect, LYING if is_lying else STANDING)


def make_paintable(rng: Generator, sprite: Sprite) -> Sprite | None:
    """Return a photographed cow as her shading alone, or None if her own coat has markings."""
    alpha = sprite.pixels[6] / 255
    gray = sprite.pixels[:3].mean(axis=0) / 255 + 0.06
    inner = cv2.erode(alpha, np.ones((7, 7))) > 0.9
    if not 0.25 < inner.mean() < 0.75 or sprite.aspect < 0.8:
        return None
    dark, middle, bright = np.quantile(gray[inner], (0.1, 0.5, 0.95))
    if bright > 3.2 * dark or bright - dark > 0.5:
        return None
    shading = 0.45 * (gray / middle) ** 0.8
    rows, columns = np.indices(gray.shape) / len(gray)
    span = min(sprite.aspect * 1.4, 2.2)
    along = 0.1 + span * (columns - 0.5) * rng.choice([-1, 1])
    coordinates = np.dstack([along - HIDE_X_OFFSET, 0.05 + 1.35 * rows]) / HIDE_HALF_SIZE
    channels = np.dstack([*[shading] * 3, (coordinates + 1) / 2, np.ones_like(gray)])
    return replace(sprite, pixels=pack_channels(channels, alpha))


def pack_channels(*channels: FloatArray) -> NDArray[np.uint8]:
    """Return images with values in [0, 1] as one channels-first uint8 array."""
    stacked = np.dstack(channels).clip(0, 1).transpose(2, 0, 1)
    return np.ascontiguousarray(255 * stacked + 0.5).astype(np.uint8)
