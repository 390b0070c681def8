"""Builds the rows of the exported tables. Local times are in the farm's time zone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from operator import attrgetter

from herdsight.records.spreadsheet import Cells
from herdsight_gallery.activity.sightings import Sighting
from herdsight_gallery.analytics.daily_reports import AreaTime, DailyReport
from herdsight_gallery.herd.animals import Animal
from herdsight_gallery.registry import Registry
from herdsight_gallery.system.preferences import FarmPreferences

_HERD_COLUMNS = (
    "id", "tag", "name", "eid", "national_id", "birth_date", "sex", "left_on", "photo_count",
    "group", "notes",
)  # fmt: skip
_SIGHTING_COLUMNS = (
    "id", "animal_id", "tag", "name", "stream_id", "stream", "start", "end", "ongoing",
    "eid", "local_start", "local_end", "duration_seconds", "zone",
    "identity_source", "probability", "external_id", "label",
)  # fmt: skip
_DAILY_COLUMNS = (
    "date", "animal_id", "tag", "name", "status", "last_seen",
    "stream", "zone", "visits", "minutes", "minutes_observed", "eid", "local_last_seen",
)  # fmt: skip


@dataclass(frozen=True)
class Export:
    name: str
    header: tuple[str, ...]
    rows: Iterable[Cells]


def export_herd(animals: Iterable[Animal]) -> Export:
    return Export("herd", _HERD_COLUMNS, map(attrgetter(*_HERD_COLUMNS), animals))


def export_sightings(registry: Registry, sightings: Iterator[Sighting]) -> Export:
    return Export("sightings", _SIGHTING_COLUMNS, _iterate_sighting_rows(registry, sightings))


def export_daily_report(registry: Registry, report: DailyReport) -> Export:
    return Export(f"day-{report.date}", _DAILY_COLUMNS, _iterate_daily_rows(registry, report))


def _iterate_sighting_rows(registry: Registry, sightings: Iterator[Sighting]) -> Iterator[Cells]:
    preferences, eids = registry.preferences.get_preferences(), registry.animals.get_eids()
    while batch := list(islice(sightings, 1000)):
        zones = registry.zones.get_zone_names_by_sighting([sighting.id for sighting in batch])
        for sighting in batch:
            animal, times = sighting.animal, (sighting.start, sighting.end)
            yield (
                sighting.id,
                *((animal.id, animal.tag, animal.name) if animal else (None, None, None)),
                sighting.stream.id,
                sighting.stream.name,
                *map(_format_utc, times),
                sighting.ongoing,
                eids.get(animal.id) if animal else None,
                *(_to_local_time(time, preferences) for time in times),
                round((sighting.end - sighting.start).total_seconds(), 1),
                "; ".join(zones.get(sighting.id, ())) or None,
                sighting.identity_source and sighting.identity_source.value,
                sighting.probability,
                sighting.external_id,
                sighting.label,
            )


def _iterate_daily_rows(registry: Registry, report: DailyReport) -> Iterator[Cells]:
    """For a camera that was down all day, the time cells are empty, not zero."""
    preferences, eids = registry.preferences.get_preferences(), registry.animals.get_eids()
    for cow in report.cows:
        animal, last_seen = cow.animal, cow.last_seen
        leading_cells = (
            report.date,
            animal.id,
            animal.tag,
            animal.name,
            cow.status,
            last_seen and _format_utc(last_seen),
        )
        trailing_cells = (eids.get(animal.id), last_seen and _to_local_time(last_seen, preferences))
        times = {area_time.place: area_time for area_time in cow.times}
        if not report.places:
            yield (*leading_cells, *[None] * 5, *trailing_cells)
        for index, area in enumerate(report.places):
            area_time = times.get(index, AreaTime(index, 0, 0))
            is_observed = area_time.visits or area.observed_seconds
            time_cells = (
                (area_time.visits, round(area_time.seconds / 60, 1))
                if is_observed
                else (None, None)
            )
            observed_minutes = round(area.observed_seconds / 60, 1)
            yield (
                *leading_cells,
                area.stream,
                area.zone,
                *time_cells,
                observed_minutes,
                *trailing_cells,
            )


def _format_utc(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def _to_local_time(time: datetime, preferences: FarmPreferences) -> datetime:
    """Return a naive time, because spreadsheets do not parse offsets."""
    return time.astimezone(preferences.zone).replace(tzinfo=None, microsecond=0)
