"""Trains a detector and publishes it in the data directory, for the command and for jobs."""

import logging
import math
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from herdsight.app.data_directory import DataDirectory, fsync_paths
from herdsight.app.inference.detectors import NAME_PATTERN, DetectorRegistry
from herdsight.app.settings import Settings, SettingsError
from herdsight.video.decoding import to_photo
from herdsight.video.recordings import video_files
from herdsight.video.recordings.media import find_media, is_photo
from herdsight_models.arrays import Box, ImageArray
from herdsight_models.datasets import DatasetError
from herdsight_models.detection.detector import Detector
from herdsight_models.detection.loading import create_detector
from herdsight_models.detection.metrics import evaluate_ap50
from herdsight_models.errors import ModelError
from herdsight_models.imaging import decoding
from herdsight_models.imaging.motion import MotionDetector, downsample_gray, has_motion
from herdsight_models.runtime.agreement import EXAMPLES_DIRECTORY
from herdsight_models.runtime.model_cache import (
    DETECTOR_FILE,
    PUBLISHED_DETECTORS,
    WEIGHTS_FILE,
    ModelCache,
)
from herdsight_models.training.detector import pseudo_labeling
from herdsight_models.training.detector.fitting import (
    TrainingBudget,
    fit_detector,
    select_input_size,
)
from herdsight_models.training.detector.yolo_export import (
    configure_ultralytics_offline,
    export_yolo,
)
from herdsight_models.training.frames import (
    LabeledFrame,
    get_natural_sort_key,
    load_image_and_boxes,
    sample_evenly,
    split_frames,
)
from herdsight_models.training.labels.reading import read_frames

_MAX_FRAMES_TO_LABEL, _MAX_FPS, _MAX_FRAME_SIDE = 600, 6, 1280
_EXAMPLE_COUNT, _MAX_TEST_FRAMES = 48, 300
_FIRST_ROUND_FRACTION = 0.6  # of the training
_PUBLISHED = "the published YOLOv5s"

log = logging.getLogger(__name__)


class DetectorReport(BaseModel):
    labels: str
    started_from: str
    size: int
    lessons: int  # training frames; the key is part of report.json
    tests: int
    runs_as: str
    ap50: dict[str, float]


@dataclass(frozen=True)
class TrainedDetector:
    weights: Path
    size: int
    training_set: list[LabeledFrame]
    tests: list[LabeledFrame]
    model_labelled: bool


def train_detector(
    settings: Settings,
    source: Path,
    name: str,
    size: int | None,
    start: str | None,
    budget: TrainingBudget,
    classes: Sequence[str] | None,
) -> DetectorReport:
    detectors = _open_registry_for_new(settings, name)
    if start not in (None, "scratch") and not (
        Path(start).is_file() and start.lower().endswith(".pt")
    ):
        raise SettingsError(f"{start} is no .pt file, nor 'scratch'")
    labeled_frames = read_frames(source, classes or settings.animal_classes)
    current = detectors.default  # now, so that a wrong setting costs no training
    detectors.store.local_directory.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix=".training-", dir=detectors.store.local_directory) as temporary:
        trainer = DetectorTrainer(
            settings, detectors, work_directory := Path(temporary), _ProgressLog()
        )
        if labeled_frames:
            is_model_labeled = (source / pseudo_labeling.NOTE_FILE).exists()
            trained = trainer.train_supervised(
                *split_frames(labeled_frames),
                trainer.get_initial_weights(start),
                size,
                budget,
                is_model_labeled,
            )
        else:
            frames = _extract_frames(source, work_directory / "frames")
            weights = trainer.get_initial_weights(start)
            trained = trainer.self_train(frames, {}, weights, size, budget, work_directory / "seen")
            pseudo_labeling.save_labels(
                [*trained.training_set, *trained.tests], trainer.result_directory / "frames"
            )
        return trainer.publish_detector(trained, name, detectors.default_name, current)


def train_general_detector(
    settings: Settings,
    name: str,
    photo_sets: Mapping[Path, float],
    size: int | None,
    steps: int | None,
    batch: int | None,
) -> Path:
    """Run the barn scene recipe, and return the ONNX file. An interrupted run resumes."""
    from herdsight_models.training.detector import scene_recipe

    store, recipe = _open_registry_for_new(settings, name).store, scene_recipe.RECIPE
    work_directory = store.local_directory / f".generated-{name}"
    work_directory.mkdir(parents=True, exist_ok=True)
    configure_ultralytics_offline(work_directory)
    changes = {"steps": steps or recipe.steps, "batch": batch or recipe.batch}
    network = scene_recipe.train_on_scenes(
        photo_sets,
        recipe.model_copy(update=changes),
        math.ceil((size or scene_recipe.TRAINING_SIZE) / 32) * 32,
        work_directory / "checkpoint.pt",
    )
    (result := work_directory / "result").mkdir(exist_ok=True)
    scene_recipe.export_with_posture(network, result / DETECTOR_FILE)
    fsync_paths(result / DETECTOR_FILE)
    result.rename(store.local_directory / name)
    store.publish_model(name)
    shutil.rmtree(work_directory)
    return store.local_directory / name / DETECTOR_FILE


