"""The gallery queries that tracking makes."""

from collections.abc import Collection, Sequence

from herdsight.app.inference.recognizer import Recognizer
from herdsight.tracking.stitching import compare_embeddings
from herdsight_gallery.herd.animals import AnimalLabel, AnimalRepository
from herdsight_gallery.reid.acceptance import MatchResult
from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.gallery_photo import PhotosByAnimal

_DECISIVE_FRACTION = 0.3  # of the distance from the threshold to a perfect match


class TrackClassifier:
    """A view of the current gallery, created for each frame."""

    def __init__(
        self, recognizer: Recognizer, animals: AnimalRepository, excluded_ids: Collection[int] = ()
    ) -> None:
        """`excluded_ids` are animals that cannot be in view, and so are no candidates."""
        self.fingerprint, self._traits = recognizer.fingerprint, recognizer.traits
        self._classifier = recognizer.index_manager.get_classifier()
        self._animals, self._excluded_ids = animals, excluded_ids

    def classify_track(
        self, embeddings: Sequence[Embedding], excluded_ids: Collection[int] = ()
    ) -> MatchResult:
        return self._classifier.classify_track(embeddings, {*self._excluded_ids, *excluded_ids})

    def is_decisive(self, match: MatchResult) -> bool:
        """Test whether one crop is so far above the threshold that it needs no second."""
        threshold = self._classifier.rule.min_similarity
        return match.similarity >= threshold + _DECISIVE_FRACTION * (1 - threshold)

    def is_supported(self, match: MatchResult) -> bool:
        """Test whether the photo behind `match` still belongs to that animal."""
        return _has_photo(self._classifier.index.herd, match)

    def is_projection_stale(self, withdrawn: MatchResult) -> bool:
        """Until the next refit, the projection favors the animal who had the removed photo."""
        is_enrolled = withdrawn.nearest_id in self._classifier.index.herd
        return is_enrolled and _has_photo(self._classifier.fitted_herd, withdrawn)

    def compute_similarity(self, first: Embedding, second: Embedding) -> float:
        return float(self._traits.get_appearance(first) @ self._traits.get_appearance(second))

    def compare_embeddings(
        self, first: Sequence[Embedding], second: Sequence[Embedding], tracked: bool
    ) -> float:
        return compare_embeddings(self._traits, first, second, tracked)

    def assign_identities(self, matches: Sequence[MatchResult]) -> list[AnimalLabel | None]:
        """Give each identity to at most one of a frame's `matches`, or to none if it is deleted."""
        labels = self._animals.get_labels({match.animal_id for match in matches if match.animal_id})
        unique = self._classifier.rule.enforce_unique_identities(matches)
        return [labels.get(match.animal_id or 0) for match in unique]


def _has_photo(herd: PhotosByAnimal, match: MatchResult) -> bool:
    best = match.candidates[0]
    return any(photo.id == best.photo_id for photo in herd.get(best.animal_id, ()))
