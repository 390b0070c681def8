"""Embeds labelled photos on disk, with a finished model or with one that is being trained."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from herdsight.app.inference.crop_quality import create_thumbnail, score_clarity
from herdsight.app.inference.embedding_model import EmbeddingModel, build_model_traits
from herdsight.app.inference.training_set import build_training_set
from herdsight_gallery.reid.acceptance import AcceptanceThresholds
from herdsight_gallery.reid.embedding import SERIALIZATION_VERSION, Embedding
from herdsight_gallery.reid.gallery_photo import GalleryPhoto, PhotosByAnimal, group_by_animal
from herdsight_gallery.reid.model_traits import ModelTraits
from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.datasets import Sample
from herdsight_models.embedding.embedding_cache import EmbeddingCache
from herdsight_models.imaging.preprocessing import is_infrared

if TYPE_CHECKING:
    from herdsight_models.training.embedder.trainer import Trainer
    from herdsight_models.training.loop import Checkpoint


@dataclass(frozen=True)
class SampleEmbedder:
    traits: ModelTraits
    embed: Callable[[Sequence[Sample], bool], list[Embedding]]  # the flag is `for_gallery`

    def embed_samples(self, samples: Sequence[Sample]) -> PhotosByAnimal:
        """Photo ids are indices in `samples`, and animal ids follow the sorted identities."""
        ids = {
            name: index
            for index, name in enumerate(sorted({sample.identity for sample in samples}))
        }
        return group_by_animal(
            GalleryPhoto(
                index,
                ids[sample.identity],
                crop,
                sample.taken_at and sample.taken_at.date(),
                _measure_crop(sample)[2],
            )
            for index, (sample, crop) in enumerate(
                zip(samples, self.embed(samples, True), strict=True)
            )
        )


def wrap_finished_model(model: EmbeddingModel, cache: EmbeddingCache) -> SampleEmbedder:
    def embed_and_serialize(for_gallery: bool, crops: Sequence[ImageArray]) -> list[NDArray]:
        embeddings = model.embed_crops(crops, for_gallery=for_gallery)
        return [np.frombuffer(embedding.to_bytes(), np.uint8) for embedding in embeddings]

    def embed(samples: Sequence[Sample], for_gallery: bool) -> list[Embedding]:
        key = f"{model.embedder.fingerprint} {SERIALIZATION_VERSION} {for_gallery}"
        serialized = (
            cache.get_embeddings(key, partial(embed_and_serialize, for_gallery), samples)
            if samples
            else []
        )
        return _attach_crop_quality(
            [Embedding.from_bytes(data.tobytes()) for data in serialized], samples
        )

    return SampleEmbedder(model.traits, embed)


def wrap_vector_function(
    compute_vectors: Callable[[Sequence[Sample]], Sequence[FloatArray] | FloatArray],
) -> SampleEmbedder:
    """The result has no thresholds, so it accepts no match."""

    def embed(samples: Sequence[Sample], for_gallery: bool) -> list[Embedding]:
        return _attach_crop_quality(
            [Embedding.from_features(vector) for vector in compute_vectors(samples)], samples
        )

    return SampleEmbedder(ModelTraits(AcceptanceThresholds(1, 1, 2), 1, training_set=None), embed)


def wrap_trainer(trainer: Trainer) -> SampleEmbedder:
    """The result is valid until the trainer's weights change."""
    traits = replace(build_model_traits(trainer.spec, trainer.background), training_set=None)
    if trainer.background is None and not trainer.network.descriptors:
        return replace(wrap_vector_function(trainer.embed_samples), traits=traits)
    model = EmbeddingModel(trainer.create_embedder(), traits)

    @cache
    def embed_sample(sample: Sample, for_gallery: bool) -> Embedding:
        return model.embed_crops([sample.load_image()], for_gallery=for_gallery)[0]

    return SampleEmbedder(
        traits,
        lambda samples, for_gallery: [embed_sample(sample, for_gallery) for sample in samples],
    )


def train_embedder(
    trainer: Trainer, samples: Sequence[Sample], checkpoint: Checkpoint | None = None
) -> list[float]:
    """Return the loss of every step."""
    steps = trainer.count_steps(len(samples))
    if not trainer.recipe.whitening_views:
        return trainer.train_on_photos(samples, steps, checkpoint=checkpoint)
    background = trainer.prepare_projection_features(samples)
    photos_by_animal, sources = (
        wrap_trainer(trainer).embed_samples(samples),
        dict(enumerate(samples)),
    )
    photos = build_training_set(photos_by_animal, sources, trainer.create_embedder(), background)
    return trainer.train_on_photos(photos.samples, steps, photos.head, checkpoint)


def _attach_crop_quality(
    embeddings: Sequence[Embedding], samples: Sequence[Sample]
) -> list[Embedding]:
    return [
        replace(embedding, infrared=_measure_crop(sample)[0], weight=_measure_crop(sample)[1])
        for embedding, sample in zip(embeddings, samples, strict=True)
    ]


def is_infrared_sample(sample: Sample) -> bool:
    return _measure_crop(sample)[0]


@lru_cache(maxsize=100_000)
def _measure_crop(sample: Sample) -> tuple[bool, float, bytes]:
    """Return whether the crop is infrared, its clarity and its thumbnail."""
    crop = sample.load_image()
    return is_infrared(crop), score_clarity(crop), create_thumbnail(crop)
