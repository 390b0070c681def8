"""Estimates a cow's box size in one stream, to recognize boxes that contain two cows."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from herdsight_models.arrays import Box
from herdsight_models.detection.detector import compute_iou

_HISTORY_SIZE, _MIN_SAMPLES = 200, 4
_MAX_REPEAT_IOU = 0.8  # with the previous frame; below it, a box is a new sample
_SIZE_TOLERANCE, _MIN_INLIER_FRACTION = 0.15, 0.55  # around the median size
_DEPTH_TOLERANCE = 0.1  # of a box's height, by which a sample's bottom edge may be higher
# A turning cow's box changes shape, but its diagonal hardly grows.
_MIN_DIAGONAL_RATIO, _MAX_SIDE_RATIO, _MAX_OVERLAP = 1.25, 2.15, 0.2
_MAX_SHARED_SIDE_RATIO = 1.25  # along a side up to this ratio, both cows span all of it

BoxPair = tuple[Box, Box]


@dataclass(frozen=True)
class BoxSize:
    width: float
    height: float

    def fits_twice(self, box: Box) -> bool:
        """Test whether `box` holds two boxes of this size with little overlap."""
        width, height = box[2] - box[0], box[3] - box[1]
        overlap = np.prod(np.clip([2 - width / self.width, 2 - height / self.height], 0, 1))
        diagonal = np.hypot(width, height) / np.hypot(self.width, self.height)
        return bool(overlap < _MAX_OVERLAP and diagonal > _MIN_DIAGONAL_RATIO)

    def split_box(self, box: Box) -> list[BoxPair]:
        """Return each way to cover `box` with two boxes of this size in opposite corners."""
        x1, y1, x2, y2 = box
        if x2 - x1 > _MAX_SIDE_RATIO * self.width or y2 - y1 > _MAX_SIDE_RATIO * self.height:
            return []
        (left, right), (top, bottom) = (
            _split_interval(x1, x2, self.width),
            _split_interval(y1, y2, self.height),
        )
        pairs = [
            ((left[0], first[0], left[1], first[1]), (right[0], second[0], right[1], second[1]))
            for first, second in ((top, bottom), (bottom, top))
        ]
        return pairs[:1] if left == right or top == bottom else pairs


class BoxSizePrior:
    """Gives an estimate only where most boxes are of one size, as across a lane."""

    def __init__(self) -> None:
        self._boxes: deque[Box] = deque(maxlen=_HISTORY_SIZE)
        self._previous_boxes: Sequence[Box] = ()
        self._frame_size = (0, 0)

    def add_boxes(self, boxes: Sequence[Box], width: int, height: int) -> None:
        """A stationary box is sampled once, and a truncated one never."""
        if self._frame_size != (width, height):
            self._frame_size = width, height
            self._boxes.clear()
        moved = compute_iou(boxes, self._previous_boxes).max(axis=1, initial=0) < _MAX_REPEAT_IOU
        self._boxes += [
            box
            for box, has_moved in zip(boxes, moved, strict=True)
            if has_moved and min(*box[:2], width - box[2], height - box[3]) > 1
        ]
        self._previous_boxes = boxes

    def estimate_size(self, box: Box) -> BoxSize | None:
        """Use only samples at least as near to the camera as `box`, and so at least as large."""
        boxes = np.reshape(self._boxes, (-1, 4))
        boxes = boxes[boxes[:, 3] >= box[3] - _DEPTH_TOLERANCE * (box[3] - box[1])]
        if len(boxes) < _MIN_SAMPLES:
            return None
        sizes = boxes[:, 2:] - boxes[:, :2]
        inliers = sizes[(abs(sizes / np.median(sizes, axis=0) - 1) < _SIZE_TOLERANCE).all(axis=1)]
        if len(inliers) < _MIN_INLIER_FRACTION * len(sizes):
            return None
        return BoxSize(*inliers.mean(axis=0).tolist())


def _split_interval(start: float, end: float, length: float) -> tuple[tuple[float, float], ...]:
    if end - start < _MAX_SHARED_SIDE_RATIO * length:
        return (start, end), (start, end)
    return (start, start + length), (end - length, end)
