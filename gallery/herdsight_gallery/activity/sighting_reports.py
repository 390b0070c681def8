"""Stores what a camera or a recording reports about each sighting, and enqueues its events."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import astuple, dataclass
from datetime import datetime, timedelta
from itertools import product
from typing import Protocol

from sqlalchemy import select
from sqlalchemy.orm import Session

from herdsight_gallery.activity.intervals import Announced, has_left_zone
from herdsight_gallery.activity.sightings import IdentitySource, Sighting, require_sightings
from herdsight_gallery.activity.snapshots import Snapshot, load_snapshots, replace_snapshots
from herdsight_gallery.activity.track_points import TrackPoint, to_array
from herdsight_gallery.activity.track_segments import (
    append_points,
    decode_segment,
    find_edge_segment,
    move_track,
)
from herdsight_gallery.activity.uptime import Span
from herdsight_gallery.db.change_clock import change_clock
from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import (
    SightingRow,
    UptimeRow,
    ZoneIntervalRow,
    ZoneRow,
    to_datetime,
)
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.system.leases import require_owner, select_expired_leases
from herdsight_gallery.system.outbox import Event, enqueue_events

_ZONE_ENTRY_DELAY = timedelta(seconds=5)  # `zone_entered` waits this long for an identity


@dataclass(frozen=True)
class AppearanceMatch:
    """The best candidate of a camera's vote. One that is not accepted is a tentative identity."""

    animal_id: int
    similarity: float
    probability: float
    photo_id: int | None  # the nearest gallery photo
    is_accepted: bool


@dataclass(frozen=True)
class SightingReport:
    """A sighting's state at one moment. Times are in Unix seconds."""

    start: float
    end: float
    match: AppearanceMatch | None = None
    snapshots: tuple[Snapshot, ...] = ()  # best first; empty leaves the stored ones
    finished: bool = False
    points: tuple[TrackPoint, ...] = ()  # those since the previous report
    frame_size: tuple[int, int] = (0, 0)
    is_unbroken: bool = True  # no part of the track was linked by appearance alone
    recording: tuple[str, float] | None = None  # the file in which it starts, and the offset

    @property
    def animal_id(self) -> int | None:
        return self.match.animal_id if self.match and self.match.is_accepted else None


@dataclass(frozen=True)
class TrackFragment:
    """One side of a cut between two stored segments of footage."""

    animal_id: int | None
    time: float
    box: tuple[float, ...] | None  # normalized
    snapshots: Sequence[Snapshot]


# Scores the fragments before and after a cut. Above 0 they are one animal.
LinkScorer = Callable[[TrackFragment, TrackFragment], float]


@dataclass(frozen=True)
class ExternalReference:
    """Identifies a sighting that another tracker sent. `digest` covers the whole request."""

    digest: str
    external_id: str | None = None
    label: str | None = None


class EvidenceWriter(Protocol):
    """The part of `identity.writer.IdentityWriter` that this package needs."""

    def record_appearance(
        self, session: Session, sighting_id: int, match: AppearanceMatch | None, is_ongoing: bool
    ) -> None: ...

    def absorb_sighting(
        self, session: Session, absorbed_id: int, kept_id: int, notify: bool = True
    ) -> None: ...

    def delete_sightings(self, session: Session, sighting_ids: Collection[int]) -> None: ...


