"""The pipeline protocol: whole frames, where the box and the name must both be right."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from herdsight.evaluation.evaluated_models import EvaluatedModel
from herdsight.evaluation.protocols import EvaluationProtocol, ProtocolRun
from herdsight.evaluation.trial import Trial
from herdsight.records.datasets import filter_split
from herdsight_models.arrays import Box
from herdsight_models.datasets import DatasetError, Sample
from herdsight_models.detection.detector import Detection, Detector, compute_areas
from herdsight_models.detection.metrics import MIN_SCORE, compute_ap50, match_detections
from herdsight_models.imaging import decoding
from herdsight_models.training.labels.yolo import read_rows


@dataclass(frozen=True)
class _MatchedDetection:
    sample: Sample
    detection: Detection
    match: int | None  # the index of its true box; box 0 has the frame's identity


def create_pipeline_protocol(detector: Detector) -> EvaluationProtocol:
    @cache
    def detect_frame(frame: Sample) -> tuple[list[_MatchedDetection], list[Box]]:
        photo = decoding.decode_photo(decoding.read_photo_bytes(frame.path))
        true_boxes, matched = _load_true_boxes(frame.path, photo), []
        boxes = [
            replace(detection, box=photo.to_full_size(detection.box))
            for detection in detector.detect(photo.image, MIN_SCORE)
        ]
        for detection, match in zip(boxes, match_detections(boxes, true_boxes), strict=True):
            sample = replace(
                frame, box=detection.box, identity=frame.identity if match == 0 else ""
            )
            matched.append(_MatchedDetection(sample, detection, match))
        return matched, true_boxes

    @cache
    def attach_true_box(frame: Sample) -> Sample:
        photo = decoding.decode_photo(decoding.read_photo_bytes(frame.path))
        return replace(frame, box=_load_true_boxes(frame.path, photo)[0])

    def run(samples: list[Sample], model: EvaluatedModel, seed: int) -> ProtocolRun:
        frames = filter_split(samples, "query")
        matched = [item for frame in frames for item in detect_frame(frame)[0]]
        scored = (
            ([item.detection for item in frame_matches], true_boxes)
            for frame_matches, true_boxes in map(detect_frame, frames)
        )
        metrics = {"AP50": compute_ap50(scored)}

        # A second animal in a frame has a box but no identity, so her name cannot be scored.
        queries = [
            item.sample
            for item in matched
            if item.detection.score > detector.min_score and not item.match
        ]
        if not queries:
            raise DatasetError("the detector finds no animal in the query frames")
        gallery = [attach_true_box(frame) for frame in filter_split(samples, "enroll")]
        trial = Trial(model.create_embedder([], seed), gallery, queries)
        outcomes_by_rule = (
            {"": [item for item in trial.outcomes if item.is_accepted]}
            if model.has_thresholds
            else {}
        )
        for rule, outcomes in (outcomes_by_rule | {", always naming": trial.outcomes}).items():
            correct_count = sum(item.is_correct for item in outcomes)
            if outcomes:
                metrics[f"precision{rule}"] = correct_count / len(outcomes)
            metrics[f"recall{rule}"] = correct_count / len(frames)
        return ProtocolRun(metrics, trial)

    return EvaluationProtocol(run)


def _load_true_boxes(image: Path, photo: decoding.Photo) -> list[Box]:
    """Largest first, from the YOLO label file: `labels/` in place of the last `images/`."""
    before, _, after = image.resolve().as_posix().rpartition("/images/")
    labels = Path(before, "labels", after).with_suffix(".txt")
    if not (labels.is_file() and (rows := read_rows(labels))):
        raise DatasetError(f"{image} needs YOLO boxes in {labels}")
    boxes = np.array([row.box for row in rows]) * np.tile(photo.full_box[2:], 2)
    return [
        (x1, y1, x2, y2) for x1, y1, x2, y2 in boxes[np.argsort(-compute_areas(boxes))].tolist()
    ]
