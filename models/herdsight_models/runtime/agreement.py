"""Calibration inputs for quantization, and the agreement of an engine with float32."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.detection.detector import Detector
from herdsight_models.detection.loading import create_detector
from herdsight_models.detection.metrics import evaluate_ap50
from herdsight_models.imaging import decoding
from herdsight_models.imaging.preprocessing import preprocess_crop
from herdsight_models.inference_session import InferenceSession
from herdsight_models.model_directory import ModelDirectory
from herdsight_models.runtime.calibration_images import list_calibration_images
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.lane import Lane
from herdsight_models.synthetic.pairs import generate_pairs

EXAMPLES_DIRECTORY = "examples"  # beside a detector: frames from its training set
_MIN_BOXES = 5


class AgreementCheck(Protocol):
    inputs: Sequence[FloatArray]  # calibration batches of one, disjoint from the test inputs
    min_agreement: float

    def measure_agreement(self, session: InferenceSession) -> float: ...


class EmbedderCheck:
    min_agreement = 0.985  # the mean cosine

    def __init__(self, model: Path, reference: InferenceSession) -> None:
        preprocessing = ModelDirectory(model.parent).read_spec().preprocessing
        crops = np.stack(
            [preprocess_crop(crop, preprocessing) for crop in generate_pairs(0, 24, 112)]
        )
        self.inputs: Sequence[FloatArray] = list(crops[:32, None])
        self._test_crops = crops[32:]
        self._vectors = reference.run(self._test_crops)[0]

    def measure_agreement(self, session: InferenceSession) -> float:
        return float((session.run(self._test_crops)[0] * self._vectors).sum(axis=1).mean())


class DetectorCheck:
    min_agreement = 0.98  # AP50 against the confident boxes of float32

    def __init__(self, model: Path, reference: InferenceSession) -> None:
        example_paths = (
            sorted((model.parent / EXAMPLES_DIRECTORY).glob("*.jpg"))
            if model.stem == "detector"
            else []
        )
        images = [_read_image(file) for file in example_paths] or _generate_frames()
        detector = _create_class_agnostic_detector(reference)
        sample_photos = (
            []
            if example_paths
            else [_read_image(file) for file in list_calibration_images(model.parent)]
        )
        self.inputs: Sequence[FloatArray] = [
            detector.preprocess_image(image)[None] for image in images[::2] + sample_photos
        ]
        self._cases = [
            (image, [detection.box for detection in detector.detect(image, 0.5)])
            for image in images[1::2] + sample_photos
        ]

    def measure_agreement(self, session: InferenceSession) -> float:
        if sum(len(boxes) for _, boxes in self._cases) < _MIN_BOXES:
            raise ValueError(f"fewer than {_MIN_BOXES} detections in the example images")
        return evaluate_ap50(_create_class_agnostic_detector(session), self._cases)


def _create_class_agnostic_detector(session: InferenceSession) -> Detector:
    return create_detector(session, classes=())


def _generate_frames() -> list[ImageArray]:
    rng, lane = np.random.default_rng(0), Lane()
    return [lane.render_frame(Coat.sample(rng), walk, rng.random()) for walk in range(12)]


def _read_image(file: Path) -> ImageArray:
    return decoding.decode_photo(decoding.read_photo_bytes(file)).image
