"""The `detector` job: self-trains a detector on one camera's kept frames."""

import json
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from herdsight.app.inference.detectors import DetectorRegistry
from herdsight.app.settings import Settings
from herdsight.jobs.detector_training import DetectorReport, DetectorTrainer
from herdsight.jobs.training_jobs import get_self_training_directory
from herdsight_gallery.errors import NotFoundError
from herdsight_gallery.registry import Registry
from herdsight_gallery.system.jobs import Job
from herdsight_models.arrays import Box
from herdsight_models.detection.detector import Detector, normalize_boxes
from herdsight_models.detection.metrics import match_detections
from herdsight_models.training.detector.fitting import TrainingBudget
from herdsight_models.training.frames import (
    LabeledFrame,
    load_image_and_boxes,
    sample_evenly,
)

_EPOCHS_FROM_PUBLISHED, _EPOCHS_FROM_SCRATCH = 40, 120
_RESUME_SECONDS = 7 * 86400  # after that, the camera's newer frames are worth more
_MOST_COMPARED = 48
_DETECTORS_KEPT = 3  # of one camera, apart from any in use


class DetectorResults(BaseModel):
    """What one detector finds in the held-out frames, at the score from which it serves."""

    found: int = 0
    wrong: int = 0
    boxes: dict[int, list[Box]] = {}  # by the kept frame's id, normalized to [0, 1]


class DetectorJobResult(BaseModel):
    detector: str
    previous: dict[str, str | int | None]  # the camera's fields, for going back
    report: DetectorReport
    night_frames: int
    cows: int  # labeled in the compared frames
    old: DetectorResults
    new: DetectorResults


def train_camera_detector(settings: Settings, registry: Registry, job: Job) -> None:
    """The camera keeps its detector: a person switches, after seeing both at work."""
    if job.stream is None or not (camera := registry.streams.list_cameras().get(job.stream)):
        raise NotFoundError("the camera has been removed")
    directory, name = (
        get_self_training_directory(settings, job.stream),
        f"camera-{job.stream}-{job.id}",
    )
    detectors, last = DetectorRegistry(settings), 0.0

    def progress(stage: str, fraction: float) -> None:
        nonlocal last
        registry.jobs.report_progress(job.id, stage, last := max(fraction, last))

    frame_paths, manual_boxes = _copy_frames(registry, job.stream, directory)
    trainer = DetectorTrainer(settings, detectors, directory / "work", progress)
    start = trainer.get_initial_weights(None)
    epochs = settings.detector_epochs or (_EPOCHS_FROM_PUBLISHED if start else _EPOCHS_FROM_SCRATCH)
    trained = trainer.self_train(
        frame_paths, manual_boxes, start, None, TrainingBudget(epochs), directory / "seen"
    )
    old = detectors.get_camera_detector(camera)
    report = trainer.publish_detector(trained, name, camera.detector or detectors.default_name, old)
    compared = sample_evenly(trained.tests, _MOST_COMPARED)
    outcome = DetectorJobResult(
        detector=name,
        previous={"detector": camera.detector, "detector_size": camera.detector_size},
        report=report,
        night_frames=len(list(directory.glob("frames/night/*.jpg"))),
        cows=sum(len(frame.boxes) for frame in compared),
        old=_evaluate_detector(old, compared),
        new=_evaluate_detector(detectors.get_detector(name), compared),
    )
    _remove_old_detectors(settings, registry, detectors, job.stream)
    registry.jobs.complete_job(job.id, outcome.model_dump(mode="json"))
    for part in ("frames", "work"):  # what the teacher has seen will save the next job its time
        shutil.rmtree(directory / part, ignore_errors=True)


def _copy_frames(
    registry: Registry, stream_id: int, directory: Path
) -> tuple[list[Path], dict[Path, tuple[Box, ...]]]:
    """Copies of the kept frames in their order, and the boxes that people drew.

    An interrupted job's copies stand, and its work with them, unless boxes were drawn since.
    """
    kept, boxes_file = (
        registry.camera_frames.list_frames(stream_id),
        directory / "frames" / "boxes.json",
    )
    manual_boxes_by_id = {frame.id: frame.boxes for frame in kept if frame.boxes is not None}
    recent = boxes_file.exists() and time.time() - boxes_file.stat().st_mtime < _RESUME_SECONDS
    has_checkpoint = any(directory.glob("work/*/*.pt"))
    if not (recent and has_checkpoint and boxes_file.read_text() == json.dumps(manual_boxes_by_id)):
        for part in ("frames", "work"):
            shutil.rmtree(directory / part, ignore_errors=True)
        for frame in kept:
            copy = directory / "frames" / ("night" if frame.infrared else "day") / f"{frame.id}.jpg"
            copy.parent.mkdir(parents=True, exist_ok=True)
            with suppress(NotFoundError):  # a newer frame has just taken its place
                copy.write_bytes(registry.camera_frames.get_jpeg(stream_id, frame.id))
        boxes_file.write_text(json.dumps(manual_boxes_by_id))
    paths = sorted(directory.glob("frames/*/*.jpg"), key=lambda p: (p.parent.name, int(p.stem)))
    boxed = (
        (path, manual_boxes_by_id[int(path.stem)])
        for path in paths
        if int(path.stem) in manual_boxes_by_id
    )
    return paths, {path: tuple((a, b, c, d) for a, b, c, d in boxes) for path, boxes in boxed}


def _evaluate_detector(detector: Detector, frames: list[LabeledFrame]) -> DetectorResults:
    summary = DetectorResults()
    for frame in frames:
        image, cows = load_image_and_boxes(frame)
        detections = detector.detect(image)
        wrong = match_detections(detections, cows).count(None)
        summary.found += len(detections) - wrong
        summary.wrong += wrong
        summary.boxes[int(frame.path.stem)] = list(normalize_boxes(detections, image))
    return summary


def _remove_old_detectors(
    settings: Settings, registry: Registry, detectors: DetectorRegistry, stream_id: int
) -> None:
    in_use = {
        settings.detector,
        *(camera.detector for camera in registry.streams.list_cameras().values()),
    }
    camera_detectors = [
        name
        for name in detectors.list_trained_names()
        if re.fullmatch(rf"camera-{stream_id}-\d+", name)
    ]
    for name in sorted(camera_detectors, key=lambda name: int(name.rpartition("-")[2]))[
        :-_DETECTORS_KEPT
    ]:
        if name not in in_use:
            detectors.store.remove_model(name)
