"""An identity: markings fixed to the unposed body and face, so they stay put as she moves."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from herdsight_models.arrays import FloatArray

BREEDS = {"holstein": 0.83, "red pied": 0.08, "simmental": 0.05, "solid": 0.04}
_PIGMENTS = {
    "holstein": [(0.06, 0.06, 0.065)],
    "red pied": [(0.42, 0.19, 0.09), (0.30, 0.14, 0.08)],
    "simmental": [(0.62, 0.38, 0.18), (0.48, 0.23, 0.11)],
    "solid": [(0.06, 0.06, 0.065), (0.40, 0.20, 0.10), (0.42, 0.38, 0.34), (0.62, 0.48, 0.32)],
}
# Half-width of the white, in meters, at even steps from poll to muzzle. Below zero there is none.
_BLAZE_STEPS = np.linspace(-0.02, 0.56, 10)
_BLAZES = {
    "star": (0.26, [-0.02, 0.04, 0.052, 0.02, -0.02, -0.05, -0.05, -0.05, -0.04, -0.03]),
    "star and snip": (0.12, [-0.02, 0.04, 0.055, 0.02, -0.02, -0.03, -0.01, 0.015, 0.04, 0.05]),
    "hourglass": (0.26, [0.04, 0.085, 0.08, 0.055, 0.028, 0.015, 0.018, 0.03, 0.05, 0.06]),
    "broad": (0.20, [0.06, 0.095, 0.095, 0.075, 0.055, 0.05, 0.055, 0.08, 0.12, 0.14]),
    "white": (0.11, [0.10, 0.12, 0.11, 0.09, 0.09, 0.11, 0.16, 0.22, 0.28, 0.30]),
    "flecks": (0.05, [-0.01, 0.0, 0.0, -0.02, -0.04, -0.05, -0.05, -0.04, -0.02, -0.01]),
}
_SMOOTH_BLAZE_RATE = 0.65  # the share; real ones mostly are, and so differ in less
# Where near-twins differ: back, both flanks and rump, so that every view shows one change.
_TWIN_SITES = np.array([(0, 0, 1.42), (0, 0.34, 1.0), (0, -0.34, 1.0), (-0.85, 0, 1.1)])
_TWIN_SPREAD = np.array([(0.7, 0.2, 0), (0.6, 0, 0.2), (0.6, 0, 0.2), (0, 0.22, 0.2)])


@dataclass(frozen=True)
class NoiseField:
    """Smooth noise in space: plane waves, plus round spots."""

    waves: FloatArray  # kx, ky, kz, phase, amplitude
    spots: FloatArray  # x, y, z, radius, amplitude

    @classmethod
    def sample(
        cls, rng: Generator, octaves: list[tuple[float, float]], stretch: FloatArray
    ) -> NoiseField:
        """Each octave is a wavelength and a standard deviation."""
        per_octave = 10
        lengths, deviations = np.repeat(octaves, per_octave, axis=0).T
        directions = rng.normal(size=(len(lengths), 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        wavenumbers = 2 * np.pi / (lengths * rng.uniform(0.7, 1.4, len(lengths)))
        phases = rng.uniform(0, 2 * np.pi, len(lengths))
        amplitudes = deviations * np.sqrt(2 / per_octave)
        waves = np.column_stack([directions * wavenumbers[:, None] * stretch, phases, amplitudes])
        return cls(waves.astype(np.float32), np.empty((0, 5), np.float32))

    def with_spots(
        self, centers: FloatArray, radii: FloatArray, amplitudes: FloatArray
    ) -> NoiseField:
        added = np.column_stack([centers, radii, amplitudes]).astype(np.float32)
        return replace(self, spots=np.vstack([self.spots, added]))

    def perturb(self, rng: Generator, radians: float, meters: float) -> NoiseField:
        """Each wave and each spot moves by about so much."""
        waves, spots = self.waves.copy(), self.spots.copy()
        waves[:, 3] += rng.normal(0, radians, len(waves))
        spots[:, :2] += rng.normal(0, meters, (len(spots), 2))
        return NoiseField(waves, spots)

    def smooth(self, rng: Generator) -> NoiseField:
        """With gentler waves, and half of the spots."""
        waves = self.waves.copy()
        waves[:, 4] *= rng.uniform(0.15, 0.9)
        return NoiseField(waves, self.spots[rng.random(len(self.spots)) < 0.5])

    def evaluate(self, points: FloatArray) -> FloatArray:
        values = np.sin(points @ self.waves[:, :3].T + self.waves[:, 3]) @ self.waves[:, 4]
        centers, radii, amplitudes = self.spots[:, :3], self.spots[:, 3], self.spots[:, 4]
        squared = (centers**2).sum(axis=1)[:, None] - 2 * centers @ points.T
        squared += np.einsum("ni,ni->n", points, points)
        return values + amplitudes @ np.maximum(1 - squared / radii[:, None] ** 2, 0)


@dataclass(frozen=True)
class Coat:
    breed: str
    pigment: FloatArray
    body: NoiseField
    whiteness: float
    belts: FloatArray  # white tends to cross the shoulders and the hips
    face: NoiseField
    blaze: FloatArray
    blaze_drift: FloatArray

    @classmethod
    def sample(cls, rng: Generator, breed: str | None = None) -> Coat:
        breed = breed or str(rng.choice(list(BREEDS), p=list(BREEDS.values())))
        pigment = rng.choice(_PIGMENTS[breed]) * rng.uniform(0.8, 1.2)
        size, ragged = rng.uniform(0.55, 1.3), rng.uniform(0.4, 1.5)
        octaves = [(size, 1.0), (size / 2.7, 0.36 * ragged), (size / 8, 0.14 * ragged)]
        body = NoiseField.sample(rng, octaves, np.array([1.0, 0.95, 0.8]))
        whiteness = rng.uniform(-2.4, -1.6) if breed == "solid" else rng.normal(0, 0.7)
        count = rng.integers(0, 12)
        angles = rng.uniform(-1.9, 1.9, count)
        sites = [rng.uniform(-0.8, 0.7, count), 0.3 * np.sin(angles), 1.08 + 0.34 * np.cos(angles)]
        contrast = np.full(count, -3.5 if whiteness > 0 else 2.5)
        body = body.with_spots(np.column_stack(sites), rng.uniform(0.05, 0.14, count), contrast)

        kind = str(
            rng.choice(list(_BLAZES), p=[probability for probability, _ in _BLAZES.values()])
        )
        kind = {"simmental": "white", "solid": "flecks"}.get(breed, kind)
        blaze = np.array(_BLAZES[kind][1]) * rng.uniform(0.7, 1.3) + rng.normal(0, 0.008, 10)
        blaze = np.interp(_BLAZE_STEPS + rng.normal(0, 0.02), _BLAZE_STEPS, blaze)
        drift = rng.normal(0, 0.007) + rng.normal(0, 0.005, 10)
        ragged = rng.uniform(0.4, 1.5)
        octaves = [(0.2, 0.007 * ragged), (0.07, 0.0035 * ragged), (0.028, 0.0014 * ragged)]
        face = NoiseField.sample(rng, octaves, np.ones(3))
        count = rng.choice([0, 0, 0, 1, 2])
        sites = [rng.uniform(0.03, 0.5, count), rng.normal(0, 0.05, count), np.zeros(count)]
        strengths = rng.choice(np.array([-0.09, 0.07]), count)
        face = face.with_spots(np.column_stack(sites), rng.uniform(0.02, 0.06, count), strengths)
        details = rng.spawn(1)[0]
        face = _add_forelock_and_cheeks(details, face, kind)
        if details.random() < _SMOOTH_BLAZE_RATE:
            face, drift = face.smooth(details), drift * details.uniform(0.2, 1)
        return cls(breed, pigment, body, whiteness, rng.uniform(0, 1.5, 2), face, blaze, drift)

    def create_near_twin(self, rng: Generator) -> Coat:
        """The same coat but for one spot or edge in each view."""
        sites = _TWIN_SITES + rng.uniform(-1, 1, _TWIN_SITES.shape) * _TWIN_SPREAD
        flips = -np.sign(self.evaluate_body(sites.astype(np.float32))) * 3.5
        body = self.body.with_spots(sites, rng.uniform(0.14, 0.26, len(sites)), flips)
        along = rng.uniform(0.05, 0.4)
        edge = max(np.interp(along, _BLAZE_STEPS, self.blaze), 0) * rng.choice([-1, 1])
        site = np.array([[along, np.clip(edge, -0.08, 0.08), -0.005]])
        flip = -np.sign(self.evaluate_face(site.astype(np.float32))) * 0.07
        face = self.face.with_spots(site, rng.uniform(0.04, 0.07, 1), flip)
        return replace(self, body=body, face=face)

    def create_look_alike(self, rng: Generator) -> Coat:
        """The same kind of markings in the same places, with every edge a little different."""
        blaze = self.blaze * rng.uniform(0.85, 1.15) + rng.normal(0, 0.004, len(self.blaze))
        return replace(
            self,
            body=self.body.perturb(rng, rng.uniform(0.4, 1.0), 0.08),
            face=self.face.perturb(rng, rng.uniform(1.0, 2.5), 0.02),
            blaze=blaze,
            blaze_drift=self.blaze_drift + rng.normal(0, 0.004, len(self.blaze)),
        )

    def evaluate_body(self, points: FloatArray) -> FloatArray:
        """Above zero is white hair; the edge between the colors is about one unit wide."""
        along, height = points[:, 0], points[:, 2]
        belts = float(self.belts[0]) * np.maximum(1 - ((along - 0.42) / 0.22) ** 2, 0)
        belts += float(self.belts[1]) * np.maximum(1 - ((along + 0.55) / 0.22) ** 2, 0)
        underside = np.maximum(0.85 - height, 0) * (0 if self.breed == "solid" else 4)
        neck = np.maximum(along - 0.7, 0) * 2.5
        return 9 * (
            self.body.evaluate(points) + belts + underside - neck + float(self.whiteness - 0.25)
        )

    def evaluate_face(self, points: FloatArray) -> FloatArray:
        along, across, out = points.T
        midline = np.interp(along, _BLAZE_STEPS, self.blaze_drift)
        distance = np.hypot(across - midline, np.minimum(out + 0.035, 0))
        half_width = np.interp(along, _BLAZE_STEPS, self.blaze)
        spread = 1 + 10 * distance  # markings grow bolder towards the cheeks
        return (250 * (half_width - distance + self.face.evaluate(points) * spread)).astype(
            np.float32
        )


def _add_forelock_and_cheeks(rng: Generator, face: NoiseField, kind: str) -> NoiseField:
    """A dark forelock makes a heart of a star, and a white face may have dark eyes or freckles."""
    spots: list[tuple[float, ...]] = []
    if rng.random() < 0.45:
        spots.append(
            (rng.uniform(0, 0.05), rng.normal(0, 0.012), 0, rng.uniform(0.025, 0.05), -0.12)
        )
    for side in (-1, 1):
        if kind in ("white", "broad") and rng.random() < 0.4:
            position = (rng.uniform(0.15, 0.3), side * rng.uniform(0.06, 0.11), -0.05)
            spots.append((*position, rng.uniform(0.04, 0.11), -0.2))
    for _ in range(rng.choice([0, 0, 1, 2, 3])):
        position = (rng.uniform(0.05, 0.5), rng.normal(0, 0.045), 0)
        spots.append((*position, rng.uniform(0.012, 0.028), float(rng.choice([-0.14, 0.08]))))
    table = np.reshape(spots, (-1, 5))
    return face.with_spots(table[:, :3], table[:, 3], table[:, 4])