def _open_registry_for_new(settings: Settings, name: str) -> DetectorRegistry:
    """Raise SettingsError unless `name` is valid and unused."""
    DataDirectory(settings.data)
    detectors = DetectorRegistry(settings)
    if (
        not NAME_PATTERN.fullmatch(name)
        or name in (*PUBLISHED_DETECTORS, *detectors.list_trained_names())
        or (detectors.store.local_directory / name).exists()
    ):
        raise SettingsError(f"the name '{name}' is taken, or is not up to 40 of a-z, 0-9, - and _")
    return detectors


class DetectorTrainer:
    """Stores its progress in `work_directory`, and resumes from it."""

    def __init__(
        self,
        settings: Settings,
        detectors: DetectorRegistry,
        work_directory: Path,
        progress: Callable[[str, float], object],
    ) -> None:
        self._settings, self._detectors, self._progress = settings, detectors, progress
        self._cache, self._work_directory = ModelCache(settings.cache), work_directory.resolve()
        self.result_directory = self._work_directory / "result"
        self._started_from = "scratch"

    def get_initial_weights(self, start: str | None) -> Path | None:
        if start == "scratch":
            return None
        try:
            weights = Path(start).resolve() if start else self._cache.get_published_weights()
        except ModelError as error:
            log.warning("Starting from scratch, as the published weights cannot be had: %s", error)
            return None
        self._started_from = weights.name if start else _PUBLISHED
        return weights

    def train_supervised(
        self,
        training_set: list[LabeledFrame],
        tests: list[LabeledFrame],
        start: Path | None,
        size: int | None,
        budget: TrainingBudget,
        model_labelled: bool,
    ) -> TrainedDetector:
        size = size or select_input_size(training_set)
        weights = self._fit("learning", training_set, start, size, budget, (0, 0.95))
        return TrainedDetector(weights, size, training_set, tests, model_labelled)

    def self_train(
        self,
        paths: Sequence[Path],
        manual_boxes: Mapping[Path, tuple[Box, ...]],
        start: Path | None,
        size: int | None,
        budget: TrainingBudget,
        cache_directory: Path,
    ) -> TrainedDetector:
        """Two rounds. After the first, the student has a say in the labels that it learns from.

        `paths` are in the order of time, and `seen` keeps what the teacher saw in each.
        """
        labeler = pseudo_labeling.PseudoLabeler(
            self._detectors.create_teacher(), paths, manual_boxes, cache_directory
        )
        labeler.run_teacher(lambda fraction: self._progress("boxing the cows", 0.3 * fraction))
        training_set, tests = split_frames(frames := labeler.label_frames())
        # Whoever corrects a frame wants it learned, unless that would leave nothing to test on.
        if any(frame.boxes and frame.path not in manual_boxes for frame in tests):
            tests = [frame for frame in tests if frame.path not in manual_boxes]
        used = {*training_set, *tests}
        training_set += [
            frame for frame in frames if frame.path in manual_boxes and frame not in used
        ]
        size = size or select_input_size(training_set)
        mosaic = start is not None  # from scratch, it is the number of steps that counts
        first, second = (
            budget.scale_budget(_FIRST_ROUND_FRACTION),
            budget.scale_budget(1 - _FIRST_ROUND_FRACTION),
        )
        fit = partial(self._fit, mosaic=mosaic, pasting=self._settings.animal_classes is None)
        weights = fit("learning", training_set, start, size, first, (0.3, 0.67))
        self._progress("going over the boxes", 0.67)
        export_yolo(weights, file := weights.with_suffix(".onnx"))
        trained = create_detector(self._settings.runtime.open_session(file))
        training_set = labeler.label_frames(trained, {frame.path for frame in training_set})
        weights = fit("learning again", training_set, weights, size, second, (0.7, 0.95))
        return TrainedDetector(weights, size, training_set, tests, model_labelled=True)

    def publish_detector(
        self, trained: TrainedDetector, name: str, current_name: str, current: Detector
    ) -> DetectorReport:
        """Exports it, selects its engine, and scores it beside the current detector."""
        self._progress("comparing it with the current detector", 0.95)
        result_directory, runtime = self.result_directory, self._settings.runtime
        (result_directory / EXAMPLES_DIRECTORY).mkdir(parents=True, exist_ok=True)
        shutil.copy(trained.weights, result_directory / WEIGHTS_FILE)
        export_yolo(trained.weights, file := result_directory / DETECTOR_FILE)
        for index, frame in enumerate(sample_evenly(trained.training_set, _EXAMPLE_COUNT)):
            jpeg = decoding.encode_jpeg(frame.load_photo().image, 2 * trained.size)
            (result_directory / EXAMPLES_DIRECTORY / f"{index:02}.jpg").write_bytes(jpeg)
        engine = (
            self._cache.get_selected_engine(file, "detector", runtime)
            if self._settings.tune
            else None
        )
        detectors = {
            f"current ({Path(current_name).name})": current,
            f"{name} in float32": create_detector(runtime.open_session(file)),
            f"{name} as served": create_detector(runtime.open_session(engine or file)),
        }
        tests = sample_evenly(trained.tests, _MAX_TEST_FRAMES)
        report = DetectorReport(
            labels="model-labelled" if trained.model_labelled else "as given",
            started_from=self._started_from,
            size=trained.size,
            lessons=len(trained.training_set),
            tests=len(tests),
            runs_as=str(engine.plan.chosen) if engine else "float32, untuned",
            ap50={
                label: round(evaluate_ap50(item, map(load_image_and_boxes, tests)), 3)
                for label, item in detectors.items()
            },
        )
        (result_directory / "report.json").write_text(
            report.model_dump_json(indent=2), encoding="utf-8"
        )
        fsync_paths(*result_directory.rglob("*"))
        self._detectors.store.local_directory.mkdir(exist_ok=True)
        result_directory.rename(self._detectors.store.local_directory / name)
        self._detectors.store.publish_model(name)
        return report

    def _fit(
        self,
        stage: str,
        frames: list[LabeledFrame],
        start: Path | None,
        size: int,
        budget: TrainingBudget,
        span: tuple[float, float],
        mosaic: bool = True,
        pasting: bool = False,
    ) -> Path:
        def progress(fraction: float) -> None:
            self._progress(stage, span[0] + fraction * (span[1] - span[0]))

        progress(0)
        log.info("Learning from %d frames at %d pixels, for %s", len(frames), size, budget)
        work_directory = self._work_directory / stage.replace(" ", "-")
        return fit_detector(frames, start, size, work_directory, budget, progress, mosaic, pasting)


