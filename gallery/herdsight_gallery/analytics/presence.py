"""Finds missing cows. Only the uptime of a camera that should see a cow counts against her."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from sqlalchemy import select
from sqlalchemy.orm import aliased

from herdsight_gallery.activity.sightings import MAX_SIGHTING_DURATION
from herdsight_gallery.activity.streams import watches_group
from herdsight_gallery.activity.uptime import Uptime, UptimeRepository
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import AnimalRow, SightingRow, StreamRow
from herdsight_gallery.herd.animals import AnimalLabel, has_left_by

# Reports look no further ahead for the end of a visit, or an old day would cost all later ones.
_LOOKBACK_PERIOD = timedelta(days=30)


@dataclass(frozen=True)
class Presence:
    animal: AnimalLabel
    last_seen: datetime | None
    last_stream: str | None
    hours_unseen: float  # of the uptime of a camera that should see her
    left: bool

    def is_missing_after(self, hours: float) -> bool:
        return self.hours_unseen >= hours and not self.left


def compute_presence(database: Database, moment: datetime) -> list[Presence]:
    """Of every animal, as it stood at that moment. Give it in the farm's time zone."""
    earlier = aliased(SightingRow)
    latest = (
        select(earlier.id)
        .where(earlier.animal_id == AnimalRow.id, earlier.started_at <= moment)
        .where(earlier.ended_at <= moment + MAX_SIGHTING_DURATION)
        .order_by(earlier.ended_at.desc())
        .limit(1)
        .correlate(AnimalRow)
        .scalar_subquery()
    )
    query = (
        select(AnimalRow, SightingRow.ended_at, SightingRow.stream_id)
        .outerjoin(SightingRow, SightingRow.id == latest)
        .order_by(AnimalRow.id)
    )
    uptimes = UptimeRepository(database).get_uptime_by_stream(moment - _LOOKBACK_PERIOD, moment)
    presences = []
    with database.begin_read() as session:
        streams = {row.id: row for row in session.scalars(select(StreamRow))}

        @cache
        def get_uptime(stream_id: int | None, group: str | None) -> Uptime:
            """Use her last camera, or if she has left its groups, those that list her group."""
            if stream_id is None or watches_group(streams[stream_id].groups, group):
                return uptimes[stream_id or 0]
            watching = [
                row.id
                for row in streams.values()
                if row.groups and watches_group(row.groups, group)
            ]
            return Uptime(span for other_id in watching for span in uptimes[other_id].spans)

        for animal, last_seen, stream_id in session.execute(query):
            seconds = get_uptime(stream_id, animal.group).count_seconds(last_seen or moment, moment)
            presences.append(
                Presence(
                    AnimalLabel(animal.id, animal.tag, animal.name),
                    last_seen and min(last_seen, moment),
                    streams[stream_id].name if stream_id else None,
                    round(seconds / 3600, 3),
                    has_left_by(animal, moment.date()),
                )
            )
    return presences
