"""The held-out photos and animals on which an adapted model is tested and calibrated."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from herdsight_gallery.errors import ConflictError
from herdsight_gallery.reid.capture_sessions import has_multiple_days, split_capture_sessions
from herdsight_gallery.reid.gallery_photo import PhotosByAnimal

MIN_ANIMALS = 8
_UNSEEN_FRACTION, _MAX_UNSEEN = 1 / 6, 20
_TEST_FRACTION, _MIN_TESTS, _TARGET_TESTS, _MAX_TESTS = 0.07, 6, 24, 400


@dataclass(frozen=True)
class HoldoutSplit:
    training_set: frozenset[int]
    tests: frozenset[int]  # a few days, or groups of similar photos
    unseen: list[int]  # animals excluded from training, for use as impostors


def validate_herd_size(animal_count: int) -> None:
    if animal_count < MIN_ANIMALS:
        raise ConflictError(
            f"adapting needs photos of {MIN_ANIMALS} cows: there are {animal_count}"
        )


def split_holdout(herd: PhotosByAnimal, previous_training_set: Collection[int]) -> HoldoutSplit:
    """Test photos also lie outside `previous_training_set`, so both models can be compared."""
    rng = np.random.default_rng(0)
    validate_herd_size(len(herd))
    photo_ids = frozenset(photo.id for animal_photos in herd.values() for photo in animal_photos)

    by_day, test_sessions = has_multiple_days(herd), []
    for animal in rng.permutation(list(herd)).tolist():
        unseen_sessions = [
            session
            for session in split_capture_sessions(herd[animal], by_day)
            if 2 * len(session) <= len(herd[animal])
            and not any(photo.id in previous_training_set for photo in session)
        ]
        test_sessions += [min(reversed(unseen_sessions), key=len)] if unseen_sessions else []
    target_count = np.clip(_TEST_FRACTION * len(photo_ids), _TARGET_TESTS, _MAX_TESTS)
    tests: set[int] = set()
    for session in test_sessions:
        if len(tests) < target_count:
            tests.update(photo.id for photo in session)
    if len(tests) < _MIN_TESTS:
        since = " since the last adaptation" if previous_training_set else ""
        raise ConflictError(
            f"there are too few photos{since} to test a new model on: "
            "enroll more, from another day or another angle"
        )

    candidates = sorted(
        rng.permutation(list(herd)).tolist(), key=lambda animal: len(herd[animal]) < 3
    )
    unseen = candidates[: min(max(round(_UNSEEN_FRACTION * len(herd)), 2), _MAX_UNSEEN)]
    unseen_photo_ids = {photo.id for animal in unseen for photo in herd[animal]}
    return HoldoutSplit(photo_ids - tests - unseen_photo_ids, frozenset(tests), unseen)
