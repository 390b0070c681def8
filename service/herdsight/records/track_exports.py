"""Tracks and time budgets as JSON records, flat rows and MOT lines."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched
from operator import attrgetter

import numpy as np

from herdsight.records.exports import Export
from herdsight_gallery.activity.sightings import StreamLabel
from herdsight_gallery.activity.track_points import POSTURES, Posture, resample_points
from herdsight_gallery.activity.tracks import StoredTrack
from herdsight_gallery.analytics.time_budgets import AnimalBudget
from herdsight_gallery.db.tables import to_datetime
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.herd.animals import AnimalLabel
from herdsight_models.arrays import Box

UNIDENTIFIED_ID_OFFSET = 1_000_000  # a MOT id is the animal's id, or this plus the sighting's
_MAX_MOT_LINES = 20_000_000
_MOT_BATCH_FRAMES = 2000
TRACK_COLUMNS = (
    "sighting_id", "stream_id", "stream", "animal_id", "tag", "name",
    "time", "x1", "y1", "x2", "y2", "posture",
)  # fmt: skip
BUDGET_COLUMNS = (
    "animal_id", "tag", "name", "group", "start", "lying", "standing", "feeding", "drinking",
    "unobserved", "named_share",
)  # fmt: skip


@dataclass(frozen=True)
class TrackSample:
    time: datetime
    box: Box  # in pixels
    posture: Posture | None


@dataclass(frozen=True)
class TrackRecord:
    """Boxes between two points are interpolated linearly, and a posture holds until the next."""

    sighting: int
    animal: AnimalLabel | None
    stream: StreamLabel
    width: int
    height: int
    recording: str | None
    recording_offset: float | None
    points: list[TrackSample]


def to_track_record(
    track: StoredTrack, since: datetime | None = None, until: datetime | None = None
) -> TrackRecord:
    """Cut the track to the range, with interpolated points at the cuts."""
    times = track.points["time"].clip(
        since.timestamp() if since else 0, until.timestamp() if until else math.inf
    )
    points = resample_points(track.points, np.unique(times))
    boxes = (points["box"].astype(float) * (track.frame_size * 2)).round(1).tolist()
    samples = [
        TrackSample(to_datetime(round(time, 3)), tuple(box), POSTURES[posture])
        for time, box, posture in zip(
            points["time"].tolist(), boxes, points["posture"], strict=True
        )
    ]
    sighting = track.sighting
    return TrackRecord(
        sighting.id,
        sighting.animal,
        sighting.stream,
        *track.frame_size,
        track.recording,
        track.recording_offset,
        samples,
    )


def iterate_track_rows(records: Iterable[TrackRecord]) -> Iterator[tuple]:
    """Yield rows with the `TRACK_COLUMNS`."""
    for record in records:
        subject = (
            record.sighting,
            record.stream.id,
            record.stream.name,
            *_get_animal_cells(record.animal),
        )
        yield from ((*subject, point.time, *point.box, point.posture) for point in record.points)


def iterate_budget_rows(budgets: Iterable[AnimalBudget]) -> Iterator[tuple]:
    """Yield rows with the `BUDGET_COLUMNS`."""
    get_values = attrgetter(*BUDGET_COLUMNS[3:])
    return ((*_get_animal_cells(budget.animal), *get_values(budget)) for budget in budgets)


def export_tracks(records: Iterable[TrackRecord]) -> Export:
    return Export(
        "tracks",
        TRACK_COLUMNS,
        _format_times(iterate_track_rows(records), TRACK_COLUMNS.index("time")),
    )


def export_time_budgets(budgets: Iterable[AnimalBudget]) -> Export:
    return Export(
        "time-budget",
        BUDGET_COLUMNS,
        _format_times(iterate_budget_rows(budgets), BUDGET_COLUMNS.index("start")),
    )


def generate_mot(
    tracks: Sequence[StoredTrack], since: datetime | None, until: datetime | None, fps: float
) -> Iterator[str]:
    """Return MOTChallenge lines in order of frame. Frame 1 is at `since`, or the first point."""
    origin = (
        since.timestamp()
        if since
        else min((track.points["time"][0] for track in tracks), default=0)
    )
    limit = until.timestamp() if until else math.inf
    frame_ranges = [
        range(
            max(math.ceil((track.points["time"][0] - origin) * fps - 1e-3), 0),
            math.floor((min(track.points["time"][-1], limit) - origin) * fps + 1e-3) + 1,
        )
        for track in tracks
    ]
    if sum(map(len, frame_ranges)) > _MAX_MOT_LINES:
        raise InvalidValueError(
            f"that is over {_MAX_MOT_LINES} lines: ask for a shorter range or a lower fps"
        )

    def generate_lines(track: StoredTrack, frames: range) -> Iterator[tuple[int, str]]:
        sighting = track.sighting
        mot_id = sighting.animal.id if sighting.animal else UNIDENTIFIED_ID_OFFSET + sighting.id
        for batch in batched(frames, _MOT_BATCH_FRAMES, strict=False):
            boxes = resample_points(track.points, origin + np.array(batch) / fps)["box"] * (
                track.frame_size * 2
            )
            for frame, (x1, y1, x2, y2) in zip(batch, boxes.tolist(), strict=True):
                box = f"{x1:.1f},{y1:.1f},{x2 - x1:.1f},{y2 - y1:.1f}"
                yield frame, f"{frame + 1},{mot_id},{box},1,-1,-1,-1\n"

    lines = (
        line for _, line in heapq.merge(*map(generate_lines, tracks, frame_ranges, strict=True))
    )
    return map("".join, batched(lines, 1000, strict=False))


def _get_animal_cells(animal: AnimalLabel | None) -> tuple:
    return (animal.id, animal.tag, animal.name) if animal else (None, None, None)


def _format_times(rows: Iterable[tuple], column: int) -> Iterator[tuple]:
    for row in rows:
        yield (*row[:column], row[column].isoformat(timespec="milliseconds"), *row[column + 1 :])
