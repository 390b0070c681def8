"""Pseudo-labels for a camera's frames from the teacher. The boxes are model-labelled."""

import json
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from herdsight_models.arrays import Box
from herdsight_models.detection.box_fusion import suppress_duplicates
from herdsight_models.detection.detector import Detection, Detector, compute_iou, normalize_boxes
from herdsight_models.detection.teacher import CONFIDENT_SCORE, UNCERTAIN_SCORE, TeacherDetector
from herdsight_models.imaging import decoding
from herdsight_models.imaging.preprocessing import is_infrared
from herdsight_models.training.detector.background import (
    BackgroundModel,
    compute_correlation,
    create_thumbnail,
)
from herdsight_models.training.frames import LabeledFrame
from herdsight_models.training.labels.yolo import write_boxes

NOTE_FILE = "MODEL-LABELLED.md"
_NOTE = (
    "These boxes are model-labelled: a detector drew them, and no person has checked them.\n"
    "Correct them in any YOLO tool, and train on this folder again.\n"
)
_SAME_IOU = 0.5
_NEIGHBOR_COUNT = 2  # frames on either side
_CHANGE, _CHANGE_WEIGHT = (0.05, 0.35), (0.4, 1.3)
_STUDENT_MIN_SCORE = 0.5
_EDGE, _FRAGMENT_FRACTION = 0.01, 0.25  # of a side, and of the area of the camera's usual box
_STATIONARY_CORRELATION = 0.9  # the likeness of a box in two frames


class PseudoLabeler:
    """`paths` are chronological. `cache_directory` stores the teacher's detections."""

    def __init__(
        self,
        teacher: TeacherDetector,
        paths: Sequence[Path],
        manual_boxes: Mapping[Path, tuple[Box, ...]],
        cache_directory: Path,
    ) -> None:
        self._teacher, self._paths, self._by_people, self._seen = (
            teacher,
            paths,
            manual_boxes,
            cache_directory,
        )
        self._found: dict[Path, list[Detection]] = {}  # boxes normalized to [0, 1]
        self._outlines: dict[Path, np.ndarray] = {}
        self._backgrounds: dict[Path, BackgroundModel] = {}
        self._usual_area = 0.0

    def run_teacher(self, progress: Callable[[float], object]) -> None:
        self._seen.mkdir(parents=True, exist_ok=True)
        for stale in set(self._seen.iterdir()) - set(map(self._get_cache_path, self._paths)):
            stale.unlink()
        paths_by_mode = defaultdict(list)
        for index, path in enumerate(self._paths):
            progress(index / len(self._paths))
            image = decoding.load_photo(path).image
            self._found[path], self._outlines[path] = (
                self._detect_frame(path, image),
                create_thumbnail(image),
            )
            paths_by_mode[image.shape, is_infrared(image)].append(path)
        for paths in paths_by_mode.values():
            thumbnails, detections = (
                [self._outlines[p] for p in paths],
                [self._found[p] for p in paths],
            )
            detections = propagate_stationary_boxes(
                detections, thumbnails, _fit_background(thumbnails, detections)
            )
            self._found |= zip(paths, detections, strict=True)
            self._backgrounds |= dict.fromkeys(paths, _fit_background(thumbnails, detections))
            rescored = [self._rescore_by_background(path, self._found[path]) for path in paths]
            self._found |= zip(paths, rescore_along_tracks(rescored), strict=True)
        confident = [
            detection.area
            for detections in self._found.values()
            for detection in detections
            if detection.score >= CONFIDENT_SCORE
        ]
        self._usual_area = float(np.median(confident)) if confident else 0

    def label_frames(
        self, student: Detector | None = None, only: Collection[Path] | None = None
    ) -> list[LabeledFrame]:
        frames = []
        for path in (path for path in self._paths if only is None or path in only):
            if path in self._by_people:
                frames.append(LabeledFrame(path, self._by_people[path], ""))
                continue
            detections = self._found[path]
            if student:
                image = decoding.load_photo(path).image
                other = _scale_detections(student.detect(image, _STUDENT_MIN_SCORE), image)
                detections = merge_student_detections(
                    detections, self._rescore_by_background(path, other)
                )
            confident = tuple(
                detection.box
                for detection in detections
                if detection.score >= CONFIDENT_SCORE and not self._is_fragment(detection)
            )
            uncertain = [
                detection.box
                for detection in detections
                if detection.score >= UNCERTAIN_SCORE and detection.box not in confident
            ]
            # One that overlaps a sure box is that cow again, and what it adds is floor.
            is_separate = compute_iou(uncertain, confident).max(axis=1, initial=0) < 0.2
            ignore_regions = tuple(
                box for box, is_kept in zip(uncertain, is_separate, strict=True) if is_kept
            )
            frames.append(LabeledFrame(path, confident, "", ignore_regions))
        return frames

    def _is_fragment(self, detections: Detection) -> bool:
        """Return whether a box at the border is too small to tell from a person's legs."""
        is_truncated = min(detections.box[:2]) < _EDGE or max(detections.box[2:]) > 1 - _EDGE
        return is_truncated and detections.area < _FRAGMENT_FRACTION * self._usual_area

    def _detect_frame(self, path: Path, image: np.ndarray) -> list[Detection]:
        if path in self._by_people:
            return [Detection(box, 1) for box in self._by_people[path]]
        try:
            rows = json.loads(self._get_cache_path(path).read_text())
        except FileNotFoundError, ValueError:  # a power cut may have left half of it
            detections = _scale_detections(self._teacher.detect_all_views(image), image)
            self._get_cache_path(path).write_text(
                json.dumps([[*detection.box, detection.score] for detection in detections])
            )
            return detections
        return [Detection((x1, y1, x2, y2), score) for x1, y1, x2, y2, score in rows]

    def _get_cache_path(self, path: Path) -> Path:
        return self._seen / f"{path.stem}.json"

    def _rescore_by_background(
        self, path: Path, detections: Sequence[Detection]
    ) -> list[Detection]:
        """Raise the scores of foreground boxes, and lower those of background boxes."""
        background, frame, rescored = self._backgrounds[path], self._outlines[path], []
        for detection in detections:
            change = background.compute_foreground_fraction(
                frame, box := background.trim_box(frame, detection.box)
            )
            weight = 1 if change is None else float(np.interp(change, _CHANGE, _CHANGE_WEIGHT))
            min_score = UNCERTAIN_SCORE if change and change > _CHANGE[1] else 0
            rescored.append(Detection(box, min(max(detection.score * weight, min_score), 1)))
        return suppress_duplicates(rescored)


