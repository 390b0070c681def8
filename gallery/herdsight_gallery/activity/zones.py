"""Polygons in a camera's frame: zones in which time is counted, and areas to ignore."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from herdsight_gallery.activity.polygons import Point, validate_polygon
from herdsight_gallery.activity.track_segments import backfill_zones
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import SightingRow, ZoneIntervalRow, ZoneRow, get_utc_now
from herdsight_gallery.errors import ConflictError, NotFoundError
from herdsight_gallery.herd.identifiers import clean_text

ZoneKind = Literal["feed", "water", "cubicle", "other"]
_MAX_ZONES = 32


@dataclass(frozen=True)
class Zone:
    id: int
    name: str
    ignore: bool
    points: list[Point]
    kind: str = "other"


class ZoneRepository:
    """A zone that is added, moved or restored applies to all stored tracks of its stream."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_zones(self, stream_id: int) -> list[Zone]:
        query = select(ZoneRow).filter_by(stream_id=stream_id, removed_at=None)
        with self._database.begin_read() as session:
            return [_to_zone(row) for row in session.scalars(query.order_by(ZoneRow.id))]

    def get_zone_names_by_sighting(self, sighting_ids: Collection[int]) -> dict[int, list[str]]:
        """Return the names of each sighting's zones, in order of entry."""
        query = select(ZoneIntervalRow.sighting_id, ZoneRow.name).join(ZoneRow)
        query = query.where(ZoneIntervalRow.sighting_id.in_(sighting_ids))
        rows = self._database.fetch_rows(query.order_by(ZoneIntervalRow.started_at))
        names: dict[int, list[str]] = {}
        for sighting_id, name in dict.fromkeys(rows):
            names.setdefault(sighting_id, []).append(name)
        return names

    def add_zone(
        self,
        stream_id: int,
        name: str,
        ignore: bool,
        points: Sequence[Point],
        kind: ZoneKind = "other",
    ) -> Zone:
        """Reuse a removed zone of the same `name`, so that its history continues."""
        self._check_zone_limit(stream_id)
        name, polygon = clean_text(name, "name"), validate_polygon(points)
        query = select(ZoneRow).filter_by(stream_id=stream_id, ignore=ignore)
        query = query.where(ZoneRow.removed_at.is_not(None)).order_by(ZoneRow.removed_at.desc())
        with self._database.begin_write() as session:
            removed = session.scalars(query).all()
            row = next((zone for zone in removed if zone.name.casefold() == name.casefold()), None)
            row = row or ZoneRow(stream_id=stream_id, ignore=ignore)
            row.name, row.points, row.removed_at, row.kind = name, [*map(list, polygon)], None, kind
            _request_backfill(session, row)
            session.add(row)
        backfill_zones(self._database)
        return _to_zone(row)

    def update_zone(
        self,
        stream_id: int,
        zone_id: int,
        name: str | None,
        points: Sequence[Point] | None,
        kind: ZoneKind | None = None,
    ) -> Zone:
        with self._database.begin_write() as session:
            row = _require_zone(session, stream_id, zone_id)
            if name is not None:
                row.name = clean_text(name, "name")
            if points is not None:
                row.points = [*map(list, validate_polygon(points))]
            row.kind = kind or row.kind
            if points or kind:
                _request_backfill(session, row)
        backfill_zones(self._database)
        return _to_zone(row)

    def remove_zone(self, stream_id: int, zone_id: int) -> None:
        """Soft-delete the zone. Its past intervals stay."""
        with self._database.begin_write() as session:
            row = _require_zone(session, stream_id, zone_id)
            row.removed_at, row.backfill_before = get_utc_now(), None

    def restore_zone(self, stream_id: int, zone_id: int) -> Zone:
        self._check_zone_limit(stream_id)
        with self._database.begin_write() as session:
            row = session.get(ZoneRow, zone_id)
            if not row or row.stream_id != stream_id or not row.removed_at:
                raise NotFoundError(f"stream {stream_id} has no removed zone {zone_id}")
            row.removed_at = None
            _request_backfill(session, row)
        backfill_zones(self._database)
        return _to_zone(row)

    def _check_zone_limit(self, stream_id: int) -> None:
        if len(self.list_zones(stream_id)) >= _MAX_ZONES:
            raise ConflictError(f"this stream has {_MAX_ZONES} zones, which is the limit")


def resolve_zone_ids(session: Session, zone: str) -> list[int]:
    """Find zones by id, or else by name in any stream. Removed zones are included."""
    key = clean_text(zone, "zone").casefold()
    zones = session.execute(select(ZoneRow.id, ZoneRow.name)).all()
    by_id = [row.id for row in zones if str(row.id) == key]
    return by_id or [row.id for row in zones if row.name.casefold() == key]


def _request_backfill(session: Session, row: ZoneRow) -> None:
    if not row.ignore:
        row.backfill_before = (session.scalar(select(func.max(SightingRow.id))) or 0) + 1


def _require_zone(session: Session, stream_id: int, zone_id: int) -> ZoneRow:
    row = session.get(ZoneRow, zone_id)
    if not row or row.stream_id != stream_id or row.removed_at:
        raise NotFoundError(f"stream {stream_id} has no zone {zone_id}")
    return row


def _to_zone(row: ZoneRow) -> Zone:
    return Zone(row.id, row.name, row.ignore, [(x, y) for x, y in row.points], row.kind)
