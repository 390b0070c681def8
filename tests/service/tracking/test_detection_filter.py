"""Generated cows who walk along a lane, before a detector that boxes two who touch as one."""

import numpy as np
import pytest

from herdsight.tracking.box_size_prior import BoxSizePrior
from herdsight.tracking.detection_filter import DetectionFilter
from herdsight_models.detection.detector import Detection
from tests.support.scripted import render_cow

SIDE, NEAR, FAR = 160, 200, 45


def filter_boxes(detection_filter, boxes, **cows):
    image = np.full((420, 900, 3), 120, np.uint8)
    for tag, (x, y) in cows.items():
        image[y : y + SIDE, x : x + SIDE] = render_cow(tag)
    return [
        detection.box
        for detection in detection_filter.filter_detections(
            [Detection(box, 0.9) for box in boxes], image
        )
    ]


def build_box(x, y, side=SIDE):
    return x, y, x + side, y + side


@pytest.fixture
def detection_filter():
    """One that has seen a cow walk by in the near row."""
    detection_filter = DetectionFilter(0.5, BoxSizePrior())
    for x in range(10, 500, 50):
        filter_boxes(detection_filter, [build_box(x, NEAR)], stranger=(x, NEAR))
    filter_boxes(detection_filter, [])
    return detection_filter


@pytest.mark.parametrize(("leader", "follower"), [(NEAR, FAR), (FAR, NEAR)])
def test_a_box_around_two_is_split_by_where_the_first_of_them_went(
    detection_filter, leader, follower
):
    filter_boxes(detection_filter, [build_box(40, leader)], first=(40, leader))
    for x in (100, 160):
        merged_box = (x - 90, FAR, x + SIDE, NEAR + SIDE)
        parts = filter_boxes(
            detection_filter, [merged_box], first=(x, leader), second=(x - 90, follower)
        )
        assert parts == [build_box(x - 90, follower), build_box(x, leader)]


def test_a_box_that_cannot_be_split_is_left_out(detection_filter):
    assert (
        filter_boxes(
            detection_filter, [(10, FAR, 260, NEAR + SIDE)], first=(100, NEAR), second=(10, FAR)
        )
        == []
    )


def test_a_cow_who_comes_nearer_than_any_before_is_one_cow(detection_filter):
    assert filter_boxes(detection_filter, [build_box(100, 100, 310)]) == [build_box(100, 100, 310)]


def test_a_camera_whose_cows_are_of_all_sizes_splits_no_box():
    detection_filter = DetectionFilter(0.5, BoxSizePrior())
    for x, side in zip(range(10, 500, 40), [90, 160, 120, 200] * 3, strict=False):
        filter_boxes(detection_filter, [build_box(x, 360 - side, side)])
    assert filter_boxes(detection_filter, [(10, 200, 330, 360)]) == [(10, 200, 330, 360)]
