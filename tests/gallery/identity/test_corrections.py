"""A correction of one input reaches the names and the photos that followed from it."""

from dataclasses import replace
from datetime import date, timedelta
from itertools import count

import pytest

from herdsight_gallery.activity.sighting_reports import AppearanceMatch, SightingReport
from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.snapshots import Snapshot
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.activity.track_points import TrackPoint
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from herdsight_gallery.herd.herd_list import HerdListEntry, import_herd_list
from herdsight_gallery.identity import photo_selection, writer
from herdsight_gallery.identity.imports import Removal
from tests.support.sightings import (
    add_paired_read,
    enroll_requested_photos,
    format_eid,
    get_tags,
    get_time_at,
    save_sighting,
)

pytestmark = pytest.mark.slow

EID, OTHER_EID = format_eid(1), format_eid(2)


class Farm:
    """A registry with one camera, whose sightings have one distinct crop each."""

    def __init__(self, registry, new_photo):
        self.registry, self.decisions, self._new_photo = registry, registry.decisions, new_photo
        self.stream, self._minutes = registry.streams.save_camera(Camera("exit")), count()

    def add_animal(self, tag, eid=None):
        return self.registry.photos.enroll_photos(tag, [], eid=eid).animal.id

    def add_sighting(self, **options):
        start = get_time_at(60 * next(self._minutes))
        return save_sighting(
            self.registry, self.stream, start, start + timedelta(seconds=10), **options
        ).id

    def add_read_sighting(self, eid):
        sighting_id = self.add_sighting()
        add_paired_read(self.registry, sighting_id, eid)
        self.select_photos()
        return sighting_id

    def create_crop(self, sighting_id):
        return replace(self._new_photo(0, read=str(sighting_id).encode), sighting_id=sighting_id)

    def select_photos(self):
        enroll_requested_photos(self.registry, self.create_crop)

    def answer(self, sighting_ids, excluded_ids=(), **selector):
        crops = [self.create_crop(sighting_id) for sighting_id in sighting_ids]
        decision = self.decisions.name_sightings(
            sighting_ids, AnimalSelector(**selector), crops, excluded_ids
        )
        self.select_photos()
        return decision

    def set_eid(self, animal_id, eid):
        self.registry.animals.update_animal(animal_id, {"eid": eid})

    def get_tags(self, *sighting_ids):
        return get_tags(self.registry, sighting_ids)

    def count_photos(self):
        return {
            animal.tag: animal.photo_count for animal in self.registry.animals.iterate_animals()
        }

    def list_unknown_eids(self):
        return [unknown.eid for unknown in self.registry.reads.list_unknown_eids()]


@pytest.fixture
def farm(registry, new_photo):
    return Farm(registry, new_photo)


def test_an_undone_answer_leaves_nothing_though_the_tag_was_read_again(farm, registry):
    wrong = farm.add_animal("wrong")
    first = farm.add_read_sighting(EID)
    answer = farm.answer([first], id=wrong, eid=EID)
    second = farm.add_read_sighting(EID)
    matched = farm.add_sighting(animal_id=wrong, photo_id=registry.photos.list_photos()[-1].id)
    assert (farm.get_tags(first, second, matched), farm.count_photos()) == (
        ["wrong"] * 3,
        {"wrong": 2},
    )
    farm.decisions.undo_decision(answer.id)
    farm.select_photos()
    assert (farm.get_tags(first, second, matched), farm.count_photos()) == (
        [None] * 3,
        {"wrong": 0},
    )
    assert farm.list_unknown_eids() == [EID]


def test_the_reads_count_again_after_an_answer_about_an_unknown_tag_is_undone(farm):
    sightings = [farm.add_read_sighting(EID) for _ in range(2)]
    farm.decisions.undo_decision(farm.answer(sightings[:1], tag="typo", eid=EID).id)
    assert (farm.count_photos(), farm.list_unknown_eids()) == ({}, [EID])
    farm.add_animal("right", EID)
    farm.select_photos()
    assert (farm.get_tags(*sightings), farm.count_photos()) == (["right"] * 2, {"right": 2})


def test_the_reads_enroll_a_deleted_animal_that_is_added_again(farm, registry):
    animal_id, sighting = farm.add_animal("a", EID), farm.add_read_sighting(EID)
    registry.photos.delete_animal(animal_id)
    assert (farm.get_tags(sighting), farm.list_unknown_eids(), registry.photos.get_digests()) == (
        [None],
        [EID],
        {},
    )
    farm.add_animal("again", EID)
    farm.select_photos()
    assert (farm.get_tags(sighting), farm.count_photos()) == (["again"], {"again": 1})


def test_sightings_and_photos_follow_a_moved_eid(farm):
    a, b = farm.add_animal("a", EID), farm.add_animal("b")
    sighting = farm.add_read_sighting(EID)
    farm.set_eid(a, None)
    farm.set_eid(b, EID)
    assert (farm.get_tags(sighting), farm.count_photos()) == (["b"], {"a": 0, "b": 1})


