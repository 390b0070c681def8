"""Generated days of a dairy cow: bouts of lying, standing, feeding and drinking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator

DAY_SECONDS = 86400
# The herd's mean minutes a day, and the coefficients of variation between cows and between days.
_DAILY_MINUTES = {
    "lying": (690, 0.1, 0.07),
    "feeding": (260, 0.15, 0.12),
    "drinking": (18, 0.3, 0.25),
}
_CYCLES_A_DAY = 10
_MIN_STANDING_FRACTION = 0.03


@dataclass(frozen=True)
class Bout:
    start: float  # seconds from the first day's start
    end: float
    behavior: str


def generate_bouts(rng: Generator, daily_factors: Sequence[Mapping[str, float]]) -> list[Bout]:
    """Return one cow's consecutive bouts. Each of `daily_factors` scales one day's behaviors."""
    means = {
        name: 60 * mean * rng.lognormal(0, spread)
        for name, (mean, spread, _) in _DAILY_MINUTES.items()
    }
    bouts = []
    for day, factors in enumerate(daily_factors):
        totals = {
            name: mean * factors.get(name, 1) * rng.lognormal(0, _DAILY_MINUTES[name][2])
            for name, mean in means.items()
        }
        totals["standing"] = max(
            DAY_SECONDS - sum(totals.values()), _MIN_STANDING_FRACTION * DAY_SECONDS
        )
        cycle = ["standing", "feeding", "drinking", "standing", "lying"]
        behaviors = np.roll(cycle * _CYCLES_A_DAY, rng.integers(len(cycle)))
        durations = rng.gamma(3, size=len(behaviors))
        for name, total in totals.items():
            durations[behaviors == name] *= total / durations[behaviors == name].sum()
        edges = DAY_SECONDS * (day + np.append(0, durations.cumsum()) / durations.sum())
        bouts += [
            Bout(*span, name)
            for span, name in zip(pairwise(edges.tolist()), behaviors.tolist(), strict=True)
        ]
    return bouts
