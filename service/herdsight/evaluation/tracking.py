"""`herdsight evaluate tracking`: scores the tracker on a video with MOTChallenge labels."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import motrics
import numpy as np
from scipy.optimize import linear_sum_assignment

from herdsight.app.container import AppContext
from herdsight.video.recordings.video_files import read_duration, read_frame_rate, track_video
from herdsight_gallery.activity.sighting_reports import SightingReport
from herdsight_gallery.activity.track_points import resample_points, to_array
from herdsight_models.arrays import Box
from herdsight_models.datasets import DatasetError
from herdsight_models.detection.detector import compute_iou

_MIN_IOU = 0.5
_MAX_LABEL_MEGABYTES = 500

type MotLabels = dict[int, dict[int, Box]]  # boxes by frame number, from 1, and then by id


@dataclass(frozen=True)
class CowTimeError:
    label: int
    track: int | None  # the index of the track that covers most of her frames
    labelled_minutes: float
    tracked_minutes: float  # of that track
    error_minutes: float


@dataclass(frozen=True)
class TrackingScores:
    idf1: float
    hota: float
    identity_switches: int
    cows: list[CowTimeError]


def evaluate_tracking(
    context: AppContext, video: Path, labels_file: Path, fps: float
) -> TrackingScores:
    """Tracks with one identity from the gallery count as one."""
    labels, frame_rate = read_mot_labels(labels_file), read_frame_rate(video)
    if max(labels) > read_duration(video) * frame_rate * 1.02 + 2:
        raise DatasetError(
            f"{labels_file} has frame {max(labels)}, which is past the end of {video}"
        )
    context.wait_until_indexed()
    return score_tracks(track_video(context, video, fps), labels, frame_rate)


def read_mot_labels(file: Path) -> MotLabels:
    """Read rows of frame, id, left, top, width and height. A seventh value of 0 skips the row."""
    if file.stat().st_size > _MAX_LABEL_MEGABYTES * 10**6:
        raise DatasetError(f"{file} is over {_MAX_LABEL_MEGABYTES} MB")
    labels: MotLabels = defaultdict(dict)
    for number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
        line = line.replace(",", ".") if ";" in line or "\t" in line else line
        cells = re.findall(r"[^\s,;\"]+", line)
        if not cells or not (labels or cells[0][0].isdigit()):  # empty, or a title or header
            continue
        try:
            frame, label, left, top, width, height, *rest = map(float, cells[:7])
            if not (
                frame >= 1
                and width > 0
                and height > 0
                and math.isfinite(frame + label + left + top + width + height)
            ):
                raise ValueError
        except ValueError:
            raise DatasetError(
                f"{file} line {number} must be frame (from 1), id, left, top, width, height"
            ) from None
        if int(label) in labels.get(int(frame), ()):
            raise DatasetError(
                f"{file} line {number} repeats id {int(label)} in frame {int(frame)}"
            )
        if rest != [0]:
            labels[int(frame)][int(label)] = left, top, left + width, top + height
    if not labels:
        raise DatasetError(f"{file} has no MOT rows: frame, id, left, top, width, height")
    return dict(labels)


def score_tracks(
    reports: Sequence[SightingReport], labels: MotLabels, frame_rate: float
) -> TrackingScores:
    """Score the span of the labels, at their own step: every frame, or every nth."""
    step = int(np.gcd.reduce(np.diff(sorted(labels)))) or 1
    frames = np.arange(min(labels), max(labels) + 1, step)
    times = (frames - 1) / frame_rate
    predictions: list[dict[int, Box]] = [{} for _ in frames]
    first_indices: dict[int, int] = {}
    for index, report in enumerate(reports):
        track = first_indices.setdefault(report.animal_id, index) if report.animal_id else index
        rows = np.flatnonzero((report.start <= times) & (times <= report.end))
        boxes = resample_points(to_array(report.points), times[rows])["box"] * (
            report.frame_size * 2
        )
        for row, box in zip(rows, boxes.tolist(), strict=True):
            predictions[row][index if track in predictions[row] else track] = tuple(box)
    truths = [labels.get(frame, {}) for frame in frames.tolist()]
    result = motrics.evaluate(_to_frames(truths), _to_frames(predictions), iou_threshold=_MIN_IOU)
    cows = _compare_times(truths, predictions, len(reports), step / frame_rate / 60)
    return TrackingScores(result.identity.idf1, result.hota.hota, result.clear.num_switches, cows)


def _to_frames(frames: Sequence[Mapping[int, Box]]) -> motrics.Frames:
    return motrics.Frames(
        ids=[list(frame) for frame in frames], boxes=[list(frame.values()) for frame in frames]
    )


def _compare_times(
    truths: Sequence[Mapping[int, Box]],
    predictions: Sequence[Mapping[int, Box]],
    track_count: int,
    minutes_per_frame: float,
) -> list[CowTimeError]:
    label_counts, track_counts = Counter(chain(*truths)), Counter(chain(*predictions))
    rows = {label: row for row, label in enumerate(sorted(label_counts))}
    overlaps = np.zeros((len(rows), track_count), int)
    for truth, prediction in zip(truths, predictions, strict=True):
        is_match = compute_iou(list(truth.values()), list(prediction.values())) >= _MIN_IOU
        overlaps[np.ix_([rows[label] for label in truth], list(prediction))] += is_match
    pairs = zip(*linear_sum_assignment(overlaps, maximize=True), strict=True)
    tracks = {int(row): int(column) for row, column in pairs if overlaps[row, column]}
    cows = []
    for label, row in rows.items():
        labelled, tracked = label_counts[label], track_counts[tracks[row]] if row in tracks else 0
        minutes = (
            round(count * minutes_per_frame, 3) for count in (labelled, tracked, tracked - labelled)
        )
        cows.append(CowTimeError(label, tracks.get(row), *minutes))
    return cows
