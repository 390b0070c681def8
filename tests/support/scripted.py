"""Generated cows and a scripted detector. Everything else is real, and nothing is downloaded."""

from functools import cache, partial

import numpy as np

from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.uploads import PhotoUpload
from herdsight.tracking.frame import Frame
from herdsight.tracking.pipeline_runner import PipelineRunner
from herdsight.tracking.report_collector import ReportCollector
from herdsight.tracking.snapshot_selection import Observation
from herdsight.tracking.track_classifier import TrackClassifier
from herdsight_models.detection.detector import Detection
from herdsight_models.imaging.decoding import Photo
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.portraits import render_portrait
from herdsight_models.synthetic.viewpoints import View
from tests.support.data import encode_side_by_side

_SIDE = 160
_SEEDS = {"first": 1, "second": 2, "stranger": 3}
_POSITIONS = {"left": (40, 40), "right": (280, 40), "middle": (110, 40)}


@cache
def render_cow(tag):
    rng = np.random.default_rng(_SEEDS[tag])
    return render_portrait(rng, Coat.sample(rng), View.LEFT, _SIDE)


def enroll_cows(context, *tags):
    """Return each tag's animal id, once the gallery is indexed."""
    uploads = {
        tag: [PhotoUpload(tag, partial(encode_side_by_side, render_cow(tag)), cropped=True)]
        for tag in tags
    }
    ids = {tag: enroll_uploads(context, tag, photos).animal.id for tag, photos in uploads.items()}
    wait_until_indexed(context)
    return ids


def wait_until_indexed(context):
    """Returns when every change to the gallery has taken effect."""
    context.wait_until_indexed()


def create_track_classifier(context):
    return TrackClassifier(context.get_recognizer(), context.registry.animals)


def create_observation(context, tag, time=0, quality=1):
    recognizer = context.get_recognizer()
    (embedding,) = recognizer.embed_crops([render_cow(tag)], qualities=[quality])
    match = create_track_classifier(context).classify_track([embedding])
    return Observation(embedding, match, time, recognizer.fingerprint)


class ScriptedDetector:
    """Detects exactly what `create_image` drew."""

    min_score = 0.5

    def __init__(self):
        self.batch_sizes = []  # the number of pictures in each run
        self._script = []

    def create_image(self, score=0.9, posture=None, **positions):
        """For example `create_image(left="first")`. Each position has a fixed box."""
        image, detections = np.full((240, 480, 3), 120, np.uint8), []
        for position, tag in positions.items():
            x, y = _POSITIONS[position]
            image[y : y + _SIDE, x : x + _SIDE] = render_cow(tag)
            detections.append(Detection((x, y, x + _SIDE, y + _SIDE), score, posture=posture))
        self._script.append((image, detections))
        return image

    def add_box(self, box, alone=False):
        """Add a false detection to the last image."""
        detections = self._script[-1][1]
        detections[:] = [*([] if alone else detections), Detection(box, 0.95)]

    def detect_batch(self, images, min_score):
        self.batch_sizes.append(len(images))
        return [
            [detection for detection in detections if detection.score >= min_score]
            for image in images
            for scripted, detections in self._script
            if scripted is image
        ]


class ScriptedCamera:
    """Two frames a second, on a clock of its own."""

    def __init__(self, context, zones=(), excluded_ids=()):
        self.excluded_ids = excluded_ids
        self.detector, self.zones, self.time = ScriptedDetector(), zones, 0
        self.pipeline, self.results = PipelineRunner.from_context(context), []

    def show_scene(self, frames=1, **scene):
        """Return the tags of the last frame, with None for an unknown cow."""
        for _ in range(frames):
            self.process_image(self.detector.create_image(**scene))
        return self.names[-1]

    def process_image(self, image):
        frame = partial(
            Frame,
            Photo.from_image(image),
            self.time,
            self.detector,
            self.zones,
            self.excluded_ids,
        )
        self.results.append(self.pipeline.process_frame(frame))
        self.time += 0.5

    @property
    def names(self):
        return [
            [detection.animal and detection.animal.tag for detection in result.detections]
            for result in self.results
        ]

    def finish_tracklets(self):
        """Return every tracklet's final report, with its whole track."""
        collector = ReportCollector()
        collector.add_reports(report for result in self.results for report in result.tracklets)
        collector.add_reports(self.pipeline.finish_tracklets())
        return collector.pop_reports()
