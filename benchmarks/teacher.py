"""Finding cows with none of a set's own boxes: in still photos, and by self-taught detectors.

Arguments choose the parts: `stills`, `barn`, and a set with its epochs, such as `pen=120`.
`stills=30` takes a seeded sample of 30 photos from each set.
"""

import random
import sys
from pathlib import Path

from benchmarks.evaluating import RUNS_DIRECTORY
from herdsight.app.inference.detectors import DetectorRegistry
from herdsight.app.settings import load_settings
from herdsight.jobs.detector_training import DetectorTrainer
from herdsight_models.detection.loading import create_detector
from herdsight_models.detection.metrics import (
    MIN_SCORE,
    compute_ap50,
    evaluate_ap50,
    match_detections,
)
from herdsight_models.detection.teacher import CONFIDENT_SCORE, TeacherDetector
from herdsight_models.imaging import decoding
from herdsight_models.training.detector.fitting import TrainingBudget
from herdsight_models.training.detector.yolo_export import export_yolo
from herdsight_models.training.frames import LabeledFrame, load_image_and_boxes
from herdsight_models.training.labels.reading import read_frames
from tests.support.data import DATA

SETTINGS = load_settings(data=RUNS_DIRECTORY / "teacher", detector="detr")
DETECTORS = DetectorRegistry(SETTINGS)
WIDE_ANGLE = ("1604701859p3", "16149290231470773", "video_20200922135005p2")


def read_split(name: str, split: str) -> list[LabeledFrame]:
    return [frame for frame in read_frames(DATA / name) if frame.sequence == f"images/{split}"]


def measure_stills(name: str, max_count: int) -> None:
    """`Teacher.find` is what `/identify` runs."""
    random.Random(0).shuffle(frames := read_split(name, "val"))
    cases = list(map(load_image_and_boxes, frames[:max_count]))
    for min_score in (None, MIN_SCORE):
        detector = create_detector(DETECTORS.default.session, min_score=min_score)
        for method, detect in (
            ("one look", detector.detect),
            ("/identify", TeacherDetector(detector).detect_with_fallback),
        ):
            results = [(detect(image), cows) for image, cows in cases]
            hits = [match is not None for case in results for match in match_detections(*case)]
            print(
                f"{name}, {method}, from {detector.min_score}: AP50 {compute_ap50(results):.3f},",
                f"{sum(hits)} of {sum(len(cows) for _, cows in cases)} cows in {len(hits)} boxes",
                flush=True,
            )


def count_barn_boxes() -> None:
    teacher = DETECTORS.create_teacher()
    for name in WIDE_ANGLE:
        image = decoding.load_photo(DATA / "barn-frames" / f"{name}.jpg").image
        thorough = sum(
            detection.score >= CONFIDENT_SCORE for detection in teacher.detect_all_views(image)
        )
        counts = (
            len(DETECTORS.default.detect(image)),
            len(teacher.detect_with_fallback(image)),
            thorough,
        )
        print(name, "boxes by one look, /identify and the teacher:", *counts, flush=True)


def measure_self_training(name: str, epochs: int) -> None:
    """From the pictures of the `train` frames. The set's boxes only score the result."""
    frames_by_path = {frame.path: frame for frame in read_split(name, "train")}
    directory = RUNS_DIRECTORY / "teacher" / name
    trainer = DetectorTrainer(SETTINGS, DETECTORS, directory / str(epochs), lambda *_: None)
    student = trainer.self_train(
        list(frames_by_path), {}, None, None, TrainingBudget(epochs), directory / "seen"
    )
    print(f"{name}: {len(student.training_set)} frames at {student.size} pixels")
    export_yolo(student.weights, student.weights.with_suffix(".onnx"))
    tests = list(map(load_image_and_boxes, read_split(name, "val")))
    for file in sorted(Path(directory, str(epochs)).glob("*/fitted.onnx")):
        score = evaluate_ap50(create_detector(SETTINGS.runtime.open_session(file)), tests)
        print(f"{name}, after {file.parent.name}: AP50 {score:.3f}", flush=True)


if __name__ == "__main__":
    for argument in sys.argv[1:] or ["stills", "barn", "passage=120", "pen=120"]:
        name, _, count = argument.partition("=")
        if name == "stills":
            measure_stills("passage", int(count or 100))
            measure_stills("coco-cows", int(count or 100))
        elif name == "barn":
            count_barn_boxes()
        else:
            measure_self_training(name, int(count or 120))
