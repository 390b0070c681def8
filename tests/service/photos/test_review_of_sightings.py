"""From a scripted camera's unknown visits, through a person's answer, to names."""

import time

import pytest

from herdsight.photos import review
from herdsight.tracking.sighting_writer import SightingWriter
from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from tests.support.scripted import ScriptedCamera, wait_until_indexed

pytestmark = pytest.mark.slow


@pytest.fixture
def visit(app_context):
    stream = app_context.registry.streams.save_camera(Camera("lane"))
    clock = iter(range(int(time.time()) - 3600, int(time.time()), 60))

    def sighting_of(tag):
        wait_until_indexed(app_context)
        camera = ScriptedCamera(app_context)
        camera.time = next(clock)
        camera.show_scene(4, left=tag)
        (event,) = SightingWriter(
            app_context.registry.sighting_reports, app_context.disk, stream, None
        ).write_reports(camera.finish_tracklets())
        return event.sighting

    return sighting_of


def list_groups(barn):
    return [
        sorted(s.id for s in group.sightings)
        for group in review.list_review_groups(barn, 0, 10).items
    ]


def test_unidentified_sightings_are_clustered_and_an_answer_identifies_later_ones(
    app_context, visit
):
    early, other, late = (visit(tag).id for tag in ("second", "first", "second"))
    assert list_groups(app_context) == [[early, late], [other]]
    assert app_context.registry.animals.get_labels() == {}
    review.name_sightings(app_context, [early, late], AnimalSelector("second"))
    assert list_groups(app_context) == [[other]]
    assert (visit("second").animal.tag, visit("stranger").animal) == ("second", None)


def test_an_undone_answer_identifies_no_later_sighting(app_context, visit):
    unknown = visit("first").id
    wrong_decision = review.name_sightings(app_context, [unknown], AnimalSelector("frist"))
    app_context.registry.decisions.undo_decision(wrong_decision.id)
    assert list_groups(app_context) == [[unknown]]
    assert visit("first").animal is None


def test_undo_reverts_derived_identities_but_keeps_independent_ones(
    app_context, enrolled_ids, visit
):
    wrong_decision = review.name_sightings(
        app_context, [visit("stranger").id], AnimalSelector(id=enrolled_ids["first"])
    )
    later = [visit(tag) for tag in ("stranger", "first")]
    assert [sighting.animal.tag for sighting in later] == ["first", "first"]
    app_context.registry.decisions.undo_decision(wrong_decision.id)
    now = app_context.registry.sightings.get_sightings([sighting.id for sighting in later])
    assert [sighting.animal and sighting.animal.tag for sighting in now] == ["first", None]


@pytest.mark.parametrize("in_view", [True, False])
def test_a_camera_does_not_write_an_undone_name_back(app_context, enrolled_ids, in_view):
    camera, stream = (
        ScriptedCamera(app_context),
        app_context.registry.streams.save_camera(Camera("lane")),
    )
    recorder = SightingWriter(app_context.registry.sighting_reports, app_context.disk, stream, None)

    def watch(frames, **scene):
        names = camera.show_scene(frames, **scene)
        list(recorder.write_reports(camera.results[-1].tracklets))
        return names, *app_context.registry.sightings.iterate_sightings(SightingFilter())

    _, sighting = watch(4, left="stranger")
    wrong_decision = review.name_sightings(
        app_context, [sighting.id], AnimalSelector(id=enrolled_ids["first"])
    )
    wait_until_indexed(app_context)
    assert watch(8, left="stranger")[0] == ["first"]
    app_context.registry.decisions.undo_decision(wrong_decision.id)
    if in_view:
        assert watch(1, left="stranger")[0] == [None]
        wait_until_indexed(app_context)
        assert watch(1, left="stranger")[0] == [None]
    (event,) = recorder.write_reports(camera.finish_tracklets())
    assert (event.sighting.id, event.sighting.animal) == (sighting.id, None)


def test_the_camera_puts_no_photo_in_the_gallery(app_context, enrolled_ids, visit):
    assert visit("first").animal.id == enrolled_ids["first"]
    assert [cow.photo_count for cow in app_context.registry.animals.iterate_animals()] == [1, 1]
    assert list_groups(app_context) == []
