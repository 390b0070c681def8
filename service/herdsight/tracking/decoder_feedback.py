"""Feedback from a stream's tracking to its decoder, which runs ahead of it."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from herdsight_models.imaging.motion import Cells

_HISTORY_SIZE = 20
_UNTRACKED_SECONDS = 0.5  # the time in view before a track starts and after it ends


@dataclass(frozen=True)
class DecoderFeedback:
    resting_cells: Cells | None = None  # motion there is ignored
    min_transit_seconds: float = math.inf  # the shortest time that a cow was in view
    has_viewers: bool = False  # a live view needs every frame

    def undo_rotation(self, degrees: int) -> DecoderFeedback:
        """Convert for frames that are yet to be rotated clockwise by `degrees`."""
        if self.resting_cells is None:
            return self
        return replace(self, resting_cells=np.rot90(self.resting_cells, degrees // 90))


class TransitTimer:
    """Measures how long the view stays occupied. In a race, a cow can pass between keyframes."""

    def __init__(self) -> None:
        self.min_seconds = math.inf
        self._durations: deque[float] = deque(maxlen=_HISTORY_SIZE)
        self._occupied_since: float | None = None

    def record_occupancy(self, occupied: bool, time: float) -> None:
        if occupied and self._occupied_since is None:
            self._occupied_since = time
        elif not occupied and self._occupied_since is not None:
            self._durations.append(abs(time - self._occupied_since) + _UNTRACKED_SECONDS)
            self._occupied_since, self.min_seconds = None, min(self._durations)
