import numpy as np
import pytest

from herdsight.tracking.frame import Frame
from herdsight.tracking.pipeline import process_batch
from herdsight.tracking.stream_state import StreamTrackingState
from herdsight_gallery.activity.zones import Zone
from herdsight_models.imaging.decoding import Photo, PhotoError
from tests.support.scripted import ScriptedCamera, ScriptedDetector

LEFT_HALF = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]


@pytest.fixture
def camera(app_context, enrolled_ids):
    return ScriptedCamera(app_context)


def list_spans(reports):
    return [(report.start, report.end) for report in reports]


def test_each_cow_in_a_frame_gets_its_own_track_identity_and_sighting(camera, enrolled_ids):
    assert camera.show_scene(left="first", right="second") == []  # one box is not yet a track
    assert camera.show_scene(3, left="first", right="second") == ["first", "second"]
    left, right = camera.results[-1].detections
    assert (left.box, left.score) == ((40, 40, 200, 200), 0.9)
    assert left.track != right.track
    assert [report.animal_id for report in camera.finish_tracklets()] == list(enrolled_ids.values())


@pytest.mark.parametrize(("next_cow", "name"), [("second", "second"), ("stranger", None)])
def test_a_track_that_jumps_to_another_cow_loses_its_name(camera, next_cow, name):
    assert camera.show_scene(4, left="first") == ["first"]
    assert camera.show_scene(5, left=next_cow) == [name]
    assert ["first"] not in camera.names[4:]
    before, after = camera.finish_tracklets()
    assert before.end < 2 <= after.start


def test_one_outlier_crop_withholds_the_identity_without_ending_the_sighting(camera):
    camera.show_scene(4, left="first")
    assert camera.show_scene(left="stranger") == [None]
    assert camera.show_scene(left="first") == ["first"]
    assert list_spans(camera.finish_tracklets()) == [(0, 2.5)]


@pytest.mark.parametrize(("tag", "name"), [("first", "first"), ("stranger", None)])
def test_a_cow_hidden_for_a_moment_is_on_one_sighting(camera, tag, name):
    camera.show_scene(3, left=tag)
    camera.show_scene(10)
    assert camera.show_scene(4, left=tag) == [name]
    assert list_spans(camera.finish_tracklets()) == [(0, 8)]


def test_a_cow_away_for_longer_than_the_gap_is_on_a_new_sighting(camera, app_context):
    camera.show_scene(3, left="first")
    camera.show_scene(round(2 * app_context.settings.visit_gap_seconds) + 2)
    assert [report.finished for result in camera.results for report in result.tracklets].count(
        True
    ) == 1
    camera.show_scene(3, left="first")
    early, late = camera.finish_tracklets()
    assert (early.end, early.animal_id) == (1, late.animal_id)
    assert early.number != late.number


def test_a_tied_identity_claim_is_assigned_to_neither_track(camera):
    assert camera.show_scene(4, left="first", right="first") == [None, None]


def test_a_brief_conflicting_claim_preserves_the_sightings_identity(camera, enrolled_ids):
    camera.show_scene(6, left="first")
    assert camera.show_scene(3, left="first", right="first") == [None, None]
    assert [report.animal_id for report in camera.finish_tracklets()] == [
        enrolled_ids["first"],
        None,
    ]


def test_a_persistent_conflicting_claim_clears_the_sightings_identity(camera):
    camera.show_scene(6, left="first")
    camera.show_scene(10, left="first", right="first")
    assert [report.animal_id for report in camera.finish_tracklets()] == [None, None]


def test_an_active_track_follows_a_merge_of_its_animal(camera, app_context, enrolled_ids):
    camera.show_scene(4, left="first")
    app_context.registry.decisions.merge_animals(enrolled_ids["first"], enrolled_ids["second"])
    assert camera.show_scene(left="first") == ["second"]


def test_deleting_an_animal_clears_its_active_tracks_identity(camera, app_context, enrolled_ids):
    assert camera.show_scene(3, left="first") == ["first"]
    app_context.registry.photos.delete_animal(enrolled_ids["first"])
    assert camera.show_scene(left="first") == [None]


def test_a_weak_box_keeps_a_track_going_but_starts_none(camera):
    assert camera.show_scene(4, right="second", score=0.3) == []
    camera.show_scene(3, left="first")
    camera.show_scene(left="first", right="second", score=0.3)
    assert camera.show_scene(left="first", right="second", score=0.3) == ["first"]


def test_a_cow_in_an_ignored_zone_is_not_tracked(app_context, enrolled_ids):
    ignoring = ScriptedCamera(app_context, [Zone(2, "road", True, LEFT_HALF)])
    assert ignoring.show_scene(5, left="first", right="second") == ["second"]


def test_a_sighting_outlasts_a_change_of_detector(camera):
    camera.show_scene(4, left="first")
    camera.detector = ScriptedDetector()
    assert camera.show_scene(4, left="first") == ["first"]
    assert list_spans(camera.finish_tracklets()) == [(0, 3.5)]


