"""One animal's continuous time in a stream, and the vote on her identity."""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

from herdsight.tracking.posture_filter import PostureFilter
from herdsight.tracking.snapshot_selection import Observation, SnapshotSelector
from herdsight.tracking.track_classifier import TrackClassifier
from herdsight_gallery.activity.sighting_reports import AppearanceMatch, SightingReport
from herdsight_gallery.activity.snapshots import Snapshot
from herdsight_gallery.activity.track_points import Posture, TrackPoint
from herdsight_gallery.reid.acceptance import Candidate, MatchResult
from herdsight_gallery.reid.embedding import Embedding

MAX_OBSERVATIONS = 6
_MAX_UNREPORTED_POINTS = 3000


@dataclass(frozen=True, kw_only=True)
class TrackletReport(SightingReport):
    number: int = 0  # unique within its source
    merged_numbers: tuple[int, ...] = ()  # later tracklets, merged since the previous report

    def prepend_points(self, *earlier: SightingReport | None) -> Self:
        """Include the unsaved points of `earlier` reports."""
        points = [point for report in (*earlier, self) if report for point in report.points]
        return replace(self, points=tuple(sorted(points, key=lambda point: point.time)))


class Tracklet:
    def __init__(self, number: int, start: float) -> None:
        self.number, self.start, self.end = number, start, start
        self.match: MatchResult | None = None  # the best vote for the identity that it holds
        self.tentative_identity: Candidate | None = None
        self.is_established = False  # `match` has won the assignment in some frame
        self.is_challenging = False  # another tracklet still holds the identity in `match`
        self.contested_since: float | None = None
        self.lost_identities: set[int] = set()  # those that other tracklets won from it
        self.snapshot_selector = SnapshotSelector()
        self._withdrawn: MatchResult | None = None  # a match whose gallery photo was removed
        self._observations: deque[Observation] = deque(maxlen=MAX_OBSERVATIONS)
        self._posture_filter = PostureFilter()
        self._points: deque[TrackPoint] = deque(maxlen=_MAX_UNREPORTED_POINTS)
        self._reported_end = start
        self._merged_numbers: list[int] = []
        self._is_unbroken = True

    @property
    def animal_id(self) -> int | None:
        return self.match.animal_id if self.match else None

    @property
    def needs_observations(self) -> bool:
        return self.match is None and len(self._observations) < MAX_OBSERVATIONS

    @property
    def posture(self) -> Posture | None:
        return self._posture_filter.posture

    @property
    def snapshots(self) -> tuple[Snapshot, ...]:
        return self.snapshot_selector.snapshots

    def get_embeddings(self, fingerprint: str) -> list[Embedding]:
        """Return the recent and the kept crops' embeddings from the model with `fingerprint`."""
        observations = (*self._observations, *self.snapshot_selector.observations)
        return [item.embedding for item in observations if item.fingerprint == fingerprint]

    def accepts_observation(self, observation: Observation, classifier: TrackClassifier) -> bool:
        """Test whether a crop from a track that may have switched cows is still of this one."""
        accepted_id = observation.match.animal_id
        if accepted_id is not None and self.animal_id is not None:
            return accepted_id == self.animal_id
        if not self._observations:
            return self.animal_id in (None, observation.match.nearest_id)
        # A cow who lies down or gets up looks different, so that is no evidence of a switch.
        if {self._observations[-1].posture, observation.posture} == {"standing", "lying"}:
            return True
        embeddings = self.get_embeddings(observation.fingerprint)
        return classifier.compare_embeddings(embeddings, [observation.embedding], tracked=True) >= 0

    def add_observation(
        self, observation: Observation, classifier: TrackClassifier, taken_ids: Collection[int] = ()
    ) -> None:
        """`taken_ids` are the identities of the other cows in view."""
        self._observations.append(observation)
        self._update_vote(classifier, taken_ids)

    def revalidate_match(self, classifier: TrackClassifier) -> None:
        """Vote again if the gallery photo behind `match` was removed or reassigned."""
        if any(item.fingerprint != classifier.fingerprint for item in self._observations):
            self._observations.clear()  # embeddings of two models are never compared
        if self.match and not classifier.is_supported(self.match):
            self._withdrawn = self.match
            self._clear_match()
        if self._withdrawn and self._observations:
            self._update_vote(classifier, ())

    def reset_identity(self) -> None:
        """Drop the identity and its crops, so that new crops have to earn one."""
        self._clear_match()
        self._observations.clear()

    def add_points(self, points: Iterable[TrackPoint]) -> None:
        for point in points:
            self.end = point.time
            self._points += self._posture_filter.add_point(point)

    def merge_tracklet(self, later: Tracklet) -> None:
        self._observations += later._observations
        self._points += [*self._posture_filter.flush_points(), *later._points]
        self._posture_filter, self.end = later._posture_filter, later.end
        self._reported_end = max(self._reported_end, later._reported_end)
        self._merged_numbers += [*later._merged_numbers, later.number]
        self._is_unbroken = False
        if later.match and not self.match:
            self.match, self.is_established = later.match, later.is_established

    def create_report(self, frame_size: tuple[int, int], finished: bool = False) -> TrackletReport:
        """Points and merges are reported once, so that a day-long tracklet stays small."""
        if finished:
            self._points += self._posture_filter.flush_points()
        if self._points:
            self._reported_end = max(self._reported_end, self._points[-1].time)
        candidate = self.match.candidates[0] if self.match else self.tentative_identity
        match = None
        if candidate and not self.is_challenging:
            match = to_appearance_match(candidate, is_accepted=self.match is not None)
        report = TrackletReport(
            self.start,
            self._reported_end,
            match,
            self.snapshots,
            finished,
            tuple(self._points),
            frame_size,
            self._is_unbroken,
            number=self.number,
            merged_numbers=tuple(self._merged_numbers),
        )
        self._points.clear()
        self._merged_numbers = []
        return report

    def _update_vote(self, classifier: TrackClassifier, taken_ids: Collection[int]) -> None:
        if self._withdrawn and classifier.is_projection_stale(self._withdrawn):
            return
        self._withdrawn = None
        embeddings = [observation.embedding for observation in self._observations]
        vote = classifier.classify_track(embeddings, self.lost_identities.intersection(taken_ids))
        is_blocked = any(candidate.animal_id in taken_ids for candidate in vote.candidates[:2])
        if vote.animal_id is None and is_blocked:
            vote = classifier.classify_track(embeddings, taken_ids)
        self.tentative_identity = vote.candidates[0] if vote.animal_id else vote.tentative_identity
        # A single crop is enough for a cow who hurries past, but only a decisive one.
        if vote.animal_id is None or (len(embeddings) == 1 and not classifier.is_decisive(vote)):
            return
        # A weaker vote changes nothing: crops of a lying cow must not undo those of her walking in.
        if self.match and vote.similarity <= self.match.similarity:
            return
        if self.animal_id in (None, vote.animal_id):
            self.match = vote
        else:
            self.reset_identity()

    def _clear_match(self) -> None:
        self.match = self.tentative_identity = self.contested_since = None
        self.is_established = self.is_challenging = False


def to_appearance_match(candidate: Candidate, is_accepted: bool) -> AppearanceMatch:
    return AppearanceMatch(
        candidate.animal_id,
        candidate.similarity,
        candidate.probability,
        candidate.photo_id,
        is_accepted,
    )
