"""Reports the serving model, its thresholds, and the gallery's diagnostics."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

from herdsight.app.container import AppContext
from herdsight_gallery.herd.animals import AnimalFilter, AnimalLabel
from herdsight_gallery.identity import backlog
from herdsight_gallery.reid import diagnostics
from herdsight_gallery.reid.calibrated_index import CalibratedIndex
from herdsight_gallery.reid.calibration import compute_outcomes
from herdsight_gallery.reid.capture_sessions import get_capture_days, has_multiple_days
from herdsight_gallery.reid.metrics import compute_rates
from herdsight_gallery.reid.thresholds import DEFAULT_DIVERSITY

_MODEL_SWITCH_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class ReportedThresholds:
    min_similarity: float
    min_margin: float
    min_confidence: float
    neighbours: int
    photos_scored: int


@dataclass(frozen=True)
class ModelReport:
    name: str
    fingerprint: str
    runs_as: str
    up_to_date: bool
    photos_to_embed: int
    unreadable_photos: list[int]
    limits_from: Literal["herd", "model or settings"]
    limits: dict[str, ReportedThresholds]
    adaptation: dict[str, Any] | None


@dataclass(frozen=True)
class ExpectedRates:
    held_out: Literal["days", "groups of similar photos"]
    questions: int
    photo: dict[str, float]
    vote: dict[str, float]


@dataclass(frozen=True)
class UndersampledAnimal:
    animal: AnimalLabel
    photos: int
    days: int


@dataclass(frozen=True)
class ReportedLookAlikes:
    animals: list[AnimalLabel]
    similarity: float


@dataclass(frozen=True)
class SuspectPhoto:
    photo_id: int
    animal: AnimalLabel
    looks_like: AnimalLabel
    similarity: float


@dataclass(frozen=True)
class GalleryHealth:
    expected: ExpectedRates
    need_photos: list[UndersampledAnimal]
    plain_coats: list[AnimalLabel]
    look_alikes: list[ReportedLookAlikes]
    misfiled: list[SuspectPhoto]


def build_model_report(context: AppContext) -> ModelReport:
    """Wait for a model switch in progress, so that a finished job's model is the one reported."""
    recognizer = context.get_recognizer(wait=_MODEL_SWITCH_TIMEOUT_SECONDS)
    is_backlog_empty = backlog.is_empty(context.registry.database)
    unreadable = sorted(recognizer.index_manager.unreadable_ids)
    is_indexed = recognizer.index_manager.is_up_to_date() and not unreadable
    up_to_date = is_backlog_empty and is_indexed and not context.recognizers.is_switching
    calibrated_index, thresholds = recognizer.index_manager.get_calibrated_index(), {}
    for lighting, kind in product(("colour", "infrared"), ("photo", "vote")):
        rule = calibrated_index.thresholds.get_thresholds(
            lighting == "infrared", DEFAULT_DIVERSITY * (kind == "vote")
        )
        rounded = {name: round(value, 4) for name, value in vars(rule).items()}
        thresholds[f"{lighting}_{kind}"] = ReportedThresholds(
            **rounded,
            neighbours=calibrated_index.index.scoring.neighbours,
            photos_scored=calibrated_index.index.scoring.photos_scored,
        )
    return ModelReport(
        recognizer.embedder.spec.name,
        recognizer.fingerprint,
        recognizer.runs_as,
        up_to_date,
        recognizer.index_manager.photos_to_embed + len(unreadable),
        unreadable,
        "herd" if calibrated_index.from_herd else "model or settings",
        thresholds,
        recognizer.adaptation.report if recognizer.adaptation else None,
    )


def build_gallery_health(context: AppContext, misfiled: bool = True) -> GalleryHealth:
    index_manager = context.get_recognizer().index_manager
    classifier = index_manager.get_classifier()
    photos_by_animal, present_animals = (
        classifier.index.herd,
        context.registry.animals.iterate_animals(AnimalFilter(left=False)),
    )
    labels = {
        animal.id: AnimalLabel(animal.id, animal.tag, animal.name) for animal in present_animals
    }
    counts = {
        animal: (
            len(photos_by_animal.get(animal, ())),
            len(get_capture_days(photos_by_animal.get(animal, ()))),
        )
        for animal in labels
    }
    return GalleryHealth(
        _estimate_rates(index_manager.get_calibrated_index()),
        [
            UndersampledAnimal(labels[animal], *count_pair)
            for animal, count_pair in sorted(counts.items(), key=lambda entry: entry[1])
            if count_pair[0] < diagnostics.MIN_PHOTO_COUNT
            or count_pair[1] < diagnostics.MIN_DAY_COUNT
        ],
        [
            label
            for animal, label in labels.items()
            if diagnostics.has_plain_coat(photos_by_animal.get(animal, ()))
        ],
        [
            ReportedLookAlikes([labels[animal] for animal in pair.animal_ids], pair.similarity)
            for pair in diagnostics.get_look_alikes(classifier)
            if labels.keys() >= set(pair.animal_ids)
        ],
        [
            SuspectPhoto(
                photo.photo_id, labels[photo.animal_id], labels[photo.looks_like], photo.similarity
            )
            for photo in (diagnostics.find_mislabeled_photos(classifier) if misfiled else [])
            if labels.keys() >= {photo.animal_id, photo.looks_like}
        ],
    )


def _estimate_rates(calibrated_index: CalibratedIndex) -> ExpectedRates:
    photos, votes = (
        [result for result in calibrated_index.results if result.vote == vote]
        for vote in (False, True)
    )
    return ExpectedRates(
        "days" if has_multiple_days(calibrated_index.index.herd) else "groups of similar photos",
        sum(not result.is_impostor for result in photos),
        compute_rates(compute_outcomes(photos, calibrated_index.thresholds)),
        compute_rates(compute_outcomes(votes, calibrated_index.thresholds)),
    )
