from datetime import timedelta

import pytest
from sqlalchemy import select

from herdsight_gallery.activity import retention
from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.snapshots import Snapshot
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import SnapshotRow, get_utc_now
from tests.support.sightings import save_sighting

DAY, MONTH, LARGE_BYTE_LIMIT = timedelta(1), timedelta(30), 10**9
NOON = get_utc_now().replace(hour=12)
CROP = Snapshot(b"012345", b"6789", "first model")  # ten bytes in all


@pytest.fixture
def sight(registry):
    registry.preferences.update_preferences({"timezone": "UTC"})
    stream = registry.streams.save_camera(Camera("lane"))

    def save(animal_id=None, start=NOON, seconds=1, crops=1, ongoing=False):
        end = start + timedelta(seconds=seconds)
        return save_sighting(
            registry, stream, start, end, animal_id, [CROP] * crops, ongoing=ongoing
        ).id

    return save


def list_retained(registry):
    with registry.database.begin_read() as session:
        return set(map(tuple, session.execute(select(SnapshotRow.sighting_id, SnapshotRow.rank))))


def advance_running_time(registry, time):
    registry.retention.running_time.add_seconds(time.total_seconds())


@pytest.mark.parametrize("days_out", [31, 9000, -9000])
def test_a_wrong_clock_neither_hastens_nor_delays_expiry(registry, sight, days_out):
    sight(start=NOON - timedelta(days_out))
    expired = []
    for time in (timedelta(), MONTH - DAY, DAY):
        advance_running_time(registry, time)
        aged, _ = registry.retention.expire_snapshots(MONTH, LARGE_BYTE_LIMIT)
        expired.append((aged, registry.retention.expire_unknowns(MONTH, None)))
    assert expired == [(0, 0), (0, 0), (1, 1)]


def test_running_time_adds_up_over_restarts(registry, open_registry, sight, new_photo):
    registry.photos.enroll_photos("kept", [new_photo(0)])
    sight()
    lying = sight(ongoing=True)
    advance_running_time(registry, timedelta())
    advance_running_time(open_registry(), MONTH / 2)
    newer = sight()
    advance_running_time(open_registry(), MONTH / 2)
    registry.retention.expire_snapshots(MONTH, LARGE_BYTE_LIMIT)
    assert list_retained(registry) == {(lying, 0), (newer, 0)}
    assert len(registry.sightings.get_page(SightingFilter()).items) == 3
    assert registry.photos.list_photos()[0].path.exists()


def test_lowest_priority_snapshots_expire_first(registry, sight, monkeypatch):
    monkeypatch.setattr(retention, "_IN_REVIEW", 1)
    monkeypatch.setattr(retention, "_RECENT", 1)
    cow = registry.photos.enroll_photos("1", []).animal.id
    days_ago = [NOON - n * DAY for n in range(4)]
    longest, brief = sight(cow, days_ago[3], 60, crops=2), sight(cow, days_ago[3])
    unknown, in_review = sight(None, days_ago[2]), sight(None, days_ago[1], crops=2)
    registry.decisions.dismiss_sightings([grass := sight()])
    recent = sight(cow, crops=2)
    assert registry.retention.get_snapshot_usage() == retention.SnapshotUsage(
        0, days_ago[3], days_ago[2]
    )

    deleted = []
    for max_bytes in range(80, -1, -10):
        before = list_retained(registry)
        assert registry.retention.expire_snapshots(MONTH, max_bytes) == (0, 1)
        deleted += before - list_retained(registry)
    assert deleted == [
        *[(longest, 1), (grass, 0), (brief, 0), (unknown, 0), (longest, 0)],
        *[(recent, 1), (recent, 0), (in_review, 1), (in_review, 0)],
    ]
    assert registry.retention.get_snapshot_usage() == retention.SnapshotUsage(0, None, None)


def test_unknown_sightings_expire_by_age_and_bytes_and_named_ones_never(registry, sight):
    named = sight(registry.photos.enroll_photos("1", []).animal.id)
    dismissed, _, newest = (sight() for _ in range(3))
    registry.decisions.dismiss_sightings([dismissed])
    advance_running_time(registry, timedelta())

    def list_remaining(*limits):
        registry.retention.expire_unknowns(*limits)
        return [sighting.id for sighting in registry.sightings.iterate_sightings(SightingFilter())]

    assert len(list_remaining(None, None)) == len(list_remaining(DAY, LARGE_BYTE_LIMIT)) == 4
    assert list_remaining(None, 400) == [newest, dismissed, named]
    assert list_remaining(timedelta(0), None) == [dismissed, named]
