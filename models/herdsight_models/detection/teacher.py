"""Test-time augmentation: detects in rotated and tiled views, and fuses the proposals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.detection.box_filters import find_member_boxes, is_grass
from herdsight_models.detection.box_fusion import Proposals, fuse_proposals
from herdsight_models.detection.detector import (
    CATTLE_CLASSES,
    Detection,
    Detector,
    apply_nms,
    compute_areas,
    compute_intersections,
    compute_iou,
)
from herdsight_models.detection.views import FULL_IMAGE, AugmentedView, create_tiles
from herdsight_models.imaging.preprocessing import crop_image

CONFIDENT_SCORE, UNCERTAIN_SCORE = 0.35, 0.15  # of a fused score
# What else a COCO detector takes a cow for, from above or at night.
_CONFUSABLE_CLASSES = ("dog", "cat", "bird", "bear", "elephant", "zebra", "giraffe")
_CONFUSABLE_WEIGHT = 0.7
_NORMALIZED_THRESHOLD = (
    0.7  # every detector's scores are stretched so that its usual threshold lies here
)
_MIN_PROPOSAL_SCORE, _MIN_CANDIDATE_SCORE = 0.05, 0.35
_SMALL_COW, _LARGE_COW = 0.12, 0.35  # of a view's side
_ROTATED_VIEWS = [AugmentedView(turns, equalized=True) for turns in range(4)]
_HALVES = [AugmentedView(tile=tile, equalized=True) for tile in create_tiles(2)]
_THIRDS = [AugmentedView(tile=tile, equalized=True) for tile in create_tiles(3)]
_THIRDS_TURNED = [AugmentedView(1, tile=tile, equalized=True) for tile in create_tiles(3)]

Run = Callable[[Callable[[], Any]], Any]


@dataclass(frozen=True)
class _ViewProposals:
    view: AugmentedView
    boxes: FloatArray  # in the image's pixels
    scores: FloatArray
    cattle: FloatArray


class TeacherDetector:
    def __init__(self, detector: Detector) -> None:
        self._detector, names = detector, detector.names
        finds_cattle = all(names[n].casefold() in CATTLE_CLASSES for n in detector.animal_ids)
        self._lookalikes = [
            n for n, name in names.items() if finds_cattle and name in _CONFUSABLE_CLASSES
        ]

    def detect_all_views(
        self, image: ImageArray, run: Run = lambda work: work()
    ) -> list[Detection]:
        """Best first, doubtful boxes too. `run` is given each run of the model to carry out."""
        view_proposals = [
            run(partial(self._propose_view, image, view))
            for view in (AugmentedView(), *_ROTATED_VIEWS)
        ]
        for views in (_HALVES, _THIRDS + _THIRDS_TURNED):
            confident = [
                detection.box
                for detection in _fuse_views(view_proposals, image)
                if detection.score >= CONFIDENT_SCORE
            ]
            if (
                confident
                and view_proposals[-1].view.compute_relative_sizes(np.array(confident), image).min()
                > _SMALL_COW
            ):
                break
            view_proposals += [run(partial(self._propose_view, image, view)) for view in views]
        return _fuse_views(view_proposals, image)

    def detect_with_fallback(self, image: ImageArray) -> list[Detection]:
        """For a still photo: the detector's own boxes, and a second look if they leave a doubt."""
        detector, original = self._detector, self._propose_view(image, AugmentedView())
        threshold = float(self._rescale_scores(np.array(detector.min_score)))
        chosen = original.cattle > threshold
        detections = apply_nms(
            original.boxes[chosen], original.cattle[chosen], image, detector.max_iou
        )
        detections = _remove_grass_boxes(detections, image)
        confident = [
            detection for detection in detections if detection.score > _NORMALIZED_THRESHOLD
        ]
        if not confident or _is_uncertain(confident, original):
            view_proposals = [
                original,
                *(self._propose_view(image, view) for view in _ROTATED_VIEWS),
            ]
            for views in (_HALVES, _THIRDS):
                if confident or any(
                    detection.score >= CONFIDENT_SCORE
                    for detection in _fuse_views(view_proposals, image)
                ):
                    break
                view_proposals += [self._propose_view(image, view) for view in views]
            fused = _fuse_views(view_proposals, image)
            additional = [
                detection
                for detection in fused
                if detection.score >= CONFIDENT_SCORE * threshold / _NORMALIZED_THRESHOLD
            ]
            detections = _merge_detections(
                confident,
                additional,
                [detection for detection in detections if detection not in confident],
            )
        scale = (0, _NORMALIZED_THRESHOLD, 1), (0, detector.default_min_score, 1)
        return [
            Detection(detection.box, float(np.interp(detection.score, *scale)))
            for detection in detections
        ]

    def _propose_view(self, image: ImageArray, view: AugmentedView) -> _ViewProposals:
        normalized_boxes, class_scores = self._detector.with_scale(view.scale).propose_boxes(
            view.transform_image(image)
        )
        cattle = self._rescale_scores(class_scores[:, self._detector.animal_ids].sum(axis=1))
        lookalike = self._rescale_scores(class_scores[:, self._lookalikes].sum(axis=1))
        scores = np.minimum(cattle + _CONFUSABLE_WEIGHT * lookalike, 1)
        boxes = view.to_image_boxes(normalized_boxes, image)
        kept = (
            (scores > _MIN_PROPOSAL_SCORE)
            & (compute_areas(boxes) > 0)
            & view.contains_boxes(boxes, image)
        )
        if view.tile != FULL_IMAGE:  # it would take a large cow's parts for cows
            kept &= view.compute_relative_sizes(boxes, image) < _LARGE_COW
        return _ViewProposals(view, boxes[kept], scores[kept], cattle[kept])

    def _rescale_scores(self, scores: FloatArray) -> FloatArray:
        return np.interp(
            scores, (0, self._detector.default_min_score, 1), (0, _NORMALIZED_THRESHOLD, 1)
        )


