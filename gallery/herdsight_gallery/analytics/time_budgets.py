"""Time budgets by hour or day: for each cow, for each group, and for each camera's view."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from herdsight_gallery.activity.sightings import StreamLabel
from herdsight_gallery.activity.streams import watches_group
from herdsight_gallery.analytics.behavior_times import (
    DRINKING,
    FEEDING,
    LYING,
    STANDING,
    UNCLASSIFIED,
    sum_behavior_times,
)
from herdsight_gallery.analytics.daily_reports import get_day_bounds
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import AnimalRow, StreamRow, get_utc_now
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.herd.animals import AnimalLabel
from herdsight_gallery.herd.identifiers import get_group_key
from herdsight_gallery.system.preferences import FarmPreferences, PreferenceRepository

Interval = Literal["day", "hour"]
_MAX_ROWS = 500_000
_DEFAULT_DAYS = 7


@dataclass(frozen=True, slots=True)
class Budget:
    """Minutes that exclude each other. A feeding or drinking cow does not count as standing."""

    start: datetime
    lying: float
    standing: float
    feeding: float
    drinking: float
    unobserved: float  # not in view, not identified, or without a posture
    named_share: float | None  # of the cow-time at the cameras concerned


@dataclass(frozen=True, slots=True)
class AnimalBudget(Budget):
    animal: AnimalLabel
    group: str | None


@dataclass(frozen=True, slots=True)
class GroupBudget(Budget):
    """The mean over its cows."""

    group: str | None
    cows: int


@dataclass(frozen=True, slots=True)
class CameraBudget(Budget):
    """The sum over all cows in view, identified or not. `unobserved` is time without a posture."""

    stream: StreamLabel
    lying_share: float | None  # of the cow-time that has a posture


@dataclass(frozen=True)
class TimeBudgets:
    items: list[AnimalBudget]
    groups: list[GroupBudget]
    cameras: list[CameraBudget]


def build_time_budgets(
    database: Database,
    since: datetime | None = None,
    until: datetime | None = None,
    group: str | None = None,
    interval: Interval = "day",
    animal_id: int | None = None,
) -> TimeBudgets:
    """Naive times are in the farm's zone. The default range is the last seven calendar days."""
    preferences = PreferenceRepository(database).get_preferences()
    until = preferences.to_utc(until) if until else get_utc_now()
    first_day = preferences.get_local_date(until) - timedelta(_DEFAULT_DAYS - 1)
    since = preferences.to_utc(since) if since else get_day_bounds(first_day, preferences.zone)[0]
    if since >= until:
        raise InvalidValueError("since must be before until")
    with database.begin_read() as session:
        is_present = AnimalRow.left_on.is_(None) | (
            AnimalRow.left_on >= preferences.get_local_date(since)
        )
        animals = session.scalars(select(AnimalRow).where(is_present).order_by(AnimalRow.id)).all()
        streams = session.scalars(select(StreamRow).order_by(StreamRow.id)).all()
    if animal_id is not None:
        animals = [row for row in animals if row.id == animal_id]
    if group is not None:
        animals = [row for row in animals if get_group_key(row.group) == get_group_key(group)]
        streams = [row for row in streams if watches_group(row.groups, group)]
    period_count = (until - since) / timedelta(**{f"{interval}s": 1})
    if period_count * max(len(animals) + len(streams), 25) > _MAX_ROWS:
        raise InvalidValueError(
            f"that is over {_MAX_ROWS} rows: ask for a shorter range or one group"
        )

    boundaries = _split_range(since, until, interval, preferences)
    edges = np.array([boundary.timestamp() for boundary in boundaries])
    times = sum_behavior_times(
        database, edges, [row.id for row in animals], [row.id for row in streams]
    )
    starts = [boundary.astimezone(preferences.zone) for boundary in boundaries[:-1]]
    budgets = TimeBudgets([], [], [])

    def list_fields(seconds: NDArray, totals: NDArray, stream_indices: list[int]) -> list[tuple]:
        """Return the fields of `Budget` for each period. The minutes add up to `totals`."""
        classified = seconds[:, [LYING, STANDING, FEEDING, DRINKING]]
        minutes = np.column_stack([classified, (totals - classified.sum(axis=1)).clip(0)]) / 60
        seen, unidentified = (
            part[stream_indices].sum(axis=(0, 2)) for part in (times.streams, times.unidentified)
        )
        shares = map(_divide, seen - unidentified, seen, strict=True)
        return [
            (start, *row, share)
            for start, row, share in zip(starts, minutes.round(2).tolist(), shares, strict=True)
        ]

    for indices in group_indices([row.group for row in animals]):
        name = animals[indices[0]].group
        watching = [index for index, row in enumerate(streams) if watches_group(row.groups, name)]
        mean_fields = list_fields(times.animals[indices].mean(axis=0), np.diff(edges), watching)
        budgets.groups.extend(GroupBudget(*fields, name, len(indices)) for fields in mean_fields)  # type: ignore[call-arg]
        for index in indices:
            row = animals[index]
            label, rows = (
                AnimalLabel(row.id, row.tag, row.name),
                list_fields(times.animals[index], np.diff(edges), watching),
            )
            budgets.items.extend(AnimalBudget(*fields, label, row.group) for fields in rows)  # type: ignore[call-arg]
    for index, stream in enumerate(streams):
        if (seconds := times.streams[index]).any() or not stream.removed:
            lying_shares = map(
                _divide, seconds[:, LYING], seconds[:, :UNCLASSIFIED].sum(axis=1), strict=True
            )
            rows = list_fields(seconds, seconds.sum(axis=1), [index])
            budgets.cameras.extend(
                CameraBudget(*fields, StreamLabel(stream.id, stream.name), share)  # type: ignore[call-arg]
                for fields, share in zip(rows, lying_shares, strict=True)
            )
    return budgets


def group_indices(groups: Sequence[str | None]) -> list[list[int]]:
    """Return the indices of each distinct group in `groups`."""
    indices = defaultdict(list)
    for index, group in enumerate(groups):
        indices[get_group_key(group)].append(index)
    return list(indices.values())


def _split_range(
    since: datetime, until: datetime, interval: Interval, preferences: FarmPreferences
) -> list[datetime]:
    """Split at the farm's midnights or full hours. The first and last period may be partial."""
    boundaries = [since]
    while boundaries[-1] < until:
        local = boundaries[-1].astimezone(preferences.zone)
        next_hour = local.replace(minute=0, second=0, microsecond=0).astimezone(UTC) + timedelta(
            hours=1
        )
        next_day = get_day_bounds(local.date(), preferences.zone)[1]
        boundaries.append(min(next_day if interval == "day" else next_hour, until))
    return boundaries


def _divide(part: float, total: float) -> float | None:
    return round(float(part / total), 3) if total > 1e-3 else None
