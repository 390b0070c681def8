"""Removes an interval of time from a stream's uptime, and from the sightings that cross it."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from herdsight_gallery.activity.snapshots import load_snapshots, replace_snapshots
from herdsight_gallery.activity.track_points import encode_points
from herdsight_gallery.activity.track_segments import decode_segment
from herdsight_gallery.activity.uptime import Span
from herdsight_gallery.db.change_clock import change_clock
from herdsight_gallery.db.tables import (
    PostureBoutRow,
    SightingRow,
    SnapshotRow,
    TrackSegmentRow,
    UptimeRow,
    ZoneIntervalRow,
    to_datetime,
)


def remove_uptime(session: Session, stream_id: int, span: Span) -> None:
    query = select(UptimeRow).where(
        UptimeRow.stream_id == stream_id,
        UptimeRow.ended_at >= span[0],
        UptimeRow.started_at <= span[1],
    )
    for row in session.scalars(query).all():
        remainders = list(_subtract_span((row.started_at, row.ended_at), span))
        # A running camera goes on updating its row, so that row keeps the last part.
        if remainders:
            row.started_at, row.ended_at = remainders.pop()
        else:
            session.delete(row)
        session.add_all(
            UptimeRow(stream_id=stream_id, started_at=start, ended_at=end)
            for start, end in remainders
        )


def split_sighting(session: Session, row: SightingRow, span: Span) -> SightingRow | None:
    """Remove `span` from `row`. If time remains on both sides, return a new row for the later."""
    (row.started_at, row.ended_at), *later = _subtract_span((row.started_at, row.ended_at), span)
    row.updated_micros = change_clock.get_next_timestamp()
    parts = [row]
    for start, end in later:
        parts.append(
            SightingRow(
                stream_id=row.stream_id,
                started_at=start,
                ended_at=end,
                ongoing=False,
                label=row.label,
            )
        )
        session.add(parts[-1])
    session.flush()
    session.execute(
        delete(SnapshotRow).where(
            SnapshotRow.sighting_id == row.id, SnapshotRow.taken_at.between(*span)
        )
    )
    snapshots = load_snapshots(session, row.id)
    for part in parts:
        is_first = part is row
        part_snapshots = [
            snapshot
            for snapshot in snapshots
            if not later or is_first == ((snapshot.taken_at or span[0]) <= span[0])
        ]
        replace_snapshots(session, part.id, part_snapshots)
    for table in (ZoneIntervalRow.__table__, PostureBoutRow.__table__):
        _split_intervals(session, table, row.id, parts)
    _split_track(session, row.id, parts)
    return parts[1] if later else None


def _subtract_span(interval: Span, span: Span) -> Iterator[Span]:
    if interval[0] < span[0]:
        yield interval[0], min(interval[1], span[0])
    if interval[1] > span[1]:
        yield max(interval[0], span[1]), interval[1]


def _split_intervals(
    session: Session, table: Any, sighting_id: int, parts: list[SightingRow]
) -> None:
    statement = delete(table).where(table.c.sighting_id == sighting_id).returning(table)
    for interval in session.execute(statement).mappings().all():
        for part in parts:
            start, end = (
                max(interval["started_at"], part.started_at),
                min(interval["ended_at"], part.ended_at),
            )
            if start <= end:
                session.execute(
                    insert(table),
                    {**interval, "sighting_id": part.id, "started_at": start, "ended_at": end},
                )


def _split_track(session: Session, sighting_id: int, parts: list[SightingRow]) -> None:
    for segment in session.scalars(
        select(TrackSegmentRow).filter_by(sighting_id=sighting_id)
    ).all():
        points = decode_segment(segment)
        session.delete(segment)
        session.flush()
        for part in parts:
            times = points["time"]
            kept = points[
                (times >= part.started_at.timestamp() - 1e-3)
                & (times <= part.ended_at.timestamp() + 1e-3)
            ]
            if len(kept):
                row = TrackSegmentRow(
                    sighting_id=part.id,
                    started_at=to_datetime(kept["time"][0]),
                    width=segment.width,
                    height=segment.height,
                )
                row.points = encode_points(kept, row.started_at.timestamp())
                if kept["time"][0] == times[0]:
                    row.recording, row.recording_offset = (
                        segment.recording,
                        segment.recording_offset,
                    )
                session.add(row)
