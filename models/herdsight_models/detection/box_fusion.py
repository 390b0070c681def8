"""Weighted box fusion of a detector's proposals from several augmented views."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from herdsight_models.arrays import FloatArray
from herdsight_models.detection.box_filters import find_member_boxes
from herdsight_models.detection.detector import (
    Detection,
    compute_areas,
    compute_intersections,
    compute_iou,
)

_SAME_IOU = 0.55
_CATTLE_SCORE_RANGE = (0.03, 0.15)  # the best view's score for cattle, from no cow to perhaps one
_COMPETITOR_CONTAINMENT, _COMPETITOR_IOU, _COMPETITOR_WEIGHT = 0.8, 0.25, 0.3
_TILE_PENALTY = 0.5  # of a vote against, since few tiles show any one place
_MIN_SCORE = 0.02


@dataclass(frozen=True)
class Proposals:
    """The proposals of all views, concatenated."""

    boxes: FloatArray
    scores: FloatArray  # for cattle, and in part for the animals that cattle pass for
    cattle: FloatArray  # for cattle alone
    views: FloatArray  # the number of the view that each is from
    visible: NDArray[np.bool_]  # for each box and view: whether that view could show it
    zooms: FloatArray  # for each view: 1 for the whole image, and more for a tile


def fuse_proposals(proposals: Proposals) -> list[Detection]:
    """Best first. A box's score is its mean over the views that could show it, at the best zoom.

    The zooms are not averaged, since a far cow is only ever found in the closest.
    """
    boxes, scores = proposals.boxes, proposals.scores
    is_overlapping, is_unassigned = compute_iou(boxes, boxes) > _SAME_IOU, np.ones(len(boxes), bool)
    from_view = proposals.views[:, None] == np.arange(len(proposals.zooms))
    zooms = np.unique(proposals.zooms)
    at_zoom, tile_penalty = proposals.zooms[:, None] == zooms, _TILE_PENALTY * (zooms > 1)

    def compute_support(seed: int) -> float:
        group = is_overlapping[seed] & is_unassigned
        votes = (scores[group, None] * from_view[group]).max(axis=0, initial=0)
        voters = at_zoom[proposals.visible[seed] | (votes > 0)].sum(axis=0)
        return float((votes @ at_zoom / np.maximum(voters + tile_penalty, 1)).max())

    fused = []
    for seed in sorted(range(len(boxes)), key=lambda seed: (-compute_support(seed), -scores[seed])):
        if is_unassigned[seed]:
            group = is_overlapping[seed] & is_unassigned
            x1, y1, x2, y2 = np.average(boxes[group], axis=0, weights=scores[group] ** 2).tolist()
            # A cow from above may pass for a dog in most views. A dog passes for a cow in none.
            cattle = np.interp(proposals.cattle[group].max(), _CATTLE_SCORE_RANGE, (0, 1))
            fused.append(Detection((x1, y1, x2, y2), compute_support(seed) * float(cattle)))
            is_unassigned &= ~group
    return suppress_duplicates([detection for detection in fused if detection.score > _MIN_SCORE])


def suppress_duplicates(detections: list[Detection]) -> list[Detection]:
    """Best first. Drops a box that holds two cows, and marks down a cow's other boxes."""
    kept: list[Detection] = []
    for detection in sorted(detections, key=lambda detection: -detection.score):
        if find_member_boxes(
            detection.box, [other.box for other in detections if other.score > detection.score / 2]
        ):
            continue
        kept_boxes = [other.box for other in kept]
        shared, overlaps = (
            compute_intersections([detection.box], kept_boxes)[0],
            compute_iou([detection.box], kept_boxes)[0],
        )
        is_enclosing = (shared > _COMPETITOR_CONTAINMENT * compute_areas(kept_boxes)) & (
            overlaps > _COMPETITOR_IOU
        )
        is_duplicate = (
            is_enclosing
            | (overlaps > _SAME_IOU)
            | (shared > _COMPETITOR_CONTAINMENT * detection.area)
        ).any()
        kept.append(
            Detection(detection.box, detection.score * (_COMPETITOR_WEIGHT if is_duplicate else 1))
        )
    return sorted(kept, key=lambda detection: -detection.score)
