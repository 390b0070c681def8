"""The attention list: the cows whose behavior has changed, the most urgent first."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from herdsight_gallery.activity.streams import watches_group
from herdsight_gallery.activity.uptime import UptimeRepository
from herdsight_gallery.analytics.baselines import WINDOW_DAYS, Deviation, find_deviations
from herdsight_gallery.analytics.behavior_times import sum_behavior_times
from herdsight_gallery.analytics.time_budgets import group_indices
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import (
    AnimalRow,
    AttentionItemRow,
    StreamRow,
    UptimeRow,
    get_utc_now,
    to_datetime,
)
from herdsight_gallery.errors import NotFoundError
from herdsight_gallery.herd.animals import AnimalLabel, has_left
from herdsight_gallery.system.outbox import Event, enqueue_events

_CLOSE_SCORE = 1.5  # an item stays listed until its score falls below this
_REOPEN_PERIOD = timedelta(days=1)  # within it, a deviation that returns is the same item
_MAX_EVENT_AGE = timedelta(days=1)  # older footage fills the list, but notifies nobody
_REFRESH_COST_RATIO = 20  # requests spend at most a twentieth of the time on refreshing


@dataclass(frozen=True)
class AttentionItem:
    id: int
    animal: AnimalLabel
    behavior: str
    urgency: float  # standard deviations from her baseline
    since: datetime  # when she was first listed
    acknowledged: bool
    reason: str
    value: float  # minutes in the 24 hours up to `until`
    baseline: float
    group_change: float | None
    history: list[float | None]
    until: datetime


class AttentionList:
    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._fresh_until = -math.inf

    def list_items(self, include_acknowledged: bool = False) -> list[AttentionItem]:
        query = select(AttentionItemRow).where(AttentionItemRow.urgency.is_not(None))
        if not include_acknowledged:
            query = query.filter_by(acknowledged_at=None)
        with self._database.begin_read() as session:
            rows = session.scalars(query.order_by(AttentionItemRow.urgency.desc())).all()
            return [_to_item(session, row) for row in rows]

    def acknowledge_item(self, item_id: int) -> AttentionItem:
        """Hide the item for as long as this deviation lasts."""
        with self._database.begin_write() as session:
            if not (row := session.get(AttentionItemRow, item_id)):
                raise NotFoundError(f"there is no attention item {item_id}")
            row.acknowledged_at = row.acknowledged_at or get_utc_now()
            return _to_item(session, row)

    def refresh_if_stale(self) -> None:
        with self._lock:
            if (started := monotonic()) >= self._fresh_until:
                self.refresh_items()
                cost = monotonic() - started
                self._fresh_until = monotonic() + (_REFRESH_COST_RATIO * cost if cost > 0.2 else 0)

    def refresh_items(self, until: datetime | None = None) -> None:
        """Judge the 24 hours up to `until`, by default the end of the analyzed footage."""
        ((last_analyzed,),) = self._database.fetch_rows(select(func.max(UptimeRow.ended_at)))
        until = until or min(last_analyzed or get_utc_now(), get_utc_now())
        self.update_items(_find_deviations(self._database, until), until)

    def update_items(
        self, deviations: Mapping[tuple[int, str], Deviation], until: datetime
    ) -> None:
        """Open, update and close items. `deviations` is keyed by animal id and behavior."""
        with self._database.begin_write() as session:
            rows = {
                (row.animal_id, row.behavior): row
                for row in session.scalars(select(AttentionItemRow))
            }
            for key, row in list(rows.items()):
                deviation = deviations.get(key)
                has_persisted = (
                    deviation and row.urgency is not None and deviation.score >= _CLOSE_SCORE
                )
                if deviation and has_persisted:
                    row.urgency, row.details = (
                        deviation.score,
                        _describe_deviation(deviation, until),
                    )
                elif until - datetime.fromisoformat(row.details["until"]) > _REOPEN_PERIOD:
                    session.delete(rows.pop(key))
                else:
                    row.urgency = None
            animal_ids = set(session.scalars(select(AnimalRow.id)))
            for key, deviation in deviations.items():
                if deviation.is_alarming and key[0] in animal_ids:
                    row = rows.get(key) or AttentionItemRow(
                        animal_id=key[0], behavior=key[1], created_at=until
                    )
                    row.urgency, row.details = (
                        deviation.score,
                        _describe_deviation(deviation, until),
                    )
                    session.add(row)
                    session.flush()
                    if key not in rows and get_utc_now() - until < _MAX_EVENT_AGE:
                        item = _to_item(session, row)
                        fields = ("animal", "behavior", "reason", "value", "baseline")
                        data = {"item": item.id, **{name: getattr(item, name) for name in fields}}
                        enqueue_events(session, [Event("cow_attention", data, until)])


def _find_deviations(database: Database, until: datetime) -> dict[tuple[int, str], Deviation]:
    with database.begin_read() as session:
        animals = session.execute(
            select(AnimalRow.id, AnimalRow.group).where(~has_left(session)).order_by(AnimalRow.id)
        ).all()
        streams = session.execute(
            select(StreamRow.id, StreamRow.groups).where(~StreamRow.removed).order_by(StreamRow.id)
        ).all()
    edges = until.timestamp() + 3600 * np.arange(-24 * WINDOW_DAYS, 1)
    stream_ids = [stream.id for stream in streams]
    # A sighting that is probably hers counts, so that poor identification is not read as absence.
    times = sum_behavior_times(
        database, edges, [animal.id for animal in animals], stream_ids, include_tentative=True
    )
    uptime = sum_hourly_uptime(database, edges, stream_ids)
    deviations = {}
    for indices in group_indices([animal.group for animal in animals]):
        group = animals[indices[0]].group
        watching = [
            index
            for index, stream in enumerate(streams)
            if watches_group(stream.groups, group) and times.streams[index].any()
        ]
        unidentified = times.unidentified[watching].sum(axis=0)
        for deviation in find_deviations(times.animals[indices], unidentified, uptime[watching]):
            deviations[animals[indices[deviation.index]].id, deviation.behavior] = deviation
    return deviations


def sum_hourly_uptime(database: Database, edges: NDArray, stream_ids: Sequence[int]) -> NDArray:
    """Return the analyzed seconds, in an array of shape (stream, period)."""
    boundaries = [to_datetime(edge) for edge in edges]
    uptimes = UptimeRepository(database).get_uptime_by_stream(boundaries[0], boundaries[-1])
    seconds = [
        uptimes[stream_id].count_seconds(*span)
        for stream_id in stream_ids
        for span in pairwise(boundaries)
    ]
    return np.reshape(seconds, (len(stream_ids), len(edges) - 1))


def _describe_deviation(deviation: Deviation, until: datetime) -> dict[str, Any]:
    verb = "was at the feed" if deviation.behavior == "feeding" else "lay"
    actual, usual = map(_format_duration, (deviation.seconds, deviation.baseline_seconds))
    reason = f"She {verb} for {actual} in the last 24 hours, against her usual {usual}."
    if (change := deviation.group_change) is not None:
        trend = (
            f"{abs(change):.0%} {'up' if change > 0 else 'down'}"
            if abs(change) >= 0.1
            else "as usual"
        )
        reason += f" Her group was {trend}."
    return {
        "reason": reason,
        "value": round(deviation.seconds / 60, 1),
        "baseline": round(deviation.baseline_seconds / 60, 1),
        "group_change": change and round(change, 3),
        "history": [seconds and round(seconds / 60, 1) for seconds in deviation.history],
        "until": until.isoformat(),
    }


def _format_duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def _to_item(session: Session, row: AttentionItemRow) -> AttentionItem:
    animal = session.get_one(AnimalRow, row.animal_id)
    details: dict[str, Any] = row.details | {"until": datetime.fromisoformat(row.details["until"])}
    return AttentionItem(
        row.id,
        AnimalLabel(animal.id, animal.tag, animal.name),
        row.behavior,
        round(row.urgency or 0, 1),
        row.created_at,
        row.acknowledged_at is not None,
        **details,
    )
