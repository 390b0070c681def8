"""One gallery and its queries, under the service's own matching and calibration."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from herdsight.evaluation.embedding import SampleEmbedder
from herdsight_gallery.reid.acceptance import MatchResult
from herdsight_gallery.reid.calibrated_index import CalibratedIndex, IndexFitter
from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.metrics import Outcome
from herdsight_gallery.reid.projection import Projection, fit_projection
from herdsight_models.arrays import FloatArray
from herdsight_models.datasets import Sample

IMPOSTOR = -1


@dataclass(frozen=True)
class Trial:
    model: SampleEmbedder
    gallery: Sequence[Sample]
    queries: Sequence[Sample]
    excluded_pairs: NDArray[np.bool_] | None = None  # query by gallery: pairs that may not match
    projection_samples: Sequence[Sample] | None = None  # None: it is fitted on the gallery

    @cached_property
    def gallery_ids(self) -> NDArray[np.intp]:
        return np.array([self._ids[sample.identity] for sample in self.gallery])

    @cached_property
    def query_ids(self) -> NDArray[np.intp]:
        return np.array([self._ids.get(sample.identity, IMPOSTOR) for sample in self.queries])

    @cached_property
    def matches(self) -> list[MatchResult]:
        """The results that a service with default settings would give."""
        classifier = self._calibrated_index.create_classifier()
        matches, indices_by_path = (
            classifier.classify_embeddings(self._query_embeddings),
            defaultdict(list),
        )
        for row, sample in enumerate(self.queries):
            indices_by_path[sample.path].append(row)
        for indices in indices_by_path.values():
            unique_matches = classifier.rule.enforce_unique_identities(
                [matches[row] for row in indices]
            )
            for row, match in zip(indices, unique_matches, strict=True):
                matches[row] = match
        return matches

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return [
            Outcome.from_match(sample.identity, self._ids.get(sample.identity), match)
            for sample, match in zip(self.queries, self.matches, strict=True)
        ]

    @cached_property
    def query_vectors(self) -> list[FloatArray]:
        """The projected views of each query."""
        return [
            self._projection.project_features(embedding.features[: embedding.view_count])
            for embedding in self._query_embeddings
        ]

    def compute_similarities(self, query: int) -> FloatArray:
        """Return the cosine to each gallery photo's projection, maximized over views."""
        vectors, offsets = self._gallery_vectors
        row = np.maximum.reduceat((vectors @ self.query_vectors[query].T).max(axis=1), offsets)
        return (
            row
            if self.excluded_pairs is None
            else np.where(self.excluded_pairs[query], -np.inf, row)
        )

    def predict_knn(self, neighbor_count: int) -> NDArray[np.intp]:
        """Return plain k-NN predictions. A tie goes to the animal with the nearer photo."""
        nearest = (
            np.argsort(-self.compute_similarities(query))[:neighbor_count]
            for query in range(len(self.queries))
        )
        return np.array(
            [Counter(self.gallery_ids[indices]).most_common(1)[0][0] for indices in nearest]
        )

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {
            name: index
            for index, name in enumerate(sorted({sample.identity for sample in self.gallery}))
        }

    @cached_property
    def _query_embeddings(self) -> list[Embedding]:
        if self.queries is self.gallery:
            return [embedding.as_query() for embedding in self.model.embed(self.gallery, True)]
        return self.model.embed(self.queries, False)

    @cached_property
    def _calibrated_index(self) -> CalibratedIndex:
        return IndexFitter(self.model.traits).fit_index(self.model.embed_samples(self.gallery))

    @cached_property
    def _projection(self) -> Projection:
        if (background := self.model.traits.background) is None:
            return Projection()
        if self.projection_samples is None:
            return self._calibrated_index.index.projection
        return fit_projection(self.model.embed_samples(self.projection_samples), background)

    @cached_property
    def _gallery_vectors(self) -> tuple[FloatArray, NDArray[np.intp]]:
        views = [
            embedding.features[: embedding.view_count]
            for embedding in self.model.embed(self.gallery, True)
        ]
        return self._projection.project_features(np.concatenate(views)), np.cumsum(
            [0, *map(len, views[:-1])]
        )
