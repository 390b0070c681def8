"""Smooths the detector's postures along a track into bouts."""

from herdsight_gallery.activity.track_points import Posture, TrackPoint

_SWITCH_SECONDS = 8  # of net evidence; one detection of a resting cow is repeated for up to 5 s
_MAX_DELAY_SECONDS = 20
_MIN_FINAL_SECONDS = 2


class PostureFilter:
    """A cumulative-sum change detector. A change is dated back to its first frame.

    Points are therefore held back while a change is undecided.
    """

    def __init__(self) -> None:
        self.posture: Posture | None = None
        self._pending: list[TrackPoint] = []
        self._evidence_seconds = 0.0

    def add_point(self, point: TrackPoint) -> list[TrackPoint]:
        """Return the points whose posture is now final."""
        self.posture = self.posture or point.posture
        disagrees = point.posture not in (None, self.posture)
        if not (self._pending or disagrees):
            return [point._replace(posture=self.posture)]
        if self._pending and point.posture:
            elapsed = point.time - self._pending[-1].time
            self._evidence_seconds += elapsed if disagrees else -elapsed
        self._pending.append(point)
        is_overdue = point.time - self._pending[0].time > _MAX_DELAY_SECONDS
        if is_overdue or not 0 <= self._evidence_seconds < _SWITCH_SECONDS:
            return self.flush_points()
        return []

    def flush_points(self) -> list[TrackPoint]:
        """Decide the pending change on the evidence so far."""
        if self._evidence_seconds >= _MIN_FINAL_SECONDS:
            self.posture = self._pending[0].posture
        points, self._pending, self._evidence_seconds = self._pending, [], 0
        return [point._replace(posture=self.posture) for point in points]
