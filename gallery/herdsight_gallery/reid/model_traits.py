"""The properties of an embedding model that matching depends on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from herdsight_gallery.arrays import Vectors
from herdsight_gallery.reid.acceptance import AcceptanceThresholds
from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.index import ScoringConfig
from herdsight_gallery.reid.projection import Projection, fit_projection

_PRIOR_HERD_SIZE, _MEASURED_HERD_SIZES = 16, (4, 32)


@dataclass(frozen=True, eq=False)
class ModelTraits:
    prior: AcceptanceThresholds  # for `_PRIOR_HERD_SIZE` animals, before calibration
    min_resemblance: float  # cosine from which two crops match without a gallery
    growth: float = 0  # change of the prior's confidence per doubling of the herd
    scoring: ScoringConfig = field(default_factory=ScoringConfig)
    background: Vectors | None = None  # see `fit_projection`
    # Ids of the photos in the backbone's training set. None: unknown, so none can be a probe.
    training_set: Collection[int] | None = frozenset()
    # Added to the impostor confidence of animals in the training set. None: unknown, so they are
    # not used as impostors.
    trained_offset: float | None = None

    @cached_property
    def base_projection(self) -> Projection:
        """Fitted on the background alone, so its similarities are stable across refits."""
        return fit_projection({}, self.background)

    def compute_size_offset(self, herd_size: int) -> float:
        """Return the prior's change for `herd_size`, with no extrapolation past measured sizes."""
        return float(
            self.growth * np.log2(np.clip(herd_size, *_MEASURED_HERD_SIZES) / _PRIOR_HERD_SIZE)
        )

    def get_min_similarity(self, tracked: bool) -> float:
        """Stricter without a track, since the next cow has the same lighting and background."""
        return self.min_resemblance if tracked else (1 + self.min_resemblance) / 2

    def compute_appearances(self, crops: Sequence[Embedding]) -> Vectors:
        """Return unit vectors under `base_projection`."""
        return self.base_projection.project_features(np.stack([crop.features[0] for crop in crops]))

    def get_appearance(self, crop: Embedding) -> Vectors:
        """Cached while `crop` is alive, since a track compares each crop repeatedly."""
        if crop not in self._appearances:
            self._appearances[crop] = self.compute_appearances([crop])[0]
        return self._appearances[crop]

    @cached_property
    def _appearances(self) -> WeakKeyDictionary[Embedding, Vectors]:
        return WeakKeyDictionary()
