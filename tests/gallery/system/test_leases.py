from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import update
from sqlalchemy.exc import OperationalError

from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db import connections
from herdsight_gallery.db.tables import LeaseRow, StreamRow, get_utc_now
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.registry import Registry
from tests.support.sightings import save_sighting
from tests.support.waiting import wait_until


def test_an_owner_taken_for_dead_can_record_nothing_more(registry):
    stream, leases = registry.streams.save_camera(Camera("lane")), registry.leases

    def record_sighting(owner):
        save_sighting(registry, stream, get_utc_now(), ongoing=True, owner=owner)

    assert (leases.claim_streams("old", 4, []), leases.claim_streams("new", 4, [])) == (
        [stream],
        [],
    )
    record_sighting("old")
    with registry.database.begin_write() as session:
        session.execute(update(LeaseRow).values(beat=get_utc_now() - timedelta(minutes=1)))
    assert leases.claim_streams("new", 4, []) == [stream]
    registry.sighting_reports.close_sightings([stream])
    assert leases.publish_state(stream, "old") is None
    with pytest.raises(ConflictError, match="another process"):
        record_sighting("old")
    assert [
        sighting.ongoing for sighting in registry.sightings.get_page(SightingFilter()).items
    ] == [False]


def test_a_lock_has_one_holder_until_it_is_released(open_registry):
    first, second = (open_registry().database.create_lock("chores") for _ in range(2))
    assert [first.try_acquire(), second.try_acquire(), first.try_acquire()] == [True, False, True]
    first.release()
    assert wait_until(second.try_acquire)
    second.release()


def test_a_dead_owners_sightings_end_even_if_the_stream_was_removed(registry):
    lost, retained = (registry.streams.save_camera(Camera(name)) for name in ("lost", "kept"))
    for stream in registry.leases.claim_streams("owner", 4, []):
        save_sighting(registry, stream, get_utc_now(), ongoing=True, owner="owner")
    registry.streams.remove_camera(lost)
    with registry.database.begin_write() as session:
        session.get(LeaseRow, lost).beat = get_utc_now() - timedelta(minutes=1)
    registry.sighting_reports.close_abandoned_sightings()
    sighting = registry.sightings.get_page(SightingFilter()).items
    assert {item.stream.id: item.ongoing for item in sighting} == {lost: False, retained: True}


def test_a_suspended_writer_loses_its_lock_and_commits_nothing(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_TRANSACTION_TIMEOUT_SECONDS", 2)
    url = postgres.create_database()
    frozen, other = (Registry(tmp_path, url) for _ in range(2))
    with closing(frozen.database), closing(other.database):
        with pytest.raises(OperationalError), frozen.database.begin_write() as session:
            session.add(StreamRow(name="frozen", fps=1, enabled=True))
            session.flush()
            other.streams.save_camera(Camera("other"))
        assert [camera.name for camera in frozen.streams.list_cameras().values()] == ["other"]
