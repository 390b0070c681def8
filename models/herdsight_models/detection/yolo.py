"""Ultralytics' ONNX exports, giving the same boxes as their own `predict`."""

import ast
import copy
import math
from collections.abc import Collection

import cv2
import numpy as np
from numpy.typing import NDArray

from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.detection.detector import (
    Detection,
    Detector,
    apply_nms,
    convert_to_xyxy,
    resolve_class_ids,
)
from herdsight_models.errors import ModelError
from herdsight_models.inference_session import InferenceSession

POSTURE_METADATA_KEY = "posture"  # present if the row after the class scores is P(lying)
_MAX_PROPOSALS = 3000
_MIN_WINDOWED_SIZE = 320  # pixels; half of a smaller input has too little detail
_PADDING = (114, 114, 114)


class YoloDetector(Detector):
    default_min_score, max_iou = 0.25, 0.7

    def __init__(
        self,
        session: InferenceSession,
        classes: Collection[str] | None,
        size: int | None,
        min_score: float | None,
    ) -> None:
        metadata = session.signature.notes
        if "names" not in metadata or metadata.get("task", "detect") not in (
            "detect",
            "segment",
            "pose",
        ):
            raise ModelError("the detector file is not an Ultralytics model that finds boxes")
        names = ast.literal_eval(metadata["names"])
        self.min_score = min_score or self.default_min_score
        self.session = session
        self.names, self._class_count = names, len(names)
        self.animal_ids = resolve_class_ids(names, classes)
        self._has_posture = POSTURE_METADATA_KEY in metadata
        self._stride = int(metadata.get("stride", 32))
        options = ast.literal_eval(metadata.get("args", "{}"))
        self._includes_nms = metadata.get("end2end") == "True" or options.get("nms") is True

        height, width = session.signature.input_shape[2:]
        side = size or max(ast.literal_eval(metadata.get("imgsz", "[640]")))
        side = math.ceil(side / self._stride) * self._stride
        self._is_dynamic, self._input_size = (
            not (height and width),
            np.array([width or side, height or side]),
        )

    def with_scale(self, scale: float) -> Detector:
        scaled_detector = copy.copy(self)
        if self._is_dynamic:
            scaled_detector._input_size = (
                np.ceil(self._input_size * scale / self._stride).astype(int) * self._stride
            )
        return scaled_detector

    def create_window_detector(self) -> Detector | None:
        """Return a detector for half-size windows, or None if that would not be faster."""
        is_faster = self._is_dynamic and self._input_size.max() >= _MIN_WINDOWED_SIZE
        return self.with_scale(0.5) if is_faster else None

    def propose_boxes(self, image: ImageArray) -> tuple[FloatArray, FloatArray]:
        boxes, scores, labels = self._decode_output(
            self.session.run(self.preprocess_image(image)[None])[0][0]
        )
        resized_size, padding = self._compute_letterbox(image)
        top_rows = np.argsort(-scores)[:_MAX_PROPOSALS]
        class_scores = (
            np.eye(self._class_count)[labels[top_rows].astype(int)] * scores[top_rows, None]
        )
        return (boxes[top_rows] - np.tile(padding // 2, 2)) / np.tile(resized_size, 2), class_scores

    def preprocess_image(self, image: ImageArray) -> FloatArray:
        resized_size, padding = self._compute_letterbox(image)
        (left, top), (right, bottom) = (padding // 2).tolist(), (padding - padding // 2).tolist()
        resized = cv2.resize(image, resized_size.tolist(), interpolation=cv2.INTER_LINEAR)
        padded = cv2.copyMakeBorder(
            resized, top, bottom, left, right, cv2.BORDER_CONSTANT, value=_PADDING
        )
        return np.divide(padded.transpose(2, 0, 1), 255, dtype=np.float32, order="C")

    def _decode_boxes(
        self, outputs: list[FloatArray], image: ImageArray, min_score: float
    ) -> list[Detection]:
        resized_size, padding = self._compute_letterbox(image)
        boxes, scores, labels = self._decode_output(outputs[0])
        is_kept = (scores > min_score) & np.isin(labels, self.animal_ids)
        boxes = (boxes[is_kept] - np.tile(padding // 2, 2)) / np.tile(
            resized_size / image.shape[1::-1], 2
        )
        lying = outputs[0][-1, is_kept] if self._has_posture else None
        return apply_nms(boxes, scores[is_kept], image, self.max_iou, lying)

    def _compute_letterbox(self, image: ImageArray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return (width, height) of the resized image, and of its total padding."""
        image_size = np.array(image.shape[1::-1])
        resized_size = np.maximum(
            np.round(image_size * (self._input_size / image_size).min()), 1
        ).astype(int)
        padding = self._input_size - resized_size
        return resized_size, padding % self._stride if self._is_dynamic else padding

    def _decode_output(self, output: FloatArray) -> tuple[FloatArray, FloatArray, NDArray]:
        if self._includes_nms:
            return output[:, :4], output[:, 4], output[:, 5]
        class_scores: FloatArray
        if output.shape[1] == 5 + self._class_count < len(output):  # the first YOLOv5's layout
            class_scores = output[:, 5:] * output[:, 4:5]
        else:
            output = output.T
            class_scores = output[:, 4 : 4 + self._class_count]
        return convert_to_xyxy(output), class_scores.max(axis=1), class_scores.argmax(axis=1)
