"""Builds a network from a recipe, trains it, and exports its model directory."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from herdsight_models.arrays import FloatArray
from herdsight_models.datasets import Sample
from herdsight_models.embedding.embedder import Embedder, FixedProjection
from herdsight_models.embedding.embedding_cache import EmbeddingCache
from herdsight_models.errors import ModelError
from herdsight_models.imaging.preprocessing import Preprocessing, preprocess_crop
from herdsight_models.model_directory import ModelDirectory, ModelSpec, ModelThresholds
from herdsight_models.runtime.model_cache import ModelCache
from herdsight_models.synthetic.pairs import generate_pairs
from herdsight_models.training.embedder.export import load_network, write_onnx
from herdsight_models.training.embedder.inference import TorchSession, run_backbone
from herdsight_models.training.embedder.network import EmbeddingNetwork
from herdsight_models.training.embedder.photo_batches import FeatureBatches, PhotoBatches, Sampler
from herdsight_models.training.embedder.photo_training import (
    EmbeddingTraining,
    MatcherTraining,
    MixedBatches,
    create_fixed_layer,
)
from herdsight_models.training.embedder.recipe import Recipe
from herdsight_models.training.embedder.synthetic.batches import SyntheticBatches
from herdsight_models.training.embedder.synthetic.fitting import fit_synthetic
from herdsight_models.training.loop import (
    Checkpoint,
    MakeBatch,
    TrainingModule,
    fit_module,
    get_world_size,
)
from herdsight_models.training.losses.catalog import build_loss
from herdsight_models.training.losses.multi_center_agent import MultiCenterAgentLoss

_ARCHITECTURE_KEYS = {"dimensions", "grey", "taps", "descriptors"}
_BACKGROUND_COWS = (32, 600)
_GENERATED_PER_BATCH = 12
_PLACEHOLDER_THRESHOLDS = ModelThresholds(min_similarity=1, min_margin=1, min_confidence=2)


class Trainer:
    def __init__(self, recipe: Recipe, models: ModelCache, embedding_cache: EmbeddingCache) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self._vectors = recipe, embedding_cache
        self.background: FloatArray | None = None
        if recipe.start_from:
            directory = models.get_embedder(recipe.start_from)
            self.network, self._start = load_network(directory)
            changes = recipe.model_dump(include=_ARCHITECTURE_KEYS & recipe.model_fields_set)
            if not recipe.whitening_views or recipe.descriptors:
                changes["compressed"] = False
            requested = self._start.architecture.model_copy(update=changes)
            if requested != self._start.architecture:
                self.network = self.network.with_architecture(
                    requested.model_copy(update={"compressed": False})
                )
            elif requested.compressed:
                self.background = directory.read_background()
            self._backbone_key = (
                f"features {directory.compute_fingerprint()} {requested.grey} {requested.taps}"
            )
        else:
            self.network = EmbeddingNetwork(recipe.architecture, recipe.size)
            published = self.network.published
            preprocessing = Preprocessing(
                size=recipe.size, mean=published["mean"], std=published["std"]
            )
            self._start = ModelSpec(
                name="",
                architecture=recipe.architecture,
                preprocessing=preprocessing,
                limits=_PLACEHOLDER_THRESHOLDS,
            )
            backbone_config = recipe.architecture.model_dump(exclude={"dimensions"})
            self._backbone_key = f"features {backbone_config} {preprocessing}"
        self.preprocessing = self._start.preprocessing
        self.network.freeze_modules([""] if recipe.freeze == "all" else recipe.freeze)

    @property
    def spec(self) -> ModelSpec:
        """The current architecture, with the name and thresholds of the initial model."""
        changes = {"architecture": self.network.architecture, "format": 2}
        return self._start.model_copy(
            update=changes | {"whitening_views": self.recipe.whitening_views}
        )

    def create_embedder(self) -> Embedder:
        return Embedder(self.spec, TorchSession(self.network), "")

    def count_steps(self, photo_count: int) -> int:
        recipe = self.recipe
        return recipe.steps or math.ceil(
            recipe.epochs * photo_count / (recipe.batch * get_world_size())
        )

    def prepare_projection_features(self, samples: Sequence[Sample]) -> FloatArray:
        """Replaces a learned head with features for a solved one, and gives their background."""
        if self.background is None:
            self._generate_background(self.count_steps(len(samples)), samples)
        assert self.background is not None
        return self.background

    def train_on_photos(
        self,
        samples: Sequence[Sample],
        steps: int,
        head: FixedProjection | None = None,
        checkpoint: Checkpoint | None = None,
        on_step: Callable[[int], None] | None = None,
    ) -> list[float]:
        setup = self.create_training_setup(samples, steps, head)
        losses = fit_module(*setup, self.recipe, steps, checkpoint, on_step)
        if head:
            self._generate_background(steps)
        return losses

    def train_on_synthetic(self, checkpoint: Checkpoint) -> list[float]:
        is_fine_tuning = self._start.architecture.descriptors == self.recipe.descriptors
        losses = fit_synthetic(self.network, self.recipe, checkpoint, is_fine_tuning)
        if self.recipe.whitening_views:
            self._generate_background(len(losses))
        return losses

    def create_training_setup(
        self, samples: Sequence[Sample], steps: int, projection: FixedProjection | None
    ) -> tuple[TrainingModule, MakeBatch]:
        """Return the module and batch source for `fit_module`."""
        if len({sample.identity for sample in samples}) < 2:
            raise ModelError("training needs photos of at least two animals")
        recipe, network, sampler = self.recipe, self.network, Sampler(samples, self.recipe)
        dimensions = projection.matrix.shape[1] if projection else network.dimensions
        loss = build_loss(recipe.loss, recipe.loss_options, sampler.animals, dimensions)
        head = (
            nn.Sequential(network.head, create_fixed_layer(projection.matrix))
            if projection
            else network.head
        )
        if projection and isinstance(loss, MultiCenterAgentLoss):
            # Around each animal's mean, since random centers would drag a good embedding apart.
            means = torch.from_numpy(
                np.array([projection.centers[name] for name in sampler.numbers])
            )
            loss.centers.data.mul_(0.2).add_(means[:, None])
        if recipe.freeze == "all" and not recipe.augment:
            features = FeatureBatches(self._extract_features(samples), sampler)
            return EmbeddingTraining(network, head, loss, head_only=True), features
        shrink = network.architecture.shrink
        photos = PhotoBatches(samples, sampler, recipe, self.preprocessing, shrink, steps)
        if not network.descriptors:
            return EmbeddingTraining(network, head, loss, head_only=False), photos
        replay_recipe = recipe.model_copy(update={"batch": _GENERATED_PER_BATCH, "shrink": shrink})
        batches = MixedBatches(photos, SyntheticBatches(replay_recipe, steps, with_coat_maps=False))
        return MatcherTraining(network, head, loss, recipe.photos_per_animal), batches

    @torch.no_grad()
    def embed_samples(self, samples: Sequence[Sample]) -> FloatArray:
        """Of the crops as they are. A frozen backbone's features are computed only once."""
        return self._project_features(self._extract_features(samples))

    def export_model(self, directory: ModelDirectory, examples: Sequence[Sample]) -> float:
        """Write all files except the spec. Return the minimum cosine between ONNX and torch."""
        crops = np.stack(
            [preprocess_crop(sample.load_image(), self.preprocessing) for sample in examples]
        )
        agreement = write_onnx(self.network, directory, torch.from_numpy(crops))
        if self.background is not None:
            directory.write_background(self.background)
        return agreement

    @torch.no_grad()
    def _generate_background(self, steps: int, samples: Sequence[Sample] = ()) -> None:
        """A short run gets by with fewer cows."""
        count = int(np.clip(steps * self.recipe.batch // 4, *_BACKGROUND_COWS))
        side = self.preprocessing.size // self.network.architecture.shrink
        photos = (sample.load_image() for sample in samples[:: len(samples) // count + 1])
        crops = chain(generate_pairs(self.recipe.seed, count, side), photos)
        features = run_backbone(self.network, self.preprocessing, crops)
        if not self.network.architecture.compressed:
            self.network.fit_compression(torch.from_numpy(features))
        self.background = self._project_features(features[: 2 * count]).reshape(count, 2, -1)

    def _project_features(self, features: FloatArray) -> FloatArray:
        head = self.network.head.cpu().eval()
        return functional.normalize(head(torch.from_numpy(features))).numpy()

    def _extract_features(self, samples: Sequence[Sample]) -> FloatArray:
        compute = partial(run_backbone, self.network, self.preprocessing)
        if self.recipe.freeze == "all":
            return np.stack(self._vectors.get_embeddings(self._backbone_key, compute, samples))
        return compute(sample.load_image() for sample in samples)
