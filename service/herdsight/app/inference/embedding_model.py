"""An embedder's output as gallery embeddings, for serving, training and evaluation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from herdsight.app.inference.crop_quality import score_clarity
from herdsight_gallery.reid.acceptance import AcceptanceThresholds
from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.index import ScoringConfig
from herdsight_gallery.reid.model_traits import ModelTraits
from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.embedding.embedder import Embedder
from herdsight_models.imaging.preprocessing import is_infrared
from herdsight_models.model_directory import ModelSpec


@dataclass(frozen=True)
class EmbeddingModel:
    embedder: Embedder
    traits: ModelTraits

    def embed_crops(
        self,
        crops: Sequence[ImageArray],
        qualities: Sequence[float] | None = None,
        for_gallery: bool = False,
    ) -> list[Embedding]:
        """Without `qualities`, a crop weighs as much as it is clear."""
        weights = qualities or [score_clarity(crop) for crop in crops]
        features_by_crop = self.embedder.extract_features(crops, for_gallery)
        return [
            replace(
                Embedding.from_features(features.vectors, features.cells, features.markings),
                infrared=is_infrared(crop),
                weight=weight,
            )
            for crop, features, weight in zip(crops, features_by_crop, weights, strict=True)
        ]


def build_model_traits(
    spec: ModelSpec,
    background: FloatArray | None,
    training_set: Collection[int] | None = None,
    neighbours: int = ScoringConfig.neighbours,
) -> ModelTraits:
    """`training_set` holds the gallery's photos that the model learned from, if that is known."""
    limits = spec.limits
    usual_score = limits.usual_score if spec.architecture.descriptors else None
    return ModelTraits(
        AcceptanceThresholds(limits.min_similarity, limits.min_margin, limits.min_confidence),
        limits.min_resemblance or limits.min_similarity,
        limits.growth,
        ScoringConfig(
            limits.photos_scored,
            neighbours,
            limits.distance_penalty,
            usual_score,
            limits.selectivity,
        ),
        background,
        training_set if spec.knows_real_animals else frozenset(),
        limits.trained_offset,
    )
