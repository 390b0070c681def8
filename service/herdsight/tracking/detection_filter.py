"""Splits or removes boxes that contain two cows, and removes those that contain none."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from herdsight.app.inference.crop_quality import create_thumbnail
from herdsight.tracking.box_size_prior import BoxPair, BoxSizePrior
from herdsight_gallery.herd.thumbnails import compute_correlations
from herdsight_models.arrays import Box, ImageArray
from herdsight_models.detection.box_filters import find_member_boxes, is_grass
from herdsight_models.detection.detector import (
    Detection,
    compute_areas,
    compute_intersections,
    compute_iou,
)
from herdsight_models.imaging.preprocessing import crop_image

_MIN_CORRELATION = 0.5  # of a cow's thumbnails in consecutive frames
_FRAGMENT_CONTAINMENT, _MAX_FRAGMENT_AREA, _DEPTH_MARGIN = 0.6, 0.55, 0.25
_SAME_BOX_IOU = 0.5


class DetectionFilter:
    """Two adjacent cows may get a single box, so the previous frame's boxes are kept."""

    def __init__(self, min_score: float, size_prior: BoxSizePrior) -> None:
        self._min_score, self._size_prior = min_score, size_prior
        self._previous_boxes: list[Box] = []
        self._previous_image: ImageArray | None = None

    def filter_detections[DetectionT: Detection](
        self, detections: Sequence[DetectionT], image: ImageArray
    ) -> list[DetectionT]:
        """Split a box around two cows if the split is unambiguous, and otherwise drop it."""
        candidates = [
            detection for detection in detections if not is_grass(crop_image(image, detection.box))
        ]
        candidates = self._remove_fragments(candidates)
        confident_boxes = [
            detection.box for detection in candidates if detection.score >= self._min_score
        ]
        self._size_prior.add_boxes(confident_boxes, image.shape[1], image.shape[0])
        filtered, hidden_boxes = [], []
        for detection in candidates:
            if find_member_boxes(detection.box, confident_boxes):
                continue
            size = self._size_prior.estimate_size(detection.box)
            splits = (
                size.split_box(detection.box) if size and size.fits_twice(detection.box) else None
            )
            # Splitting a box that contains another confident one would duplicate a cow.
            if (
                splits
                and not _contains_other_box(detection.box, confident_boxes)
                and (parts := self._select_split(splits, image))
            ):
                filtered += [replace(detection, box=part) for part in parts]
            elif pair := find_member_boxes(detection.box, self._previous_boxes):
                hidden_boxes += [self._previous_boxes[index] for index in pair]
            elif splits is None:
                filtered.append(detection)
        self._previous_boxes = [
            *{*hidden_boxes},
            *(detection.box for detection in filtered if detection.score >= self._min_score),
        ]
        self._previous_image = image
        return filtered

    def _remove_fragments[DetectionT: Detection](
        self, detections: list[DetectionT]
    ) -> list[DetectionT]:
        """Remove the boxes on a patch of a coat, which lie inside a box with a higher score.

        A cow behind her has a higher bottom edge. Two cows that newly share a box are kept too.
        """
        boxes = np.reshape([detection.box for detection in detections], (-1, 4))
        scores, areas = (
            np.array([detection.score for detection in detections]),
            compute_areas(boxes),
        )
        was_kept = compute_iou(boxes, self._previous_boxes).max(axis=1, initial=0) > _SAME_BOX_IOU
        is_fragment = (  # of the column's box
            (compute_intersections(boxes, boxes) > _FRAGMENT_CONTAINMENT * areas[:, None])
            & (areas[:, None] < _MAX_FRAGMENT_AREA * areas)
            & (boxes[:, 3:] > boxes[:, 3] - _DEPTH_MARGIN * (boxes[:, 3] - boxes[:, 1]))
            & (scores[:, None] < scores)
            & (was_kept | ~was_kept[:, None])
        )
        return list(compress(detections, ~is_fragment.any(axis=1)))

    def _select_split(self, splits: Sequence[BoxPair], image: ImageArray) -> BoxPair | None:
        """Return the split whose parts best match the cows of the previous frame."""
        if len(splits) == 1:
            return splits[0]
        parts, previous_image = [part for split in splits for part in split], self._previous_image
        nearby_boxes = [
            box for box in self._previous_boxes if compute_intersections([box], parts).any()
        ]
        if previous_image is None or previous_image.shape != image.shape or not nearby_boxes:
            return None
        crops = [crop_image(image, part) for part in parts] + [
            crop_image(previous_image, box) for box in nearby_boxes
        ]
        correlations = compute_correlations([create_thumbnail(crop) for crop in crops])[
            : len(parts), len(parts) :
        ]
        best = correlations.reshape(len(splits), 2, len(nearby_boxes)).max(axis=1)
        split = int(best.sum(axis=1).argmax())
        return splits[split] if best[split].max() > _MIN_CORRELATION else None


def _contains_other_box(box: Box, boxes: Sequence[Box]) -> bool:
    other_boxes = [other for other in boxes if other != box]
    return bool(
        (compute_intersections([box], other_boxes)[0] > compute_areas(other_boxes) / 2).any()
    )
