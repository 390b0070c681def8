"""AP50: how well a detector's boxes match the true ones, at an overlap of one half."""

from collections.abc import Iterable, Sequence

import numpy as np

from herdsight_models.arrays import Box, ImageArray
from herdsight_models.detection.detector import Detection, Detector, compute_iou

MIN_SCORE, _MAX_DETECTIONS = 0.01, 100


def match_detections(
    detections: Sequence[Detection], true_boxes: Sequence[Box]
) -> list[int | None]:
    """For each detection, best first, the true box that it is the first to find."""
    overlaps = compute_iou([detection.box for detection in detections], true_boxes)
    matched: list[int | None] = []
    for row in overlaps:
        matched.append(int(row.argmax()) if row.max(initial=0) >= 0.5 else None)
        if matched[-1] is not None:
            overlaps[:, matched[-1]] = 0
    return matched


def evaluate_ap50(detector: Detector, cases: Iterable[tuple[ImageArray, Sequence[Box]]]) -> float:
    return compute_ap50(
        (detector.detect(image, MIN_SCORE), true_boxes) for image, true_boxes in cases
    )


def compute_ap50(frames: Iterable[tuple[Sequence[Detection], Sequence[Box]]]) -> float:
    """Return COCO's 101-point AP from each frame's detections and true boxes; 0 without any."""
    results, true_count = list[tuple[float, bool]](), 0
    for detections, true_boxes in frames:
        ranked = sorted(detections, key=lambda detection: -detection.score)[:_MAX_DETECTIONS]
        matches = match_detections(ranked, true_boxes)
        results += [
            (item.score, match is not None) for item, match in zip(ranked, matches, strict=True)
        ]
        true_count += len(true_boxes)
    hits = np.cumsum([is_hit for _, is_hit in sorted(results, key=lambda result: -result[0])])
    precisions = np.append(hits / np.arange(1, len(hits) + 1), 0)
    envelope = np.maximum.accumulate(precisions[::-1])[::-1]
    return float(
        envelope[np.searchsorted(hits / max(true_count, 1), np.linspace(0, 1, 101))].mean()
    )
