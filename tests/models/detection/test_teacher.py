import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdsight_models.detection.box_filters import find_member_boxes, is_grass
from herdsight_models.detection.detector import compute_iou
from herdsight_models.detection.teacher import CONFIDENT_SCORE, TeacherDetector
from herdsight_models.detection.views import AugmentedView, create_tiles
from tests.support.blobs import BlobDetector, draw_blobs
from tests.support.scripted import render_cow

LYING, STANDING = (20, 100, 120, 150), (200, 30, 250, 130)


def matches_boxes(detections, *boxes):
    overlaps = compute_iou([detection.box for detection in detections], boxes)
    return len(detections) == len(boxes) and (overlaps.max(axis=0, initial=0) > 0.8).all()


@given(
    st.integers(0, 3),
    st.sampled_from([*create_tiles(1), *create_tiles(2), *create_tiles(3)]),
    st.integers(0, 99),
)
def test_a_box_in_any_view_maps_back_to_where_it_is(turns, tile, seed):
    image, view = np.zeros((90, 140, 3), np.uint8), AugmentedView(turns, tile=tile)
    x, y = np.random.default_rng(seed).uniform(tile[:2], np.subtract(tile[2:], 0.2)) * (140, 90)
    image[(y := int(y) + 1) : y + 9, (x := int(x) + 1) : x + 15] = 255
    normalized_boxes, _ = BlobDetector().propose_boxes(view.transform_image(image))
    np.testing.assert_allclose(
        view.to_image_boxes(normalized_boxes, image), [[x, y, x + 15, y + 9]]
    )


def test_a_clear_photo_costs_one_run():
    detector = BlobDetector()
    assert matches_boxes(TeacherDetector(detector).detect_with_fallback(draw_blobs(LYING)), LYING)
    assert detector.run_count == 1


def test_rotation_recovers_a_cow_misclassified_as_a_dog():
    detector = BlobDetector(lambda width, height: "cow" if width > height else "dog")
    assert matches_boxes(
        TeacherDetector(detector).detect_with_fallback(draw_blobs(LYING, STANDING)), LYING, STANDING
    )


@pytest.mark.parametrize("kind", ["dog", "person", "truck"])
def test_what_is_a_cow_in_no_view_does_not_become_one(kind):
    teacher = TeacherDetector(BlobDetector(lambda *_: kind))
    assert (
        teacher.detect_with_fallback(draw_blobs(LYING))
        == teacher.detect_all_views(draw_blobs(LYING))
        == []
    )


def test_far_cows_are_found_in_tiles_and_once_each():
    far = [(10, 10, 24, 20), (143, 95, 157, 105), (280, 170, 294, 180)]
    detections = TeacherDetector(BlobDetector(smallest=0.09)).detect_all_views(draw_blobs(*far))
    assert matches_boxes(
        [detection for detection in detections if detection.score >= CONFIDENT_SCORE], *far
    )


@pytest.mark.parametrize(
    ("inside", "is_group"),
    [
        ([(0, 0, 55, 100), (45, 0, 100, 100)], True),
        ([(0, 0, 30, 30), (70, 70, 100, 100)], False),  # two cows far behind her
        ([(0, 0, 40, 40), (0, 0, 98, 100)], False),  # her head, and she again
        ([(0, 0, 70, 100), (30, 0, 100, 100)], False),
    ],
)
def test_a_box_is_a_group_if_two_others_make_it_up(inside, is_group):
    assert bool(find_member_boxes((0, 0, 100, 100), inside)) == is_group


def test_a_cow_under_a_green_cast_is_not_grass():
    assert not is_grass((render_cow("first") * [0.5, 1, 0.5]).astype(np.uint8))
