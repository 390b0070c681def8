"""Synthetic tracks in a real registry."""

from datetime import UTC, datetime

from herdsight_gallery.activity.sighting_reports import AppearanceMatch, SightingReport
from herdsight_gallery.activity.track_points import TrackPoint

START = datetime(2025, 3, 3, tzinfo=UTC).timestamp()
BUNK = [(0, 0), (1, 0), (1, 0.15), (0, 0.15)]
AT_BUNK, IN_ALLEY, IN_CUBICLE = (0.4, 0.1, 0.6, 0.3), (0.4, 0.25, 0.6, 0.45), (0.4, 0.7, 0.6, 0.9)


def build_report(registry, tag, bouts, origin=START):
    """Each of `bouts` is a start and an end in seconds from `origin`, a box and a posture."""
    animal_id = tag and registry.photos.enroll_photos(tag, []).animal.id
    points = tuple(
        TrackPoint(origin + time, box, posture)
        for start, end, box, posture in bouts
        for time in (start, end - 0.01)
    )
    match = AppearanceMatch(animal_id, 0.9, 0.99, None, True) if tag else None
    return SightingReport(
        points[0].time, origin + bouts[-1][1], match, (), True, points, (1000, 500)
    )


def save_track(registry, stream_id, tag, bouts):
    return registry.sighting_reports.save_report(stream_id, build_report(registry, tag, bouts))