class _ProgressLog:
    def __init__(self) -> None:
        self._told: tuple[str, int] | None = None

    def __call__(self, stage: str, fraction: float) -> None:
        if self._told != (now := (stage, int(20 * fraction))):
            self._told = now
            log.info("%d%%: %s", 100 * fraction, stage)


def _extract_frames(source: Path, work_directory: Path) -> list[Path]:
    """Frames of the source's photos and videos, without repeats, copied into `directory`."""
    if not (files := sorted(find_media([source])[0], key=get_natural_sort_key)):
        raise DatasetError(f"{source} holds no photo or video")
    log.info("%s has no labels, so the teacher will draw the boxes", source)
    files, scene, paths = sample_evenly(files, _MAX_FRAMES_TO_LABEL), MotionDetector(), list[Path]()
    work_directory.mkdir(parents=True)
    for image in (
        item for file in files for item in _iterate_images(file, _MAX_FRAMES_TO_LABEL // len(files))
    ):
        if has_motion(scene.find_changes(downsample_gray(image))):
            scene.update_reference()
            paths.append(work_directory / f"{len(paths):06}.jpg")
            paths[-1].write_bytes(decoding.encode_jpeg(image, _MAX_FRAME_SIDE))
    return paths


def _iterate_images(file: Path, max_count: int) -> Iterator[ImageArray]:
    try:
        if is_photo(file):
            yield decoding.decode_photo(decoding.read_photo_bytes(file)).image
            return
        interval = max(video_files.read_duration(file) / max_count, 1 / _MAX_FPS)
        due = (
            frame
            for _, frame, wanted in video_files.decode_all_frames(file, 1 / interval)
            if wanted
        )
        yield from (to_photo(frame).image for frame in islice(due, max_count))
    except decoding.PhotoError as error:
        log.warning("Skipped %s: %s", file, error)
