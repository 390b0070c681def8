"""Identifies the animals in a photo."""

from collections.abc import Sequence
from dataclasses import dataclass

from herdsight.app.container import AppContext
from herdsight.app.inference.crop_quality import score_clarity, score_framing
from herdsight.photos.identified_detection import IdentifiedDetection
from herdsight_gallery.herd.animals import AnimalLabel, AnimalRepository
from herdsight_gallery.reid.acceptance import MatchResult, RejectionReason
from herdsight_models.arrays import Box
from herdsight_models.detection.detector import Detection
from herdsight_models.detection.teacher import TeacherDetector
from herdsight_models.imaging.decoding import Photo


@dataclass(frozen=True)
class LabeledCandidate(AnimalLabel):
    similarity: float
    photo_id: int | None  # the animal's most similar photo
    probability: float


@dataclass(frozen=True)
class IdentityResult:
    animal: AnimalLabel | None
    similarity: float | None
    candidates: list[LabeledCandidate]
    reason: RejectionReason | None  # None if the match was accepted


@dataclass(frozen=True)
class Identified(IdentityResult, IdentifiedDetection):
    pass


def detect_animals(context: AppContext, photo: Photo) -> list[Detection]:
    detections = TeacherDetector(context.detectors.default).detect_with_fallback(photo.image)
    return [
        Detection(photo.to_full_size(detection.box), detection.score).round_values()
        for detection in detections
    ]


def identify_photo(
    context: AppContext, photo: Photo, cropped: bool = False, boxes_override: Sequence[Box] = ()
) -> list[Identified]:
    """Identify every animal in `photo`. `cropped` or `boxes_override` skip detection."""
    manual_detections = [
        Detection(box, 1.0) for box in ([photo.full_box] if cropped else boxes_override)
    ]
    detections = manual_detections or detect_animals(context, photo)
    boxes, recognizer = [detection.box for detection in detections], context.get_recognizer()
    crops = [photo.crop(box) for box in boxes]
    qualities = [
        score_clarity(crop)
        * (1 if cropped else score_framing(boxes[index], boxes[:index] + boxes[index + 1 :], photo))
        for index, crop in enumerate(crops)
    ]
    embeddings = recognizer.embed_crops(crops, qualities=qualities)
    classifier = recognizer.index_manager.get_classifier()
    return [
        Identified(**vars(result), **vars(detection))
        for detection, result in zip(
            detections,
            label_matches(
                context.registry.animals,
                classifier.rule.enforce_unique_identities(
                    classifier.classify_embeddings(embeddings)
                ),
            ),
            strict=True,
        )
    ]


def label_matches(
    animals: AnimalRepository, matches: Sequence[MatchResult]
) -> list[IdentityResult]:
    labels = animals.get_labels(
        {candidate.animal_id for match in matches for candidate in match.candidates}
    )
    results = []
    for match in matches:
        candidates = [
            LabeledCandidate(
                **vars(labels[candidate.animal_id]),
                similarity=round(candidate.similarity, 4),
                photo_id=candidate.photo_id,
                probability=round(candidate.probability, 3),
            )
            for candidate in match.candidates
            if candidate.animal_id in labels
        ]
        similarity = candidates[0].similarity if candidates else None
        animal = labels.get(match.animal_id or 0)  # it may have been deleted meanwhile
        reason = None if animal else match.reason or RejectionReason.NO_MATCH
        results.append(IdentityResult(animal, similarity, candidates, reason))
    return results
