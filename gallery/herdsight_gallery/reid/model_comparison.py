"""Compares a fine-tuned model with its predecessor on held-out photos and animals."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import chain

import numpy as np

from herdsight_gallery.reid.calibrated_index import CalibratedIndex, IndexFitter
from herdsight_gallery.reid.calibration import ErrorRates, compute_outcomes
from herdsight_gallery.reid.cross_validation import probe_animal
from herdsight_gallery.reid.gallery_photo import GalleryPhoto, PhotosByAnimal, group_by_animal
from herdsight_gallery.reid.holdout import HoldoutSplit
from herdsight_gallery.reid.metrics import compute_rates
from herdsight_gallery.reid.search import CandidateSearch

_MAX_PROBES_PER_ANIMAL = 20


def compute_held_out_metrics(
    herd: PhotosByAnimal, fitter: IndexFitter, split: HoldoutSplit
) -> dict[str, float]:
    """Calibrate without the test photos and the unseen animals, and then query those.

    `separation` is the probability that a genuine probe is correct and more confident than an
    impostor. It needs no threshold.
    """
    probes, enrolled = list[GalleryPhoto](), list[GalleryPhoto]()
    for photo in chain.from_iterable(herd.values()):
        is_probe = photo.id in split.tests or photo.animal_id in split.unseen
        (probes if is_probe else enrolled).append(photo)
    calibrated = fitter.fit_index(group_by_animal(enrolled))
    search, thresholds = CandidateSearch(calibrated.index), calibrated.thresholds
    results = [
        result
        for photos in group_by_animal(probes).values()
        for result in probe_animal(search, photos[-_MAX_PROBES_PER_ANIMAL:])
        if not result.vote
    ]
    runner_up = thresholds.color.typical_runner_up
    confidences = np.array([r.search_result.match.compute_confidence(runner_up) for r in results])
    is_impostor, is_correct = np.array([(r.is_impostor, r.is_correct) for r in results]).T
    wins = is_correct[~is_impostor, None] & (
        confidences[~is_impostor, None] > confidences[is_impostor]
    )
    rates = dict.fromkeys(("top_1", "named_right", "named_wrong", "strangers_named"), 0.0)
    rates |= compute_rates(compute_outcomes(results, thresholds))
    return rates | {"separation": round(float(wins.mean()), 4) if wins.size else 0}


def is_improvement(
    before: Mapping[str, float], after: Mapping[str, float], rates: ErrorRates
) -> bool:
    """Return whether `after` names more, with each error rate within `rates` or no higher."""
    limits = {"named_wrong": rates.wrong_names, "strangers_named": rates.strangers_named}
    return after["named_right"] > before["named_right"] and all(
        after[name] <= max(limit, before[name]) for name, limit in limits.items()
    )


def estimate_trained_offset(
    untuned: CalibratedIndex, tuned: CalibratedIndex, unseen: Collection[int]
) -> float:
    """Return how much more fine-tuning lowered the impostor confidence of its training animals
    than that of the `unseen` ones. Cross-validation would be optimistic by that amount."""
    before, after = _get_impostor_scores(untuned), _get_impostor_scores(tuned)
    changes: dict[bool, list[float]] = {True: [], False: []}
    for animal in before.keys() & after.keys():
        changes[animal in unseen].append(after[animal] - before[animal])
    if not all(changes.values()):
        return 0
    return round(max(float(np.mean(changes[True]) - np.mean(changes[False])), 0), 4)


def _get_impostor_scores(calibrated: CalibratedIndex) -> dict[int, float]:
    confidences = defaultdict(list)
    for result in calibrated.results:
        if result.is_impostor and not result.vote:
            confidences[result.animal_id].append(result.search_result.match.compute_confidence(-1))
    return {animal: float(np.mean(values)) for animal, values in confidences.items()}