def _fuse_views(view_proposals: Sequence[_ViewProposals], image: ImageArray) -> list[Detection]:
    boxes = np.vstack([proposals.boxes for proposals in view_proposals])
    fused = fuse_proposals(
        Proposals(
            boxes,
            np.hstack([proposals.scores for proposals in view_proposals]),
            np.hstack([proposals.cattle for proposals in view_proposals]),
            np.repeat(
                np.arange(len(view_proposals)),
                [len(proposals.boxes) for proposals in view_proposals],
            ),
            np.stack(
                [proposals.view.contains_boxes(boxes, image) for proposals in view_proposals],
                axis=1,
            ),
            np.array([proposals.view.zoom for proposals in view_proposals]),
        )
    )
    return _remove_grass_boxes(fused, image)


def _remove_grass_boxes(detections: Sequence[Detection], image: ImageArray) -> list[Detection]:
    return [detection for detection in detections if not is_grass(crop_image(image, detection.box))]


def _is_uncertain(detections: Sequence[Detection], original: _ViewProposals) -> bool:
    """Whether there may be an animal outside the boxes, or two in one of them."""
    boxes, candidates = (
        [detection.box for detection in detections],
        original.boxes[original.scores > _MIN_CANDIDATE_SCORE],
    )
    outside = compute_intersections(candidates, boxes).max(axis=1) < 0.5 * compute_areas(candidates)
    return bool(outside.any()) or any(find_member_boxes(box, candidates.tolist()) for box in boxes)


def _merge_detections(
    confident: list[Detection], fused: list[Detection], weak: list[Detection]
) -> list[Detection]:
    """An upright cow is missed in the turned views, so the first look's sure boxes stand."""
    cows = [
        detection.box
        for detection in (
            *confident,
            *(detection for detection in fused if detection.score >= CONFIDENT_SCORE),
        )
    ]
    kept = [detection for detection in confident if not find_member_boxes(detection.box, cows)]
    boxes = [detection.box for detection in kept]
    for detection in fused:
        nested = compute_intersections([detection.box], boxes) > 0.7 * np.minimum(
            compute_areas(boxes), detection.area
        )
        if not (nested & (compute_iou([detection.box], boxes) > 0.15)).any():
            kept.append(detection)
    boxes = [detection.box for detection in kept]
    kept += [
        detection for detection in weak if compute_iou([detection.box], boxes).max(initial=0) < 0.6
    ]
    return sorted(kept, key=lambda detection: -detection.score)
