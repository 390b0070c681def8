"""Whether a camera's picture has changed, and where."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from herdsight_models.arrays import ImageArray

Cells = NDArray[np.bool_]

GRID = (96, 54)
MIN_CHANGED_CELLS = 4  # fewer is no animal
_LEVELS = 8  # of grey: above a sensor's noise once a cell is averaged
_CLOCK_HEIGHT, _CLOCK_MARGIN = 5, 10  # cells: of its digits, and from its seconds to its hours
_TICKS = (3, 10)  # seconds in a row that make a clock of a spot, and the most that it is credited


def downsample_gray(picture: ImageArray) -> ImageArray:
    """Twice the size of `GRID`, from RGB or from a video frame's luma."""
    sampled = cv2.resize(picture, (4 * GRID[0], 4 * GRID[1]), interpolation=cv2.INTER_NEAREST)
    return halve_resolution(
        cv2.cvtColor(sampled, cv2.COLOR_RGB2GRAY) if sampled.ndim == 3 else sampled
    )


def halve_resolution(grey: ImageArray) -> ImageArray:
    return np.asarray(
        cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8
    )


def find_changed_cells(cells: ImageArray, others: ImageArray) -> Cells:
    return np.greater(cv2.absdiff(cells, others), _LEVELS)


class MotionDetector:
    """Compares frames with a reference that is updated on request, so slow motion adds up."""

    def __init__(self) -> None:
        self._clock = ClockOverlay()
        self._cells = self._reference = np.zeros(0, np.uint8)

    def find_changes(self, gray: ImageArray, time: float | None = None) -> Cells:
        """Return the cells of `gray`, from `downsample_gray`, that differ from the reference.

        All differ until there is a reference. With `time`, a printed clock is learned and ignored.
        """
        self._cells = halve_resolution(gray)
        if not self._reference.size:
            return np.ones(GRID[::-1], bool)
        if time is None:
            return find_changed_cells(self._cells, self._reference)
        return self._clock.find_changes(self._cells, self._reference, time)

    def update_reference(self, mask: Cells | None = None) -> None:
        """Copy the last frame into the reference, wholly or where `mask` is set."""
        if mask is None or not self._reference.size:
            self._reference = self._cells.copy()
        else:
            np.copyto(self._reference, self._cells, where=mask)


def has_motion(changed: Cells) -> bool:
    return bool(np.count_nonzero(changed) >= MIN_CHANGED_CELLS)


class ClockOverlay:
    """Finds where a camera prints the time: a low spot that changes every second, and stays put."""

    def __init__(self) -> None:
        self._elsewhere = np.ones(GRID[::-1], bool)
        self._ticks = np.zeros(GRID[::-1], np.int8)
        self._earlier: ImageArray | None = None
        self._time = -math.inf

    def find_changes(self, cells: ImageArray, reference: ImageArray, time: float) -> Cells:
        """The cells that differ, but for the clock's."""
        if time - self._time >= 0.99:
            if self._earlier is not None:
                self._update_mask(find_changed_cells(cells, self._earlier))
            self._earlier, self._time = cells, time
        return find_changed_cells(cells, reference) & self._elsewhere

    def _update_mask(self, changed: Cells) -> None:
        _, spots, boxes, _ = cv2.connectedComponentsWithStats(_dilate_cells(changed, 1, 1))
        low = (boxes[:, 2:4] <= (_CLOCK_MARGIN + 2, _CLOCK_HEIGHT + 2)).all(axis=1)
        steps = low.astype(np.int8)  # a cow who passes in front of it neither adds nor takes away
        steps[0] = -1
        self._ticks = (self._ticks + steps[spots]).clip(0, _TICKS[1])
        self._elsewhere = _dilate_cells(self._ticks >= _TICKS[0], _CLOCK_MARGIN, 0) == 0


def _dilate_cells(cells: Cells, across: int, down: int) -> NDArray:
    return cv2.dilate(cells.view(np.uint8), np.ones((2 * down + 1, 2 * across + 1), np.uint8))
