"""Where an animal was last seen, and the learned links between cameras."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import exists, select

from herdsight_gallery.activity import sightings
from herdsight_gallery.activity.sightings import StreamLabel
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import (
    CameraLinkRow,
    SightingRow,
    SnapshotRow,
    ZoneIntervalRow,
    ZoneRow,
)
from herdsight_gallery.herd import animals

SIMULTANEOUS_OVERLAP = timedelta(seconds=3)  # a shorter overlap can be a handover between tracks


class LinkKind(StrEnum):
    OVERLAPS = "overlaps"
    LEADS_TO = "leads_to"
    SEPARATE = "separate"  # no animal is in both views at once, and no transition is known


@dataclass(frozen=True)
class CameraLink:
    from_id: int
    to_id: int
    kind: LinkKind
    seconds: float | None = None  # the mean delay from one sighting's end to the next one's start
    spread: float | None = None  # its standard deviation
    share: float | None = None  # the fraction of the first camera's sightings that continue


@dataclass(frozen=True)
class ZoneLabel:
    id: int
    name: str


@dataclass(frozen=True)
class AnimalLocation:
    sighting: int
    stream: StreamLabel
    zone: ZoneLabel | None
    time: datetime  # when it was last seen
    now: bool  # whether it is still in view
    has_snapshot: bool


class LocationRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_location(self, animal_id: int) -> AnimalLocation | None:
        latest = (
            select(SightingRow.id)
            .filter_by(animal_id=animal_id)
            .order_by(SightingRow.ended_at.desc())
        )
        with self._database.begin_read() as session:
            animals.require_animal(session, animal_id)
            if not (sighting_id := session.scalar(latest.limit(1))):
                return None
            (sighting,) = sightings.require_sightings(session, [sighting_id])
            zones = (
                select(ZoneRow.id, ZoneRow.name)
                .join(ZoneIntervalRow)
                .where(
                    ZoneIntervalRow.sighting_id == sighting_id,
                    ZoneIntervalRow.ended_at >= sighting.end - SIMULTANEOUS_OVERLAP,
                )
            )
            zone = session.execute(zones.order_by(ZoneIntervalRow.started_at.desc())).first()
            has_snapshot = session.scalar(
                select(exists().where(SnapshotRow.sighting_id == sighting_id))
            )
        zone_label = ZoneLabel(*zone) if zone else None
        return AnimalLocation(
            sighting_id,
            sighting.stream,
            zone_label,
            sighting.end,
            sighting.ongoing,
            bool(has_snapshot),
        )

    def list_links(self) -> list[CameraLink]:
        with self._database.begin_read() as session:
            return [
                CameraLink(
                    row.from_id, row.to_id, LinkKind(row.kind), row.seconds, row.spread, row.share
                )
                for row in session.scalars(select(CameraLinkRow).order_by("from_id", "to_id"))
            ]
