"""Moves a box between two detector runs by template matching on its center."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from herdsight.tracking.frame import TrackedDetection
from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.detection.detector import compute_iou

_TEMPLATE_FRACTION = 0.7  # of each side; the rest is mostly static floor
_SEARCH_RADIUS = 0.45  # of the box's longer side, per frame
_MIN_CORRELATION = 0.75
_MIN_SIDE, _MIN_CONTRAST = 3, 4
_RESTING_IOU = 0.8
_EDGE_MARGIN = 1.5  # pixels of the downsampled frame


class TemplateTracker:
    """`box` is in the pixels of the downsampled gray frames, and `detection` in the frame's."""

    def __init__(
        self, detection: TrackedDetection, gray: ImageArray, scale: tuple[float, float], time: float
    ) -> None:
        """`scale` converts the frame's pixels to those of `gray`."""
        self.detection, self.detected_at, self.resting_since = detection, time, time
        self.resting_box = detection.box
        self.has_moved = self.is_lost = False
        self._gray, self._scale = gray, np.array(scale * 2)
        self._origin = self.box = np.multiply(detection.box, self._scale)
        self._shift, self._velocity = np.zeros(2, int), np.zeros(2, int)
        self._length = float((self.box[2:] - self.box[:2]).max())

    @property
    def displacement(self) -> float:
        """The distance moved since detection, in box lengths."""
        return math.hypot(*self._shift) / self._length

    @property
    def is_exiting(self) -> bool:
        """Whether the box touches a frame edge, and last moved towards it."""
        outwards = np.tile(self._velocity, 2) * (-1, -1, 1, 1) > 0
        return bool((outwards & self._find_touched_edges(self.box)).any())

    @property
    def has_exited(self) -> bool:
        return self.has_moved and bool((self.box[2:] - self.box[:2]).min() < _MIN_SIDE)

    def inherit_motion(self, previous: TemplateTracker) -> None:
        self._velocity = previous._velocity
        if compute_iou([self.detection.box], [previous.resting_box]).item() >= _RESTING_IOU:
            self.resting_box, self.resting_since = previous.resting_box, previous.resting_since

    def hold_position(self) -> None:
        self._velocity = np.zeros(2, int)
        previous_box = None if self.is_lost else self.detection.box
        if previous_box != self.detection.previous_box:
            self.detection = replace(self.detection, previous_box=previous_box)

    def update_position(self, gray: ImageArray) -> None:
        shift = self._match_template(gray)
        previous_box = None if shift is None else self.detection.box
        if shift is None and self.is_exiting:  # too little of the template is still in view
            shift = self._shift + self._velocity
        self.has_moved, self.is_lost = True, shift is None
        if shift is not None:
            self._shift, self._velocity = shift, shift - self._shift
            # A truncated side stays at the edge, as more of the cow enters.
            offsets = np.where(self._find_touched_edges(self._origin), 0, np.tile(shift, 2))
            self.box = (self._origin + offsets).clip(0, gray.shape[::-1] * 2)
        x1, y1, x2, y2 = (self.box / self._scale).tolist()
        self.detection = replace(
            self.detection, box=(x1, y1, x2, y2), previous_box=previous_box, is_confirmed=False
        )

    def _find_touched_edges(self, box: FloatArray) -> NDArray[np.bool_]:
        return np.abs(box - (0, 0, *self._gray.shape[::-1])) < _EDGE_MARGIN

    def _match_template(self, gray: ImageArray) -> NDArray[np.intp] | None:
        """Return the shift of the part of the template that should still be in view."""
        size, expected = np.array(gray.shape[::-1]), self._shift + self._velocity
        margin = (self._origin[2:] - self._origin[:2]) * (1 - _TEMPLATE_FRACTION) / 2
        padding = 2 * np.abs(np.sign(self._velocity))
        low = np.maximum(self._origin[:2] + margin, padding - expected).round().astype(int)
        high = np.minimum(self._origin[2:] - margin, size - padding - expected).round().astype(int)
        if (high - low).min() < _MIN_SIDE:
            return None
        template = self._gray[low[1] : high[1], low[0] : high[0]]
        if cv2.meanStdDev(template)[1].item() < _MIN_CONTRAST:
            return None
        radius = math.ceil(self._length * _SEARCH_RADIUS / (2 if self._velocity.any() else 1))
        start, end = np.maximum(low + expected - radius, 0), high + expected + radius
        region = gray[start[1] : end[1], start[0] : end[0]]
        correlations = cv2.matchTemplate(region, template, cv2.TM_CCOEFF_NORMED)
        _, correlation, _, position = cv2.minMaxLoc(correlations)
        return start + position - low if correlation >= _MIN_CORRELATION else None
