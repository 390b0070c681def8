"""DETR with a ResNet50 backbone, trained on COCO."""

import copy
import json
import math
from collections.abc import Collection

import numpy as np

from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.detection.detector import (
    Detection,
    Detector,
    apply_nms,
    convert_to_xyxy,
    resolve_class_ids,
)
from herdsight_models.imaging.preprocessing import Preprocessing, normalize_image, resize_image
from herdsight_models.inference_session import InferenceSession

LABELS_METADATA_KEY = "detr_labels"
_STRIDE = 32


class DetrDetector(Detector):
    default_min_score, max_iou = 0.7, 0.6

    def __init__(
        self,
        session: InferenceSession,
        classes: Collection[str] | None,
        size: int | None,
        min_score: float | None,
    ) -> None:
        labels = json.loads(session.signature.notes[LABELS_METADATA_KEY])
        self.min_score = min_score or self.default_min_score
        self.session = session
        self.names = dict(enumerate(labels))
        self.animal_ids = resolve_class_ids(self.names, classes)
        self._size = size or 448

    def with_scale(self, scale: float) -> Detector:
        scaled_detector = copy.copy(self)
        scaled_detector._size = round(self._size * scale)
        return scaled_detector

    def propose_boxes(self, image: ImageArray) -> tuple[FloatArray, FloatArray]:
        probabilities, boxes = self.session.run(self.preprocess_image(image)[None])
        return convert_to_xyxy(boxes[0]), probabilities[0, :, : len(self.names)]

    def preprocess_image(self, image: ImageArray) -> FloatArray:
        height, width = image.shape[:2]
        # A fixed area, not a fixed side, so that every image costs the same.
        aspect_factor = math.sqrt(min(max(width / height, 1 / 8), 8))
        sides = (self._size * aspect_factor, self._size / aspect_factor)
        resized = resize_image(image, *(max(round(side / _STRIDE), 1) * _STRIDE for side in sides))
        return normalize_image(resized, Preprocessing())

    def _decode_boxes(
        self, outputs: list[FloatArray], image: ImageArray, min_score: float
    ) -> list[Detection]:
        (probabilities, boxes), (height, width) = outputs, image.shape[:2]
        scores = np.minimum(probabilities[:, self.animal_ids].sum(axis=1), 1)
        is_kept = scores > min_score
        boxes = convert_to_xyxy(boxes[is_kept]) * [width, height, width, height]
        return apply_nms(boxes, scores[is_kept], image, self.max_iou)
