import numpy as np

from herdsight.tracking.frame import Frame, TrackedDetection
from herdsight.tracking.tracker import Tracker
from herdsight.tracking.tracklet import Tracklet
from herdsight_models.imaging.decoding import Photo
from tests.support.scripted import ScriptedDetector


def test_the_tracker_keeps_nothing_of_cows_that_have_gone():
    tracker, rng = Tracker(lambda time: Tracklet(0, time)), np.random.default_rng(0)
    for index in range(300):
        left, photo = (
            30 * (index // 5 % 3),
            Photo.from_image(rng.integers(0, 255, (20, 90, 3), np.uint8)),
        )
        detection = TrackedDetection((left, 0, left + 10, 10), 0.9)
        tracker.update_tracks([detection], Frame(photo, index / 2, ScriptedDetector()))
        assert len(tracker.tracks) <= 2
