"""What one stream keeps from frame to frame: its tracks, and the tracklets that they extend."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import count, islice, product

import numpy as np

from herdsight.tracking.box_size_prior import BoxSizePrior
from herdsight.tracking.crop_selection import Crop, select_crops
from herdsight.tracking.decoder_feedback import DecoderFeedback, TransitTimer
from herdsight.tracking.detection_filter import DetectionFilter
from herdsight.tracking.detection_scheduler import DetectionRequest, DetectionScheduler
from herdsight.tracking.frame import Frame, TrackedDetection
from herdsight.tracking.identity_assignment import assign_identities
from herdsight.tracking.snapshot_selection import Observation
from herdsight.tracking.stitching import score_link
from herdsight.tracking.track import Track, TrackState, Visibility
from herdsight.tracking.track_classifier import TrackClassifier
from herdsight.tracking.tracker import Tracker
from herdsight.tracking.tracklet import Tracklet, TrackletReport
from herdsight_gallery.activity.polygons import contains_centers
from herdsight_gallery.activity.track_points import TrackPoint
from herdsight_gallery.herd.animals import AnimalLabel
from herdsight_gallery.reid.embedding import Embedding
from herdsight_models.arrays import Box
from herdsight_models.detection.detector import Detection, Detector
from herdsight_models.imaging.decoding import Photo

_MAX_CROPS_PER_FRAME = 6
_MAX_SUSPECT_SECONDS = 5


class StreamTrackingState:
    """`pipeline.process_batch` calls the stages in order, and runs the models between them."""

    def __init__(self, max_gap_seconds: float) -> None:
        self.feedback = DecoderFeedback()
        self._max_gap_seconds, self._tracklet_numbers = max_gap_seconds, count()
        self._detector: Detector | None = None
        self._tracker = Tracker(self._create_tracklet)
        self._detected: list[Track] = []
        self._tracklets: list[Tracklet] = []
        self._ignored_boxes: set[Box] = set()
        self._size_prior, self._transit_timer = BoxSizePrior(), TransitTimer()
        self._frame_size = (0, 0)

    @property
    def _visible(self) -> list[Track]:
        return [track for track in self._detected if track.state is not TrackState.TENTATIVE]

    def plan_detection(self, frame: Frame) -> DetectionRequest | None:
        if frame.detector is not self._detector:
            self._reset_tracks(frame.detector)
        settled_boxes = self._ignored_boxes | {
            track.detection.box
            for track in self._visible
            if track.is_settled or track.visibility is not Visibility.CLEAR
        }
        return self._scheduler.plan_detection(frame.photo, frame.time, settled_boxes)

    def apply_detections(
        self, request: DetectionRequest, detections: Sequence[Detection]
    ) -> DetectionRequest | None:
        return self._scheduler.apply_detections(request, detections)

    def update_tracks(self, frame: Frame) -> list[Crop]:
        """Move the tracks, and return the crops to embed."""
        photo = frame.photo
        self._frame_size = photo.width, photo.height
        filtered = self._filter.filter_detections(self._scheduler.detections, photo.image)
        detections = [detection.to_full_size(photo) for detection in filtered]
        self._ignored_boxes = {
            detection.box
            for detection, zone in product(detections, frame.zones)
            if zone.ignore
            and contains_centers(zone.points, np.array([self._normalize_box(detection.box)]))[0]
        }
        detections = [
            detection for detection in detections if detection.box not in self._ignored_boxes
        ]
        self._detected = self._tracker.update_tracks(detections, frame)
        visible = self._visible
        self._transit_timer.record_occupancy(bool(visible), frame.time)
        self.feedback = DecoderFeedback(
            self._scheduler.get_resting_cells(), self._transit_timer.min_seconds
        )
        confident = [
            track for track in visible if track.detection.score >= frame.detector.min_score
        ]
        for track in visible:
            track.update_occlusion(
                [other.detection.box for other in confident if other is not track]
            )
        return list(islice(select_crops(confident, photo, frame.time), _MAX_CROPS_PER_FRAME))

    def identify_tracks(
        self,
        frame: Frame,
        crops: Sequence[Crop],
        embeddings: Sequence[Embedding],
        classifier: TrackClassifier,
    ) -> list[TrackedDetection]:
        for track in self._visible:
            track.tracklet.revalidate_match(classifier)
        for crop, embedding in zip(crops, embeddings, strict=True):
            match = classifier.classify_track([embedding])
            detection = crop.track.detection
            observation = Observation(
                embedding, match, frame.time, classifier.fingerprint, detection
            )
            self._add_observation(crop, observation, classifier, frame.photo)
        for track in self._detected:
            box, posture = self._normalize_box(track.detection.box), track.detection.posture
            track.add_point(TrackPoint(frame.time, box, posture), _MAX_SUSPECT_SECONDS)
        labels = assign_identities(self._visible, classifier, frame.time)
        return [_label_detection(track, labels.get(track)) for track in self._visible]

    def create_reports(self, time: float) -> list[TrackletReport]:
        """Report the tracklets that have a snapshot. A finished one is reported a last time."""
        cutoff = time - self._max_gap_seconds
        self._tracker.expire_tracks(time)
        self._tracker.remove_tracks(
            [track for track in self._detected if track.detected_at <= cutoff]
        )
        tracked = {track.tracklet for track in self._tracker.tracks}
        reports, remaining = [], []
        for tracklet in self._tracklets:
            is_finished = tracklet not in tracked and (
                tracklet.end <= cutoff or not tracklet.snapshots
            )
            if tracklet.snapshots:
                reports.append(tracklet.create_report(self._frame_size, is_finished))
            if not is_finished:
                remaining.append(tracklet)
        self._tracklets = remaining
        return reports

    def finish_tracklets(self) -> list[TrackletReport]:
        self._detector = None  # the next frame resets the tracks
        return self.create_reports(math.inf)

    def _reset_tracks(self, detector: Detector) -> None:
        """Another detector's boxes continue no track. The tracklets can still be resumed."""
        self._detector, self._scheduler = detector, DetectionScheduler(detector)
        self._filter: DetectionFilter = DetectionFilter(detector.min_score, self._size_prior)
        self._tracker.remove_tracks(self._tracker.tracks)
        self._detected = []

    def _create_tracklet(self, time: float) -> Tracklet:
        self._tracklets.append(Tracklet(next(self._tracklet_numbers), time))
        return self._tracklets[-1]

    def _normalize_box(self, box: Box) -> Box:
        width, height = self._frame_size
        return box[0] / width, box[1] / height, box[2] / width, box[3] / height

    def _add_observation(
        self, crop: Crop, observation: Observation, classifier: TrackClassifier, photo: Photo
    ) -> None:
        track, previous_crop_time = crop.track, crop.track.embedded_at
        track.embedded_at, track.thumbnail = observation.time, crop.thumbnail
        if not track.check_observation(observation, classifier):
            track.tracklet = self._create_tracklet(previous_crop_time)
        if track.state is TrackState.SUSPECT:
            return
        taken_ids = {
            other.tracklet.animal_id or 0
            for other in self._visible
            if other is not track
            and other.tracklet.is_established
            and other.state is TrackState.CONTINUOUS
        }
        track.tracklet.add_observation(observation, classifier, taken_ids)
        self._resume_tracklet(track, observation, classifier)
        track.tracklet.snapshot_selector.offer_crop(crop.image, observation, classifier, photo)

    def _resume_tracklet(
        self, track: Track, observation: Observation, classifier: TrackClassifier
    ) -> None:
        """Merge the track's tracklet into an interrupted earlier one of the same cow."""
        later, visible = track.tracklet, {other.tracklet for other in self._detected}

        def score_candidate(earlier: Tracklet) -> float:
            embeddings = earlier.get_embeddings(classifier.fingerprint)
            compare = partial(
                classifier.compare_embeddings, embeddings, [observation.embedding], False
            )
            return score_link(earlier.animal_id, later.animal_id, compare)

        scores = {
            earlier: score_candidate(earlier)
            for earlier in self._tracklets
            if earlier not in visible and earlier.snapshots and earlier.end < later.start
        }
        if scores and scores[earlier := max(scores, key=scores.__getitem__)] > 0:
            self._tracker.remove_tracks(
                [lost for lost in self._tracker.tracks if lost.tracklet is earlier]
            )
            earlier.merge_tracklet(later)
            track.tracklet = earlier
            self._tracklets.remove(later)


def _label_detection(track: Track, label: AnimalLabel | None) -> TrackedDetection:
    rounded, match = track.detection.round_values(), track.tracklet.match
    return TrackedDetection(
        rounded.box,
        rounded.score,
        label,
        round(match.similarity, 4) if label and match else None,
        posture=track.tracklet.posture,
        track=track.number,
        tracklet=track.tracklet.number,
    )
