"""Associates one stream's detections with its tracks, in stages as ByteTrack does."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from herdsight.app.inference.crop_quality import create_thumbnail
from herdsight.tracking.frame import Frame, TrackedDetection
from herdsight.tracking.track import Track, TrackState, Visibility
from herdsight.tracking.tracklet import Tracklet
from herdsight_gallery.herd.thumbnails import compute_correlations
from herdsight_models.arrays import Box, FloatArray
from herdsight_models.detection.detector import compute_areas, compute_intersections, compute_iou
from herdsight_models.imaging.decoding import Photo

# At two frames a second a walking cow hardly overlaps herself, so boxes are matched enlarged.
_PADDING = 0.25
_MIN_IOU, _MIN_LOST_IOU = 0.2, 0.4
_MAX_LOST_SECONDS = 2
_MAX_HIDDEN_SECONDS = 120  # for a cow who was lying, is behind another, or looks unchanged
_HIDDEN_FRACTION = 0.5
_MERGER_FRACTION, _PART_FRACTION, _MIN_WHOLE_RATIO, _DEPTH_MARGIN = 0.7, 0.25, 2, 0.25
_UNCHANGED_CORRELATION = 0.9


class Tracker:
    def __init__(self, create_tracklet: Callable[[float], Tracklet]) -> None:
        self.tracks: list[Track] = []
        self._create_tracklet, self._numbers = create_tracklet, count()
        self._previous_photo: Photo | None = None
        self._lost: dict[Track, tuple[bytes, float]] = {}  # the last thumbnail, and the expiry time

    def update_tracks(self, detections: Sequence[TrackedDetection], frame: Frame) -> list[Track]:
        """Return the tracks that were detected. A box below `min_score` starts no track."""
        self._rescale_tracks(frame.photo)
        min_score = frame.detector.min_score
        strong = [detection for detection in detections if detection.score >= min_score]
        weak = [detection for detection in detections if detection.score < min_score]
        tentative = [track for track in self.tracks if track.state is TrackState.TENTATIVE]
        lost = list(self._lost)
        active = [track for track in self.tracks if track not in tentative + lost]

        matches = _match_tracks(active, strong, frame.time)
        matches |= _match_tracks(lost, strong, frame.time)
        matches |= _match_tracks(active, weak, frame.time)
        matches |= _match_tracks(lost, weak, frame.time)
        matches |= _match_tracks(tentative, strong, frame.time)
        for track, detection in matches.items():
            self._lost.pop(track, None)
            track.update_detection(detection, frame.time, frame.photo)
        for track in active:
            assert self._previous_photo
            track.mark_lost()
            thumbnail = create_thumbnail(self._previous_photo.crop(track.detection.box))
            self._lost[track] = thumbnail, frame.time + _MAX_LOST_SECONDS
        visible_boxes = [detection.box for detection in matches.values()]
        for track in self._lost:
            self._extend_if_hidden(track, visible_boxes, frame)
        self._previous_photo = frame.photo

        self.remove_tracks(tentative)
        self.expire_tracks(frame.time)
        created = [
            Track(next(self._numbers), self._create_tracklet(frame.time), detection, frame.time)
            for detection in strong
            if not _is_explained(detection, matches.values())
        ]
        self.tracks += created
        return [track for track in self.tracks if track.state is not TrackState.LOST]

    def expire_tracks(self, time: float) -> None:
        self.remove_tracks([track for track, (_, expiry) in self._lost.items() if expiry < time])

    def remove_tracks(self, tracks: Collection[Track]) -> None:
        self.tracks = [track for track in self.tracks if track not in tracks]
        self._lost = {track: entry for track, entry in self._lost.items() if track not in tracks}

    def _extend_if_hidden(self, track: Track, visible_boxes: Sequence[Box], frame: Frame) -> None:
        """Keep a lost track while there is a reason to think that the cow has not left."""
        if track.visibility is Visibility.TRUNCATED:
            return
        box, (thumbnail, _) = track.detection.box, self._lost[track]
        covered = compute_intersections([box], visible_boxes).max(initial=0) / track.detection.area
        correlation = compute_correlations([thumbnail, create_thumbnail(frame.photo.crop(box))])
        if (
            covered > _HIDDEN_FRACTION
            or track.is_lying
            or correlation[0, 1] > _UNCHANGED_CORRELATION
        ):
            expiry = min(frame.time + _MAX_LOST_SECONDS, track.detected_at + _MAX_HIDDEN_SECONDS)
            self._lost[track] = thumbnail, expiry

    def _rescale_tracks(self, photo: Photo) -> None:
        """Tracks outlive a change of resolution."""
        previous = self._previous_photo or photo
        if (previous.width, previous.height) != (photo.width, photo.height):
            scale = (photo.width / previous.width, photo.height / previous.height) * 2
            for track in self.tracks:
                x1, y1, x2, y2 = np.multiply(track.detection.box, scale).tolist()
                track.detection, track.max_size = (
                    replace(track.detection, box=(x1, y1, x2, y2)),
                    (0, 0),
                )
            self._previous_photo = photo


def _is_explained(detection: TrackedDetection, tracked: Iterable[TrackedDetection]) -> bool:
    """Test whether `detection` is a merger of higher-scoring tracked cows, or a part of one."""
    others = [other for other in tracked if other.score > detection.score]
    boxes = np.reshape([other.box for other in others], (-1, 4))
    covered = compute_intersections([detection.box], boxes)[0] / detection.area
    area_ratios = compute_areas(boxes) / detection.area
    is_beside = abs(boxes[:, 3] - detection.box[3]) < _DEPTH_MARGIN * (boxes[:, 3] - boxes[:, 1])
    is_part = is_beside & (area_ratios > _MIN_WHOLE_RATIO) & (covered > _PART_FRACTION)
    return bool(is_part.any() or covered[area_ratios <= _MIN_WHOLE_RATIO].sum() > _MERGER_FRACTION)


def _match_tracks(
    tracks: list[Track], detections: list[TrackedDetection], time: float
) -> dict[Track, TrackedDetection]:
    """Solve the assignment, and remove the matched items from both lists."""
    if not (tracks and detections):
        return {}
    boxes = _pad_boxes([detection.box for detection in detections])
    affinities = np.maximum(
        compute_iou(_pad_boxes([track.predict_box(time) for track in tracks]), boxes),
        compute_iou(_pad_boxes([track.detection.box for track in tracks]), boxes),
    )
    for row, track in enumerate(tracks):
        min_iou = _MIN_LOST_IOU if track.state is TrackState.LOST else _MIN_IOU
        affinities[row, affinities[row] < min_iou] = 0
        affinities[row] += [
            detection.previous_box == track.detection.box for detection in detections
        ]
    pairs = zip(*linear_sum_assignment(affinities, maximize=True), strict=True)
    matches = {tracks[row]: detections[column] for row, column in pairs if affinities[row, column]}
    for track, detection in matches.items():
        tracks.remove(track)
        detections.remove(detection)
    return matches


def _pad_boxes(boxes: Sequence[Box | FloatArray]) -> FloatArray:
    corners = np.array(boxes, float)
    padding = (corners[:, 2:] - corners[:, :2]) * _PADDING
    return corners + np.hstack([-padding, padding])
