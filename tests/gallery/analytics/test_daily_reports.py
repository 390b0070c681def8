from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.activity.uptime import Uptime
from herdsight_gallery.analytics.daily_reports import get_day_bounds
from herdsight_gallery.db.tables import ZoneIntervalRow, ZoneRow
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from tests.support.sightings import save_sighting

SPRING = date(2025, 3, 30)  # Amsterdam's clocks go forward at 01:00 UTC


def get_time_at(hours):
    """From that day's midnight in Amsterdam."""
    return datetime(2025, 3, 29, 23, tzinfo=UTC) + timedelta(hours=hours)


@pytest.fixture
def cameras(registry):
    return registry.preferences.update_preferences({"timezone": "Europe/Amsterdam"})


def add_sighting(registry, tag, stream, start, end, stays=()):
    cow = registry.photos.enroll_photos(tag, []).animal.id
    intervals = [(stay.zone_id, stay.started_at, stay.ended_at) for stay in stays]
    save_sighting(
        registry, stream, get_time_at(start), get_time_at(end), cow, zone_intervals=intervals
    )
    return cow


def test_days_follow_the_clock_changes():
    lengths = (
        get_day_bounds(day, ZoneInfo("Europe/Amsterdam")) for day in (SPRING, date(2025, 10, 26))
    )
    assert [(end - start) / timedelta(hours=1) for start, end in lengths] == [23, 25]


def test_a_sighting_over_midnight_counts_for_both_days(registry, cameras):
    stream = registry.streams.save_camera(Camera("lane"))
    with registry.database.begin_write() as session:
        drawn = {"name": "feed", "ignore": False, "points": [], "observed_since": get_time_at(-99)}
        session.add(zone := ZoneRow(stream_id=stream, **drawn))
    stay = ZoneIntervalRow(
        zone_id=zone.id, started_at=get_time_at(22.5), ended_at=get_time_at(23.25)
    )
    cow = add_sighting(registry, "1", stream, 22, 25, [stay])
    days = registry.daily_reports.list_animal_days(cow, SPRING + timedelta(1), 2, cameras)
    assert [[spent.seconds / 60 for spent in day.times] for day in days] == [[60, 30], [120, 15]]
    assert registry.daily_reports.build_report(SPRING, cameras).cows[0].times == days[0].times


def test_sightings_of_one_cow_at_once_count_once(registry, cameras):
    stream = registry.streams.save_camera(Camera("lane"))
    for start, end in ((1, 4), (2, 3), (3.5, 5), (1, 4), (7, 8)):
        sighting = save_sighting(registry, stream, get_time_at(start), get_time_at(end))
        registry.decisions.name_sightings([sighting.id], AnimalSelector("1"), [])
    (spent,) = registry.daily_reports.build_report(SPRING, cameras).cows[0].times
    assert (spent.visits, spent.seconds) == (2, 5 * 3600)


def test_unknown_cows_at_once_are_several_and_what_was_dismissed_is_none(registry, cameras):
    stream = registry.streams.save_camera(Camera("lane"))
    grass, *_ = [save_sighting(registry, stream, get_time_at(1), get_time_at(2)) for _ in range(3)]
    registry.decisions.dismiss_sightings([grass.id])
    assert registry.daily_reports.build_report(SPRING, cameras).unknown_visits == 2


def test_a_camera_that_was_down_makes_no_cow_missing(registry, cameras):
    up, down = (registry.streams.save_camera(Camera(name)) for name in ("up", "down"))
    registry.uptime.save_span(None, up, (get_time_at(-5), get_time_at(30)))
    registry.uptime.save_span(None, down, (get_time_at(-5), get_time_at(2)))
    add_sighting(registry, "came", up, 20, 21)
    add_sighting(registry, "stayed away", up, -2, -1)
    add_sighting(registry, "out of sight", down, -2, -1)
    registry.animals.update_animal(add_sighting(registry, "sold", up, -2, -1), {"left_on": SPRING})
    registry.photos.enroll_photos("new", [])
    report = registry.daily_reports.build_report(SPRING, cameras)
    assert {cow.animal.tag: cow.status for cow in report.cows} == {
        "came": "seen",
        "stayed away": "missing",
        "out of sight": "unobserved",
        "new": "never seen",
    }
    assert [area.unobserved for area in report.places] == [[], [(get_time_at(2), get_time_at(23))]]


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(1, 8))),
    st.integers(0, 20),
    st.integers(20, 50),
)
def test_every_hour_is_either_watched_or_a_gap(spans, first, last):
    watched = Uptime((get_time_at(start), get_time_at(start + length)) for start, length in spans)
    hours = {hour for start, length in spans for hour in range(start, start + length)}
    observed_hours = len(hours & set(range(first, last)))
    assert watched.count_seconds(get_time_at(first), get_time_at(last)) == pytest.approx(
        3600 * observed_hours
    )
    gaps = watched.find_gaps(get_time_at(first), get_time_at(last))
    assert sum((end - start for start, end in gaps), timedelta()) == timedelta(
        hours=last - first - observed_hours
    )
