"""Lists the clusters of unidentified sightings for review, and stores a person's answer."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from herdsight.app.container import AppContext
from herdsight.photos.enrollment import convert_snapshot_to_photo
from herdsight.photos.identification import LabeledCandidate, label_matches
from herdsight_gallery.activity.sightings import IdentitySource, Sighting
from herdsight_gallery.activity.snapshots import SnapshotKey
from herdsight_gallery.db.database import Page
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from herdsight_gallery.identity import clustering
from herdsight_gallery.identity.decisions import Decision
from herdsight_gallery.identity.photo_selection import describe_origin
from herdsight_gallery.reid.acceptance import Candidate, MatchResult, RejectionReason
from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.model_traits import ModelTraits
from herdsight_gallery.reid.open_set_classifier import OpenSetClassifier
from herdsight_gallery.reid.sampling import sample_farthest_points

MAX_SIGHTINGS = 1000
_MAX_ENROLLED_CROPS, _VOTING_SIGHTINGS = 16, 3
_INLIER_FRACTION = 0.8  # of a cluster's crops, from which the enrolled ones are sampled
_LOCK_TIMEOUT_SECONDS = 5  # for a long clustering that is in progress

type Suggestion = Literal["gallery", "read", "link"]
_SUGGESTIONS: dict[IdentitySource | None, Suggestion] = {
    IdentitySource.APPEARANCE: "gallery",
    IdentitySource.RFID: "read",
    IdentitySource.CROSS_CAMERA: "link",
}


@dataclass(frozen=True)
class ReviewGroup:
    """A cluster of unidentified sightings that probably show one animal."""

    id: int
    sightings: list[Sighting]
    candidates: list[LabeledCandidate]
    eid: str | None  # paired with its sightings, and unknown to the herd
    suggested_by: Suggestion | None  # the source of the first candidate


def list_review_groups(context: AppContext, offset: int, limit: int) -> Page[ReviewGroup]:
    """Return the clusters, those with the most sightings first."""
    recognizer, registry = context.get_recognizer(), context.registry
    embeddings, classifier = recognizer.track_embeddings, recognizer.index_manager.get_classifier()
    if embeddings.lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
        try:
            if clustering.has_unclustered_sightings(registry.database):
                clustering.cluster_unidentified(registry.database, embeddings)
        finally:
            embeddings.lock.release()
    page = clustering.get_cluster_page(registry.database, offset, limit, MAX_SIGHTINGS)
    groups = []
    for cluster in page.items:
        sighting_ids = [sighting.id for sighting in cluster.sightings]
        best_crops = [
            crops[0] for _, crops in embeddings.load_crops(sighting_ids[:_VOTING_SIGHTINGS])
        ]
        (result,) = label_matches(
            registry.animals, [_classify_cluster(classifier, best_crops, cluster.sightings)]
        )
        eids = set(registry.reads.get_unknown_eids_by_sighting(sighting_ids).values())
        eid, suggestion = (
            eids.pop() if len(eids) == 1 else None,
            _SUGGESTIONS.get(cluster.suggested_by),
        )
        candidates = result.candidates
        if eid:  # an animal with another eid cannot be given this one
            animal_eids = registry.animals.get_eids()
            candidates = [item for item in candidates if not animal_eids.get(item.id)]
            suggestion = suggestion if candidates[:1] == result.candidates[:1] else None
        groups.append(ReviewGroup(cluster.id, cluster.sightings, candidates, eid, suggestion))
    return Page(groups, page.next)


def name_sightings(
    context: AppContext,
    sighting_ids: Collection[int],
    selector: AnimalSelector,
    excluded_ids: Collection[int] | None = None,
) -> Decision:
    """Name `sighting_ids`, and enroll a diverse sample of their crops.

    `excluded_ids` are recorded as not that animal. By default they are the sightings that were
    left out of the answered cluster, and that a read would otherwise name.
    """
    registry, embeddings = context.registry, context.get_recognizer().track_embeddings
    starts = {
        sighting.id: sighting.start for sighting in registry.sightings.get_sightings(sighting_ids)
    }
    if excluded_ids is None:
        excluded_ids = clustering.find_omitted_read_sightings(registry.database, starts.keys())
    crops = {
        (sighting_id, rank): crop
        for sighting_id, sighting_crops in embeddings.load_crops(list(starts))
        for rank, crop in enumerate(sighting_crops)
    }
    photos = (
        convert_snapshot_to_photo(context, key, describe_origin(key[0]), starts[key[0]])
        for key in _select_diverse_crops(crops, embeddings.model)
    )
    return registry.decisions.name_sightings(
        starts.keys(), selector, list(filter(None, photos)), excluded_ids
    )


def _classify_cluster(
    classifier: OpenSetClassifier, crops: Sequence[Embedding], sightings: Sequence[Sighting]
) -> MatchResult:
    """Classify `crops`, but rank the majority tentative identity of `sightings` first."""
    match = (
        classifier.classify_track(crops) if crops else MatchResult((), RejectionReason.POOR_CROP)
    )
    tentatives = [sighting.likely for sighting in sightings if sighting.likely]
    for animal_id, count in Counter(tentative.id for tentative in tentatives).most_common(1):
        if 2 * count > len(tentatives) and (photos := classifier.index.herd.get(animal_id)):
            candidates = {candidate.animal_id: candidate for candidate in match.candidates}
            first = candidates.pop(animal_id, Candidate(animal_id, 0, photos[-1].id))
            probability = sum(
                item.probability for item in tentatives if item.id == animal_id
            ) / len(tentatives)
            others = [
                replace(other, probability=min(other.probability, 1 - probability))
                for other in candidates.values()
            ]
            return MatchResult(
                [replace(first, probability=probability), *others], RejectionReason.NO_MATCH
            )
    return match


def _select_diverse_crops(
    crops: dict[SnapshotKey, Embedding], model: ModelTraits
) -> list[SnapshotKey]:
    """Sample by farthest points, from the most typical crop on and without the outliers."""
    if len(keys := list(crops)) <= _MAX_ENROLLED_CROPS:
        return keys
    points = model.compute_appearances(list(crops.values()))
    inlier_count = max(int(len(keys) * _INLIER_FRACTION), _MAX_ENROLLED_CROPS)
    inliers = np.argsort(-points @ points.mean(axis=0))[:inlier_count]
    return [
        keys[inliers[index]]
        for index in sample_farthest_points(points[inliers], _MAX_ENROLLED_CROPS)
    ]
