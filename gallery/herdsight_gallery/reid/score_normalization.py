"""Cohort normalization, which makes scores comparable between queries.

A dark or blurred crop is similar to every animal, so scores are taken relative to the rest of the
shortlist. Matches between plain coats are less informative, and are scaled down.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from herdsight_gallery.reid.acceptance import Candidate
from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.index import SHORTLIST_SIZE, GalleryIndex

_MARKINGS, _MARKINGS_WEIGHT = (0.1, 0.7), (0.5, 1)


@dataclass(frozen=True)
class CohortNormalization:
    baselines: Sequence[float]  # one for each view of the crop
    scale: float = 1

    @classmethod
    def from_shortlist(
        cls, crop: Embedding, shortlist: Mapping[int, Sequence[Candidate]], index: GalleryIndex
    ) -> CohortNormalization:
        """`shortlist` has each animal's raw score for each view."""
        typical_score, scored = (
            index.scoring.usual_score,
            [views for views in shortlist.values() if views],
        )
        if typical_score is None or not scored:
            return cls([0] * crop.view_count)
        scores = np.array([[view.similarity for view in views] for views in scored])
        # Pad a small herd's cohort with the typical impostor score.
        cohort = (
            scores.sum(axis=0) - scores.max(axis=0) + typical_score * (SHORTLIST_SIZE - len(scored))
        )
        baselines = cohort / (SHORTLIST_SIZE - 1)
        nearest = scored[(scores - baselines).max(axis=1).argmax()][0].animal_id
        markings_weight = np.interp(
            min(crop.markings, index.get_markings(nearest)), _MARKINGS, _MARKINGS_WEIGHT
        )
        return cls(baselines.tolist(), float(markings_weight) / (1 - typical_score))

    def get_best_score(self, animal_id: int, views: Sequence[Candidate]) -> Candidate:
        normalized = (
            replace(view, similarity=max(min((view.similarity - baseline) * self.scale, 1), -1))
            for view, baseline in zip(views, self.baselines, strict=False)
        )
        return max(normalized, key=lambda view: view.similarity, default=Candidate(animal_id, -1))
