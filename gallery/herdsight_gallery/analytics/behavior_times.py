"""Sums the time spent in each behavior by period, for animals and for cameras."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Select, case, literal, select

from herdsight_gallery.activity.intervals import HEAD_ZONE_KINDS
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import (
    PostureBoutRow,
    SightingRow,
    ZoneIntervalRow,
    ZoneRow,
    to_datetime,
)

# In order of precedence: a moment that has several, from any cameras, counts for the first.
# `unclassified` is time in view without a posture.
BEHAVIORS = ("drinking", "feeding", "lying", "standing", "unclassified")
DRINKING, FEEDING, LYING, STANDING, UNCLASSIFIED = range(5)
_CHUNK_SECONDS = 16 * 86400  # loaded at once
_INTERVAL_DTYPE = np.dtype(
    [
        ("sighting", "i8"),
        ("stream", "i8"),
        ("animal", "i8"),
        ("tentative", "i8"),
        ("behavior", "i8"),
        ("start", "f8"),
        ("end", "f8"),
    ]
)


@dataclass(frozen=True)
class BehaviorTimes:
    """Seconds, in arrays of shape (animal or stream, period, behavior)."""

    animals: NDArray  # a moment is counted once, whichever cameras saw her
    streams: NDArray  # summed over all sightings
    unidentified: NDArray  # by stream, the part of `streams` that has no identity


def sum_behavior_times(
    database: Database,
    edges: NDArray,
    animal_ids: Sequence[int],
    stream_ids: Sequence[int],
    include_tentative: bool = False,
) -> BehaviorTimes:
    """`edges` are the periods' boundaries in Unix seconds. Both lists of ids must be sorted."""
    step = max(int(_CHUNK_SECONDS / np.diff(edges).max()), 1)
    chunks = []
    for first in range(0, len(edges) - 1, step):
        chunk_edges = edges[first : first + step + 1]
        intervals = _load_intervals(database, chunk_edges[0], chunk_edges[-1])
        if include_tentative:
            intervals["animal"] = np.where(
                intervals["animal"], intervals["animal"], intervals["tentative"]
            )
        unidentified = intervals[intervals["animal"] == 0]
        chunks.append(
            (
                _sum_by_key(intervals, "animal", animal_ids, "animal", chunk_edges),
                _sum_by_key(intervals, "stream", stream_ids, "sighting", chunk_edges),
                _sum_by_key(unidentified, "stream", stream_ids, "sighting", chunk_edges),
            )
        )
    return BehaviorTimes(*(np.concatenate(parts, axis=1) for parts in zip(*chunks, strict=True)))


def _load_intervals(database: Database, start: float, end: float) -> NDArray[np.void]:
    """Return the intervals that overlap the range, with times in seconds from its `start`."""
    since, until = to_datetime(start), to_datetime(end)
    is_dismissed = SightingRow.animal_id.is_(None) & SightingRow.decision_id.is_not(None)
    sightings = select(
        SightingRow.id,
        SightingRow.stream_id,
        SightingRow.animal_id,
        SightingRow.tentative_animal_id,
    )
    sightings = sightings.where(
        SightingRow.ended_at > since, SightingRow.started_at < until, ~is_dismissed
    )
    in_zones = sightings.join_from(SightingRow, ZoneIntervalRow).join(
        ZoneRow, ZoneRow.id == ZoneIntervalRow.zone_id
    )
    in_zones = in_zones.where(ZoneRow.kind.in_(HEAD_ZONE_KINDS))
    sources: list[tuple[Select, Any, Any]] = [
        (sightings, literal(UNCLASSIFIED), SightingRow),
        (
            sightings.join_from(SightingRow, PostureBoutRow),
            case((PostureBoutRow.lying, LYING), else_=STANDING),
            PostureBoutRow,
        ),
        (in_zones, case((ZoneRow.kind == "feed", FEEDING), else_=DRINKING), ZoneIntervalRow),
    ]
    rows = [
        (
            sighting,
            stream,
            animal or 0,
            tentative or 0,
            behavior,
            first.timestamp(),
            last.timestamp(),
        )
        for query, column, table in sources
        for sighting, stream, animal, tentative, behavior, first, last in database.fetch_rows(
            query.add_columns(column, table.started_at, table.ended_at)
        )
    ]
    intervals = np.array(rows, _INTERVAL_DTYPE)
    for name in ("start", "end"):
        intervals[name] = intervals[name].clip(start, end) - start
    return intervals


def _sum_by_key(
    intervals: NDArray[np.void], key: str, key_values: Sequence[int], subject: str, edges: NDArray
) -> NDArray:
    """Sum by the field `key`, after removing the overlaps within each value of `subject`."""
    intervals, edges = intervals[np.isin(intervals[key], key_values)], edges - edges[0]
    intervals = intervals[np.lexsort((intervals["start"], intervals[subject], intervals[key]))]
    cumulative = np.zeros((len(key_values), len(edges) - 1, len(BEHAVIORS) + 1))
    for behavior in range(len(BEHAVIORS)):
        selected = intervals[intervals["behavior"] <= behavior]
        # An offset for each subject lets one running maximum find all overlaps.
        offsets = np.cumsum(np.diff(selected[subject], prepend=0) != 0) * edges[-1]
        covered_until = np.maximum.accumulate(np.append(0, selected["end"] + offsets))
        starts = np.maximum(selected["start"], covered_until[:-1] - offsets)
        ends = np.maximum(selected["end"], starts)
        first_rows, last_rows = (
            np.searchsorted(selected[key], key_values, side) for side in ("left", "right")
        )
        for index in np.flatnonzero(last_rows > first_rows):
            rows = slice(first_rows[index], last_rows[index])
            elapsed = _sum_elapsed(starts[rows], edges) - _sum_elapsed(ends[rows], edges)
            cumulative[index, :, behavior + 1] = np.diff(elapsed)
    return np.diff(cumulative, axis=2).clip(0)


def _sum_elapsed(times: NDArray, edges: NDArray) -> NDArray:
    """For each edge, sum its distance from all the `times` before it."""
    times = np.sort(times)
    counts = np.searchsorted(times, edges)
    return counts * edges - np.append(0, times.cumsum())[counts]