def test_history_stays_with_an_animal_whose_lost_tag_is_replaced(farm):
    a, b = farm.add_animal("a", EID), farm.add_animal("b")
    sighting = farm.add_read_sighting(EID)
    farm.set_eid(a, OTHER_EID)
    assert (farm.get_tags(sighting), farm.count_photos(), farm.list_unknown_eids()) == (
        ["a"],
        {"a": 1, "b": 0},
        [],
    )
    farm.set_eid(b, EID)  # so it had been entered for the wrong animal
    assert (farm.get_tags(sighting), farm.count_photos()) == (["b"], {"a": 0, "b": 1})


def test_history_stays_with_a_departed_animal_whose_transponder_is_reused(farm, registry):
    a, sighting = farm.add_animal("a", EID), farm.add_read_sighting(EID)
    registry.animals.update_animal(a, {"left_on": date(2025, 4, 1), "eid": None})
    farm.add_animal("heifer", EID)
    later = save_sighting(registry, farm.stream, get_time_at(90 * 86_400)).id
    add_paired_read(registry, later, EID)
    assert farm.get_tags(sighting, later) == ["a", "heifer"]


def test_a_read_that_arrived_during_a_merge_follows_the_eid_when_that_is_undone(farm):
    merge = farm.decisions.merge_animals(farm.add_animal("a", EID), farm.add_animal("b"))
    sighting = farm.add_read_sighting(EID)
    assert (farm.get_tags(sighting), farm.count_photos()) == (["b"], {"b": 1})
    farm.decisions.undo_decision(merge.id)
    assert (farm.get_tags(sighting), farm.count_photos()) == (["a"], {"a": 1, "b": 0})


def test_undoing_a_correction_does_not_restore_deleted_reads(farm, registry, tmp_path):
    farm.add_animal("read", EID)
    sighting = farm.add_read_sighting(EID)
    correction = farm.answer([sighting], tag="other")
    registry.imports.delete_reads(farm.stream)
    farm.decisions.undo_decision(correction.id)
    assert (farm.get_tags(sighting), farm.count_photos()) == ([None], {"read": 0})
    assert not list(tmp_path.glob("photos/*/*"))


def test_a_confirmed_sighting_keeps_a_photo_when_its_read_is_deleted(farm, registry):
    animal_id, sighting = farm.add_animal("a", EID), farm.add_read_sighting(EID)
    farm.answer([sighting], id=animal_id)
    registry.imports.delete_reads(farm.stream)
    farm.select_photos()
    assert (farm.get_tags(sighting), farm.count_photos()) == (["a"], {"a": 1})


def test_an_excluded_sighting_is_not_named_by_its_read(farm):
    kept, excluded = farm.add_read_sighting(EID), farm.add_read_sighting(EID)
    farm.answer([kept], [excluded], tag="a", eid=EID)
    assert (farm.get_tags(kept, excluded), farm.count_photos()) == (["a", None], {"a": 1})


def test_the_evidence_moves_with_a_sighting_that_an_earlier_file_absorbs(farm, registry):
    def ingest(start, end, visible):
        report = SightingReport(*(get_time_at(time).timestamp() for time in visible), finished=True)
        span = get_time_at(start), get_time_at(end)
        registry.sighting_reports.add_recording(farm.stream, span, [report], 10, lambda *_: 1)
        (sighting,) = registry.sightings.iterate_sightings(SightingFilter())
        return sighting

    farm.add_animal("a", EID)
    add_paired_read(registry, ingest(100, 200, (100.5, 110)).id, EID)
    farm.select_photos()
    joined = ingest(0, 100, (90, 99.5))
    assert (joined.start, joined.animal.tag, joined.identity_source) == (
        get_time_at(90),
        "a",
        "rfid",
    )
    assert [read.sighting for read in registry.reads.get_page(farm.stream).items] == [joined.id]
    farm.answer([joined.id], tag="b")
    assert farm.count_photos() == {"a": 0, "b": 1}


@pytest.mark.parametrize("box", [(0, 0, 10, 10), (1, 2, 9, 9)], ids=["same box", "redrawn box"])
def test_filing_a_photo_under_another_animal_moves_it(farm, registry, new_photo, box):
    first, _ = farm.decisions.enroll_photos(AnimalSelector("wrong"), [new_photo(0)])
    matched = farm.add_sighting(animal_id=first.animal.id, photo_id=first.photo_ids[0])
    _, decision = farm.decisions.enroll_photos(
        AnimalSelector("right"), [replace(new_photo(0, box), can_move=True)]
    )
    assert "1 moved from wrong" in decision.summary
    assert (farm.count_photos(), farm.get_tags(matched)) == ({"wrong": 0, "right": 1}, [None])
    farm.decisions.undo_decision(decision.id)
    assert (farm.count_photos(), farm.get_tags(matched)) == ({"wrong": 1}, ["wrong"])


