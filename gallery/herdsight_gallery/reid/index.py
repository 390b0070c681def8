"""The gallery index: FAISS gives a shortlist, which the local matcher re-ranks.

An index is immutable and thread-safe. `with_changes` returns a new one that shares the rest.
"""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from herdsight_gallery.arrays import Vectors
from herdsight_gallery.reid.acceptance import Candidate
from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.flat_index import FlatIndex
from herdsight_gallery.reid.gallery_photo import GalleryPhoto, PhotosByAnimal
from herdsight_gallery.reid.projection import Projection
from herdsight_gallery.reid.reranking import compute_local_score

SHORTLIST_SIZE = 6
_LOCAL_WEIGHT = 0.8


@dataclass(frozen=True)
class ScoringConfig:
    photos_scored: int = 1  # nearest views averaged for the global score
    neighbours: int = 4  # nearest views given to the local matcher
    distance_penalty: float = 0
    usual_score: float | None = None  # typical raw impostor score; None: no cohort normalization
    selectivity: float = 1  # see `compute_local_score`


@dataclass(frozen=True, eq=False)
class _AnimalRows:
    """One animal's rows of the index: one per view of each photo."""

    vectors: Vectors
    sources: list[tuple[GalleryPhoto, int]]
    markings: float

    @classmethod
    def from_photos(
        cls, animal_photos: Sequence[GalleryPhoto], projection: Projection
    ) -> _AnimalRows:
        features = [
            photo.embedding.features[: photo.embedding.view_count] for photo in animal_photos
        ]
        sources = [
            (photo, view) for photo in animal_photos for view in range(photo.embedding.view_count)
        ]
        markings = sum(photo.embedding.markings for photo in animal_photos) / len(animal_photos)
        return cls(projection.project_features(np.concatenate(features)), sources, markings)


class GalleryIndex:
    def __init__(
        self, herd: PhotosByAnimal, projection: Projection, scoring: ScoringConfig
    ) -> None:
        self.herd, self.projection, self.scoring = herd, projection, scoring
        self._rows = {
            animal: _AnimalRows.from_photos(animal_photos, projection)
            for animal, animal_photos in herd.items()
        }
        self._changed: frozenset[int] = frozenset()  # animals whose rows in FAISS are stale
        self._owners = np.repeat(
            list(herd), [len(animal_rows.vectors) for animal_rows in self._rows.values()]
        )
        if herd:
            self._flat = FlatIndex(
                np.concatenate([animal_rows.vectors for animal_rows in self._rows.values()])
            )

    def with_changes(self, changes: PhotosByAnimal) -> GalleryIndex:
        """`changes` has all the photos that some animals now have, which may be none."""
        index = copy.copy(self)
        index.herd = {
            animal: animal_photos
            for animal, animal_photos in {**self.herd, **changes}.items()
            if animal_photos
        }
        index._rows = {
            animal: _AnimalRows.from_photos(animal_photos, self.projection)
            if animal in changes
            else self._rows[animal]
            for animal, animal_photos in index.herd.items()
        }
        index._changed = self._changed.union(changes)
        return index

    def get_vectors(self, animal_id: int) -> Vectors:
        """A row for each view of each of her photos, in their order."""
        return self._rows[animal_id].vectors

    def get_markings(self, animal_id: int) -> float:
        return self._rows[animal_id].markings

    def search_shortlist(self, vectors: Vectors) -> list[int]:
        """The animals with a view nearest to any of the vectors, nearest first."""
        best = {
            animal: float((self._rows[animal].vectors @ vectors.T).max())
            for animal in self._changed & self._rows.keys()
        }
        expected_count = len(best) + min(SHORTLIST_SIZE, len(self._rows) - len(best))
        depth = 256
        # One animal's photos may fill the first hundreds of ranks.
        while len(best) < expected_count:
            scores, rows = self._flat.search(vectors, min(depth, len(self._owners)))
            order = np.argsort(-scores, axis=None)
            owners, first_rows = np.unique(self._owners[rows.ravel()[order]], return_index=True)
            nearest = zip(owners.tolist(), scores.ravel()[order][first_rows].tolist(), strict=True)
            best |= {animal: score for animal, score in nearest if animal not in self._changed}
            depth *= 8
        return sorted(best, key=lambda animal: -best[animal])[:SHORTLIST_SIZE]

    def score_animal(
        self, query: Embedding, vectors: Vectors, animal_id: int, excluded_ids: Collection[int] = ()
    ) -> list[Candidate]:
        """Return a candidate per view of `query`, ignoring the photos in `excluded_ids`."""
        animal_rows, candidates = self._rows[animal_id], list[Candidate]()
        for view, cosines in enumerate(vectors @ animal_rows.vectors.T):
            rows = np.argsort(-cosines).tolist()
            if excluded_ids and not (
                rows := [r for r in rows if animal_rows.sources[r][0].id not in excluded_ids]
            ):
                break
            similarity = float(cosines[rows[: self.scoring.photos_scored]].mean())
            if query.has_cells:
                nearest = (animal_rows.sources[row] for row in rows[: self.scoring.neighbours])
                cells = [photo.embedding.descriptors[view_index] for photo, view_index in nearest]
                local = compute_local_score(
                    query, view, cells, self.scoring.distance_penalty, self.scoring.selectivity
                )
                similarity += _LOCAL_WEIGHT * (local - similarity)
            candidates.append(Candidate(animal_id, similarity, animal_rows.sources[rows[0]][0].id))
        return candidates
