"""Zone intervals and posture bouts. Both are derived from tracks, and outlive them."""

from datetime import datetime, timedelta
from enum import IntEnum
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Select, delete, select
from sqlalchemy.orm import Session

from herdsight_gallery.activity.polygons import compute_covered_fractions, contains_centers
from herdsight_gallery.activity.track_points import (
    LYING_CODE,
    UNKNOWN_CODE,
    TrackPoints,
    resample_points,
)
from herdsight_gallery.activity.uptime import Span
from herdsight_gallery.db.tables import (
    PostureBoutRow,
    SightingRow,
    ZoneIntervalRow,
    ZoneRow,
    to_datetime,
)

ZONE_GRACE_PERIOD = timedelta(seconds=3)  # a shorter absence does not end a zone interval
HEAD_ZONE_KINDS = ("feed", "water")
_MIN_HEAD_FRACTION = 0.08  # of the box: about the area of a cow's head


class Announced(IntEnum):
    """Which of a zone interval's events have been enqueued."""

    NONE = 0
    ENTERED = 1
    LEFT = 2


def is_in_zone(zone: ZoneRow, points: TrackPoints) -> NDArray[np.bool_]:
    """Test each point by the center of its box.

    Only her head reaches into a feed or water zone, so there an upright cow counts as soon as the
    zone covers `_MIN_HEAD_FRACTION` of her box.
    """
    polygon = [(x, y) for x, y in zone.points]
    inside = contains_centers(polygon, points["box"])
    if zone.kind not in HEAD_ZONE_KINDS:
        return inside
    inside |= compute_covered_fractions(polygon, points["box"]) >= _MIN_HEAD_FRACTION
    return inside & (points["posture"] != LYING_CODE)


def compute_zone_spans(zone: ZoneRow, points: TrackPoints) -> list[Span]:
    """Return the spans that the track spends in `zone`, sampled at least once a second."""
    times = points["time"]
    samples = resample_points(points, np.union1d(times, np.arange(times[0], times[-1])))
    inside = samples["time"][is_in_zone(zone, samples)]
    gaps = np.flatnonzero(np.diff(inside) > ZONE_GRACE_PERIOD.total_seconds())
    runs = np.split(inside, gaps + 1) if len(inside) else []
    return [(to_datetime(run[0]), to_datetime(run[-1])) for run in runs]


def derive_intervals(
    session: Session, sighting: SightingRow, points: TrackPoints, announced: Announced
) -> None:
    """Extend the sighting's zone intervals and posture bouts by consecutive `points`."""
    zones = select(ZoneRow).filter_by(stream_id=sighting.stream_id, ignore=False, removed_at=None)
    for zone in session.scalars(zones).all():
        for span in compute_zone_spans(zone, points):
            _add_zone_interval(session, sighting.id, zone.id, span, announced)
    starts = [0, *(np.flatnonzero(np.diff(points["posture"].astype(int))) + 1)]
    for first, last in pairwise([*starts, len(points) - 1]):
        if first < last and (posture := points["posture"][first]) != UNKNOWN_CODE:
            span = to_datetime(points["time"][first]), to_datetime(points["time"][last])
            _add_bout(session, sighting.id, bool(posture == LYING_CODE), span)


def replace_zone_intervals(
    session: Session, sighting: SightingRow, zone: ZoneRow, points: TrackPoints
) -> None:
    """Derive the intervals in `zone` again from the sighting's whole track."""
    deletion = delete(ZoneIntervalRow).filter_by(sighting_id=sighting.id, zone_id=zone.id)
    previous = session.scalars(deletion.returning(ZoneIntervalRow.announced)).all()
    open_state = Announced.ENTERED if Announced.ENTERED in previous else Announced.NONE
    session.add_all(
        ZoneIntervalRow(
            sighting_id=sighting.id,
            zone_id=zone.id,
            started_at=start,
            ended_at=end,
            announced=Announced.LEFT if has_left_zone(sighting, end) else open_state,
        )
        for start, end in compute_zone_spans(zone, points)
    )


def has_left_zone(sighting: SightingRow, interval_end: datetime) -> bool:
    return not sighting.ongoing or sighting.ended_at - interval_end > ZONE_GRACE_PERIOD


def copy_intervals(session: Session, source_id: int, target_id: int) -> None:
    """Add one sighting's intervals to another's, joining those that touch."""
    for row in session.scalars(select(ZoneIntervalRow).filter_by(sighting_id=source_id)).all():
        span = row.started_at, row.ended_at
        _add_zone_interval(session, target_id, row.zone_id, span, Announced(row.announced))
    for bout in session.scalars(select(PostureBoutRow).filter_by(sighting_id=source_id)).all():
        _add_bout(session, target_id, bout.lying, (bout.started_at, bout.ended_at))


def _add_zone_interval(
    session: Session, sighting_id: int, zone_id: int, span: Span, announced: Announced
) -> None:
    row = ZoneIntervalRow(sighting_id=sighting_id, zone_id=zone_id, announced=announced)
    query = select(ZoneIntervalRow).filter_by(sighting_id=sighting_id, zone_id=zone_id)
    if earlier := _join_or_add(session, row, query, span, ZONE_GRACE_PERIOD):
        states = {earlier.announced, announced}
        earlier.announced = Announced.ENTERED if Announced.ENTERED in states else min(states)


def _add_bout(session: Session, sighting_id: int, lying: bool, span: Span) -> None:
    query = select(PostureBoutRow).filter_by(sighting_id=sighting_id, lying=lying)
    row = PostureBoutRow(sighting_id=sighting_id, lying=lying)
    _join_or_add(session, row, query, span, timedelta(milliseconds=5))


def _join_or_add[Row: (ZoneIntervalRow, PostureBoutRow)](
    session: Session, row: Row, query: Select[Row], span: Span, max_gap: timedelta
) -> Row | None:
    """Extend and return the row of `query` that `span` continues, or else add `row`."""
    table, (start, end) = type(row), span
    touching = query.where(table.started_at <= end, table.ended_at >= start - max_gap)
    if earlier := session.scalar(touching.order_by(table.started_at.desc()).limit(1)):
        earlier.ended_at = max(earlier.ended_at, end)
    else:
        row.started_at, row.ended_at = span
        session.add(row)
    return earlier
