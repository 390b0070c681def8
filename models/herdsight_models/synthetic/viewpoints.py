"""Where a camera stands, as seen from the cow."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.random import Generator


class View(IntEnum):
    FACE = 0
    TOP = 1
    LEFT = 2
    RIGHT = 3
    REAR = 4
    OBLIQUE = 5  # from a barn's wall or roof, at any bearing


_BEARINGS = {View.LEFT: 90, View.RIGHT: -90, View.REAR: 180}


@dataclass(frozen=True)
class Viewpoint:
    """In degrees. A face's angles are taken from straight ahead of it."""

    view: View
    bearing: float  # from ahead of her, round by her left
    elevation: float
    heading: float | None = None  # from above: where she points in the image; None is any

    @classmethod
    def sample(cls, rng: Generator, view: View) -> Viewpoint:
        if view == View.FACE:
            return cls(view, float(np.clip(rng.normal(0, 35), -78, 78)), rng.normal(4, 13))
        if view == View.TOP:
            return cls(view, rng.uniform(0, 360), 90 - min(abs(rng.normal(0, 15)), 32))
        if view == View.OBLIQUE:
            return cls(view, rng.choice([-1, 1]) * rng.uniform(15, 175), rng.uniform(22, 58))
        return cls(view, _BEARINGS[view] + rng.uniform(-48, 48), rng.uniform(-3, 35))

    def resample(self, rng: Generator) -> Viewpoint:
        """Another sight of the same part of her, by this camera or by another."""
        if self.view in (View.FACE, View.TOP):
            return replace(Viewpoint.sample(rng, self.view), heading=self.heading)
        spread = 12 if rng.random() < 0.5 else 28
        elevation = float(np.clip(self.elevation + rng.normal(0, spread / 2), -3, 60))
        return replace(self, bearing=self.bearing + rng.normal(0, spread), elevation=elevation)

    @property
    def overhead(self) -> float:
        """From 0 to 1: how freely she can turn in the image without showing another side."""
        return 0 if self.view == View.FACE else float(np.interp(self.elevation, (45, 62), (0, 1)))
