"""Lists what has been imported, and deletes reads, recordings or a herd list's changes again."""

from bisect import bisect_right
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date, datetime
from itertools import batched
from typing import Any, Literal

from pydantic_core import to_jsonable_python
from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from herdsight_gallery.activity.sightings import IdentitySource
from herdsight_gallery.activity.trimming import remove_uptime, split_sighting
from herdsight_gallery.activity.uptime import Span
from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.database import Database, Page
from herdsight_gallery.db.tables import (
    AnimalRow,
    EvidenceRow,
    ImportRow,
    PhotoRow,
    ReadState,
    RfidReadRow,
    SightingRow,
    StreamRow,
)
from herdsight_gallery.errors import ConflictError, InvalidValueError, NotFoundError
from herdsight_gallery.herd import animals
from herdsight_gallery.identity.evidence import BATCH_SIZE, NOT_REVOKED, revoke_evidence
from herdsight_gallery.identity.sources.rfid import reopen_reads
from herdsight_gallery.identity.undo import is_in_use
from herdsight_gallery.identity.writer import IdentityWriter

ImportKind = Literal["reads", "recording", "herd_list"]


@dataclass(frozen=True)
class Import:
    """One upload of reads, one recorded file, or one applied herd list.

    Attributes:
        start: The time of its first read, or the start of its footage.
        count: The reads or the files that it held, or the animals that it changed.
        time_source: Where a recording's `start` came from.
    """

    id: int
    kind: str
    name: str | None
    stream: int | None
    start: datetime | None
    end: datetime | None
    count: int
    time_source: str | None
    created_at: datetime


@dataclass
class Removal:
    """What a deletion removes or, without `applied`, would remove.

    Attributes:
        names: Sightings that lose the name that a read gave them.
        shortened: Sightings that continue outside the deleted footage, and keep that part.
        restored_animals: Animals whose fields return to their previous values.
        kept_animals: Added animals that stay, because they have photos, decisions or edits since.
    """

    applied: bool
    reads: int = 0
    photos: int = 0
    names: int = 0
    sightings: int = 0
    shortened: int = 0
    animals: int = 0
    restored_animals: int = 0
    kept_animals: int = 0


