from dataclasses import replace
from datetime import date, timedelta

import pytest

from herdsight_gallery.activity.sighting_reports import SightingReport
from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.herd import removed_photos
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from tests.support.embeddings import create_axis_embedding, open_index_manager
from tests.support.sightings import get_tags, save_sighting

NOON = get_utc_now()


def get_time(minute):
    return NOON + timedelta(minutes=minute)


@pytest.fixture
def sight(registry):
    stream = registry.streams.save_camera(Camera("lane"))

    def save(minute, animal_id=None, id=None):
        return save_sighting(
            registry,
            stream,
            get_time(minute),
            get_time(minute + 0.5),
            animal_id,
            ongoing=True,
            sighting_id=id,
        )

    return save


def get_state(registry):
    animals = registry.animals.get_page().items
    return (
        animals,
        registry.photos.list_photos(),
        registry.sightings.get_page(SightingFilter()).items,
    )


def test_naming_is_undone_whole(registry, new_photo, sight, tmp_path):
    ids = [sight(0).id, sight(1).id]
    before = get_state(registry)
    decision = registry.decisions.name_sightings(
        ids, AnimalSelector("007", "Daisy"), [new_photo(0)]
    )
    assert [(s.animal.tag, s.reviewed) for s in registry.sightings.get_sightings(ids)] == [
        ("007", True)
    ] * 2
    assert registry.decisions.undo_decision(decision.id).undone
    assert get_state(registry) == before
    assert not list(tmp_path.glob("photos/*/*"))
    with pytest.raises(ConflictError, match="already"):
        registry.decisions.undo_decision(decision.id)


def test_two_boxes_on_one_cow_can_be_named_together(registry, sight):
    ids = [sight(0).id, sight(0.2).id]
    registry.decisions.name_sightings(ids, AnimalSelector("007"), [])
    assert [sighting.animal.tag for sighting in registry.sightings.get_sightings(ids)] == [
        "007",
        "007",
    ]


def test_undoing_a_new_tag_preserves_the_edited_animal_record(registry, new_photo, sight):
    decision = registry.decisions.name_sightings(
        [sight(0).id], AnimalSelector("007"), [new_photo(0)]
    )
    assert decision.new_animal
    assert registry.decisions.get_page().items == [decision]
    registry.animals.update_animal(decision.animal_id, {"birth_date": date(2021, 3, 14)})
    registry.decisions.undo_decision(decision.id)
    (animal,), photos, (sighting,) = get_state(registry)
    assert (animal.birth_date, photos, sighting.animal) == (date(2021, 3, 14), [], None)


def test_an_undone_correction_follows_a_later_merge(registry, sight):
    a, b, c = (registry.photos.enroll_photos(tag, []).animal.id for tag in "abc")
    sighting = sight(0, a)
    correction = registry.decisions.name_sightings([sighting.id], AnimalSelector(id=b), [])
    merge = registry.decisions.merge_animals(a, c)
    registry.decisions.undo_decision(correction.id)
    assert get_tags(registry, [sighting.id]) == ["c"]
    registry.decisions.undo_decision(merge.id)
    assert registry.sightings.get_sightings([sighting.id]) == [sighting]


def test_an_answer_is_not_undone_while_its_animal_is_merged_away(registry, sight):
    retained = registry.photos.enroll_photos("kept", []).animal.id
    reply = registry.decisions.name_sightings([sight(0).id], AnimalSelector("new"), [])
    registry.decisions.merge_animals(reply.animal_id, retained)
    with pytest.raises(ConflictError, match=r"merged new into kept.*undo it first"):
        registry.decisions.undo_decision(reply.id)


def test_a_sighting_can_be_confirmed_for_a_departed_animal(registry, sight):
    old = registry.photos.enroll_photos("12", []).animal.id
    named, earlier, since = sight(0, old), sight(-3 * 24 * 60), sight(1)
    registry.animals.update_animal(old, {"left_on": NOON.date() - timedelta(1)})
    assert registry.decisions.name_sightings([named.id], AnimalSelector("12"), []).animal_id == old
    successor = registry.photos.enroll_photos("12", []).animal.id
    answers = [
        registry.decisions.name_sightings([s.id], AnimalSelector("12"), [])
        for s in (named, earlier, since)
    ]
    assert [reply.animal_id for reply in answers] == [old, old, successor]


def test_merging_into_a_cow_who_has_left_sends_no_one_away(registry):
    left = registry.photos.enroll_photos("12", []).animal.id
    registry.animals.update_animal(left, {"left_on": date(2020, 1, 1)})
    present, before = registry.photos.enroll_photos("12", []).animal.id, get_state(registry)
    merge = registry.decisions.merge_animals(present, left)
    assert [(cow.id, cow.left_on) for cow in registry.animals.iterate_animals()] == [(left, None)]
    registry.decisions.undo_decision(merge.id)
    assert get_state(registry) == before


