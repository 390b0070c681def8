"""Writes tracks as append-only segments, and keeps their derived intervals up to date."""

from collections.abc import Sequence
from datetime import timedelta
from time import monotonic

import numpy as np
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from herdsight_gallery.activity.intervals import (
    Announced,
    copy_intervals,
    derive_intervals,
    replace_zone_intervals,
)
from herdsight_gallery.activity.polygons import rotate_points
from herdsight_gallery.activity.track_points import (
    TrackPoints,
    append_simplified,
    decode_points,
    encode_points,
)
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import (
    SightingRow,
    StreamRow,
    TrackSegmentRow,
    ZoneRow,
    to_datetime,
)

_MAX_SEGMENT_POINTS = 240  # each append rewrites the last segment, so it stays small
_MAX_SEGMENT_DURATION = timedelta(hours=1)
_BACKFILL_BATCH_SIZE = 50  # sightings in one transaction


def append_points(
    session: Session,
    sighting: SightingRow,
    points: TrackPoints,
    frame_size: tuple[int, int],
    announced: Announced,
) -> None:
    """Store the `points` that are newer than the track's end, and derive their intervals."""
    segment = find_edge_segment(session, sighting.id, last=True)
    stored = decode_segment(segment) if segment else points[:0]
    if segment:
        points = points[points["time"] > stored["time"][-1] + 5e-4]
    points = points[np.diff(points["time"], prepend=0) > 0]
    if not len(points):
        return
    derive_intervals(session, sighting, np.concatenate([stored[-1:], points]), announced)
    start = to_datetime(points["time"][0])
    is_full = len(stored) >= _MAX_SEGMENT_POINTS
    if not segment or is_full or start - segment.started_at > _MAX_SEGMENT_DURATION:
        segment, stored = TrackSegmentRow(sighting_id=sighting.id, started_at=start), points[:0]
        segment.width, segment.height = frame_size
        segment.rotation = session.get_one(StreamRow, sighting.stream_id).rotation
    segment.points = encode_points(
        append_simplified(stored, points), segment.started_at.timestamp()
    )
    session.add(segment)


def move_track(session: Session, source: SightingRow, target: SightingRow) -> None:
    """Append the track and intervals of `source` to `target`, interpolating across the gap."""
    before = find_edge_segment(session, target.id, last=True)
    after = find_edge_segment(session, source.id, last=False)
    if before and after:
        gap = np.concatenate([decode_segment(before)[-1:], decode_segment(after)[:1]])
        derive_intervals(session, target, gap, Announced.NONE if target.ongoing else Announced.LEFT)
    copy_intervals(session, source.id, target.id)
    session.execute(
        update(TrackSegmentRow).filter_by(sighting_id=source.id).values(sighting_id=target.id),
        execution_options={"synchronize_session": False},
    )
    if after:
        session.expunge(after)


def find_edge_segment(session: Session, sighting_id: int, last: bool) -> TrackSegmentRow | None:
    order = TrackSegmentRow.started_at.desc() if last else TrackSegmentRow.started_at.asc()
    query = select(TrackSegmentRow).filter_by(sighting_id=sighting_id)
    return session.scalar(query.order_by(order).limit(1))


def decode_segment(segment: TrackSegmentRow) -> TrackPoints:
    return decode_points(segment.points, segment.started_at.timestamp())


def load_segments(session: Session, sighting_id: int) -> Sequence[TrackSegmentRow]:
    query = select(TrackSegmentRow).filter_by(sighting_id=sighting_id)
    return session.scalars(query.order_by(TrackSegmentRow.started_at)).all()


def backfill_zones(database: Database, timeout: float = 2) -> None:
    """Derive past intervals for zones that were drawn or changed, the newest sightings first.

    It returns after about `timeout` seconds, and the next call continues.
    """
    deadline = monotonic() + timeout
    pending = select(ZoneRow).where(ZoneRow.backfill_before.is_not(None)).limit(1)
    while monotonic() < deadline and database.fetch_rows(pending):
        with database.begin_write() as session:
            if zone := session.scalar(pending):
                _backfill_batch(session, zone)


def _backfill_batch(session: Session, zone: ZoneRow) -> None:
    has_track = select(TrackSegmentRow).filter_by(sighting_id=SightingRow.id).exists()
    query = select(SightingRow).where(
        SightingRow.stream_id == zone.stream_id, SightingRow.id < zone.backfill_before, has_track
    )
    batch = session.scalars(query.order_by(SightingRow.id.desc()).limit(_BACKFILL_BATCH_SIZE)).all()
    rotation = session.get_one(StreamRow, zone.stream_id).rotation
    for sighting in batch:
        segments = load_segments(session, sighting.id)
        points = np.concatenate([_decode_rotated(segment, rotation) for segment in segments])
        replace_zone_intervals(session, sighting, zone, points)
        zone.observed_since = min(zone.observed_since, sighting.started_at)
    zone.backfill_before = batch[-1].id if len(batch) == _BACKFILL_BATCH_SIZE else None


def _decode_rotated(segment: TrackSegmentRow, rotation: int) -> TrackPoints:
    """Return the points as they would be in a frame with `rotation`."""
    points = decode_segment(segment)
    corners = rotate_points(points["box"].reshape(-1, 2, 2), rotation - segment.rotation)
    points["box"] = np.sort(corners, axis=1).reshape(-1, 4)
    return points
