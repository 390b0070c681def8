"""The stored sightings: one row for each continuous presence of an animal before a camera."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Select, exists, false, select
from sqlalchemy.orm import Session, aliased

from herdsight_gallery.activity import zones
from herdsight_gallery.db.change_clock import from_microseconds, to_microseconds
from herdsight_gallery.db.database import Database, Page
from herdsight_gallery.db.tables import (
    AnimalRow,
    DeletedSightingRow,
    SightingDuration,
    SightingRow,
    StreamRow,
    ZoneIntervalRow,
)
from herdsight_gallery.errors import NotFoundError
from herdsight_gallery.herd.animals import AnimalLabel, find_latest_by_tag, has_eid

# Interval queries look this far past their end, so that they can use the index on `ended_at`.
MAX_SIGHTING_DURATION = timedelta(days=2)
_DURATION_TOLERANCE = timedelta(seconds=1)  # SQLite compares durations only to the millisecond
_ITERATION_BATCH_SIZE = 2000
_TENTATIVE_ANIMAL = aliased(AnimalRow)
_WITH_LABELS: Select = (
    select(
        SightingRow,
        StreamRow.name,
        AnimalRow.tag,
        AnimalRow.name,
        _TENTATIVE_ANIMAL.tag,
        _TENTATIVE_ANIMAL.name,
    )
    .join(StreamRow, StreamRow.id == SightingRow.stream_id)
    .outerjoin(AnimalRow, AnimalRow.id == SightingRow.animal_id)
    .outerjoin(_TENTATIVE_ANIMAL, _TENTATIVE_ANIMAL.id == SightingRow.tentative_animal_id)
    .execution_options(populate_existing=True)
)


class IdentitySource(StrEnum):
    APPEARANCE = "appearance"
    RFID = "rfid"
    CROSS_CAMERA = "cross_camera"
    MANUAL = "manual"


@dataclass(frozen=True)
class StreamLabel:
    id: int
    name: str


@dataclass(frozen=True)
class TentativeIdentity(AnimalLabel):
    probability: float


@dataclass(frozen=True)
class Sighting:
    """A sighting as the API gives it.

    Attributes:
        reviewed: Whether a person has named or dismissed it.
        likely: The most probable animal while it has no name. No report counts it.
        identity_source: The kind of evidence that `animal` rests on.
        probability: That `animal` is right, where its evidence has recorded one.
        external_id: The id that an external tracker gave it.
        label: What an external tracker saw, such as a behavior.
    """

    id: int
    animal: AnimalLabel | None
    stream: StreamLabel
    start: datetime
    end: datetime
    ongoing: bool
    similarity: float | None
    reviewed: bool
    likely: TentativeIdentity | None = None
    identity_source: IdentitySource | None = None
    probability: float | None = None
    external_id: str | None = None
    label: str | None = None
    updated_at: datetime | None = field(default=None, compare=False)
    deleted: bool = False


@dataclass(frozen=True)
class DeletedSighting:
    id: int
    replaced_by: int | None  # the sighting that it was merged into
    updated_at: datetime
    deleted: bool = True


@dataclass(frozen=True)
class SightingFilter:
    animal: int | None = None
    stream: int | None = None
    since: datetime | None = None
    until: datetime | None = None
    tag: str | None = None
    eid: str | None = None
    zone: str | None = None
    unknown: bool | None = None

    def build_conditions(self, session: Session) -> Iterator[ColumnElement[bool]]:
        if self.tag is not None:
            holder = find_latest_by_tag(session, self.tag)
            yield SightingRow.animal_id == holder.id if holder else false()
        if self.eid is not None:
            holder_id = session.scalar(select(AnimalRow.id).where(has_eid(self.eid)))
            yield SightingRow.animal_id == holder_id if holder_id else false()
        if self.zone is not None:
            in_zone = ZoneIntervalRow.zone_id.in_(zones.resolve_zone_ids(session, self.zone))
            yield exists().where(ZoneIntervalRow.sighting_id == SightingRow.id, in_zone)
        if self.unknown is not None:
            is_unidentified = SightingRow.animal_id.is_(None)
            yield is_unidentified if self.unknown else ~is_unidentified
        if self.animal is not None:
            yield SightingRow.animal_id == self.animal
        if self.stream is not None:
            yield SightingRow.stream_id == self.stream
        if self.since is not None:
            yield SightingRow.ended_at >= self.since
        if self.until is not None:
            yield SightingRow.started_at <= self.until


class SightingRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_sightings(self, sighting_ids: Collection[int]) -> list[Sighting]:
        with self._database.begin_read() as session:
            return require_sightings(session, sighting_ids)

    def get_page(
        self, sighting_filter: SightingFilter, before: int | None = None, limit: int = 100
    ) -> Page[Sighting]:
        """Return sightings, the latest start first. `before` is the previous page's last id."""
        # If that sighting has been deleted since, the next higher id gives the position.
        first_start = select(SightingRow.started_at).order_by(SightingRow.id).limit(1)
        with self._database.begin_read() as session:
            start = session.scalar(first_start.where(SightingRow.id >= before)) if before else None
            cursor = (start, before) if start and before else None
            sightings = _select_latest(session, sighting_filter, cursor, limit + 1)
        return Page.from_items(sightings, limit, lambda sighting: sighting.id)

    def get_changes(
        self,
        sighting_filter: SightingFilter,
        updated_since: datetime,
        after: int = 0,
        limit: int = 100,
    ) -> Page[Sighting | DeletedSighting]:
        """Return the sightings that changed or were deleted since then, the oldest change first.

        `after` is the previous page's cursor. Only `sighting_filter.stream` applies to deletions.
        """
        first = max(to_microseconds(updated_since), after + 1)
        tombstones = select(DeletedSightingRow).where(DeletedSightingRow.updated_micros >= first)
        if sighting_filter.stream is not None:
            tombstones = tombstones.where(DeletedSightingRow.stream_id == sighting_filter.stream)
        with self._database.begin_read() as session:
            conditions = [
                SightingRow.updated_micros >= first,
                *sighting_filter.build_conditions(session),
            ]
            changes: list[Sighting | DeletedSighting] = [
                *_select_sightings(
                    session, conditions, limit + 1, SightingRow.updated_micros.asc()
                ),
                *(
                    DeletedSighting(
                        row.sighting_id, row.replaced_by, from_microseconds(row.updated_micros)
                    )
                    for row in session.scalars(
                        tombstones.order_by(DeletedSightingRow.updated_micros).limit(limit + 1)
                    )
                ),
            ]
        return Page.from_items(sorted(changes, key=_get_change_cursor), limit, _get_change_cursor)

    def iterate_sightings(self, sighting_filter: SightingFilter) -> Iterator[Sighting]:
        """Load the first batch eagerly, so that an invalid filter raises before a download."""

        def load_batch(cursor: tuple[datetime, int] | None) -> list[Sighting]:
            with self._database.begin_read() as session:
                return _select_latest(session, sighting_filter, cursor, _ITERATION_BATCH_SIZE)

        def iterate_batches(batch: list[Sighting]) -> Iterator[Sighting]:
            while batch:
                yield from batch
                batch = load_batch((batch[-1].start, batch[-1].id))

        return iterate_batches(load_batch(None))


