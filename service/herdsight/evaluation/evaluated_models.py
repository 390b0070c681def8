"""The models that a protocol compares: finished ones, recipes trained in each run, and raw
pixels.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from herdsight.app.inference.embedding_model import EmbeddingModel, build_model_traits
from herdsight.evaluation import embedding
from herdsight.evaluation.embedding import SampleEmbedder
from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.datasets import Sample
from herdsight_models.embedding.embedder import Embedder
from herdsight_models.embedding.embedding_cache import EmbeddingCache
from herdsight_models.imaging.preprocessing import resize_image
from herdsight_models.model_directory import ModelDirectory
from herdsight_models.runtime.model_cache import ModelCache
from herdsight_models.runtime.runtime import Runtime
from herdsight_models.training.embedder.recipe import Recipe


@dataclass(frozen=True)
class EvaluatedModel:
    name: str
    # From a training set and a seed.
    create_embedder: Callable[[Sequence[Sample], int], SampleEmbedder]
    has_thresholds: bool = False  # otherwise, only threshold-free metrics are reported
    is_trainable: bool = False


def load_finished_model(
    name: str, directory: ModelDirectory, runtime: Runtime, cache: EmbeddingCache
) -> EvaluatedModel:
    model = EmbeddingModel(
        Embedder.open(directory, runtime),
        build_model_traits(directory.read_spec(), directory.read_background()),
    )
    embedder = embedding.wrap_finished_model(model, cache)
    return EvaluatedModel(name, lambda training_set, seed: embedder, has_thresholds=True)


def create_pixel_baseline(cache: EmbeddingCache) -> EvaluatedModel:
    embedder = embedding.wrap_vector_function(partial(compute_pixel_vectors, cache))
    return EvaluatedModel("raw pixels", lambda training_set, seed: embedder)


def create_trained_model(
    name: str, recipe: Recipe, model_cache: ModelCache, cache: EmbeddingCache
) -> EvaluatedModel:
    def create_embedder(training_set: Sequence[Sample], seed: int) -> SampleEmbedder:
        from herdsight_models.training.embedder.trainer import Trainer

        trainer = Trainer(
            recipe.model_copy(update={"seed": recipe.seed + seed}), model_cache, cache
        )
        embedding.train_embedder(trainer, training_set)
        return embedding.wrap_trainer(trainer)

    return EvaluatedModel(name, create_embedder, is_trainable=True)


def compute_pixel_vectors(cache: EmbeddingCache, samples: Sequence[Sample]) -> list[FloatArray]:
    return cache.get_embeddings("pixels 32", _compute_normalized_thumbnails, samples)


def _compute_normalized_thumbnails(crops: Iterable[ImageArray]) -> FloatArray:
    pixels = np.stack([resize_image(crop, 32, 32).ravel() for crop in crops]).astype(np.float32)
    pixels -= pixels.mean(axis=1, keepdims=True)
    return pixels / np.maximum(np.linalg.norm(pixels, axis=1, keepdims=True), 1e-6)
