"""The detection type, the detector interface, and box arithmetic."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from herdsight_models.arrays import Box, FloatArray, ImageArray
from herdsight_models.errors import ModelError
from herdsight_models.inference_session import InferenceSession

# Seen from above or from behind, a cow often passes for another animal with a COCO detector.
CATTLE_CLASSES = ("cow", "cattle", "calf", "horse", "sheep")
_POSTURE_MARGIN = 0.1  # around a lying probability of 0.5, within which the posture is None

type Posture = Literal["standing", "lying"]


@dataclass(frozen=True)
class Detection:
    box: Box
    score: float
    posture: Posture | None = field(default=None, kw_only=True)

    @property
    def area(self) -> float:
        return (self.box[2] - self.box[0]) * (self.box[3] - self.box[1])

    def round_values(self) -> Detection:
        """Round to the precision that is serialized."""
        x1, y1, x2, y2 = (round(side, 1) for side in self.box)
        return Detection((x1, y1, x2, y2), round(self.score, 4), posture=self.posture)


class Detector(ABC):
    default_min_score: float
    max_iou: float  # NMS threshold
    min_score: float
    session: InferenceSession
    names: Mapping[int, str]  # all classes of the model
    animal_ids: list[int]  # the classes that are reported

    def detect(self, image: ImageArray, min_score: float | None = None) -> list[Detection]:
        """Best score first."""
        return self.detect_batch([image], min_score)[0]

    def detect_batch(
        self, images: Sequence[ImageArray], min_score: float | None = None
    ) -> list[list[Detection]]:
        """Images of one shape go through the model as a batch."""
        rows_by_shape, detections = defaultdict(list), {}
        for row, image in enumerate(images):
            rows_by_shape[image.shape].append(row)
        for rows in rows_by_shape.values():
            outputs = self.session.run(
                np.stack([self.preprocess_image(images[row]) for row in rows])
            )
            for row, *image_outputs in zip(rows, *outputs, strict=True):
                detections[row] = self._decode_boxes(
                    image_outputs, images[row], min_score or self.min_score
                )
        return [detections[row] for row in range(len(images))]

    @abstractmethod
    def with_scale(self, scale: float) -> Detector:
        """Return a copy whose input size is multiplied by `scale`, if the model is dynamic."""

    @abstractmethod
    def propose_boxes(self, image: ImageArray) -> tuple[FloatArray, FloatArray]:
        """Return normalized boxes before NMS, and their scores for every class."""

    @abstractmethod
    def preprocess_image(self, image: ImageArray) -> FloatArray:
        """The model's input."""

    @abstractmethod
    def _decode_boxes(
        self, outputs: list[FloatArray], image: ImageArray, min_score: float
    ) -> list[Detection]:
        """Return the detections above `min_score`, in the pixels of `image`."""


def resolve_class_ids(names: Mapping[int, str], requested: Collection[str] | None) -> list[int]:
    known = {name.casefold() for name in names.values()}
    if requested is None:
        selected = known if len(known) == 1 else known & set(CATTLE_CLASSES)
    else:
        selected = {name.casefold() for name in requested} or known
    if not selected or selected - known:
        missing = ", ".join(sorted(selected - known)) or "for cattle"
        raise ModelError(
            f"the detector has no class {missing}: set animal_classes to some of "
            + ", ".join(sorted(known))
        )
    return [class_id for class_id, name in names.items() if name.casefold() in selected]


def compute_intersections(
    first: FloatArray | Sequence[Box], second: FloatArray | Sequence[Box]
) -> FloatArray:
    """The area that each box of `first` shares with each of `second`."""
    rows, columns = np.reshape(first, (-1, 1, 4)), np.reshape(second, (1, -1, 4))
    sides = np.minimum(rows[..., 2:], columns[..., 2:]) - np.maximum(
        rows[..., :2], columns[..., :2]
    )
    return np.maximum(sides, 0).prod(axis=2)


def compute_areas(boxes: FloatArray | Sequence[Box]) -> FloatArray:
    corners = np.reshape(boxes, (-1, 4))
    return (corners[:, 2:] - corners[:, :2]).prod(axis=1)


def compute_iou(
    first: FloatArray | Sequence[Box], second: FloatArray | Sequence[Box]
) -> FloatArray:
    intersections = compute_intersections(first, second)
    return intersections / np.maximum(
        compute_areas(first)[:, None] + compute_areas(second) - intersections, 1e-9
    )


def apply_nms(
    boxes: FloatArray,
    scores: FloatArray,
    image: ImageArray,
    max_iou: float,
    lying: FloatArray | None = None,
) -> list[Detection]:
    """Non-maximum suppression across classes, so that one animal gives one box.

    `lying` is each box's probability of that posture, if the model has the output.
    """
    order = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(order) and len(kept) < 300:
        kept.append(order[0])
        order = order[1:][compute_iou(boxes[order[:1]], boxes[order[1:]])[0] <= max_iou]
    height, width = image.shape[:2]
    clipped = np.clip(boxes[kept], 0, [width, height, width, height]).tolist()
    detections = (
        Detection(
            (x1, y1, x2, y2),
            float(scores[row]),
            posture=None if lying is None else _to_posture(lying[row]),
        )
        for (x1, y1, x2, y2), row in zip(clipped, kept, strict=True)
    )
    return [detection for detection in detections if detection.area > 0]


def _to_posture(lying_probability: float) -> Posture | None:
    if abs(lying_probability - 0.5) < _POSTURE_MARGIN:
        return None
    return "lying" if lying_probability > 0.5 else "standing"


def normalize_boxes(detections: Sequence[Detection], image: ImageArray) -> tuple[Box, ...]:
    """Return the boxes with coordinates in [0, 1]."""
    normalized = np.reshape([detection.box for detection in detections], (-1, 4)) / np.tile(
        image.shape[1::-1], 2
    )
    return tuple((x1, y1, x2, y2) for x1, y1, x2, y2 in normalized.clip(0, 1).round(4).tolist())


def convert_to_xyxy(centers_and_sizes: FloatArray) -> FloatArray:
    centers, sizes = centers_and_sizes[:, :2], centers_and_sizes[:, 2:4]
    return np.hstack([centers - sizes / 2, centers + sizes / 2])
