"""Keeps a few of a tracklet's crops: sharp, large, and different in pose."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import cv2

from herdsight.tracking.track_classifier import TrackClassifier
from herdsight_gallery.activity.snapshots import Snapshot
from herdsight_gallery.activity.track_points import Posture
from herdsight_gallery.db.tables import to_datetime
from herdsight_gallery.reid.acceptance import MatchResult
from herdsight_gallery.reid.embedding import Embedding
from herdsight_models.arrays import Box, ImageArray
from herdsight_models.detection.detector import Detection
from herdsight_models.imaging.decoding import Photo, encode_jpeg

_MAX_SNAPSHOTS_PER_POSTURE = 3
_MIN_INTERVAL_SECONDS = 1.0
_INCUMBENT_BONUS = 1.05  # each replacement costs a database write
_SNAPSHOT_SIDE, _FRAME_SIDE = 480, 640


@dataclass(frozen=True)
class Observation:
    """One embedded crop."""

    embedding: Embedding
    match: MatchResult
    time: float
    fingerprint: str  # of the model that embedded it
    detection: Detection | None = None

    @property
    def posture(self) -> Posture | None:
        return self.detection.posture if self.detection else None


@dataclass(eq=False)
class _Entry:
    observation: Observation
    quality: float
    snapshot: Snapshot | None = None


class SnapshotSelector:
    def __init__(self) -> None:
        self.snapshots: tuple[Snapshot, ...] = ()  # best first
        self._entries: list[_Entry] = []

    @property
    def observations(self) -> list[Observation]:
        return [entry.observation for entry in self._entries]

    def offer_crop(
        self,
        image: ImageArray,
        observation: Observation,
        classifier: TrackClassifier,
        photo: Photo | None = None,
    ) -> None:
        """When its posture is full, evict the worse of the two most similar crops."""
        new = _Entry(observation, observation.embedding.weight * math.sqrt(image[..., 0].size))
        is_lying = observation.posture == "lying"
        peers = [
            entry for entry in self._entries if (entry.observation.posture == "lying") == is_lying
        ]

        def compute_redundancy(pair: tuple[_Entry, _Entry]) -> float:
            first, second = (entry.observation for entry in pair)
            if abs(first.time - second.time) < _MIN_INTERVAL_SECONDS:
                return math.inf
            if first.fingerprint != second.fingerprint:
                return 1
            return classifier.compute_similarity(first.embedding, second.embedding)

        pair = max(combinations([*peers, new], 2), key=compute_redundancy, default=None)
        is_full = len(peers) == _MAX_SNAPSHOTS_PER_POSTURE
        if pair and (is_full or compute_redundancy(pair) == math.inf):
            evicted = min(
                pair, key=lambda entry: entry.quality * (1 if entry is new else _INCUMBENT_BONUS)
            )
            if evicted is new:
                return
            self._entries.remove(evicted)
        self._entries = sorted([*self._entries, new], key=lambda entry: -entry.quality)
        detection = observation.detection
        new.snapshot = replace(
            create_snapshot(image, observation.embedding, observation.fingerprint),
            box=detection.round_values().box if detection else None,
            taken_at=to_datetime(observation.time),
        )
        if photo and detection and self._entries[0] is new:
            for entry in self._entries[1:]:
                entry.snapshot = entry.snapshot and replace(entry.snapshot, frame=None)
            new.snapshot = replace(new.snapshot, frame=_encode_frame(photo, detection.box))
        self.snapshots = tuple(entry.snapshot for entry in self._entries if entry.snapshot)


def create_snapshot(image: ImageArray, embedding: Embedding, fingerprint: str) -> Snapshot:
    return Snapshot(
        encode_jpeg(image, _SNAPSHOT_SIDE),
        embedding.to_bytes(),
        fingerprint,
        quality=round(float(embedding.weight), 3),
        infrared=bool(embedding.infrared),
    )


def _encode_frame(photo: Photo, box: Box) -> bytes:
    scale = min(_FRAME_SIDE / max(photo.width, photo.height), 1)
    image = cv2.resize(photo.image, (round(photo.width * scale), round(photo.height * scale)))
    x1, y1, x2, y2 = (round(side * scale) for side in box)
    return encode_jpeg(cv2.rectangle(image, (x1, y1), (x2, y2), (255, 200, 0), 2), _FRAME_SIDE)
