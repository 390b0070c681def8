"""A pinhole camera, and the first ellipsoid that each of its rays meets."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from herdsight_models.arrays import Box, FloatArray
from herdsight_models.synthetic.anatomy import REST_CENTERS, Body

_NO_HIT = np.float32(1e3)


@dataclass(frozen=True)
class PinholeCamera:
    position: FloatArray
    axes: FloatArray  # rows: right, down, forward

    @classmethod
    def look_at(
        cls,
        target: FloatArray,
        direction: FloatArray,
        up: FloatArray,
        distance: float,
        roll: float = 0,
    ) -> PinholeCamera:
        """Stands `distance` from the target in the direction `towards`. Never mirrors."""
        forward = -direction / np.linalg.norm(direction)
        right = np.cross(forward, up)
        right /= np.linalg.norm(right)
        down = np.cross(forward, right)
        cos, sin = np.cos(np.radians(roll)), np.sin(np.radians(roll))
        axes = np.array([cos * right + sin * down, cos * down - sin * right, forward])
        return cls(target - forward * distance, axes)

    def project_bounds(self, body: Body) -> FloatArray:
        """Each part's box on the image plane at unit distance."""
        centers = (body.centers - self.position) @ self.axes.T
        radii = np.linalg.norm(self.axes @ body.axes, axis=2)[:, :2]
        depth = np.maximum(centers[:, 2:], 0.2)
        return np.hstack([centers[:, :2] - radii, centers[:, :2] + radii]) / depth


@dataclass(frozen=True)
class RayHits:
    mask: NDArray[np.bool_]  # height x width
    depth: FloatArray  # height x width
    parts: NDArray[np.intp]  # one for each true pixel of the mask
    rest_points: FloatArray  # where those pixels lie on the unposed animal


def cast_rays(body: Body, camera: PinholeCamera, window: Box, width: int, height: int) -> RayHits:
    bounds = camera.project_bounds(body)
    left, top, right, bottom = window
    xs, ys = np.linspace(left, right, width), np.linspace(top, bottom, height)
    rays = np.ones((height, width, 3), np.float32)
    rays[..., 0], rays[..., 1] = xs, ys[:, None]

    # In a part's own frame it is the unit sphere, so the hit is the root of a quadratic.
    to_sphere = np.linalg.inv(body.axes)
    origins = np.einsum("pij,pj->pi", to_sphere, camera.position - body.centers)
    rotations = to_sphere @ camera.axes.T
    squares = rotations.transpose(0, 2, 1) @ rotations
    slopes = np.einsum("pi,pij->pj", origins, rotations)
    gaps = slopes[:, :, None] * slopes[:, None, :]
    gaps -= squares * ((origins**2).sum(axis=1) - 1)[:, None, None]
    rows, columns = np.triu_indices(3)
    twice = np.where(rows == columns, 1, 2)
    terms = np.zeros((len(origins), 3, 6), np.float32)
    terms[:, 0], terms[:, 1] = gaps[:, rows, columns] * twice, squares[:, rows, columns] * twice
    terms[:, 2, columns == 2] = -slopes
    monomials = (rays[..., rows] * rays[..., columns]).transpose(2, 0, 1).copy()

    padding = 0.08 * (bounds[:, 2:] - bounds[:, :2])  # outlines ignore perspective stretch
    low, high = bounds[:, :2] - padding, bounds[:, 2:] + padding
    spans = zip(
        *np.searchsorted(xs, [low[:, 0], high[:, 0]]),
        *np.searchsorted(ys, [low[:, 1], high[:, 1]]),
        strict=True,
    )
    depth = np.full((height, width), _NO_HIT)
    nearest = np.zeros((height, width), np.intp)
    with np.errstate(invalid="ignore"):  # a miss is NaN, which is never nearer
        for part, (x1, x2, y1, y2) in enumerate(spans):
            if x1 == x2 or y1 == y2:
                continue
            gap, square, slope = terms[part] @ monomials[:, y1:y2, x1:x2].reshape(6, -1)
            distance = ((slope - np.sqrt(gap)) / square).reshape(y2 - y1, x2 - x1)
            is_nearer = distance < depth[y1:y2, x1:x2]
            np.copyto(depth[y1:y2, x1:x2], distance, where=is_nearer)
            np.copyto(nearest[y1:y2, x1:x2], part, where=is_nearer)

    mask = depth < _NO_HIT
    parts = nearest[mask]
    to_rest = (rotations * body.radii[:, :, None]).astype(np.float32)
    offsets = (origins * body.radii + REST_CENTERS).astype(np.float32)
    points = rays[mask] * depth[mask][:, None]
    rest_points = np.einsum("nij,nj->ni", to_rest[parts], points) + offsets[parts]
    return RayHits(mask, depth, parts, rest_points)