def test_a_corrected_box_is_a_new_photo_and_can_be_undone(registry, new_photo):
    registry.photos.enroll_photos("1", [replace(new_photo(0), taken_at=NOON)])
    (old,), before = registry.photos.list_photos(), get_state(registry)
    assert (
        registry.decisions.enroll_photos(AnimalSelector("1"), [new_photo(0, (0, 0, 10.4, 10))])[1]
        is None
    )
    _, decision = registry.decisions.enroll_photos(
        AnimalSelector("1", "Daisy"), [new_photo(0, (0, 0, 9, 9))]
    )
    (new,) = registry.photos.list_photos()
    assert (new.box, new.taken_at, new.id > old.id) == ((0, 0, 9, 9), NOON, True)
    registry.decisions.undo_decision(decision.id)
    assert get_state(registry) == before
    assert old.path.read_bytes() == b"0"


def test_only_the_latest_soft_deleted_photos_are_kept_and_deletion_cascades(
    registry, new_photo, monkeypatch
):
    monkeypatch.setattr(removed_photos, "MAX_REMOVED_PHOTOS", 2)
    enrollment = registry.photos.enroll_photos("1", [new_photo(n) for n in range(3)])
    paths = [photo.path for photo in registry.photos.list_photos()]
    first, second, _ = map(registry.decisions.remove_photo, enrollment.photo_ids)
    assert (len(registry.photos.get_digests()), registry.photo_store.find_untracked_files()) == (
        2,
        set(),
    )
    with pytest.raises(ConflictError, match="for good"):
        registry.decisions.undo_decision(first.id)
    registry.decisions.undo_decision(second.id)
    assert [photo.path for photo in registry.photos.list_photos()] == [paths[1]]
    registry.photos.delete_animal(enrollment.animal.id)
    assert not any(path.exists() for path in paths[1:])


def test_a_dismissed_sighting_that_is_absorbed_ends(registry, sight):
    early, late = sight(0), sight(1)
    registry.decisions.dismiss_sightings([late.id])
    report = SightingReport(get_time(0).timestamp(), get_time(2).timestamp(), finished=True)
    registry.sighting_reports.save_report(early.stream.id, report, early.id, late.id)
    assert [sighting.ongoing for sighting in get_state(registry)[2]] == [False, False]


def test_a_correction_outranks_the_camera_and_undoes_in_any_order(registry, new_photo, sight):
    wrong = registry.photos.enroll_photos("wrong", [new_photo(0)]).animal.id
    sighting = sight(0, wrong)
    correction = registry.decisions.name_sightings([sighting.id], AnimalSelector("right"), [])
    assert sight(0, wrong, sighting.id).animal.tag == "right"
    dismissal = registry.decisions.dismiss_sightings([sighting.id])
    assert sight(0, wrong, sighting.id).animal is None
    for decision in (correction, dismissal):
        registry.decisions.undo_decision(decision.id)
    assert registry.sightings.get_sightings([sighting.id]) == [sighting]


def test_a_crop_follows_the_latest_answer_that_stands(registry, new_photo, sight):
    def list_owners():
        return [photo.animal_id for photo in registry.photos.list_photos()]

    sighting_id, decisions = sight(0).id, registry.decisions
    crops = [replace(new_photo(0), sighting_id=sighting_id)]
    first = decisions.name_sightings([sighting_id], AnimalSelector("one"), crops)
    second = decisions.name_sightings([sighting_id], AnimalSelector("two"), crops)
    assert list_owners() == [second.animal_id]
    dismissal = decisions.dismiss_sightings([sighting_id])
    assert list_owners() == []
    decisions.undo_decision(second.id)
    assert list_owners() == []
    decisions.undo_decision(dismissal.id)
    assert list_owners() == [first.animal_id]


def test_a_merge_moves_everything_and_is_undone_whole(registry, new_photo, sight, request):
    retained = registry.photos.enroll_photos("kept", [new_photo(0)]).animal.id
    deleted = registry.photos.enroll_photos(
        "gone", [new_photo(1)], "Daisy", "982000190869343"
    ).animal.id
    sighting, before = sight(0, deleted), get_state(registry)
    index_manager = open_index_manager(registry)
    request.addfinalizer(index_manager.close)

    def second_photo():
        return (
            index_manager.get_classifier()
            .classify_embeddings([create_axis_embedding(1)])[0]
            .animal_id
        )

    assert second_photo() == deleted
    merge = registry.decisions.merge_animals(deleted, retained)
    (animal,) = registry.animals.get_page().items
    assert (animal.name, animal.eid, animal.photo_count) == ("Daisy", "982000190869343", 2)
    assert second_photo() == sight(0, deleted, sighting.id).animal.id == retained
    registry.decisions.undo_decision(merge.id)
    assert (get_state(registry), second_photo()) == (before, deleted)
