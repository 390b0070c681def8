"""Time seen and time in zone, by the farm's own days."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Select, Subquery, case, extract, func, or_, select

from herdsight_gallery.activity.sightings import MAX_SIGHTING_DURATION
from herdsight_gallery.activity.uptime import Span, UptimeRepository
from herdsight_gallery.analytics.presence import Presence, compute_presence
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import (
    SightingRow,
    StreamRow,
    ZoneIntervalRow,
    ZoneRow,
    get_utc_now,
)
from herdsight_gallery.herd.animals import AnimalLabel, require_animal
from herdsight_gallery.system.preferences import FarmPreferences

PresenceStatus = Literal["seen", "not seen", "missing", "unobserved", "never seen"]
_MIN_OBSERVED_FRACTION = 0.9  # of a day, for the status "not seen"
_MIN_GAP = timedelta(minutes=1)


@dataclass(frozen=True)
class ObservedArea:
    """A camera's whole picture, or one zone in it."""

    stream_id: int
    stream: str
    zone_id: int | None
    zone: str | None
    observed_seconds: int
    unobserved: list[Span]


@dataclass(frozen=True, slots=True)
class AreaTime:
    place: int  # an index into `places`
    visits: int
    seconds: int


@dataclass(frozen=True)
class AnimalDayEntry:
    animal: AnimalLabel
    status: PresenceStatus
    last_seen: datetime | None
    last_stream: str | None
    times: list[AreaTime]


@dataclass(frozen=True)
class DayCoverage:
    date: date
    start: datetime
    end: datetime
    places: list[ObservedArea]


@dataclass(frozen=True)
class DailyReport(DayCoverage):
    timezone: str
    unknown_visits: int
    cows: list[AnimalDayEntry]


@dataclass(frozen=True)
class AnimalDailySummary(DayCoverage):
    times: list[AreaTime]


def get_day_bounds(day: date, zone: ZoneInfo) -> Span:
    """A day on which the clocks change has 23 or 25 hours."""
    start, end = (datetime.combine(day + timedelta(n), time(), zone) for n in (0, 1))
    return start.astimezone(UTC), end.astimezone(UTC)


class DailyReportRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def build_report(self, day: date, preferences: FarmPreferences) -> DailyReport:
        coverage = self._load_day(day, preferences.zone)
        moment, times = (
            min(coverage.end - timedelta.resolution, get_utc_now()),
            self._load_area_times(coverage, None),
        )
        elapsed_hours = (moment - coverage.start).total_seconds() / 3600
        entries = []
        for presence in compute_presence(self._database, moment.astimezone(preferences.zone)):
            animal_times = times.get(presence.animal.id, [])
            if animal_times or not presence.left:
                status = _classify_presence(
                    presence, bool(animal_times), preferences.missing_hours, elapsed_hours, coverage
                )
                entries.append(
                    AnimalDayEntry(
                        presence.animal,
                        status,
                        presence.last_seen,
                        presence.last_stream,
                        animal_times,
                    )
                )
        unknown_count = sum(
            entry.visits
            for entry in times.get(None, [])
            if not coverage.places[entry.place].zone_id
        )
        return DailyReport(
            **vars(coverage),
            timezone=preferences.timezone,
            unknown_visits=unknown_count,
            cows=entries,
        )

    def list_animal_days(
        self, animal_id: int, last_day: date, day_count: int, preferences: FarmPreferences
    ) -> list[AnimalDailySummary]:
        """Return `day_count` days that end with `last_day`, oldest first."""
        with self._database.begin_read() as session:
            require_animal(session, animal_id)
        coverages = (
            self._load_day(last_day - timedelta(offset), preferences.zone)
            for offset in reversed(range(day_count))
        )
        return [
            AnimalDailySummary(
                **vars(coverage),
                times=self._load_area_times(coverage, animal_id).get(animal_id, []),
            )
            for coverage in coverages
        ]

    def _load_day(self, day: date, zone: ZoneInfo) -> DayCoverage:
        start, end = get_day_bounds(day, zone)
        until, uptimes = (
            max(min(end, get_utc_now()), start),
            UptimeRepository(self._database).get_uptime_by_stream(start, end),
        )
        zone_existed = or_(ZoneRow.removed_at.is_(None), ZoneRow.removed_at > start)
        zones = select(ZoneRow).where(~ZoneRow.ignore, zone_existed, ZoneRow.observed_since < end)
        has_sightings = StreamRow.id.in_(
            select(SightingRow.stream_id).where(*_build_overlap_condition(SightingRow, start, end))
        )
        areas = []
        with self._database.begin_read() as session:
            zone_rows = session.scalars(zones.order_by(ZoneRow.id)).all()
            streams = select(StreamRow).where(
                or_(~StreamRow.removed, StreamRow.id.in_(uptimes), has_sightings)
            )
            for stream in session.scalars(streams.order_by(StreamRow.id)):
                for zone_row in (None, *(row for row in zone_rows if row.stream_id == stream.id)):
                    first = max(start, zone_row.observed_since) if zone_row else start
                    last = min(until, zone_row.removed_at or until) if zone_row else until
                    gaps = uptimes[stream.id].find_gaps(start, until)
                    areas.append(
                        ObservedArea(
                            stream.id,
                            stream.name,
                            zone_row.id if zone_row else None,
                            zone_row.name if zone_row else None,
                            round(uptimes[stream.id].count_seconds(first, last)),
                            [gap for gap in gaps if gap[1] - gap[0] >= _MIN_GAP],
                        )
                    )
        return DayCoverage(day, start, end, areas)

    def _load_area_times(
        self, day: DayCoverage, animal_id: int | None
    ) -> dict[int | None, list[AreaTime]]:
        """Return the times by animal id, of `animal_id` or of all.

        The key None holds the unidentified.
        """
        area_indices = {(area.stream_id, area.zone_id): n for n, area in enumerate(day.places)}
        conditions = [
            *_build_overlap_condition(SightingRow, day.start, day.end),
            *([SightingRow.animal_id == animal_id] * bool(animal_id)),
        ]
        is_dismissed = SightingRow.animal_id.is_(None) & SightingRow.decision_id.is_not(None)
        zone_spans = _select_spans(ZoneIntervalRow, day, ZoneIntervalRow.zone_id).join(SightingRow)
        times = defaultdict(list)
        with self._database.begin_read() as session:
            for spans in (
                _select_spans(SightingRow, day),
                zone_spans.where(*_build_overlap_condition(ZoneIntervalRow, day.start, day.end)),
            ):
                totals = _select_totals(spans.where(*conditions, ~is_dismissed).subquery())
                for visits, seconds, animal, stream, *zone in session.execute(totals).all():
                    if (area := area_indices.get((stream, zone[0] if zone else None))) is not None:
                        times[animal].append(AreaTime(area, visits, round(seconds)))
        return times


