"""An embedding model together with its gallery index."""

import logging
from dataclasses import replace
from pathlib import Path

from herdsight.app.inference.embedding_model import EmbeddingModel, build_model_traits
from herdsight.app.settings import Settings
from herdsight_gallery.herd.photos import StoredPhoto
from herdsight_gallery.identity.track_embeddings import TrackEmbeddingCache
from herdsight_gallery.registry import Registry
from herdsight_gallery.reid.adaptations import Adaptation
from herdsight_gallery.reid.calibrated_index import IndexFitter
from herdsight_gallery.reid.calibration import ErrorRates
from herdsight_gallery.reid.embedding import SERIALIZATION_VERSION, Embedding
from herdsight_gallery.reid.embedding_store import EmbeddingStore
from herdsight_gallery.reid.index_manager import IndexManager
from herdsight_gallery.reid.model_traits import ModelTraits
from herdsight_models.embedding.embedder import Embedder
from herdsight_models.imaging import decoding
from herdsight_models.model_directory import ModelDirectory
from herdsight_models.runtime.model_cache import ModelCache, ModelKind
from herdsight_models.runtime.runtime import Runtime

log = logging.getLogger(__name__)


class Recognizer:
    def __init__(
        self,
        directory: ModelDirectory,
        registry: Registry,
        settings: Settings,
        adaptation: Adaptation | None = None,
        defer_tuning: bool = False,
    ) -> None:
        """With `defer_tuning`, run in float32 unless an engine has already been selected."""
        self.adaptation = adaptation
        # An adapted model's plan is stored in its directory, and deleted with it.
        plan_cache = ModelCache(directory.path if adaptation else settings.cache)
        spec = directory.read_spec()  # first, so that an invalid directory is the reported error
        model: tuple[Path, ModelKind, Runtime] = directory.onnx_path, "embedder", settings.runtime
        self.is_tuning_deferred = (
            settings.tune and defer_tuning and not plan_cache.has_selected_engine(*model)
        )
        self.engine = (
            plan_cache.get_selected_engine(*model)
            if settings.tune and not self.is_tuning_deferred
            else None
        )
        self.embedder = Embedder.open(directory, settings.runtime, self.engine)
        self.runs_as = str(self.engine.plan.chosen) if self.engine else "float32, untuned"
        self.fingerprint = f"{self.embedder.fingerprint}-{SERIALIZATION_VERSION}"
        training_set = adaptation.training_set if adaptation else None
        self.traits = build_model_traits(
            spec, directory.read_background(), training_set, settings.neighbours
        )
        self.embed_crops = EmbeddingModel(self.embedder, self.traits).embed_crops
        store = EmbeddingStore(
            registry.database,
            registry.photos,
            registry.preferences,
            self.fingerprint,
            self._embed_stored,
        )
        self.index_manager = IndexManager(store, _create_fitter(self.traits, settings))
        self.track_embeddings = TrackEmbeddingCache(
            registry.database, self.traits, self.fingerprint, self._embed_crop
        )

    def _embed_crop(self, jpeg: bytes) -> Embedding:
        return self.embed_crops([decoding.decode_photo(jpeg).image])[0]

    def _embed_stored(self, store: StoredPhoto) -> Embedding | None:
        try:
            crop = decoding.decode_photo(decoding.read_photo_bytes(store.path)).crop(store.box)
        except decoding.PhotoError as error:
            log.error("Photo %d is left out of searches: %s: %s", store.id, store.path, error)
            return None
        return self.embed_crops([crop], for_gallery=True)[0]


def _create_fitter(traits: ModelTraits, settings: Settings) -> IndexFitter:
    overrides = settings.model_dump(include={"min_similarity", "min_margin"}, exclude_none=True)
    if "min_similarity" in overrides:
        overrides["min_confidence"] = 0
    thresholds = replace(traits.prior, **overrides) if overrides else None
    return IndexFitter(
        traits, ErrorRates(settings.max_wrong_names, settings.max_strangers_named), thresholds
    )