class SightingReportRepository:
    def __init__(self, database: Database, evidence_writer: EvidenceWriter) -> None:
        self._database, self._evidence_writer = database, evidence_writer

    def save_report(
        self,
        stream_id: int,
        report: SightingReport,
        sighting_id: int | None = None,
        replaces: int | None = None,
        announce_identity: bool = True,
        owner: str | None = None,
    ) -> Sighting:
        """Add a live sighting, or update the one with `sighting_id`, and enqueue its events.

        `replaces` is a later sighting to merge into it. `owner` must hold the stream's lease.
        """
        points = to_array(report.points)
        # Only a finished sighting can contest another camera's, which needs the exclusive lock.
        with self._database.begin_write(single_stream=not (report.finished or replaces)) as session:
            if owner:
                require_owner(session, stream_id, owner)
            row = _store_report(session, stream_id, report, sighting_id)
            if later := session.get(SightingRow, replaces) if replaces else None:
                earlier_points = points[points["time"] < later.started_at.timestamp()]
                append_points(session, row, earlier_points, report.frame_size, Announced.NONE)
                if later.decision_id:  # a person's decision keeps it apart
                    _finish_sighting(session, later)
                    points = points[points["time"] > later.ended_at.timestamp()]
                else:
                    self._merge_sightings(session, row, later)
            append_points(session, row, points, report.frame_size, Announced.NONE)
            self._evidence_writer.record_appearance(session, row.id, report.match, row.ongoing)
            self._database.resolve_changes(session)
            (sighting,) = require_sightings(session, [row.id])
            enqueue_sighting_events(
                session, row, sighting, announce_identity and report.animal_id is not None
            )
            return sighting

    def add_external_report(
        self, stream_id: int, report: SightingReport, reference: ExternalReference
    ) -> Sighting:
        """Add another tracker's finished sighting, or return the one that this request added."""
        with self._database.begin_write() as session:
            if stored := _find_external_sighting(session, stream_id, reference):
                return stored
            row = _store_report(session, stream_id, report, None)
            row.request_digest, row.external_id, row.label = astuple(reference)
            self._evidence_writer.record_appearance(session, row.id, report.match, is_ongoing=False)
            self._database.resolve_changes(session)
            (sighting,) = require_sightings(session, [row.id])
            enqueue_sighting_events(session, row, sighting, announce_identity=True)
            return sighting

    def find_external_sighting(
        self, stream_id: int, reference: ExternalReference
    ) -> Sighting | None:
        with self._database.begin_read() as session:
            return _find_external_sighting(session, stream_id, reference)

    def close_sightings(self, stream_ids: Collection[int] | None = None) -> None:
        """End the ongoing sightings of `stream_ids`, or of all streams, that a dead process left.

        Each ends when it was last seen, with the events that were still due.
        """
        query = select(SightingRow).where(SightingRow.ongoing)
        if stream_ids is not None:
            query = query.where(SightingRow.stream_id.in_(stream_ids))
        if stream_ids == [] or not self._database.fetch_rows(query.limit(1)):
            return
        with self._database.begin_write() as session:
            rows = session.scalars(query).all()
            for row in rows:
                _finish_sighting(session, row)
            self._database.resolve_changes(session)
            for row in rows:
                (sighting,) = require_sightings(session, [row.id])
                enqueue_sighting_events(session, row, sighting, announce_identity=False)

    def close_abandoned_sightings(self) -> None:
        """End the sightings of expired leases, also where no process claims the stream again."""
        self.close_sightings(
            [row.stream_id for row in self._database.fetch_rows(select_expired_leases())]
        )

    def add_recording(
        self,
        stream_id: int,
        span: Span,
        reports: Sequence[SightingReport],
        max_gap_seconds: float,
        score_link: LinkScorer,
    ) -> int:
        """Store a segment of footage in one transaction, without events.

        Sightings that continue in adjacent footage are merged. Returns the number of new ones.
        """
        with self._database.begin_write() as session:
            session.add(UptimeRow(stream_id=stream_id, started_at=span[0], ended_at=span[1]))
            new_ids = set()
            for report in reports:
                row = _store_report(session, stream_id, report, None)
                new_ids.add(row.id)
                self._evidence_writer.record_appearance(session, row.id, report.match, row.ongoing)
                points = to_array(report.points)
                append_points(session, row, points, report.frame_size, Announced.LEFT)
                if report.recording and (first := find_edge_segment(session, row.id, last=False)):
                    first.recording, first.recording_offset = report.recording
            for zone in session.scalars(select(ZoneRow).filter_by(stream_id=stream_id)):
                zone.observed_since = min(zone.observed_since, span[0])
            max_gap = timedelta(seconds=max_gap_seconds)
            self._database.resolve_changes(session)
            merged_count = 0
            for edge in span:
                for earlier, later in _find_links(session, stream_id, edge, max_gap, score_link):
                    self._merge_sightings(session, earlier, later, notify=later.id not in new_ids)
                    merged_count += 1
                self._database.resolve_changes(session)
        return max(len(reports) - merged_count, 0)

    def _merge_sightings(
        self, session: Session, first: SightingRow, second: SightingRow, notify: bool = True
    ) -> None:
        """Append `second` to `first` with its evidence, and delete it."""
        move_track(session, second, first)
        first.ended_at, first.is_processed = max(first.ended_at, second.ended_at), False
        first.updated_micros = change_clock.get_next_timestamp()
        session.flush()
        self._evidence_writer.absorb_sighting(session, second.id, first.id, notify)