def _build_overlap_condition(
    table: type[SightingRow | ZoneIntervalRow], start: datetime, end: datetime
) -> list[ColumnElement[bool]]:
    return [table.ended_at.between(start, end + MAX_SIGHTING_DURATION), table.started_at < end]


def _select_spans(
    table: type[SightingRow | ZoneIntervalRow], day: DayCoverage, *group_columns: object
) -> Select:
    """Select each span clipped to `day`, with the latest end of the earlier spans in its group."""
    start = case(
        (table.started_at < day.start, day.start.timestamp()),
        else_=extract("epoch", table.started_at),
    )
    end = case(
        (table.ended_at > day.end, day.end.timestamp()), else_=extract("epoch", table.ended_at)
    )
    groups: list = [SightingRow.animal_id, SightingRow.stream_id, *group_columns]
    previous_end = func.max(end).over(
        partition_by=groups, order_by=[table.started_at, table.ended_at], rows=(None, -1)
    )
    times = (start.label("start"), end.label("end"), previous_end.label("previous_end"))
    return select(*times, *groups).select_from(table)


def _select_totals(spans: Subquery) -> Select:
    """Sum visits and seconds. Overlapping spans of one animal count once."""
    start, end, previous_end, animal, *area_columns = spans.c
    is_overlapping = animal.is_not(None) & (previous_end > start)
    visits = case((is_overlapping, 0), else_=1)
    seconds = case(
        (is_overlapping & (previous_end > end), 0),
        (is_overlapping, end - previous_end),
        else_=end - start,
    )
    return select(func.sum(visits), func.sum(seconds), animal, *area_columns).group_by(
        animal, *area_columns
    )


def _classify_presence(
    presence: Presence, was_seen: bool, missing_hours: float, elapsed_hours: float, day: DayCoverage
) -> PresenceStatus:
    if presence.is_missing_after(missing_hours):
        return "missing"
    if was_seen or presence.last_seen is None:
        return "seen" if was_seen else "never seen"
    observed_seconds = (
        area.observed_seconds
        for area in day.places
        if area.stream == presence.last_stream and not area.zone_id
    )
    return (
        "not seen"
        if max(observed_seconds, default=0) >= _MIN_OBSERVED_FRACTION * 3600 * elapsed_hours
        else "unobserved"
    )
