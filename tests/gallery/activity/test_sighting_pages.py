from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import delete, event, insert

from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import SightingRow
from herdsight_gallery.registry import Registry


def get_hour_time(hour):
    return None if hour is None else datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hour)


def store_sightings(registry, spans):
    """Each is a start and a length in hours. Their ids count from 1."""
    stream = min(registry.streams.list_cameras(), default=None) or registry.streams.save_camera(
        Camera("lane")
    )
    same = {"stream_id": stream, "animal_id": registry.photos.enroll_photos("1", []).animal.id}
    rows = [
        {
            "id": n,
            "started_at": get_hour_time(start),
            "ended_at": get_hour_time(start + hours),
            "ongoing": False,
            **same,
        }
        for n, (start, hours) in enumerate(spans, 1)
    ]
    with registry.database.begin_write() as session:
        session.execute(delete(SightingRow))
        session.execute(insert(SightingRow), rows)


HOURS = st.integers(0, 9)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(HOURS, HOURS), min_size=1, max_size=10), st.none() | HOURS, st.none() | HOURS
)
def test_pages_give_each_match_once_in_whatever_order_they_were_stored(
    registry, spans, since, until
):
    store_sightings(registry, spans)
    matches = [
        (start, n)
        for n, (start, hours) in enumerate(spans, 1)
        if start + hours >= (since or 0) and (until is None or start <= until)
    ]
    expected = SightingFilter(since=get_hour_time(since), until=get_hour_time(until))
    pages = [registry.sightings.get_page(expected, None, 3)]
    while pages[-1].next:
        pages.append(registry.sightings.get_page(expected, pages[-1].next, 3))
    result = [sighting for page in pages for sighting in page.items]
    assert [sighting.id for sighting in result] == [n for _, n in sorted(matches, reverse=True)]
    assert list(registry.sightings.iterate_sightings(expected)) == result


def test_a_page_follows_on_from_a_sighting_that_is_gone(registry):
    store_sightings(registry, [(hour, 0) for hour in range(5)])
    first = registry.sightings.get_page(SightingFilter(), None, 2)
    with registry.database.begin_write() as session:
        session.execute(delete(SightingRow).where(SightingRow.id == first.next))
    rest = registry.sightings.get_page(SightingFilter(), first.next).items
    assert [sighting.id for sighting in rest] == [3, 2, 1]


@pytest.mark.parametrize("only", [{}, {"animal": 1}, {"stream": 1}])
def test_a_page_costs_the_same_among_ten_times_the_sightings(tmp_path, only):
    def count_steps(count):
        store_sightings(registry, [(hour, 1) for hour in range(count)])
        middle, counted = count // 2, []
        for since, until in ((None, middle), (middle - 2, middle), (count - 2, None), (0, None)):
            for before in (None, middle):
                taken.clear()
                expected = SightingFilter(
                    since=get_hour_time(since), until=get_hour_time(until), **only
                )
                registry.sightings.get_page(expected, before, 10)
                counted.append(len(taken))
        return counted

    taken = []
    with closing((registry := Registry(tmp_path)).database):

        @event.listens_for(registry.database.engine, "checkout")
        def count_sqlites_steps(connection, *_):
            connection.set_progress_handler(lambda: taken.append(None), 10)

        count_steps(20)  # SQLite also calls the handler while it prepares a statement
        assert count_steps(2000) == pytest.approx(count_steps(200), abs=15)
