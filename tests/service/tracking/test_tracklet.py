from dataclasses import replace

import pytest

from herdsight.tracking.posture_filter import PostureFilter
from herdsight.tracking.snapshot_selection import SnapshotSelector
from herdsight.tracking.tracklet import MAX_OBSERVATIONS, Tracklet
from herdsight_gallery.activity.track_points import TrackPoint
from herdsight_gallery.reid.acceptance import MatchResult
from herdsight_models.detection.detector import Detection
from tests.support.scripted import create_observation, create_track_classifier, render_cow

BOX = (0, 0, 1, 1)


@pytest.fixture
def classifier(app_context, enrolled_ids):
    return create_track_classifier(app_context)


@pytest.fixture
def start_tracklet(app_context, classifier):
    def start(tag):
        tracklet = Tracklet(0, 0)
        tracklet.add_observation(create_observation(app_context, tag), classifier)
        return tracklet

    return start


def test_one_decisive_crop_identifies_the_cow(start_tracklet, enrolled_ids):
    tracklet = start_tracklet("first")
    assert (tracklet.animal_id, tracklet.needs_observations) == (enrolled_ids["first"], False)


def test_an_indecisive_crop_waits_for_a_second(
    start_tracklet, app_context, classifier, enrolled_ids, monkeypatch
):
    monkeypatch.setattr(classifier, "is_decisive", lambda match: False)
    tracklet = start_tracklet("first")
    assert tracklet.animal_id is None
    tracklet.add_observation(create_observation(app_context, "first"), classifier)
    assert tracklet.animal_id == enrolled_ids["first"]


def test_an_impostor_stays_unidentified_and_stops_requesting_crops(app_context, classifier):
    tracklet, observation, requests = (
        Tracklet(0, 0),
        create_observation(app_context, "stranger"),
        [],
    )
    for _ in range(MAX_OBSERVATIONS):
        tracklet.add_observation(observation, classifier)
        requests.append(tracklet.needs_observations)
    assert requests == [True] * (MAX_OBSERVATIONS - 1) + [False]
    assert tracklet.match is None


@pytest.mark.parametrize(("held_similarity", "expected_tag"), [(0.3, None), (2, "first")])
def test_only_a_stronger_vote_for_another_cow_withdraws_the_identity(
    start_tracklet, app_context, classifier, enrolled_ids, held_similarity, expected_tag
):
    tracklet, other = start_tracklet("first"), create_observation(app_context, "second")
    tracklet.match = MatchResult(
        [replace(tracklet.match.candidates[0], similarity=held_similarity)]
    )
    for _ in range(MAX_OBSERVATIONS):
        tracklet.add_observation(other, classifier)
    assert tracklet.animal_id == enrolled_ids.get(expected_tag)


@pytest.mark.parametrize("tag", ["first", "stranger"])
def test_a_tracklet_accepts_only_crops_of_its_cow(start_tracklet, app_context, classifier, tag):
    tracklet = start_tracklet(tag)
    accepted = [
        other
        for other in ("first", "second", "stranger")
        if tracklet.accepts_observation(create_observation(app_context, other), classifier)
    ]
    assert accepted == [tag]


def test_a_model_change_clears_the_crops_but_not_the_identity(
    start_tracklet, classifier, enrolled_ids
):
    tracklet, fingerprint = start_tracklet("first"), classifier.fingerprint
    tracklet.revalidate_match(classifier)
    assert len(tracklet.get_embeddings(fingerprint)) == 1
    classifier.fingerprint = "another model"
    tracklet.revalidate_match(classifier)
    assert (tracklet.get_embeddings(fingerprint), tracklet.animal_id) == ([], enrolled_ids["first"])


def test_snapshots_are_the_best_of_distinct_moments_for_each_posture(app_context, classifier):
    selector = SnapshotSelector()

    def offer_crop(time, quality, tag="first", posture="standing"):
        observation = create_observation(app_context, tag, time, quality)
        observation = replace(observation, detection=Detection(BOX, 1, posture=posture))
        selector.offer_crop(render_cow(tag), observation, classifier)
        return [snapshot.taken_at.timestamp() for snapshot in selector.snapshots]

    assert offer_crop(0, 0.3) == offer_crop(0.2, 0.31) == [0]
    assert offer_crop(0.4, 0.5) == [0.4]
    assert offer_crop(2, 0.9) == [2, 0.4]
    assert offer_crop(4, 0.2, tag="second") == [2, 0.4, 4]  # it stands in for another pose
    assert offer_crop(6, 1) in ([6, 2, 4], [6, 0.4, 4])
    assert offer_crop(8, 0.1, posture="lying")[2:] == [4, 8]


def test_points_and_merges_are_reported_once():
    tracklet, later, latest = Tracklet(0, 0), Tracklet(1, 5), Tracklet(2, 6)
    tracklet.add_points([TrackPoint(1, BOX)])
    latest.add_points([TrackPoint(6, BOX)])
    later.merge_tracklet(latest)
    tracklet.merge_tracklet(later)
    first, second = tracklet.create_report((1, 1)), tracklet.create_report((1, 1))
    assert (first.merged_numbers, [point.time for point in first.points]) == ((2, 1), [1, 6])
    assert (second.merged_numbers, second.points, second.end, second.is_unbroken) == (
        (),
        (),
        6,
        False,
    )


@pytest.mark.parametrize(
    ("detected", "expected"),
    [
        ("sssslllllssssssss", "s" * 17),  # one wrong detection, held for 5 s
        ("ssssllsl.lllllllllll", "ssss" + "l" * 16),
        ("..llll..", "..llllll"),
        ("sssssllll", "sssssllll"),  # the track ends before the change is certain
    ],
)
def test_postures_are_smoothed_and_a_change_is_dated_to_its_first_frame(detected, expected):
    postures, posture_filter = {"s": "standing", "l": "lying", ".": None}, PostureFilter()
    points = [
        point
        for time, code in enumerate(detected)
        for point in posture_filter.add_point(TrackPoint(time, BOX, postures[code]))
    ] + posture_filter.flush_points()
    assert [point.posture for point in points] == [postures[code] for code in expected]