def test_a_fragment_replaces_the_full_image_but_no_good_crop(farm, registry, new_photo):
    def enroll(box):
        farm.decisions.enroll_photos(
            AnimalSelector("a"), [replace(new_photo(0, box), full_box=(0, 0, 100, 100))]
        )
        return [photo.box for photo in registry.photos.list_photos()]

    enroll((0, 0, 100, 100))
    assert enroll((10, 10, 60, 50)) == [(10, 10, 60, 50)]
    assert enroll((12, 10, 30, 30)) == [(10, 10, 60, 50)]


@pytest.mark.parametrize("is_unbroken", [True, False])
def test_a_confirmed_track_offers_its_later_crops_only_while_unbroken(farm, registry, is_unbroken):
    sighting_id = farm.add_sighting(ongoing=True)
    farm.answer([sighting_id], tag="a")
    times = get_time_at(0).timestamp(), get_time_at(30).timestamp()
    report = SightingReport(
        *times, snapshots=(Snapshot(b"lying", b"", "model"),), is_unbroken=is_unbroken
    )
    registry.sighting_reports.save_report(farm.stream, report, sighting_id)
    requests = photo_selection.iterate_requests(registry.database)
    assert [request.sighting_ids for request in requests] == [[sighting_id]] * is_unbroken


def test_a_large_change_is_finished_from_the_queue(farm, registry, monkeypatch):
    monkeypatch.setattr(writer, "MAX_SYNCHRONOUS_SIGHTINGS", 2)
    sightings = [farm.add_read_sighting(EID) for _ in range(4)]
    farm.add_animal("a", EID)
    assert farm.get_tags(*sightings) == [None, None, "a", "a"]
    assert [registry.identity_writer.resolve_queued_sightings() for _ in range(2)] == [True, False]
    assert farm.get_tags(*sightings) == ["a"] * 4


def test_a_herd_list_is_taken_out_except_for_what_has_been_used_since(farm, registry):
    farm.add_animal("old")
    sighting = farm.add_read_sighting(EID)
    entries = [
        HerdListEntry(1, "old", "Ivy", EID),
        HerdListEntry(2, "unused"),
        HerdListEntry(3, "used"),
    ]
    _, import_id = import_herd_list(registry.database, entries, True, "herd.csv")
    farm.answer([farm.add_sighting()], tag="used")
    preview = registry.imports.delete_import(import_id, apply=False)
    assert preview == Removal(
        False, photos=1, names=1, animals=1, restored_animals=1, kept_animals=1
    )
    assert registry.imports.delete_import(import_id) == replace(preview, applied=True)
    assert [
        (animal.tag, animal.name, animal.eid, animal.photo_count)
        for animal in registry.animals.iterate_animals()
    ] == [("old", None, None, 0), ("used", None, None, 1)]
    assert farm.get_tags(sighting) == [None]


def test_deleting_footage_cuts_its_time_out_of_sightings_tracks_and_uptime(farm, registry):
    def create_report(start, end, animal_id=None):
        times = [get_time_at(second).timestamp() for second in range(start, end + 1, 10)]
        points = tuple(
            TrackPoint(time, (0.1, 0.1 + index % 2 / 10, 0.5, 0.5), "lying")
            for index, time in enumerate(times)
        )
        match = animal_id and AppearanceMatch(animal_id, 0.5, 0.9, None, True)
        return SightingReport(
            times[0], times[-1], match, finished=True, points=points, frame_size=(9, 9)
        )

    reports = [
        create_report(0, 300, farm.add_animal("a")),
        create_report(120, 130),
        create_report(150, 250),
    ]
    whole, span = (get_time_at(0), get_time_at(300)), (get_time_at(100), get_time_at(200))
    registry.sighting_reports.add_recording(farm.stream, whole, reports, 10, lambda *_: 0)
    assert registry.imports.delete_footage(farm.stream, span) == Removal(
        True, sightings=1, shortened=2
    )
    remaining = sorted(
        registry.sightings.iterate_sightings(SightingFilter()), key=lambda sighting: sighting.id
    )
    assert [(sighting.start, sighting.end, bool(sighting.animal)) for sighting in remaining] == [
        (get_time_at(start), get_time_at(end), is_named)
        for start, end, is_named in ((0, 100, True), (200, 250, False), (200, 300, True))
    ]
    for sighting in remaining:
        times = registry.tracks.get_track(sighting.id).points["time"]
        assert (times[0], times[-1]) == pytest.approx(
            (sighting.start.timestamp(), sighting.end.timestamp()), abs=0.01
        )
    assert registry.uptime.get_uptime_by_stream(*whole)[farm.stream].find_gaps(*whole) == [span]
