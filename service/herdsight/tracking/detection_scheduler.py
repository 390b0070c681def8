"""Decides when and where a stream needs the detector, and tracks its boxes in between."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from herdsight.tracking.frame import TrackedDetection
from herdsight.tracking.template_tracker import TemplateTracker
from herdsight_models.arrays import Box, FloatArray, ImageArray
from herdsight_models.detection.detector import (
    Detection,
    Detector,
    compute_intersections,
    compute_iou,
)
from herdsight_models.detection.yolo import YoloDetector
from herdsight_models.imaging.decoding import Photo
from herdsight_models.imaging.motion import GRID, Cells, MotionDetector, downsample_gray, has_motion

_FULL_FRAME_INTERVAL_SECONDS = 5  # in case a change was too faint for the motion detector
# The displacement in box lengths, and the age in seconds, at which a moving box is detected again.
_SETTLED_LIMITS, _UNSETTLED_LIMITS = (1.0, 1.5), (0.3, 0.45)
_EMPTY_RESULT_DELAY_SECONDS = 0.3  # after motion in which the detector found no new cow
_BOX_MARGIN = 0.12  # of a box's sides, for legs, head and tail
_RESTING_SECONDS = 1.5
# Motion at the very edge of the frame shows too little of a cow to be detected.
_INTERIOR = np.pad(np.ones((GRID[1] - 6, GRID[0] - 10), bool), ((3, 3), (5, 5)))
_SAME_OBJECT_IOU = 0.5
_WINDOW_MARGIN = 0.01  # of a window's side; a box that comes closer to its edge is truncated


@dataclass(frozen=True)
class DetectionRequest:
    """One detector run, on the full frame or on a window of half its sides."""

    detector: Detector
    image: ImageArray
    window_origin: tuple[int, int] | None = None


class DetectionScheduler:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._window_detector = (
            detector.create_window_detector() if isinstance(detector, YoloDetector) else None
        )
        self._motion_detector = MotionDetector()
        self._trackers: list[TemplateTracker] = []
        self._shape: tuple[int, ...] = ()
        self._full_frame_at = self._empty_result_at = -math.inf

    @property
    def detections(self) -> list[TrackedDetection]:
        """In the pixels of the frame's decoded image."""
        return [tracker.detection for tracker in self._trackers]

    def get_resting_cells(self) -> Cells | None:
        cutoff = self._time - _RESTING_SECONDS
        boxes = [tracker.box for tracker in self._trackers if tracker.resting_since <= cutoff]
        return _build_mask(boxes, _BOX_MARGIN) if boxes else None

    def plan_detection(
        self, photo: Photo, time: float, settled_boxes: Collection[Box]
    ) -> DetectionRequest | None:
        """`settled_boxes`: previous-frame boxes, at full size, that use `_SETTLED_LIMITS`."""
        self._image, self._time = photo.image, time
        unsettled = [
            tracker
            for tracker in self._trackers
            if photo.to_full_size(tracker.detection.box) not in settled_boxes
        ]
        self._gray, self._has_new_motion = downsample_gray(photo.image), False
        changed = self._motion_detector.find_changes(self._gray, time)
        if photo.image.shape != self._shape:
            self._shape, self._trackers = photo.image.shape, []
            return self._request_full_frame()
        due_boxes, explained = self._update_trackers(changed, unsettled)
        if has_motion(unexplained := changed & ~explained & _INTERIOR):
            elapsed = time - self._empty_result_at
            self._has_new_motion = elapsed >= _EMPTY_RESULT_DELAY_SECONDS
            if self._has_new_motion and elapsed < 3 * _EMPTY_RESULT_DELAY_SECONDS:
                return self._request_full_frame()  # the cow may be too large for a window
            if self._has_new_motion:
                rows, columns = np.nonzero(unexplained)
                due_boxes.append(
                    2 * np.array([columns.min(), rows.min(), columns.max(), rows.max()])
                )
        if time - self._full_frame_at >= _FULL_FRAME_INTERVAL_SECONDS:
            return self._request_full_frame()
        return self._request_window(np.array(due_boxes)) if due_boxes else None

    def apply_detections(
        self, request: DetectionRequest, detections: Sequence[Detection]
    ) -> DetectionRequest | None:
        """Return a full-frame request if the result of a window is inconclusive."""
        kept: list[TemplateTracker] = []
        if request.window_origin is None:
            self._motion_detector.update_reference()
            self._full_frame_at = self._time
        elif (merged := self._merge_window(request, detections)) is None:
            return self._request_full_frame()
        else:
            detections, kept = merged
        replaced = [tracker for tracker in self._trackers if tracker not in kept]
        created = [self._create_tracker(detection, replaced) for detection in detections]
        if self._has_new_motion and all(tracker.detection.previous_box for tracker in created):
            self._empty_result_at = self._time
        self._trackers = kept + created
        return None

    def _update_trackers(
        self, changed: Cells, unsettled: list[TemplateTracker]
    ) -> tuple[list[FloatArray], Cells]:
        """Return the boxes that are due for detection, and the cells that moving boxes covered."""
        due_boxes, moved_boxes = [], []
        for tracker in self._trackers:
            max_displacement, max_age = (
                _UNSETTLED_LIMITS if tracker in unsettled else _SETTLED_LIMITS
            )
            if has_motion(changed[_to_slices(tracker.box, 0)]):
                moved_boxes.append(tracker.box)
                tracker.update_position(self._gray)
                moved_boxes.append(tracker.box)
            else:
                tracker.hold_position()
            is_stale = tracker.has_moved and self._time - tracker.detected_at >= max_age
            is_far = tracker.displacement >= max_displacement and not tracker.is_exiting
            is_unconfirmed = not (tracker.detection.is_confirmed or tracker.has_moved)
            if (is_stale or is_far or tracker.is_lost or is_unconfirmed) and not tracker.has_exited:
                due_boxes.append(tracker.box)
        self._trackers = [tracker for tracker in self._trackers if not tracker.has_exited]
        explained = _build_mask(moved_boxes, _BOX_MARGIN)
        self._motion_detector.update_reference(explained)
        return due_boxes, explained

    def _request_full_frame(self) -> DetectionRequest:
        return DetectionRequest(self._detector, self._image)

    def _request_window(self, boxes: FloatArray) -> DetectionRequest:
        size, gray_size = np.array(self._shape[1::-1]), np.array(self._gray.shape[::-1])
        low, high = boxes[:, :2].min(axis=0) / gray_size, boxes[:, 2:].max(axis=0) / gray_size
        if not self._window_detector or (high - low).max() > 0.45:
            return self._request_full_frame()
        left, top = (((low + high) / 2 - 0.25).clip(0, 0.5) * size).astype(int).tolist()
        window = self._image[top : top + size[1] // 2, left : left + size[0] // 2]
        return DetectionRequest(self._window_detector, window, (left, top))

    def _merge_window(
        self, request: DetectionRequest, detections: Sequence[Detection]
    ) -> tuple[list[Detection], list[TemplateTracker]] | None:
        """Return the detections that lie wholly in the window, and the trackers outside it."""
        assert request.window_origin
        origin, size = np.array(request.window_origin), np.array(request.image.shape[1::-1])
        window, inward = np.hstack([origin, origin + size]), np.array([1, 1, -1, -1])
        is_frame_edge = np.abs(window - np.array([0, 0, *self._shape[1::-1]])) <= 1

        def is_inside(box: Box) -> bool:
            has_margin = (box - window) * inward > _WINDOW_MARGIN * np.tile(size, 2)
            return bool((is_frame_edge | has_margin).all())

        kept = [tracker for tracker in self._trackers if not is_inside(tracker.detection.box)]
        if any(tracker.is_lost for tracker in kept):
            return None
        inside, kept_boxes = [], [tracker.detection.box for tracker in kept]
        for detection in detections:
            x1, y1, x2, y2 = np.add(detection.box, np.tile(origin, 2)).tolist()
            box = x1, y1, x2, y2
            if compute_intersections([box], kept_boxes).max(initial=0) > 0.6 * detection.area:
                continue
            if is_inside(box):
                inside.append(replace(detection, box=box))
            elif detection.score >= self._detector.min_score:
                return None
        expected = [
            tracker.detection.box
            for tracker in self._trackers
            if tracker not in kept and not tracker.is_lost
        ]
        overlaps = compute_iou(expected, [detection.box for detection in inside])
        if (overlaps.max(axis=1, initial=0) < 0.3).any():
            return None
        self._motion_detector.update_reference(_build_mask([window * np.array(self._scale * 2)], 0))
        return inside, kept

    def _create_tracker(
        self, detection: Detection, replaced: Sequence[TemplateTracker]
    ) -> TemplateTracker:
        overlaps = compute_iou([detection.box], [tracker.detection.box for tracker in replaced])[0]
        is_known = overlaps.max(initial=0) >= _SAME_OBJECT_IOU
        previous = replaced[int(overlaps.argmax())] if is_known else None
        min_score = self._detector.min_score
        previous_score = previous.detection.score if previous else 0
        tracked = TrackedDetection(
            detection.box,
            detection.score,
            posture=detection.posture,
            previous_box=previous.detection.previous_box if previous else None,
            is_confirmed=not previous_score < min_score <= detection.score < (1 + min_score) / 2,
        )
        tracker = TemplateTracker(tracked, self._gray, self._scale, self._time)
        if previous:
            tracker.inherit_motion(previous)
        return tracker

    @property
    def _scale(self) -> tuple[float, float]:
        return self._gray.shape[1] / self._shape[1], self._gray.shape[0] / self._shape[0]


def _to_slices(box: FloatArray, margin: float) -> tuple[slice, slice]:
    """Return the rows and columns of the cells under `box`, which is in downsampled pixels."""
    x1, y1, x2, y2 = (box / 2).tolist()
    margin_x, margin_y = margin * (x2 - x1), margin * (y2 - y1)
    return (
        slice(max(math.floor(y1 - margin_y), 0), math.ceil(y2 + margin_y)),
        slice(max(math.floor(x1 - margin_x), 0), math.ceil(x2 + margin_x)),
    )


def _build_mask(boxes: Sequence[FloatArray], margin: float) -> Cells:
    mask = np.zeros(GRID[::-1], bool)
    for box in boxes:
        mask[_to_slices(box, margin)] = True
    return mask