def enqueue_sighting_events(
    session: Session, row: SightingRow, sighting: Sighting, announce_identity: bool
) -> None:
    """Enqueue the events that are due. Each zone interval records which of its two were sent."""
    subject: dict[str, object] = {
        "animal": sighting.animal,
        "stream": sighting.stream,
        "sighting": sighting.id,
    }
    subject |= {"identity_source": sighting.identity_source, "probability": sighting.probability}
    if row.request_digest:
        subject |= {"external_id": row.external_id, "label": row.label}
    events = []
    if sighting.animal and announce_identity:
        events.append(Event("cow_seen", subject, sighting.start))
    pending = select(ZoneIntervalRow, ZoneRow.name).join(ZoneRow)
    pending = pending.where(
        ZoneIntervalRow.sighting_id == row.id, ZoneIntervalRow.announced < Announced.LEFT
    )
    for interval, zone_name in session.execute(pending.order_by(ZoneIntervalRow.started_at)).all():
        data = {**subject, "zone": {"id": interval.zone_id, "name": zone_name}}
        duration = interval.ended_at - interval.started_at
        has_left = has_left_zone(row, interval.ended_at)
        is_entry_due = sighting.animal or has_left or duration >= _ZONE_ENTRY_DELAY
        if interval.announced == Announced.NONE and is_entry_due:
            events.append(Event("zone_entered", data, interval.started_at))
            interval.announced = Announced.ENTERED
        if has_left:
            seconds = round(duration.total_seconds())
            events.append(Event("zone_left", {**data, "seconds": seconds}, interval.ended_at))
            interval.announced = Announced.LEFT
    if not (sighting.ongoing or sighting.animal):
        events.append(Event("unknown_cow", subject, sighting.start))
    enqueue_events(session, events)


def _store_report(
    session: Session, stream_id: int, report: SightingReport, sighting_id: int | None
) -> SightingRow:
    row = session.get(SightingRow, sighting_id) if sighting_id else None
    row = row or SightingRow(stream_id=stream_id)
    row.started_at, row.ended_at = to_datetime(report.start), to_datetime(report.end)
    row.ongoing, row.updated_micros = not report.finished, change_clock.get_next_timestamp()
    session.add(row)
    session.flush()
    is_confirmed = row.animal_id and row.identity_source in (
        IdentitySource.MANUAL,
        IdentitySource.RFID,
    )
    # A confirmation extends to later crops only along an unbroken track.
    if report.snapshots and (report.is_unbroken or not (is_confirmed or row.decision_id)):
        replace_snapshots(session, row.id, report.snapshots)
        row.needs_photos = row.needs_photos or bool(is_confirmed)
    return row


def _finish_sighting(session: Session, row: SightingRow) -> None:
    row.ongoing, row.updated_micros = False, change_clock.get_next_timestamp()
    get_pending_changes(session).sighting_ids.add(row.id)


def _find_external_sighting(
    session: Session, stream_id: int, reference: ExternalReference
) -> Sighting | None:
    """Raise `ConflictError` if `reference.external_id` was stored with another request."""
    is_same = SightingRow.request_digest == reference.digest
    if reference.external_id is not None:
        is_same = SightingRow.external_id == reference.external_id
    rows = session.scalars(select(SightingRow).where(is_same))
    if (row := next((row for row in rows if row.stream_id == stream_id), None)) is None:
        return None
    if row.request_digest != reference.digest:
        raise ConflictError(
            f"external_id {reference.external_id} is sighting {row.id}, "
            "which was sent with other times, images or label"
        )
    return require_sightings(session, [row.id])[0]


def _find_links(
    session: Session, stream_id: int, boundary: datetime, max_gap: timedelta, score_link: LinkScorer
) -> Iterator[tuple[SightingRow, SightingRow]]:
    """Yield the pairs of sightings that are one animal's on both sides of `boundary`."""
    finished = select(SightingRow).where(SightingRow.stream_id == stream_id, ~SightingRow.ongoing)
    ending = finished.where(SightingRow.ended_at.between(boundary - max_gap, boundary))
    starting = finished.where(SightingRow.started_at.between(boundary, boundary + max_gap))
    before = {row: _load_fragment(session, row, last=True) for row in session.scalars(ending).all()}
    after = {
        row: _load_fragment(session, row, last=False) for row in session.scalars(starting).all()
    }
    links = [
        (score_link(before[first], after[second]), first, second)
        for first, second in product(before, after)
        if timedelta() < second.started_at - first.ended_at <= max_gap and not second.decision_id
    ]
    linked: set[SightingRow] = set()
    for score, first, second in sorted(links, key=lambda link: -link[0]):
        if score > 0 and linked.isdisjoint((first, second)):
            linked |= {first, second}
            yield first, second


def _load_fragment(session: Session, row: SightingRow, last: bool) -> TrackFragment:
    segment = find_edge_segment(session, row.id, last)
    box = tuple(decode_segment(segment)["box"][-1 if last else 0].tolist()) if segment else None
    time = (row.ended_at if last else row.started_at).timestamp()
    return TrackFragment(row.animal_id, time, box, load_snapshots(session, row.id))
