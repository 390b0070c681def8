"""A cow's body as ellipsoids on a few bones. Meters; x points forward, y to her left, z up."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from herdsight_models.arrays import FloatArray


class Surface(IntEnum):
    BODY = 0
    FACE = 1
    MUZZLE = 2
    EAR = 3
    EYE = 4
    UDDER = 5
    HOOF = 6
    EAR_TAG = 7


Triple = tuple[float, float, float]
Part = tuple[str, Surface, Triple, Triple]  # bone, surface, center, radii


def _mirror_part(bone: str, surface: Surface, center: Triple, radii: Triple) -> list[Part]:
    x, y, z = center
    return [
        (bone.format(side=side), surface, (x, sign * y, z), radii)
        for side, sign in (("left", 1), ("right", -1))
    ]


# The head has its own frame: the poll is the origin, x runs down the face, z comes out of it.
_PARTS: list[Part] = [
    ("trunk", Surface.BODY, (-0.02, 0, 1.0), (0.68, 0.37, 0.40)),
    ("trunk", Surface.BODY, (-0.52, 0, 1.14), (0.38, 0.29, 0.28)),
    ("trunk", Surface.BODY, (0.46, 0, 1.03), (0.38, 0.26, 0.38)),
    ("trunk", Surface.BODY, (-0.05, 0, 1.27), (0.85, 0.20, 0.17)),
    ("trunk", Surface.BODY, (0.50, 0, 1.28), (0.28, 0.13, 0.17)),
    *_mirror_part("trunk", Surface.BODY, (-0.46, 0.18, 1.31), (0.17, 0.12, 0.10)),
    *_mirror_part("trunk", Surface.BODY, (-0.76, 0.09, 1.27), (0.17, 0.10, 0.12)),
    *_mirror_part("trunk", Surface.BODY, (0.56, 0.16, 0.98), (0.18, 0.12, 0.34)),
    *_mirror_part("trunk", Surface.BODY, (-0.64, 0.17, 0.99), (0.24, 0.13, 0.36)),
    *_mirror_part("{side} fore", Surface.BODY, (0.56, 0.17, 0.64), (0.085, 0.07, 0.30)),
    *_mirror_part("{side} fore", Surface.BODY, (0.56, 0.17, 0.28), (0.05, 0.048, 0.28)),
    *_mirror_part("{side} fore", Surface.HOOF, (0.58, 0.17, 0.05), (0.07, 0.058, 0.06)),
    *_mirror_part("{side} hind", Surface.BODY, (-0.72, 0.19, 0.68), (0.10, 0.07, 0.28)),
    *_mirror_part("{side} hind", Surface.BODY, (-0.77, 0.19, 0.30), (0.052, 0.048, 0.30)),
    *_mirror_part("{side} hind", Surface.HOOF, (-0.75, 0.19, 0.05), (0.07, 0.058, 0.06)),
    ("belly", Surface.UDDER, (-0.52, 0, 0.66), (0.22, 0.16, 0.19)),
    ("tail", Surface.BODY, (-0.93, 0, 0.98), (0.028, 0.028, 0.42)),
    ("tail", Surface.BODY, (-0.93, 0, 0.52), (0.04, 0.04, 0.15)),
    ("neck", Surface.BODY, (0.82, 0, 1.16), (0.36, 0.14, 0.26)),
    ("neck", Surface.BODY, (1.06, 0, 1.23), (0.26, 0.105, 0.17)),
    ("head", Surface.FACE, (0.05, 0, -0.06), (0.075, 0.10, 0.07)),
    ("head", Surface.FACE, (0.16, 0, -0.07), (0.16, 0.122, 0.09)),
    ("head", Surface.FACE, (0.32, 0, -0.065), (0.22, 0.078, 0.078)),
    ("head", Surface.FACE, (0.23, 0, -0.16), (0.21, 0.098, 0.135)),
    ("head", Surface.FACE, (0.46, 0, -0.08), (0.09, 0.076, 0.085)),
    ("head", Surface.MUZZLE, (0.515, 0, -0.062), (0.045, 0.068, 0.055)),
    *_mirror_part("head", Surface.EYE, (0.20, 0.108, -0.06), (0.022, 0.016, 0.017)),
    *_mirror_part("ears", Surface.EAR, (0.06, 0.19, -0.11), (0.05, 0.10, 0.025)),
    *_mirror_part("ears", Surface.EAR_TAG, (0.10, 0.19, -0.085), (0.036, 0.028, 0.008)),
]
BONES = np.array([part[0] for part in _PARTS])
SURFACES = np.array([part[1] for part in _PARTS])
REST_CENTERS = np.array([part[2] for part in _PARTS], dtype=float)
_REST_RADII = np.array([part[3] for part in _PARTS], dtype=float)
_NECK_ROOT, _POLL = np.array([0.6, 0, 1.2]), np.array([1.27, 0, 1.42])
_BELLY = np.array([0, 0, 0.7])


@dataclass(frozen=True)
class Body:
    """Posed ellipsoids: part i is `centers[i] + axes[i] @ u` for unit vectors u."""

    centers: FloatArray
    axes: FloatArray
    radii: FloatArray
    head_axes: FloatArray

    def compute_center(self, parts: NDArray[np.bool_]) -> FloatArray:
        return self.centers[parts].mean(axis=0)


def build_rotation(yaw: float = 0, pitch: float = 0, roll: float = 0) -> FloatArray:
    """Degrees about z, then y, then x. A positive pitch tips the x axis down."""
    angles = np.radians([yaw, pitch, roll])
    (cy, cp, cr), (sy, sp, sr) = np.cos(angles), np.sin(angles)
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ]
    )


def sample_pose(rng: Generator, stride: float | None = None, lying: bool = False) -> Body:
    """A random stance and condition. `stride` fixes the phase of the walk, in radians."""
    phase, swing = rng.uniform(0, 2 * np.pi), rng.uniform(0, 20)
    if stride is not None:
        phase, swing = stride, 16
    swing *= np.sin(phase)
    neck = build_rotation(rng.normal(0, 30 if lying else 18), rng.uniform(-12, 35))
    head = neck @ build_rotation(rng.normal(0, 15), rng.uniform(25, 55), rng.normal(0, 6))
    poll = _NECK_ROOT + neck @ (_POLL - _NECK_ROOT)

    centers, rotations = REST_CENTERS.copy(), np.tile(np.eye(3), (len(_PARTS), 1, 1))
    joints = {
        "neck": (neck, _NECK_ROOT),
        "tail": (build_rotation(0, rng.uniform(0, 10), rng.normal(0, 10)), (-0.9, 0, 1.36)),
        "left fore": (build_rotation(pitch=swing), (0.56, 0, 0.9)),
        "right fore": (build_rotation(pitch=-swing), (0.56, 0, 0.9)),
        "left hind": (build_rotation(pitch=-swing), (-0.68, 0, 0.95)),
        "right hind": (build_rotation(pitch=swing), (-0.68, 0, 0.95)),
    }
    if lying:
        joints |= _sample_folded_legs(rng)
    for bone, (rotation, pivot) in joints.items():
        is_moved = bone == BONES
        centers[is_moved], rotations[is_moved] = (
            (centers[is_moved] - pivot) @ rotation.T + pivot,
            rotation,
        )
    on_head = (BONES == "head") | (BONES == "ears")
    centers[on_head], rotations[on_head] = centers[on_head] @ head.T + poll, head

    # A walking cow's spine curves sideways, and her girth changes with feed and calving.
    centers[:, 1] += rng.normal(0, 0.09) * np.minimum(centers[:, 0] ** 2, 0.8)
    radii = _REST_RADII * rng.uniform(0.96, 1.05, _REST_RADII.shape)
    radii[0, 1] *= rng.uniform(0.85, 1.15)
    if lying:  # she spreads, and leans on one thigh
        radii[0, 1] *= 1.12
        lean = build_rotation(roll=rng.uniform(-28, 28))
        centers, rotations, head = (
            (centers - _BELLY) @ lean.T + _BELLY,
            lean @ rotations,
            lean @ head,
        )
    return Body(centers, rotations * radii[:, None, :], _REST_RADII, head)


def _sample_folded_legs(rng: Generator) -> dict[str, tuple[FloatArray, Triple]]:
    """The forelegs lie back under her chest, and the hind legs forward beside her belly."""
    splay = rng.uniform(-35, 35)
    return {
        f"{side} {end}": (build_rotation(yaw, pitch), (along, 0, 0.72))
        for side in ("left", "right")
        for end, yaw, pitch, along in (("fore", 0, 85, 0.6), ("hind", splay, -85, -0.68))
    }
