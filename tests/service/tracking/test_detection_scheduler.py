import cv2
import numpy as np
import pytest

from herdsight.tracking.detection_scheduler import DetectionScheduler
from herdsight_models.detection.detector import Detection, compute_iou
from herdsight_models.detection.yolo import YoloDetector
from herdsight_models.imaging.decoding import Photo


class BrightnessDetector(YoloDetector):
    """Boxes whatever is brighter than the floor."""

    min_score = 0.5

    def __init__(self):
        pass

    def create_window_detector(self):
        return self

    def detect(self, image):
        stats = cv2.connectedComponentsWithStats(np.uint8(image[..., 0] > 60))[2][1:].tolist()
        return [Detection((x, y, x + width, y + height), 0.9) for x, y, width, height, _ in stats]


def render_scene(*cows):
    """Each is a seed for her coat, and the corner of her box."""
    image = np.full((360, 1040, 3), 30, np.uint8)
    for seed, x, y in cows:
        coat = np.random.default_rng(seed).integers(70, 255, (4, 6, 1), np.uint8)
        image[y : y + 80, 200 + x : 320 + x] = cv2.resize(coat, (120, 80))[..., None]
    return np.ascontiguousarray(image[:, 200:840])


def run_scheduler(images):
    """Return each frame's requests and detections, at five frames a second."""
    scheduler, frames = DetectionScheduler(BrightnessDetector()), []
    for index, image in enumerate(images):
        settled = [detection.box for detection in scheduler.detections]
        request, requests = (
            scheduler.plan_detection(Photo.from_image(image), index / 5, settled),
            [],
        )
        while request:
            requests.append("window" if request.window_origin else "whole")
            request = scheduler.apply_detections(request, request.detector.detect(request.image))
        frames.append((requests, scheduler.detections))
    return frames


@pytest.mark.parametrize("seed", range(5))
def test_template_tracking_agrees_with_detection_on_a_walking_cow(seed):
    step, top = np.random.default_rng(seed).integers((8, 0), (30, 280)).tolist()
    images = [render_scene((seed, x, top)) for x in range(-120, 700, step)]
    frames = run_scheduler(images)
    assert sum(len(requests) for requests, _ in frames) < len(frames) / 3
    for image, (_, detections) in zip(images, frames, strict=True):
        for cow in BrightnessDetector().detect(image):
            if cow.area == 120 * 80:
                assert (
                    compute_iou([cow.box], [detection.box for detection in detections]).item()
                    > 0.85
                )
    assert frames[-1][1] == []


def test_a_newcomer_costs_a_window_and_leaves_the_other_box_alone():
    frames = run_scheduler(
        [render_scene((1, 20, 20))] * 3 + [render_scene((1, 20, 20), (2, 450, 250))]
    )
    assert [requests for requests, _ in frames] == [["whole"], [], [], ["window"]]
    assert [detection.box for detection in frames[-1][1]] == [
        (20, 20, 140, 100),
        (450, 250, 570, 330),
    ]


def test_a_different_coat_at_the_same_position_triggers_detection_and_a_new_identity():
    requests, (detection,) = run_scheduler(
        [render_scene((1, 200, 100))] * 2 + [render_scene((2, 200, 100))]
    )[-1]
    assert (requests, detection.previous_box, detection.is_confirmed) == (["window"], None, True)


def test_a_clock_is_not_motion():
    def render_clock(second):
        return cv2.putText(render_scene(), f"06:00:{second:02}", (10, 30), 0, 0.8, (59,) * 3, 3)

    frames = run_scheduler([render_clock(index // 5) for index in range(125)])
    assert [requests for requests, _ in frames[25:] if requests] == [["whole"]] * 4
