"""Selects the tracks whose crops are embedded in a frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from herdsight.app.inference.crop_quality import create_thumbnail, score_clarity, score_framing
from herdsight.tracking.track import Track, Visibility
from herdsight_gallery.herd.thumbnails import find_near_duplicates
from herdsight_models.arrays import ImageArray
from herdsight_models.imaging.decoding import Photo

_UNNAMED_INTERVAL_SECONDS, _NAMED_INTERVAL_SECONDS = 0.5, 2
_UNCHANGED_INTERVAL_SECONDS = 30  # for a crop that is a near duplicate of the last one
_OCCLUDED_DELAY_SECONDS = 3  # after this, a cow who is never in the clear gets one crop anyway
_OCCLUDED_QUALITY = 0.05


@dataclass(frozen=True)
class Crop:
    track: Track
    image: ImageArray
    quality: float
    thumbnail: bytes


def select_crops(tracks: Sequence[Track], photo: Photo, time: float) -> Iterator[Crop]:
    """Yield the crops that are due, starting with the track that has waited longest."""
    for track in sorted(tracks, key=lambda track: track.embedded_at):
        tracklet, elapsed = track.tracklet, time - track.embedded_at
        interval = _NAMED_INTERVAL_SECONDS if tracklet.match else _UNNAMED_INTERVAL_SECONDS
        is_overdue = not tracklet.snapshots and time - tracklet.start >= _OCCLUDED_DELAY_SECONDS
        is_visible = track.visibility is Visibility.CLEAR or (
            track.visibility is Visibility.OCCLUDED and is_overdue
        )
        if not (is_visible and track.detection.is_confirmed):
            continue
        if track.is_settled and elapsed < interval:
            continue
        image = photo.crop(track.detection.box)
        thumbnail = create_thumbnail(image)
        can_skip = track.is_settled and elapsed < _UNCHANGED_INTERVAL_SECONDS
        if (
            can_skip
            and track.thumbnail
            and find_near_duplicates([thumbnail, track.thumbnail])[0, 1]
        ):
            continue
        other_boxes = [other.detection.box for other in tracks if other is not track]
        framing = max(score_framing(track.detection.box, other_boxes, photo), _OCCLUDED_QUALITY)
        if quality := framing * score_clarity(image):
            yield Crop(track, image, quality, thumbnail)
