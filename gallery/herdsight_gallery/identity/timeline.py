"""Sightings as time intervals, and the likelihood that a timestamp belongs to each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

TIME_TOLERANCE = 2  # seconds by which a read may miss its sighting
_SPURIOUS_READ_RATE = 0.01  # the fraction of reads that fall on another animal's sighting


@dataclass(frozen=True)
class Timeline:
    """Intervals in Unix seconds, sorted by start. `time_error` is a timestamp's typical error."""

    starts: Floats
    ends: Floats
    time_error: float = 1

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def _search_radius(self) -> float:
        return TIME_TOLERANCE + 6 * self.time_error

    @cached_property
    def median_duration(self) -> float:
        return float(np.median(self.ends - self.starts)) + 2 * TIME_TOLERANCE

    def compute_odds(self, times: Floats, indices: Indices) -> Floats:
        """Return the odds that a read at each of `times` belongs to that sighting and is not
        spurious.
        """
        starts, ends = self.starts[indices] - TIME_TOLERANCE, self.ends[indices] + TIME_TOLERANCE
        inside = expit((times - starts) / self.time_error) * expit((ends - times) / self.time_error)
        return inside * self.median_duration / (ends - starts) / _SPURIOUS_READ_RATE

    def find_nearby(self, times: Floats) -> tuple[Indices, Indices]:
        """Return `(time indices, sighting indices)` of all close pairs. `times` must be sorted."""
        return expand_ranges(
            np.searchsorted(times, self.starts - self._search_radius),
            np.searchsorted(times, self.ends + self._search_radius),
        )[::-1]

    def find_between(self, start: float, end: float) -> Timeline:
        near = (self.ends >= start - self._search_radius) & (
            self.starts <= end + self._search_radius
        )
        subset = Timeline(self.starts[near], self.ends[near], self.time_error)
        vars(subset)["median_duration"] = self.median_duration
        return subset


def expand_ranges(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """Return `(range index, value)` for every value of each range `[starts[i], stops[i])`."""
    lengths = np.maximum(stops - starts, 0)
    range_indices = np.repeat(np.arange(len(starts)), lengths)
    return range_indices, np.arange(lengths.sum()) - (lengths.cumsum() - lengths - starts)[
        range_indices
    ]
