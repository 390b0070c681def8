"""What goes when it is old or the room is used up: snapshots, and sightings of no known cow."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import IntEnum, auto
from itertools import accumulate
from typing import NamedTuple

from sqlalchemy import delete, func, select, tuple_

from herdsight_gallery.activity.running_time import RunningTimeRepository
from herdsight_gallery.activity.sighting_reports import EvidenceWriter
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import SightingRow, SnapshotRow
from herdsight_gallery.system.preferences import FarmPreferences, PreferenceRepository

_ROW_BYTES = 300  # of a sighting without its snapshots
_IN_REVIEW = 1000  # unknown visits that review asks about
_RECENT = 1000  # visits whose names may yet be corrected, or given by a tag reader
_UNKNOWN = SightingRow.animal_id.is_(None) & SightingRow.decision_id.is_(None)


@dataclass(frozen=True)
class SnapshotUsage:
    """How far back the snapshots go."""

    megabytes: float
    oldest: datetime | None
    oldest_unknown: datetime | None


class _RetentionPriority(IntEnum):
    """The greatest first."""

    IN_REVIEW = auto()
    RECENT = auto()
    DAILY_SAMPLE = auto()  # a cow's longest visit of a day
    UNKNOWN = auto()
    NAMED = auto()
    SPARE = auto()


class _SnapshotRecord(NamedTuple):
    sighting_id: int
    rank: int
    size: int
    animal_id: int | None
    unknown: bool
    start: datetime
    end: datetime


class RetentionPolicy:
    def __init__(self, database: Database, evidence_writer: EvidenceWriter) -> None:
        self._evidence_writer = evidence_writer
        self._database, self.running_time = database, RunningTimeRepository(database)

    def expire_snapshots(self, max_age: timedelta, max_bytes: int) -> tuple[int, int]:
        """Returns how many went for their age, and how many for lack of room."""
        old = SnapshotRow.sighting_id <= self.running_time.get_newest_sighting_id_older_than(
            max_age
        )
        keys = select(SnapshotRow.sighting_id, SnapshotRow.rank).join(SightingRow)
        with self._database.begin_read() as session:
            aged = session.execute(keys.where(old, ~SightingRow.ongoing)).all()
        self._delete_snapshots(aged)
        self._delete_snapshots(surplus := self._find_surplus_snapshots(max_bytes))
        return len(aged), len(surplus)

    def expire_unknowns(self, max_age: timedelta | None, max_bytes: int | None) -> int:
        """Sightings that no one has named or decided on, oldest first. Returns how many."""
        unknown = select(SightingRow.id).where(_UNKNOWN, ~SightingRow.ongoing)
        expired, count = [], 0
        if max_age is not None:
            last = self.running_time.get_newest_sighting_id_older_than(max_age)
            expired.append(unknown.where(SightingRow.id <= last))
        if max_bytes is not None:
            expired.append(unknown.order_by(SightingRow.id.desc()).offset(max_bytes // _ROW_BYTES))
        for query in expired:
            while True:
                with self._database.begin_write() as session:
                    if not (ids := session.scalars(query.limit(1000)).all()):
                        break
                    self._evidence_writer.delete_sightings(session, ids)
                count += len(ids)
        return count

    def get_snapshot_usage(self) -> SnapshotUsage:
        pictured = SightingRow.id.in_(select(SnapshotRow.sighting_id))
        first = select(SightingRow.started_at).where(pictured).order_by(SightingRow.id).limit(1)
        with self._database.begin_read() as session:
            oldest, oldest_unknown = map(session.scalar, (first, first.where(_UNKNOWN)))
        return SnapshotUsage(round(self._sum_snapshot_bytes() / 10**6, 1), oldest, oldest_unknown)

    def _sum_snapshot_bytes(self) -> int:
        with self._database.begin_read() as session:
            return session.scalar(select(func.sum(SnapshotRow.size))) or 0

    def _find_surplus_snapshots(self, max_bytes: int) -> list[tuple[int, int]]:
        if self._sum_snapshot_bytes() <= max_bytes:
            return []
        crop = (SnapshotRow.sighting_id, SnapshotRow.rank, SnapshotRow.size)
        visit = (SightingRow.animal_id, _UNKNOWN, SightingRow.started_at, SightingRow.ended_at)
        query = select(*crop, *visit).join_from(SnapshotRow, SightingRow)
        with self._database.begin_read() as session:
            crops = [_SnapshotRecord._make(row) for row in session.execute(query)]
        crops = _sort_by_priority(crops, PreferenceRepository(self._database).get_preferences())
        totals = accumulate(crop.size for crop in crops)
        return [
            (crop.sighting_id, crop.rank)
            for crop, total in zip(crops, totals, strict=True)
            if total > max_bytes
        ]

    def _delete_snapshots(self, keys: Sequence[tuple[int, int]]) -> None:
        for first in range(0, len(keys), 500):
            part = keys[first : first + 500]
            # SQLite would search the whole table for the pairs alone.
            theirs = SnapshotRow.sighting_id.in_({sighting_id for sighting_id, _ in part})
            exact = tuple_(SnapshotRow.sighting_id, SnapshotRow.rank).in_(part)
            with self._database.begin_write() as session:
                session.execute(delete(SnapshotRow).where(theirs, exact))


def _sort_by_priority(
    crops: Sequence[_SnapshotRecord], farm: FarmPreferences
) -> list[_SnapshotRecord]:
    in_review = set(sorted({crop.sighting_id for crop in crops if crop.unknown})[-_IN_REVIEW:])
    recent = set(sorted({crop.sighting_id for crop in crops})[-_RECENT:])
    longest: dict[tuple[int, date], int] = {}
    for crop in sorted(crops, key=lambda crop: crop.end - crop.start):
        if crop.animal_id:
            longest[crop.animal_id, farm.get_local_date(crop.start)] = crop.sighting_id
    her_days = set(longest.values())

    def need(crop: _SnapshotRecord) -> _RetentionPriority:
        if crop.sighting_id in in_review:
            return _RetentionPriority.IN_REVIEW
        if crop.sighting_id in recent:
            return _RetentionPriority.RECENT
        if crop.rank or not (crop.unknown or crop.animal_id):
            return _RetentionPriority.SPARE
        if crop.sighting_id in her_days:
            return _RetentionPriority.DAILY_SAMPLE
        return _RetentionPriority.UNKNOWN if crop.unknown else _RetentionPriority.NAMED

    return sorted(crops, key=lambda crop: (need(crop), crop.rank, -crop.sighting_id))
