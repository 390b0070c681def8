"""One box as it is followed through frames, with an explicit state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from herdsight.app.inference.crop_quality import find_truncated_axes
from herdsight.tracking.frame import TrackedDetection
from herdsight.tracking.snapshot_selection import Observation
from herdsight.tracking.track_classifier import TrackClassifier
from herdsight.tracking.tracklet import Tracklet
from herdsight_gallery.activity.track_points import TrackPoint
from herdsight_models.arrays import Box, FloatArray
from herdsight_models.detection.detector import compute_intersections, compute_iou
from herdsight_models.imaging.decoding import Photo

_CONTINUOUS_IOU = 0.5
_STEADY_SIZE_RANGE = (0.92, 1.04)  # of a side in the previous frame
_EXITING_SIZE_FRACTION = 0.7  # of a side's maximum
_MAX_ENTERING_FRACTION = 0.4  # of the frame's side; in a narrower view a cow may never be whole
_OCCLUDED_FRACTION = 0.4  # of a box; neighbors at a feed fence share less
_AMBIGUOUS_IOU = 0.3
_DEPTH_MARGIN = 0.15  # of a box's height, by which the feet of a cow behind her are higher


class TrackState(Enum):
    TENTATIVE = auto()  # detected once
    CONTINUOUS = auto()  # certainly on the same cow as at its last crop
    UNVERIFIED = auto()  # it may have switched cows, so the next crop has to match
    SUSPECT = auto()  # one crop did not match; a second one starts a new tracklet
    LOST = auto()  # not detected in the last frame


class Visibility(Enum):
    CLEAR = auto()
    OCCLUDED = auto()  # by another animal
    TRUNCATED = auto()  # by the frame's edge, while entering or exiting


@dataclass(eq=False)
class Track:
    number: int
    tracklet: Tracklet
    detection: TrackedDetection
    detected_at: float
    state: TrackState = TrackState.TENTATIVE
    visibility: Visibility = Visibility.CLEAR
    velocity: FloatArray = field(default_factory=lambda: np.zeros(2))  # pixels a second
    max_size: tuple[float, float] = (0, 0)
    embedded_at: float = -math.inf
    thumbnail: bytes | None = None  # of the last embedded crop
    pending_points: list[TrackPoint] = field(default_factory=list)  # while TENTATIVE or SUSPECT

    @property
    def is_settled(self) -> bool:
        return self.state is TrackState.CONTINUOUS and not self.tracklet.needs_observations

    @property
    def is_lying(self) -> bool:
        return self.tracklet.posture == "lying" and self.detection.posture != "standing"

    def predict_box(self, time: float) -> FloatArray:
        return self.detection.box + np.tile(self.velocity, 2) * min(time - self.detected_at, 1)

    def update_detection(self, detection: TrackedDetection, time: float, photo: Photo) -> None:
        previous_box, was_lying = self.detection.box, self.is_lying
        if (elapsed := time - self.detected_at) > 0:
            shift = np.subtract(detection.box, previous_box).reshape(2, 2).mean(axis=0)
            self.velocity = (self.velocity + shift / elapsed) / 2
        self.detection, self.detected_at = detection, time
        is_followed = detection.previous_box == previous_box and self.state is not TrackState.LOST
        # Two cows cannot swap places without one of them getting up.
        is_in_place = (
            was_lying
            and detection.posture == "lying"
            and compute_iou([previous_box], [detection.box]).item() >= _CONTINUOUS_IOU
        )
        if self.state is TrackState.TENTATIVE or (self.state is TrackState.LOST and is_in_place):
            self.state = TrackState.CONTINUOUS
        elif self.state is not TrackState.SUSPECT and not (is_followed or is_in_place):
            self.state = TrackState.UNVERIFIED
        is_truncated = self._is_truncated(previous_box, photo)
        self.visibility = Visibility.TRUNCATED if is_truncated else Visibility.CLEAR

    def update_occlusion(self, other_boxes: Sequence[Box]) -> None:
        if not other_boxes:
            return
        box = self.detection.box
        is_ambiguous = compute_iou([box], other_boxes)[0] > _AMBIGUOUS_IOU
        is_behind = np.array(other_boxes)[:, 3] < box[3] - _DEPTH_MARGIN * (box[3] - box[1])
        covered = compute_intersections([box], other_boxes)[0] / self.detection.area
        if (covered[is_ambiguous | ~is_behind] > _OCCLUDED_FRACTION).any():
            self.visibility = Visibility.OCCLUDED
        if is_ambiguous.any() and self.state is TrackState.CONTINUOUS and not self.is_lying:
            self.state = TrackState.UNVERIFIED

    def mark_lost(self) -> None:
        self.state, self.pending_points = TrackState.LOST, []

    def check_observation(self, observation: Observation, classifier: TrackClassifier) -> bool:
        """Update the state with a new crop. Return False at the second mismatch in a row."""
        is_match = self.state is TrackState.CONTINUOUS or self.tracklet.accepts_observation(
            observation, classifier
        )
        was_suspect = self.state is TrackState.SUSPECT
        self.state = TrackState.CONTINUOUS if is_match or was_suspect else TrackState.SUSPECT
        return is_match or not was_suspect

    def add_point(self, point: TrackPoint, max_delay: float) -> None:
        """Pass `point` to the tracklet, or hold it while it may belong to another."""
        self.pending_points.append(point)
        if self.state is TrackState.SUSPECT and point.time - self.embedded_at > max_delay:
            self.state = TrackState.UNVERIFIED
        if self.state not in (TrackState.TENTATIVE, TrackState.SUSPECT):
            self.tracklet.add_points(self.pending_points)
            self.pending_points = []

    def _is_truncated(self, previous_box: Box, photo: Photo) -> bool:
        """A head or a rump alone matches nobody, and would start a tracklet of its own."""
        size, previous_size = _get_size(self.detection.box), _get_size(previous_box)
        is_truncated = False
        for axis, touches_edge in enumerate(find_truncated_axes(self.detection.box, photo)):
            side, previous_side = size[axis], previous_size[axis]
            low, high = (ratio * previous_side for ratio in _STEADY_SIZE_RANGE)
            is_small = side < _MAX_ENTERING_FRACTION * (photo.width, photo.height)[axis]
            has_shrunk = (
                side < _EXITING_SIZE_FRACTION * self.max_size[axis] and side != previous_side
            )
            is_exiting = self.thumbnail is not None and has_shrunk
            is_truncated |= touches_edge and (is_exiting or (is_small and not low < side < high))
        self.max_size = max(size[0], self.max_size[0]), max(size[1], self.max_size[1])
        return is_truncated


def _get_size(box: Box) -> tuple[float, float]:
    return box[2] - box[0], box[3] - box[1]