class ImportRepository:
    def __init__(self, database: Database, writer: IdentityWriter) -> None:
        self._database, self._writer = database, writer

    def get_page(
        self,
        kind: ImportKind | None = None,
        stream_id: int | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> Page[Import]:
        """Return the imports with an id below `before`, newest first."""
        filters = {"kind": kind, "stream_id": stream_id}
        query = select(ImportRow).filter_by(
            **{key: value for key, value in filters.items() if value is not None}
        )
        query = query.where(ImportRow.id < before) if before else query
        with self._database.begin_read() as session:
            imports = [
                Import(
                    row.id,
                    row.kind,
                    row.name,
                    row.stream_id,
                    row.started_at,
                    row.ended_at,
                    row.row_count,
                    row.time_source,
                    row.created_at,
                )
                for row in session.scalars(query.order_by(ImportRow.id.desc()).limit(limit + 1))
            ]
        return Page.from_items(imports, limit, lambda item: item.id)

    def delete_import(self, import_id: int, apply: bool = True) -> Removal:
        with self._begin(apply) as session:
            row, removal = session.get(ImportRow, import_id), Removal(apply)
            if row is None:
                raise NotFoundError(f"there is no import {import_id}")
            if row.kind == "reads":
                _delete_reads(session, _find_exclusive_reads(session, row, apply), removal)
            elif row.kind == "herd_list":
                self._revert_herd_list(session, row.details["changes"], removal)
            else:
                for start, end in row.details.get("spans", []):
                    assert row.stream_id
                    span = datetime.fromisoformat(start), datetime.fromisoformat(end)
                    self._delete_footage(session, row.stream_id, span, removal)
            if apply:
                session.execute(delete(ImportRow).filter_by(id=import_id))
            return removal

    def delete_reads(self, stream_id: int, apply: bool = True) -> Removal:
        """Delete all of a stream's reads, with the photos and the names that rest on them."""
        with self._begin(apply) as session:
            _require_stream(session, stream_id)
            removal = Removal(apply)
            read_ids = session.scalars(select(RfidReadRow.id).filter_by(stream_id=stream_id)).all()
            _delete_reads(session, read_ids, removal)
            if apply:
                session.execute(delete(ImportRow).filter_by(kind="reads", stream_id=stream_id))
            return removal

    def delete_footage(self, stream_id: int, span: Span, apply: bool = True) -> Removal:
        """Delete what a stream showed during `span`, so that the time counts as not analyzed."""
        if span[0] > span[1]:
            raise InvalidValueError("since must not be later than until")
        with self._begin(apply) as session:
            _require_stream(session, stream_id)
            self._delete_footage(session, stream_id, span, removal := Removal(apply))
            return removal

    def _begin(self, apply: bool) -> AbstractContextManager[Session]:
        return self._database.begin_write() if apply else self._database.begin_read()

    def _delete_footage(
        self, session: Session, stream_id: int, span: Span, removal: Removal
    ) -> None:
        since, until = span
        on_stream = (
            SightingRow.stream_id == stream_id,
            SightingRow.started_at <= until,
            SightingRow.ended_at >= since,
        )
        if ongoing_id := session.scalar(
            select(SightingRow.id).where(*on_stream, SightingRow.ongoing)
        ):
            raise ConflictError(
                f"sighting {ongoing_id} is still in view: "
                "give an earlier until, or switch the camera off"
            )
        is_inside = (SightingRow.started_at >= since) & (SightingRow.ended_at <= until)
        inside_ids = list(session.scalars(select(SightingRow.id).where(*on_stream, is_inside)))
        is_cut = ~is_inside & (SightingRow.started_at < until) & (SightingRow.ended_at > since)
        crossing = session.scalars(select(SightingRow).where(*on_stream, is_cut)).all()
        removal.sightings += len(inside_ids)
        removal.shortened += len(crossing)
        for batch in batched(inside_ids, BATCH_SIZE, strict=False):
            removal.photos += _count_photos(session, EvidenceRow.sighting_id.in_(batch))
        for row in crossing:
            removal.photos += _count_photos(session, _build_read_condition(row.id, span))
        if not removal.applied:
            return
        for row in crossing:
            self._shorten_sighting(session, row, span)
        self._writer.delete_sightings(session, inside_ids)
        remove_uptime(session, stream_id, span)
        recordings = select(ImportRow).filter_by(kind="recording", stream_id=stream_id)
        contained = recordings.where(ImportRow.started_at >= since, ImportRow.ended_at <= until)
        for recording in session.scalars(contained).all():
            session.delete(recording)

    def _shorten_sighting(self, session: Session, row: SightingRow, span: Span) -> None:
        """Remove `span` from `row`, with the evidence of the reads that were made during it."""
        self._writer.mark_conflicting_sightings(session, [row.id])
        read_ids = session.scalars(
            select(EvidenceRow.read_id).where(_build_read_condition(row.id, span))
        ).all()
        revoke_evidence(session, EvidenceRow.read_id.in_(read_ids))
        reopened = update(RfidReadRow).where(RfidReadRow.id.in_(read_ids))
        session.execute(
            reopened.values(state=ReadState.OPEN, sighting_id=None, offset=None, outcome=None)
        )
        if tail := split_sighting(session, row, span):
            self._writer.copy_evidence(session, row.id, tail.id)
        get_pending_changes(session).sighting_ids.add(row.id)

    def _revert_herd_list(
        self, session: Session, changes: list[dict[str, Any]], removal: Removal
    ) -> None:
        """Delete the unused animals that the list added, and restore the fields that it changed."""
        animal_rows = {row.id: row for row in session.scalars(select(AnimalRow))}
        added, restorations = [], []
        for change in changes:
            if (animal := animal_rows.get(change["id"])) is None:
                continue
            record, before, after = (
                to_jsonable_python(animals.serialize_animal(animal)),
                change["before"],
                change["after"],
            )
            if before is not None:
                fields = {
                    name: before[name]
                    for name in after
                    if before[name] != after[name] == record[name]
                }
                restorations += [(animal, fields)] if fields else []
            elif all(record[name] == after[name] for name in after) and not is_in_use(
                session, animal.id
            ):
                added.append(animal)
            else:
                removal.kept_animals += 1
        removal.animals, removal.restored_animals = len(added), len(restorations)
        lost_eids = [animal.eid for animal in added] + [
            animal.eid for animal, fields in restorations if "eid" in fields
        ]
        for batch in batched(filter(None, lost_eids), BATCH_SIZE, strict=False):
            _count_read_effects(session, EvidenceRow.eid.in_(batch), removal)
        if not removal.applied:
            return
        animals.delete_animal_rows(self._database, session, added)
        for animal, fields in reversed(restorations):
            dates = {
                name: date.fromisoformat(fields[name])
                for name in animals.DATE_FIELDS
                if fields.get(name)
            }
            animals.apply_changes(session, animal, fields | dates)


def _require_stream(session: Session, stream_id: int) -> None:
    if session.get(StreamRow, stream_id) is None:
        raise NotFoundError(f"there is no stream {stream_id}")


def _find_exclusive_reads(session: Session, row: ImportRow, apply: bool) -> list[int]:
    """Return the reads that only `row` holds. With `apply`, pass the others to a later import."""
    read_ids = sorted(session.scalars(select(RfidReadRow.id).filter_by(import_id=row.id)))
    later = select(ImportRow.id, ImportRow.details).filter_by(kind="reads", stream_id=row.stream_id)
    later = later.where(
        ImportRow.id > row.id,
        ImportRow.started_at <= row.ended_at,
        ImportRow.ended_at >= row.started_at,
    )
    for later_id, details in session.execute(later.order_by(ImportRow.id)).all():
        ranges = details["duplicate_ranges"]
        shared_ids = {
            read_id
            for first, last in ranges
            for read_id in read_ids[
                bisect_right(read_ids, first - 1) : bisect_right(read_ids, last)
            ]
        }
        for batch in batched(shared_ids if apply else (), BATCH_SIZE, strict=False):
            session.execute(
                update(RfidReadRow).where(RfidReadRow.id.in_(batch)).values(import_id=later_id)
            )
        read_ids = [read_id for read_id in read_ids if read_id not in shared_ids]
    return read_ids


def _delete_reads(session: Session, read_ids: Collection[int], removal: Removal) -> None:
    removal.reads = len(read_ids)
    for batch in batched(read_ids, BATCH_SIZE, strict=False):
        _count_read_effects(session, EvidenceRow.read_id.in_(batch), removal)
        if not removal.applied:
            continue
        revoke_evidence(session, EvidenceRow.read_id.in_(batch))
        deleted = delete(RfidReadRow).where(RfidReadRow.id.in_(batch))
        rows = (
            session.connection()
            .execute(deleted.returning(RfidReadRow.stream_id, RfidReadRow.read_at))
            .all()
        )
        times = [row.read_at for row in rows]
        # A read that repeated a deleted one, or lost its sighting to one, can now be paired.
        reopen_reads(session, rows[0].stream_id, min(times), max(times), include_repeats=True)


def _build_read_condition(sighting_id: int, span: Span) -> ColumnElement[bool]:
    reads = select(RfidReadRow.id).where(
        RfidReadRow.sighting_id == sighting_id, RfidReadRow.read_at.between(*span)
    )
    return EvidenceRow.read_id.in_(reads)


def _count_read_effects(session: Session, condition: ColumnElement[bool], removal: Removal) -> None:
    removal.photos += _count_photos(session, condition)
    named = (
        select(func.count(EvidenceRow.sighting_id.distinct()))
        .join_from(EvidenceRow, SightingRow)
        .where(
            condition,
            NOT_REVOKED,
            SightingRow.animal_id.is_not(None),
            SightingRow.identity_source == IdentitySource.RFID,
        )
    )
    removal.names += session.scalars(named).one()


def _count_photos(session: Session, condition: ColumnElement[bool]) -> int:
    query = select(func.count()).join_from(
        EvidenceRow, PhotoRow, PhotoRow.evidence_id == EvidenceRow.id
    )
    return session.scalars(query.where(condition)).one()
