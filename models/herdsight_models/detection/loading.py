"""Takes a loaded model as the kind of detector that it is."""

from collections.abc import Collection

from herdsight_models.detection.detector import Detector
from herdsight_models.detection.detr import LABELS_METADATA_KEY, DetrDetector
from herdsight_models.detection.yolo import YoloDetector
from herdsight_models.inference_session import InferenceSession


def create_detector(
    session: InferenceSession,
    classes: Collection[str] | None = None,
    size: int | None = None,
    min_score: float | None = None,
) -> Detector:
    """`classes` are those that count: None for cattle, and an empty one for all."""
    kind = DetrDetector if LABELS_METADATA_KEY in session.signature.notes else YoloDetector
    return kind(session, classes, size, min_score)
