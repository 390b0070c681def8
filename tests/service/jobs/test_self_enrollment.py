"""Generated cows, sent as an outside tracker's visits, enroll themselves."""

from functools import cache, partial

import numpy as np
import pytest

from herdsight.evaluation.model_reports import build_model_report
from herdsight.jobs.self_enrollment import SelfEnrollment
from herdsight.photos import review
from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.uploads import PhotoUpload
from herdsight.tracking.external_tracks import add_external_track
from herdsight_gallery.activity.snapshots import Snapshot
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.analytics.coverage import get_photo_coverage
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from herdsight_gallery.identity import photo_selection
from tests.support.data import encode_side_by_side
from tests.support.scripted import render_cow
from tests.support.sightings import (
    add_paired_read,
    format_eid,
    get_tags,
    get_time_at,
    save_sighting,
)

pytestmark = pytest.mark.slow

TAGS = ("first", "second", "stranger")


@cache
def crop(tag, number):
    """Framed a little differently each time."""
    top, left = np.random.default_rng(number).integers(0, 14, 2)
    return encode_side_by_side(render_cow(tag)[top : top + 146, left : left + 146])


@pytest.fixture
def send(app_context):
    stream = app_context.registry.streams.save_camera(Camera("exit"))

    def sighting_of(tag, seconds):
        crops = [PhotoUpload("crop", partial(crop, tag, seconds), cropped=True)]
        return add_external_track(
            app_context, stream, get_time_at(seconds), get_time_at(seconds + 4), crops
        )

    return sighting_of


def list_tags(context, sighting):
    now = {
        item.id: item
        for item in context.registry.sightings.get_sightings([item.id for item in sighting])
    }
    return [now[item.id].animal and now[item.id].animal.tag for item in sighting]


def count_photos(context):
    return [animal.photo_count for animal in context.registry.animals.iterate_animals()]


def test_an_answer_identifies_earlier_sightings_and_undo_reverts_them(app_context, send):
    sighting, self_enrollment = (
        [send(tag, 60 * n) for n, tag in enumerate(TAGS + TAGS[:1])],
        SelfEnrollment(app_context),
    )
    assert send("first", 0).id == sighting[0].id
    reply = review.name_sightings(app_context, [sighting[-1].id], AnimalSelector("first"))
    app_context.wait_until_indexed()
    assert not build_model_report(app_context).up_to_date
    self_enrollment.process_backlog()
    assert build_model_report(app_context).up_to_date
    assert list_tags(app_context, sighting) == ["first", None, None, "first"]
    app_context.registry.decisions.undo_decision(reply.id)
    self_enrollment.process_backlog()
    assert list_tags(app_context, sighting) == [None] * 4


def test_a_departed_animal_keeps_retroactively_identified_sightings(app_context, send):
    sighting, self_enrollment = [send("first", 0), send("first", 60)], SelfEnrollment(app_context)
    animal = review.name_sightings(app_context, [sighting[1].id], AnimalSelector("first")).animal_id
    self_enrollment.process_backlog()
    app_context.registry.animals.update_animal(animal, {"left_on": get_time_at(0).date()})
    app_context.wait_until_indexed()
    self_enrollment.process_backlog()
    assert list_tags(app_context, sighting) == ["first", "first"]


