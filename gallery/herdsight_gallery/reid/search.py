"""Finds the candidates for one crop, or for several crops of one animal."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from herdsight_gallery.arrays import Vectors
from herdsight_gallery.reid.acceptance import Candidate, MatchResult
from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.index import SHORTLIST_SIZE, GalleryIndex
from herdsight_gallery.reid.score_normalization import CohortNormalization

# Cosines between which two crops go from independent to duplicates.
_DUPLICATE_COSINES = (0.7, 0.95)


@dataclass(frozen=True)
class SearchResult:
    match: MatchResult  # before the acceptance test
    diversity: float = 0  # among the crops: 0 for one, or for copies of one, and at most 1


@dataclass
class _Query:
    vectors: Vectors
    shortlist: list[int]
    normalization: CohortNormalization
    scores: dict[int, Candidate]


class CandidateSearch:
    """Caches each crop's scores while it is alive, since a track votes repeatedly."""

    def __init__(self, index: GalleryIndex, excluded_ids: Collection[int] = ()) -> None:
        self.index, self._hidden = index, excluded_ids
        self._queries: WeakKeyDictionary[Embedding, _Query] = WeakKeyDictionary()

    def find_candidates(self, crops: Sequence[Embedding]) -> SearchResult:
        """Average the crops' separate scores, since a look-alike seldom matches in all views."""
        queries = [self._get_query(crop) for crop in crops]
        if len(crops) == 1:
            return SearchResult(
                _rank_candidates(
                    [self.score_animal(crops[0], animal) for animal in queries[0].shortlist]
                )
            )
        cosines = np.array(
            [[(left.vectors @ right.vectors.T).max() for left in queries] for right in queries]
        )
        duplication = np.interp(cosines, _DUPLICATE_COSINES, (0, 1))
        weights = np.array([crop.weight + 1e-9 for crop in crops]) / duplication.sum(axis=1)
        weights /= weights.sum()
        support: dict[int, float] = {}
        for weight, query in zip(weights, queries, strict=True):
            for rank, animal in enumerate(query.shortlist):
                support[animal] = support.get(animal, 0) + weight / (rank + 1)
        candidates = []
        for animal in sorted(support, key=lambda animal: -support[animal])[:SHORTLIST_SIZE]:
            crop_scores = [self.score_animal(crop, animal) for crop in crops]
            similarity = float(weights @ [candidate.similarity for candidate in crop_scores])
            candidates.append(replace(max(crop_scores, key=_get_similarity), similarity=similarity))
        return SearchResult(
            _rank_candidates(candidates), max(1 - float(weights @ cosines.clip(0) @ weights), 0)
        )

    def score_animal(self, crop: Embedding, animal: int) -> Candidate:
        """Return the best normalized score over the views of `crop`."""
        query = self._get_query(crop)
        if animal not in query.scores:
            views = self.index.score_animal(crop, query.vectors, animal, self._hidden)
            query.scores[animal] = query.normalization.get_best_score(animal, views)
        return query.scores[animal]

    def _get_query(self, crop: Embedding) -> _Query:
        if (query := self._queries.get(crop)) is None:
            index = self.index
            vectors = index.projection.project_features(crop.features[: crop.view_count])
            raw_scores = {
                animal: index.score_animal(crop, vectors, animal, self._hidden)
                for animal in index.search_shortlist(vectors)
            }
            normalization = CohortNormalization.from_shortlist(crop, raw_scores, index)
            scores = {
                animal: normalization.get_best_score(animal, views)
                for animal, views in raw_scores.items()
            }
            query = self._queries[crop] = _Query(vectors, list(raw_scores), normalization, scores)
        return query


def _rank_candidates(candidates: Sequence[Candidate]) -> MatchResult:
    with_photos = (candidate for candidate in candidates if candidate.photo_id is not None)
    return MatchResult(sorted(with_photos, key=_get_similarity, reverse=True))


def _get_similarity(candidate: Candidate) -> float:
    return candidate.similarity
