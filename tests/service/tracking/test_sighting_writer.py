import json
from contextlib import closing

import pytest
from sqlalchemy import select

from herdsight.app.disk import DiskMonitor
from herdsight.tracking.sighting_writer import SightingWriter
from herdsight.tracking.tracklet import TrackletReport
from herdsight_gallery.activity.sighting_reports import AppearanceMatch
from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.snapshots import Snapshot
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.activity.track_points import TrackPoint
from herdsight_gallery.db.tables import ZoneIntervalRow
from herdsight_gallery.errors import NotFoundError
from herdsight_gallery.herd.herd_list import HerdListEntry, import_herd_list
from herdsight_gallery.registry import Registry
from herdsight_gallery.system.outbox import EVENT_TYPES

SNAPSHOTS = (Snapshot(b"crop", b"embedding", "model"),)
INSIDE, OUTSIDE = (0.1, 0.1, 0.3, 0.3), (0.7, 0.1, 0.9, 0.3)


class WriterHarness:
    """A writer on a real registry, with one zone, one cow and one event destination."""

    def __init__(self, registry, directory):
        self.registry, stream_id = registry, registry.streams.save_camera(Camera("lane"))
        registry.zones.add_zone(stream_id, "trough", False, [(0, 0), (0.5, 0), (0.5, 1), (0, 1)])
        import_herd_list(registry.database, [HerdListEntry(1, "daisy")], True)
        (animal_id,) = registry.animals.get_labels()
        self.match = AppearanceMatch(animal_id, 0.9, 0.99, None, True)
        self._destination = registry.outbox.add_destination(
            "http://127.0.0.1/unused", None, None, EVENT_TYPES
        )
        self.disk = DiskMonitor(directory, 0)
        self.writer = SightingWriter(registry.sighting_reports, self.disk, stream_id, None)

    def write_report(self, end=100, box=OUTSIDE, start=100, since=None, **fields):
        """The cow is at `box` at `end`, and from `since` if that is given."""
        points = tuple(TrackPoint(time, box) for time in (since, end) if time)
        report = TrackletReport(start, end, snapshots=SNAPSHOTS, points=points, **fields)
        return list(self.writer.write_reports([report]))

    def list_spans(self):
        stored = self.registry.sightings.iterate_sightings(SightingFilter())
        return [(item.start.timestamp(), item.end.timestamp(), item.ongoing) for item in stored]

    def list_zone_intervals(self):
        query = select(ZoneIntervalRow.started_at, ZoneIntervalRow.ended_at).order_by("started_at")
        rows = self.registry.database.fetch_rows(query)
        return [(start.timestamp(), end.timestamp()) for start, end in rows]

    def list_events(self):
        pending = self.registry.outbox.list_pending(self._destination.id, 100).values()
        return [json.loads(body)["event_type"] for body in pending]


@pytest.fixture
def harness(tmp_path):
    registry = Registry(tmp_path)
    with closing(registry.database):
        yield WriterHarness(registry, tmp_path)


@pytest.fixture
def write_during_outage(harness, monkeypatch):
    def fail(*_):
        raise OSError("the database is unavailable")

    def write_report(*arguments, **fields):
        with monkeypatch.context() as patch, pytest.raises(OSError, match="unavailable"):
            patch.setattr(harness.registry.sighting_reports, "save_report", fail)
            harness.write_report(*arguments, **fields)

    return write_report


def test_a_tracklet_yields_an_update_when_it_starts_is_identified_and_ends(harness):
    updates = [harness.write_report(end) for end in (100, 101)]
    updates += [harness.write_report(end, match=harness.match) for end in (102, 110)]
    updates.append(harness.write_report(111, finished=True, match=harness.match))

    assert list(map(len, updates)) == [1, 0, 1, 0, 1]
    last = updates[-1][0].sighting
    assert (last.id, last.animal.tag, last.similarity) == (updates[0][0].sighting.id, "daisy", 0.9)
    assert (harness.list_spans(), harness.list_events()) == ([(100, 111, False)], ["cow_seen"])
    assert harness.registry.snapshots.get_jpeg(last.id, 0) == b"crop"
    assert list(harness.writer.write_reports([])) == []


def test_the_end_is_saved_at_an_interval_and_not_for_every_frame(harness):
    saved_ends = []
    for end in (100, 101, 102, 103):
        harness.write_report(end)
        saved_ends.append(harness.list_spans()[0][1])
    assert saved_ends == [100, 100, 102, 102]


def test_an_identity_that_is_lost_and_regained_is_announced_once(harness):
    for match in (harness.match, None, harness.match):
        assert len(harness.write_report(match=match)) == 1
    assert harness.list_events().count("cow_seen") == 1


def test_an_unknown_cow_is_announced_only_when_the_sighting_ends(harness):
    harness.write_report(160)
    assert harness.list_events() == []
    harness.write_report(161, finished=True)
    assert harness.list_events() == ["unknown_cow"]


def test_a_zone_entry_waits_for_an_identity_and_a_brief_exit_is_ignored(harness):
    events = []
    for since, end, box in [
        (100, 102, INSIDE),
        (102.5, 104, OUTSIDE),
        (104.5, 110, INSIDE),
        (110.1, 114, OUTSIDE),
    ]:
        harness.write_report(end, box, since=since)
        events.append(harness.list_events())
    assert events == [[], [], ["zone_entered"], ["zone_entered", "zone_left"]]
    harness.write_report(120, finished=True)
    assert (harness.list_events()[2:], harness.list_zone_intervals()) == (
        ["unknown_cow"],
        [(100, 110)],
    )


def test_a_merged_tracklet_hands_over_its_sighting_and_enters_no_zone_twice(harness):
    (early,) = harness.write_report(box=INSIDE)
    (late,) = harness.write_report(111, INSIDE, start=105, since=105, number=1)
    (merged,) = harness.write_report(112, INSIDE, merged_numbers=(1,))

    assert (merged.sighting.id, merged.replaces) == (early.sighting.id, late.sighting.id)
    assert (harness.list_spans(), harness.list_zone_intervals()) == (
        [(100, 112, True)],
        [(100, 112)],
    )
    assert harness.list_events() == ["zone_entered"]
    track = harness.registry.tracks.get_track(merged.sighting.id)
    assert track.points["time"].tolist() == [100, 105, 112]


def test_reports_during_an_outage_are_stored_after_it(harness, write_during_outage):
    for number in range(3):
        harness.write_report(100 + number, start=100 + number, number=number)
    write_during_outage(105, INSIDE, since=102.1, merged_numbers=(1,))
    write_during_outage(108, since=105.1, merged_numbers=(2,))
    write_during_outage(109, finished=True)

    assert [update.replaces for update in harness.writer.write_reports([])] == [2, 3]
    assert harness.list_spans() == [(100, 109, False)]
    assert harness.list_zone_intervals() == [(102.1, 105)]
    assert harness.list_events() == ["zone_entered", "zone_left", "unknown_cow"]


def test_snapshots_are_skipped_while_the_disk_is_full(harness, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(harness.disk, "is_nearly_full", lambda: True)
        (update,) = harness.write_report()
    with pytest.raises(NotFoundError):
        harness.registry.snapshots.get_jpeg(update.sighting.id, 0)
    harness.write_report(105)
    assert harness.registry.snapshots.get_jpeg(update.sighting.id, 0) == b"crop"
