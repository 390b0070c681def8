"""Assigns the identities of the cows in one frame together, each identity at most once."""

from collections.abc import Sequence

from herdsight.tracking.track import Track, TrackState, Visibility
from herdsight.tracking.track_classifier import TrackClassifier
from herdsight.tracking.tracklet import Tracklet
from herdsight_gallery.herd.animals import AnimalLabel

_CONTEST_SECONDS = 3  # a second match must last this long to cost a tracklet its identity


def assign_identities(
    tracks: Sequence[Track], classifier: TrackClassifier, time: float
) -> dict[Track, AnimalLabel]:
    """Return the labels to show. A tracklet that loses its identity votes again without it."""
    matches = {
        track: track.tracklet.match
        for track in tracks
        if track.tracklet.match and track.state is not TrackState.SUSPECT
    }
    labels = dict(zip(matches, classifier.assign_identities(list(matches.values())), strict=True))
    defended_ids = {
        track.tracklet.animal_id
        for track, label in labels.items()
        if label is None and _defend_identity(track.tracklet, time)
    }
    shown = {}
    for track, label in labels.items():
        tracklet = track.tracklet
        if tracklet.animal_id in defended_ids:
            tracklet.is_challenging = not tracklet.is_established
        elif label:
            tracklet.is_established, tracklet.is_challenging = True, False
            tracklet.contested_since = None
            is_swappable = (
                track.state is TrackState.UNVERIFIED and track.visibility is Visibility.OCCLUDED
            )
            if not is_swappable:
                shown[track] = label
        else:
            tracklet.lost_identities.add(tracklet.animal_id or 0)
            tracklet.reset_identity()
    return shown


def _defend_identity(tracklet: Tracklet, time: float) -> bool:
    """Record the start of a contest, and return whether the stored identity stays for now."""
    if tracklet.contested_since is None:
        tracklet.contested_since = time
    return tracklet.is_established and time - tracklet.contested_since < _CONTEST_SECONDS
