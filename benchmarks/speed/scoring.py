"""Scores a pipeline's visits against the ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.speed.footage import ENROLLED_COUNT, FPS, Footage, Walk


@dataclass(frozen=True)
class Visit:
    cow: int | None
    start: float
    end: float

    def compute_overlap(self, walk: Walk) -> float:
        """Return the temporal IoU with `walk`."""
        starts, ends = (self.start, walk.start), (self.end + 1 / FPS, walk.end)
        return max(min(ends) - max(starts), 0) / (max(ends) - min(starts))


@dataclass(frozen=True)
class Measurement:
    milliseconds: float  # of CPU, for each second of footage
    visits: Sequence[Visit] = ()
    decoding_fraction: float = 0


def score_visits(scene: Footage, visits: Sequence[Visit]) -> str:
    """A walk is lost if no visit is left for it, and a visit is split off if no walk is."""
    named_walks: set[Walk] = set()
    unmatched_visits, wrong_count = [], 0
    for visit in visits:
        matching_walks = [
            walk for walk in scene.walks if walk.cow == visit.cow and visit.compute_overlap(walk)
        ]
        named_walks.update(matching_walks[:1])
        if not matching_walks:
            unmatched_visits.append(visit)
            wrong_count += visit.cow is not None
    unnamed_walks = [walk for walk in scene.walks if walk not in named_walks]
    overlaps = np.reshape(
        [v.compute_overlap(w) for v in unmatched_visits for w in unnamed_walks],
        (len(unmatched_visits), len(unnamed_walks)),
    )
    lost_count = len(unnamed_walks) - np.count_nonzero(
        overlaps[linear_sum_assignment(overlaps, maximize=True)]
    )
    split_count = len(visits) - (len(scene.walks) - lost_count)
    enrolled_count = sum(walk.cow < ENROLLED_COUNT for walk in scene.walks)
    return (
        f"{len(named_walks)} of {enrolled_count} named, {wrong_count} wrong, "
        f"{split_count} split, {lost_count} lost"
    )