def test_reads_enroll_the_herd_score_it_and_can_be_overruled_and_withdrawn(
    app_context, send, monkeypatch
):
    monkeypatch.setattr(photo_selection, "MAX_AUTOMATIC_PHOTOS", 3)
    monkeypatch.setattr(photo_selection, "_NEAR_DUPLICATE_SIMILARITY", 0.999)
    reads, self_enrollment = app_context.registry.reads, SelfEnrollment(app_context)
    reads.add_animals([format_eid(number) for number in range(3)])

    def simulate_milkings(*hours):
        order = [(n, 3600 * hour + (0, 13, 45)[(n + hour) % 3]) for hour in hours for n in range(3)]
        sighting = [send(TAGS[number], seconds) for number, seconds in order]
        reads.add_reads(
            sighting[0].stream.id,
            None,
            [(format_eid(n), get_time_at(seconds + 91)) for n, seconds in order],
        )
        assert not build_model_report(app_context).up_to_date
        self_enrollment.process_backlog()
        assert list_tags(app_context, sighting) == [format_eid(number) for number, _ in order]
        return sighting

    first = simulate_milkings(0, 1, 2)
    assert count_photos(app_context) == [3, 3, 3]
    assert not any(
        "camera" in view for view in get_photo_coverage(app_context.registry.database, 1).missing
    )
    simulate_milkings(25)
    assert count_photos(app_context) == [3, 3, 3]
    origins = {photo.origin for photo in app_context.registry.photos.list_photos()}
    assert f"tag reader of stream 1, sighting {first[0].id}" not in origins
    (day,) = reads.get_daily_accuracy(9)  # the first day is left out, as no cow had photos
    assert (day.right, day.wrong, day.unnamed) == (3, 0, 0)

    correction = review.name_sightings(
        app_context, [first[3].id], AnimalSelector(eid=format_eid(1))
    )
    assert count_photos(app_context) == [2, 4, 3]
    app_context.registry.decisions.undo_decision(correction.id)
    assert count_photos(app_context) == [3, 3, 3]
    assert app_context.registry.imports.delete_reads(first[0].stream.id).photos == 9
    self_enrollment.process_backlog()
    assert (count_photos(app_context), set(list_tags(app_context, first))) == ([0, 0, 0], {None})


@pytest.mark.parametrize(
    ("seconds", "image", "cause"),
    [(-1, None, "must follow the start"), (5, np.zeros((99, 99, 3), np.uint8), "blank")],
)
def test_an_invalid_sighting_is_rejected(app_context, seconds, image, cause):
    crops = [PhotoUpload("crop", partial(encode_side_by_side, image), cropped=True)]
    with pytest.raises(InvalidValueError, match=cause):
        add_external_track(app_context, 1, get_time_at(0), get_time_at(seconds), crops)


def test_enrolling_a_look_alike_reclassifies_its_sightings(app_context):
    registry, enrollment = app_context.registry, SelfEnrollment(app_context)
    stream = registry.streams.save_camera(Camera("lane"))

    def enroll_animal(tag):
        upload = PhotoUpload("photo", partial(crop, tag, 1), cropped=True)
        result = enroll_uploads(app_context, tag, [upload])
        app_context.wait_until_indexed()
        enrollment.process_backlog()
        return result

    first, recognizer, sighting_ids = enroll_animal("first"), app_context.get_recognizer(), []
    for minute, tag in enumerate(("first", "second")):  # the camera takes both for the first
        (embedding,) = recognizer.embed_crops([render_cow(tag)])
        snapshot = Snapshot(crop(tag, 2), embedding.to_bytes(), recognizer.fingerprint)
        match = {"animal_id": first.animal.id, "photo_id": first.photo_ids[0], "probability": 0.99}
        sighting_ids.append(
            save_sighting(
                registry, stream, get_time_at(60 * minute), snapshots=[snapshot], **match
            ).id
        )
    enroll_animal("second")
    assert get_tags(registry, sighting_ids) == ["first", "second"]


def test_a_sighting_that_an_answer_leaves_out_is_not_named_by_its_read(app_context, send):
    registry, sighting_ids = (
        app_context.registry,
        [send("first", 60 * minute).id for minute in range(3)],
    )
    for sighting_id in sighting_ids:
        add_paired_read(registry, sighting_id, format_eid(1))
    (group,) = review.list_review_groups(app_context, 0, 10).items
    review.name_sightings(app_context, sighting_ids[:2], AnimalSelector("first", eid=group.eid))
    SelfEnrollment(app_context).process_backlog()
    assert get_tags(registry, sighting_ids) == ["first", "first", None]
    assert f"sighting {sighting_ids[2]}" not in str(
        [photo.origin for photo in registry.photos.list_photos()]
    )


def test_review_offers_no_cow_that_has_another_eid(app_context, enrolled_ids, send):
    registry, (first_id, second_id) = app_context.registry, enrolled_ids.values()
    add_paired_read(registry, send("stranger", 0).id, format_eid(1))

    def list_candidate_ids():
        (group,) = review.list_review_groups(app_context, 0, 10).items
        assert group.eid == format_eid(1)
        return {candidate.id for candidate in group.candidates}

    assert list_candidate_ids() == {first_id, second_id}
    registry.animals.update_animal(first_id, {"eid": format_eid(2)})
    assert list_candidate_ids() == {second_id}
