"""Cross-validation by identity and capture session.

Each fold of animals in turn is left out of the projection, and each of them is probed as an
impostor against the rest of the herd. In the same round, each animal of the next fold has one
capture session held out, which gives genuine probes.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from herdsight_gallery.reid.capture_sessions import has_multiple_days, split_capture_sessions
from herdsight_gallery.reid.gallery_photo import GalleryPhoto, PhotosByAnimal
from herdsight_gallery.reid.index import GalleryIndex
from herdsight_gallery.reid.model_traits import ModelTraits
from herdsight_gallery.reid.projection import fit_projection
from herdsight_gallery.reid.search import CandidateSearch, SearchResult

FOLDS = 4
_MAX_ANIMALS_PER_FOLD, _MAX_PHOTOS_PER_ANIMAL, _CROPS_PER_VOTE = 25, 10, 5


@dataclass(frozen=True)
class ProbeResult:
    animal_id: int
    is_impostor: bool
    infrared: bool
    vote: bool
    search_result: SearchResult
    trained: bool = False  # the backbone has learned this animal

    @property
    def is_correct(self) -> bool:
        return self.search_result.match.nearest_id == self.animal_id


def cross_validate(herd: PhotosByAnimal, model: ModelTraits) -> list[ProbeResult]:
    if (training_set := model.training_set) is None:
        return []
    rng, by_day, results = np.random.default_rng(0), has_multiple_days(herd), list[ProbeResult]()
    animals = rng.permutation(sorted(herd)).tolist()
    folds = [
        animals[start::FOLDS][:_MAX_ANIMALS_PER_FOLD] for start in range(min(FOLDS, len(animals)))
    ]
    for fold, next_fold in zip(folds, folds[1:] + folds[:1], strict=True):
        impostors = fold if len(herd) > 1 else []
        held_out = {
            animal: _select_probe_session(herd[animal], by_day, training_set)
            for animal in next_fold
        }
        held_out_ids = {photo.id for session in held_out.values() for photo in session}
        gallery = {
            animal: [photo for photo in photos if photo.id not in held_out_ids]
            for animal, photos in herd.items()
        }
        learned = {animal: photos for animal, photos in gallery.items() if animal not in impostors}
        index = GalleryIndex(gallery, fit_projection(learned, model.background), model.scoring)
        for animal in impostors:
            trained = any(photo.id in training_set for photo in herd[animal])
            if not trained or model.trained_offset is not None:
                search = CandidateSearch(index.with_changes({animal: []}))
                photos = _sample_evenly(herd[animal], _MAX_PHOTOS_PER_ANIMAL)
                results += probe_animal(search, photos, trained)
        for session in held_out.values():
            results += probe_animal(
                CandidateSearch(index), _sample_evenly(session, _CROPS_PER_VOTE)
            )
    return results


def probe_animal(
    search: CandidateSearch, animal_photos: Sequence[GalleryPhoto], trained: bool = False
) -> Iterator[ProbeResult]:
    """Yield a result for each photo, and for each run of consecutive photos as a vote."""
    crops = [photo.embedding.as_query() for photo in animal_photos]
    runs = [
        crops[start : start + _CROPS_PER_VOTE]
        for start in range(0, len(crops) - 1, _CROPS_PER_VOTE)
    ]
    for probe_crops in [[crop] for crop in crops] + runs:
        animal, infrared = (
            animal_photos[0].animal_id,
            2 * sum(crop.infrared for crop in probe_crops) > len(probe_crops),
        )
        is_impostor = animal not in search.index.herd
        yield ProbeResult(
            animal,
            is_impostor,
            infrared,
            len(probe_crops) > 1,
            search.find_candidates(probe_crops),
            trained,
        )


def _select_probe_session(
    animal_photos: Sequence[GalleryPhoto], by_day: bool, training_set: Collection[int]
) -> list[GalleryPhoto]:
    """Return the newest session outside `training_set` that leaves a third of the photos."""
    sessions = [
        session
        for session in split_capture_sessions(animal_photos, by_day)
        if 3 * len(session) <= 2 * len(animal_photos)
        and not any(photo.id in training_set for photo in session)
    ]
    return sessions[-1] if sessions else []


def _sample_evenly(photos: Sequence[GalleryPhoto], count: int) -> list[GalleryPhoto]:
    rows = np.linspace(0, len(photos) - 1, min(count, len(photos))).round().astype(int)
    return [photos[row] for row in rows]
