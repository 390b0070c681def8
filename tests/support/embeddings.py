"""Synthetic embeddings, for testing matching and calibration without a network."""

from dataclasses import replace
from datetime import date

import numpy as np

from herdsight_gallery.reid.acceptance import AcceptanceThresholds
from herdsight_gallery.reid.calibrated_index import IndexFitter
from herdsight_gallery.reid.embedding import Embedding, normalize_rows
from herdsight_gallery.reid.embedding_store import EmbeddingStore
from herdsight_gallery.reid.gallery_photo import GalleryPhoto, group_by_animal
from herdsight_gallery.reid.index_manager import IndexManager
from herdsight_gallery.reid.model_traits import ModelTraits

STRICT_TRAITS = ModelTraits(AcceptanceThresholds(0.9, 0.1, 1), 0.9, training_set=None)
_COAT, _LIGHT = 64, 4  # dimensions


def create_axis_embedding(axis):
    return Embedding.from_features(np.eye(64)[axis])


def build_gallery(owners, vectors):
    photos = zip(owners, vectors, strict=True)
    return group_by_animal(
        GalleryPhoto(index, cow, Embedding.from_features(vector))
        for index, (cow, vector) in enumerate(photos)
    )


def open_index_manager(registry, fingerprint="first model", embed=None, fitter=None):
    parts = (registry.database, registry.photos, registry.preferences)
    return IndexManager(
        EmbeddingStore(*parts, fingerprint, embed), fitter or IndexFitter(STRICT_TRAITS)
    )


class SyntheticHerd:
    """Cows as points. The day's light moves a few dimensions, far more than two cows differ."""

    def __init__(self, cows, seed=0, days=3, photos_per_day=4, nights=False):
        self.rng = np.random.default_rng(seed)
        self.coats, self._night = self.rng.normal(size=(cows + 200, _COAT)), self._sample_vector()
        self.known, self.impostors, self.photos = range(cows), range(cows, cows + 200), []
        for cow in self.known:
            for day in range(1, days + 1):
                for crop in self.sample_embeddings(
                    cow, photos_per_day, infrared=nights and day > 1
                ):
                    taken = date(2025, 3, day), self.rng.bytes(144)
                    self.photos.append(GalleryPhoto(len(self.photos), cow, crop, *taken))
        self.herd = group_by_animal(self.photos)
        # Like generated cows, the background has seen only a little of this farm's light.
        coats = self.rng.normal(size=(250, 1, _COAT)) + self.rng.normal(0, 0.6, (250, 2, _COAT))
        background = normalize_rows(
            np.concatenate([coats, self.rng.normal(size=(250, 2, _LIGHT))], axis=2)
        )
        self.model = ModelTraits(AcceptanceThresholds(0.32, 0.03, 0.45), 0.5, background=background)

    def sample_embeddings(self, cow, photos, infrared=False):
        coat = self.coats[cow] + 0.3 * self._sample_vector() + infrared * 1.5 * self._night
        light = self.rng.normal(0, 5, _LIGHT)
        rows = (np.append(coat + 0.6 * self._sample_vector(), light) for _ in range(photos))
        return [replace(Embedding.from_features(row), infrared=infrared) for row in rows]

    def fit_index(self, **options):
        traits = {key: options.pop(key) for key in options.keys() & vars(self.model).keys()}
        return IndexFitter(replace(self.model, **traits), **options).fit_index(self.herd)

    def _sample_vector(self):
        return self.rng.normal(size=_COAT)
