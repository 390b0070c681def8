"""Gallery diagnostics: plain coats, look-alike pairs and mislabeled photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from herdsight_gallery.arrays import Vectors
from herdsight_gallery.reid.embedding import normalize_rows
from herdsight_gallery.reid.gallery_photo import GalleryPhoto
from herdsight_gallery.reid.index import GalleryIndex
from herdsight_gallery.reid.open_set_classifier import OpenSetClassifier
from herdsight_gallery.reid.search import CandidateSearch

MIN_PHOTO_COUNT, MIN_DAY_COUNT = 10, 3
_MIN_MARKING_CONTRAST = 0.3
_PAIRS_LISTED, _PHOTOS_COMPARED = 20, 3
_MAX_CANDIDATES = 100


@dataclass(frozen=True)
class LookAlikePair:
    animal_ids: tuple[int, int]
    similarity: float


# Keyed by classifier, which is replaced whenever the gallery changes.
_look_alike_cache: WeakKeyDictionary[OpenSetClassifier, list[LookAlikePair]] = WeakKeyDictionary()


@dataclass(frozen=True)
class MislabeledPhoto:
    photo_id: int
    animal_id: int
    looks_like: int
    similarity: float


def has_plain_coat(animal_photos: Sequence[GalleryPhoto]) -> bool:
    """Use the upper quartile of marking contrast, since fog and darkness also lower it."""
    markings = [photo.embedding.markings for photo in animal_photos]
    return bool(markings) and float(np.quantile(markings, 0.75)) < _MIN_MARKING_CONTRAST


def get_look_alikes(classifier: OpenSetClassifier) -> list[LookAlikePair]:
    """Pairs where the photos of one are as similar to the other as a name requires."""
    if classifier not in _look_alike_cache:
        _look_alike_cache[classifier] = _find_look_alikes(classifier)
    return _look_alike_cache[classifier]


def _find_look_alikes(classifier: OpenSetClassifier) -> list[LookAlikePair]:
    index, ids = classifier.index, list(classifier.index.herd)
    if len(ids) < 2:
        return []
    centroids = _compute_centroids(index)
    cosines = centroids @ centroids.T - 9 * np.eye(len(ids))
    nearest_rows = np.argsort(-cosines.max(axis=1))[: 3 * _PAIRS_LISTED]
    pairs = []
    for first, second in {
        tuple(sorted((ids[row], ids[cosines[row].argmax()]))) for row in nearest_rows
    }:
        similarity = (
            _compute_similarity(index, first, second) + _compute_similarity(index, second, first)
        ) / 2
        if similarity >= classifier.rule.min_similarity:
            pairs.append(LookAlikePair((first, second), round(similarity, 4)))
    return sorted(pairs, key=lambda pair: -pair.similarity)[:_PAIRS_LISTED]


def find_mislabeled_photos(classifier: OpenSetClassifier) -> list[MislabeledPhoto]:
    """Return the photos that a leave-one-out search accepts as another animal."""
    mislabeled = []
    for photo in _find_mislabel_candidates(classifier.index):
        query = photo.embedding.as_query()
        match = classifier.thresholds.classify_result(
            CandidateSearch(classifier.index, {photo.id}).find_candidates([query])
        )
        if match.animal_id in (None, photo.animal_id):
            continue
        # Require a second supporting photo, or one mislabeled photo would implicate its neighbors.
        nearest_photo_id = match.candidates[0].photo_id or 0
        second_match = (
            CandidateSearch(classifier.index, {photo.id, nearest_photo_id})
            .find_candidates([query])
            .match
        )
        if (
            second_match.nearest_id == match.animal_id
            or len(classifier.index.herd[match.animal_id]) == 1
        ):
            similarity = round(match.similarity, 4)
            mislabeled.append(
                MislabeledPhoto(photo.id, photo.animal_id, match.animal_id, similarity)
            )
    return sorted(mislabeled, key=lambda photo: -photo.similarity)


def _compute_centroids(index: GalleryIndex) -> Vectors:
    return normalize_rows(
        np.array([index.get_vectors(animal).mean(axis=0) for animal in index.herd])
    )


def _compute_similarity(index: GalleryIndex, query_animal: int, gallery_animal: int) -> float:
    crops = [photo.embedding.as_query() for photo in index.herd[query_animal][-_PHOTOS_COMPARED:]]
    search = CandidateSearch(index, excluded_ids={photo.id for photo in index.herd[query_animal]})
    return float(np.mean([search.score_animal(crop, gallery_animal).similarity for crop in crops]))


def _find_mislabel_candidates(index: GalleryIndex) -> list[GalleryPhoto]:
    """Return the photos closest to another animal's centroid, as a cheap prefilter."""
    if len(index.herd) < 2:
        return []
    centroids, photos, margins = _compute_centroids(index), list[GalleryPhoto](), []
    for column, (animal, animal_photos) in enumerate(index.herd.items()):
        vectors = index.get_vectors(animal)
        first_rows = np.cumsum([0, *(photo.embedding.view_count for photo in animal_photos[:-1])])
        photo_vectors = np.add.reduceat(vectors, first_rows)
        own_centroids, photo_vectors = (
            normalize_rows(vectors.sum(axis=0) - photo_vectors),
            normalize_rows(photo_vectors),
        )
        impostor_cosines = np.delete(photo_vectors @ centroids.T, column, axis=1).max(axis=1)
        photos += animal_photos
        margins.append(impostor_cosines - np.einsum("ij,ij->i", photo_vectors, own_centroids))
    return [photos[row] for row in np.argsort(-np.concatenate(margins))[:_MAX_CANDIDATES]]