def test_a_frame_that_cannot_be_read_costs_only_itself(camera):
    def fail_to_decode():
        raise PhotoError("cut off")

    camera.show_scene(3, left="first")
    with pytest.raises(PhotoError, match="cut off"):
        camera.pipeline.process_frame(fail_to_decode)
    assert camera.show_scene(left="first") == ["first"]


def test_a_cow_lying_still_stays_seen_at_a_fraction_of_the_work(camera, app_context, monkeypatch):
    recognizer, embedded = app_context.get_recognizer(), []
    embed_crops = recognizer.embed_crops
    monkeypatch.setattr(
        recognizer,
        "embed_crops",
        lambda crops, **options: embedded.extend(crops) or embed_crops(crops, **options),
    )
    rng = np.random.default_rng(0)
    for _ in range(40):
        image = camera.detector.create_image(left="first")
        image[:] = (image + rng.integers(-4, 5, image.shape)).clip(0, 255)
        camera.process_image(image)
    assert camera.names[2:] == [["first"]] * 38
    assert list_spans(camera.finish_tracklets()) == [(0, 19.5)]
    assert len(camera.detector.batch_sizes) == 4
    assert len(embedded) <= 9


def test_cameras_in_one_batch_see_what_each_sees_alone(app_context, enrolled_ids):
    detector, models = (
        ScriptedDetector(),
        (app_context.get_recognizer(), app_context.registry.animals),
    )
    scenes = [{"left": "first"}, {}, {"left": "stranger"}, {"right": "second"}]
    photos = [Photo.from_image(detector.create_image(**scene)) for scene in scenes]
    alone, batched = ([StreamTrackingState(max_gap_seconds=10) for _ in photos] for _ in range(2))
    for time in range(3):
        frames = [Frame(photo, time, detector) for photo in photos]
        expected = [process_batch([pair], *models)[0] for pair in zip(alone, frames, strict=True)]
        results = process_batch(list(zip(batched, frames, strict=True)), *models)
    assert [
        [(detection.box, detection.animal) for detection in result.detections] for result in results
    ] == [
        [(detection.box, detection.animal) for detection in result.detections]
        for result in expected
    ]
    names = [
        [detection.animal and detection.animal.tag for detection in result.detections]
        for result in results
    ]
    assert names == [["first"], [], [None], ["second"]]
    assert detector.batch_sizes == [1, 1, 1, 1, 4]


def test_a_name_is_held_back_while_cows_overlap_and_earned_again_after(app_context, enrolled_ids):
    camera = ScriptedCamera(app_context)
    assert camera.show_scene(3, left="first") == ["first"]
    assert camera.show_scene(4, left="first", middle="second") == [None, None]
    assert "first" in camera.show_scene(2, left="first")
    (report,) = camera.finish_tracklets()
    assert (report.animal_id, report.start, report.end) == (enrolled_ids["first"], 0, 4)


@pytest.mark.parametrize("with_single_boxes", [True, False])
def test_a_box_around_two_cows_is_never_a_sighting(app_context, enrolled_ids, with_single_boxes):
    camera = ScriptedCamera(app_context)
    camera.show_scene(3, left="first", right="second")
    for _ in range(14):  # past the time for which a still picture spares the detector
        image = camera.detector.create_image(left="first", right="second")
        camera.detector.add_box((40, 40, 440, 200), alone=not with_single_boxes)
        camera.process_image(image)
    assert (
        max(detection.area for result in camera.results for detection in result.detections)
        == 160**2
    )
    assert sorted(report.animal_id for report in camera.finish_tracklets()) == sorted(
        enrolled_ids.values()
    )


def test_a_patch_of_grass_is_never_a_sighting(app_context):
    camera, rng = ScriptedCamera(app_context), np.random.default_rng(0)
    for _ in range(4):
        image = camera.detector.create_image(left="first")
        image[:] = np.uint8([70, 110, 30]) + rng.integers(0, 50, (240, 480, 1), np.uint8)
        camera.process_image(image)
    assert camera.finish_tracklets() == []


def test_a_track_keeps_its_identity_while_lying_unrecognizable(camera, enrolled_ids):
    camera.show_scene(4, left="first", posture="standing")
    assert camera.show_scene(30, left="stranger", posture="lying") == ["first"]
    (report,) = camera.finish_tracklets()
    assert (report.animal_id, report.start, report.end) == (enrolled_ids["first"], 0, 16.5)
    assert [point.posture for point in report.points] == ["standing"] * 4 + ["lying"] * 30


def test_a_lying_cow_whom_the_detector_misses_for_a_minute_is_one_tracklet(camera):
    camera.show_scene(4, left="stranger", posture="lying")
    camera.show_scene(120)
    camera.show_scene(4, left="stranger", posture="lying")
    assert list_spans(camera.finish_tracklets()) == [(0, 63.5)]


def test_a_cow_of_a_group_that_the_camera_does_not_watch_is_no_candidate(app_context, enrolled_ids):
    camera = ScriptedCamera(app_context, excluded_ids={enrolled_ids["first"]})
    assert camera.show_scene(4, left="first", right="second") == [None, "second"]
