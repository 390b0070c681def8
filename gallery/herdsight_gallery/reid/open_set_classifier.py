"""Open-set classification of single crops, and of tracks by vote."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from herdsight_gallery.reid.acceptance import AcceptanceThresholds, MatchResult, RejectionReason
from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.gallery_photo import PhotosByAnimal
from herdsight_gallery.reid.index import GalleryIndex
from herdsight_gallery.reid.search import CandidateSearch
from herdsight_gallery.reid.thresholds import CalibratedThresholds

CANDIDATE_COUNT = 5
_NEAR_DUPLICATE_SIMILARITY = 0.55


class OpenSetClassifier:
    def __init__(
        self,
        index: GalleryIndex,
        thresholds: CalibratedThresholds,
        fitted_herd: PhotosByAnimal | None = None,
        has_pending_photos: bool = False,
    ) -> None:
        """`fitted_herd` is the gallery at the last refit, if `index` has changed since.

        `has_pending_photos` means that some gallery photos are not yet indexed.
        """
        self._photos_waiting = has_pending_photos
        self.index, self.thresholds = index, thresholds
        self.fitted_herd = index.herd if fitted_herd is None else fitted_herd
        self._search = CandidateSearch(index)

    @property
    def rule(self) -> AcceptanceThresholds:
        """The thresholds for a single color crop."""
        return self.thresholds.color

    def classify_embeddings(self, crops: Sequence[Embedding]) -> list[MatchResult]:
        return [self._classify([crop]) for crop in crops]

    def classify_track(
        self, crops: Sequence[Embedding], excluded: Collection[int] = ()
    ) -> MatchResult:
        """Vote on crops of one animal, who is none of the animals in `excluded`.

        A crop that is accepted as another cow on its own vetoes the result.
        """
        match = self._classify(crops, excluded)
        if len(crops) > 1 and {self._classify([crop], excluded).animal_id for crop in crops} - {
            None,
            match.nearest_id,
        }:
            return replace(match, reason=RejectionReason.CROPS_DISAGREE)
        return match

    def _classify(self, crops: Sequence[Embedding], excluded: Collection[int] = ()) -> MatchResult:
        result = self._search.find_candidates(crops)
        candidates = [item for item in result.match.candidates if item.animal_id not in excluded]
        result = replace(result, match=MatchResult(candidates))
        infrared = sum(crop.weight * (crop.infrared - 0.5) for crop in crops) > 0
        weight = max(crop.weight for crop in crops)
        match = self.thresholds.classify_result(result, infrared, weight)
        reason = match.reason
        is_uncalibrated = match.candidates and match.nearest_id not in self.fitted_herd
        if is_uncalibrated and match.similarity < _NEAR_DUPLICATE_SIMILARITY:
            reason = RejectionReason.LEARNING
        if reason == RejectionReason.EMPTY_GALLERY and self._photos_waiting:
            reason = RejectionReason.LEARNING
        return MatchResult(match.candidates[:CANDIDATE_COUNT], reason)