def require_sightings(session: Session, sighting_ids: Collection[int]) -> list[Sighting]:
    sightings = _select_sightings(session, [SightingRow.id.in_(sighting_ids)], len(sighting_ids))
    if missing_ids := set(sighting_ids) - {sighting.id for sighting in sightings}:
        query = select(DeletedSightingRow.replaced_by).filter_by(sighting_id=min(missing_ids))
        replaced_by = session.scalar(query)
        detail = f": it is now part of sighting {replaced_by}" if replaced_by else ""
        raise NotFoundError(f"there is no sighting {min(missing_ids)}{detail}")
    return sightings


def _get_change_cursor(change: Sighting | DeletedSighting) -> int:
    return to_microseconds(change.updated_at) if change.updated_at else 0


def _select_latest(
    session: Session,
    sighting_filter: SightingFilter,
    cursor: tuple[datetime, int] | None,
    limit: int,
) -> list[Sighting]:
    """Bound the search by start time at both ends, so that it is one range of an index."""
    conditions: list[ColumnElement[bool]] = []
    if cursor:
        start, sighting_id = cursor
        sighting_filter = replace(sighting_filter, until=min(start, sighting_filter.until or start))
        conditions.append((SightingRow.started_at < start) | (SightingRow.id < sighting_id))
    if since := sighting_filter.since:
        intervals = select(SightingRow.started_at, SightingRow.ended_at)
        longest = session.execute(intervals.order_by(SightingDuration().desc()).limit(1)).first()
        max_duration = longest.ended_at - longest.started_at if longest else timedelta()
        with suppress(OverflowError):  # before the year 1, which is no bound
            conditions.append(SightingRow.started_at >= since - max_duration - _DURATION_TOLERANCE)
    conditions += sighting_filter.build_conditions(session)
    return _select_sightings(session, conditions, limit, SightingRow.started_at.desc())


def _select_sightings(
    session: Session, conditions: list[ColumnElement[bool]], limit: int, *order: ColumnElement[Any]
) -> list[Sighting]:
    query = _WITH_LABELS.where(*conditions).order_by(*order, SightingRow.id.desc()).limit(limit)
    return [
        Sighting(
            id=row.id,
            animal=AnimalLabel(row.animal_id, tag, name) if row.animal_id else None,
            stream=StreamLabel(row.stream_id, stream_name),
            start=row.started_at,
            end=row.ended_at,
            ongoing=row.ongoing,
            similarity=row.similarity if row.animal_id else None,
            reviewed=row.decision_id is not None,
            likely=tentative_tag
            and TentativeIdentity(
                row.tentative_animal_id,
                tentative_tag,
                tentative_name,
                row.tentative_probability or 0,
            ),
            identity_source=row.animal_id
            and row.identity_source
            and IdentitySource(row.identity_source),
            probability=row.probability,
            external_id=row.external_id,
            label=row.label,
            updated_at=from_microseconds(row.updated_micros),
        )
        for row, stream_name, tag, name, tentative_tag, tentative_name in session.execute(query)
    ]