def _fit_background(
    thumbnails: Sequence[NDArray], frames: Sequence[list[Detection]]
) -> BackgroundModel:
    return BackgroundModel(
        thumbnails,
        [
            [detection.box for detection in other if detection.score >= CONFIDENT_SCORE]
            for other in frames
        ],
    )


def propagate_stationary_boxes(
    frames: Sequence[list[Detection]], thumbnails: Sequence[NDArray], background: BackgroundModel
) -> list[list[Detection]]:
    """Copy a confident box to adjacent frames for as long as its content stays correlated.

    Otherwise a cow that the teacher mostly misses would be labeled as background.
    """
    propagated = [list(detections) for detections in frames]
    for index, (detections, thumbnail) in enumerate(zip(frames, thumbnails, strict=True)):
        for detection in detections:
            if (
                detection.score < CONFIDENT_SCORE
                or (background.compute_foreground_fraction(thumbnail, detection.box) or 0)
                < _CHANGE[1]
            ):
                continue
            for others in (range(index + 1, len(frames)), range(index - 1, -1, -1)):
                for other in others:
                    boxed = _get_best_score(detection.box, [propagated[other]]) >= CONFIDENT_SCORE
                    if (
                        boxed
                        or compute_correlation(thumbnail, thumbnails[other], detection.box)
                        < _STATIONARY_CORRELATION
                    ):
                        break
                    propagated[other] = suppress_duplicates([detection, *propagated[other]])
    return propagated


def rescore_along_tracks(frames: Sequence[list[Detection]]) -> list[list[Detection]]:
    """Raise a box's score where both temporal neighbors have a higher one at its position.

    A gap between two confident boxes is filled with an uncertain one.
    """
    rescored_frames = []
    for index, detections in enumerate(frames):
        before = frames[max(index - _NEIGHBOR_COUNT, 0) : index]
        after = frames[index + 1 : index + 1 + _NEIGHBOR_COUNT]
        neighbor_scores = [
            min(_get_best_score(detection.box, before), _get_best_score(detection.box, after))
            for detection in detections
        ]
        scores = (
            max(detection.score, (detection.score + s) / 2)
            for detection, s in zip(detections, neighbor_scores, strict=True)
        )
        detections = [
            replace(detection, score=s) for detection, s in zip(detections, scores, strict=True)
        ]
        for detection in (
            detection
            for frame in reversed(before)
            for detection in frame
            if detection.score >= CONFIDENT_SCORE
        ):
            if (
                _get_best_score(detection.box, after) >= CONFIDENT_SCORE
                and _get_best_score(detection.box, [detections]) < UNCERTAIN_SCORE
            ):
                detections.append(replace(detection, score=UNCERTAIN_SCORE))
        rescored_frames.append(suppress_duplicates(detections))
    return rescored_frames


def _get_best_score(box: Box, frames: Sequence[list[Detection]]) -> float:
    """The highest score that any of these frames has in that place."""
    others = [detection for frame in frames for detection in frame]
    same = compute_iou([box], [detection.box for detection in others])[0] > _SAME_IOU
    return float((same * [detection.score for detection in others]).max(initial=0))


def merge_student_detections(
    teacher_detections: Sequence[Detection], student_detections: Sequence[Detection]
) -> list[Detection]:
    """Add the student's score to matching teacher boxes. Unmatched ones become uncertain."""
    overlaps = compute_iou(
        [detection.box for detection in teacher_detections],
        [detection.box for detection in student_detections],
    )
    detections = list(teacher_detections)
    for column, other in enumerate(student_detections):
        if overlaps[:, column].max(initial=0) > _SAME_IOU:
            row = int(overlaps[:, column].argmax())
            detections[row] = replace(
                detections[row], score=min(detections[row].score + other.score / 2, 1)
            )
        else:
            detections.append(replace(other, score=UNCERTAIN_SCORE))
    return suppress_duplicates(detections)


def save_labels(frames: Sequence[LabeledFrame], output_directory: Path) -> None:
    """Write the frames with YOLO label files, for manual correction."""
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / NOTE_FILE).write_text(_NOTE, encoding="utf-8")
    for frame in frames:
        copy = Path(shutil.copy(frame.path, output_directory))
        write_boxes(copy.with_suffix(".txt"), frame.boxes)


def _scale_detections(detections: Sequence[Detection], image: np.ndarray) -> list[Detection]:
    boxes = normalize_boxes(detections, image)
    return [
        Detection(box, detection.score) for box, detection in zip(boxes, detections, strict=True)
    ]
