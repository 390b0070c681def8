"""Appearance evidence: votes again on stored sightings when the gallery has changed.

A name from appearance is never final. An impostor that matched one of the few animals then
enrolled gets its own name once it has photos.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import batched

import numpy as np
from sqlalchemy import exists, select

from herdsight_gallery.activity.sightings import IdentitySource
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import AnimalRow, EvidenceRow, SightingRow, SnapshotRow
from herdsight_gallery.identity.animal_references import MergeMap
from herdsight_gallery.identity.evidence import STANDING, IdentityClaim, replace_claims
from herdsight_gallery.identity.look_alikes import find_look_alike_sightings
from herdsight_gallery.identity.resolver import CONFIRMING_SOURCES, ClaimKind
from herdsight_gallery.identity.track_embeddings import TrackEmbeddingCache
from herdsight_gallery.reid.acceptance import MatchResult, RejectionReason
from herdsight_gallery.reid.gallery_photo import PhotosByAnimal
from herdsight_gallery.reid.open_set_classifier import OpenSetClassifier

# The index omits animals that have left, which is no reason to revise their past sightings.
NOT_OF_DEPARTED_ANIMAL = ~exists().where(
    AnimalRow.id == SightingRow.animal_id, AnimalRow.left_on.is_not(None)
)
REVISABLE = (
    SightingRow.animal_id.is_(None) | SightingRow.identity_source.not_in(CONFIRMING_SOURCES),
    SightingRow.decision_id.is_(None),
    ~SightingRow.ongoing,
    NOT_OF_DEPARTED_ANIMAL,
    exists().where(SnapshotRow.sighting_id == SightingRow.id),
)
_NEAREST_ANIMAL_COUNT, _MAX_SIGHTINGS_PER_ANIMAL = 2, 1000
_COMPETITOR_RATIO = 0.7  # of the similarity to its named animal, at which another is a competitor
_CONFIDENT_PROBABILITY = 0.9
_EMBEDDING_BATCH_SIZE, _VOTE_BATCH_SIZE = 5000, 50


def find_affected_sightings(
    database: Database,
    embeddings: TrackEmbeddingCache,
    herd: PhotosByAnimal,
    changed_ids: Collection[int],
) -> list[int]:
    """Return the sightings whose vote may differ now that `changed_ids` have other photos.

    Those are the weak matches to a changed animal, and the sightings that resemble one.
    """
    query = select(
        SightingRow.id,
        SightingRow.animal_id,
        SightingRow.probability,
        SightingRow.tentative_animal_id,
    ).where(SightingRow.id.in_(select(SnapshotRow.sighting_id)), *REVISABLE)
    with database.begin_read() as session:
        rows = session.execute(query).all()
    affected_ids = {
        row.id
        for row in rows
        if (row.animal_id or row.tentative_animal_id) in changed_ids
        and (row.probability or 0) < _CONFIDENT_PROBABILITY
    }
    if not rows or herd.keys().isdisjoint(changed_ids):
        return sorted(affected_ids)
    sighting_ids = np.array([row.id for row in rows])
    with embeddings.lock:
        embeddings.refit_projection()
        centroids = embeddings.compute_mean_embeddings(
            [[photo.embedding for photo in photos] for photos in herd.values()]
        )
        similarities = np.concatenate(
            [
                embeddings.get_embeddings(batch) @ centroids.T
                for batch in batched(sighting_ids.tolist(), _EMBEDDING_BATCH_SIZE, strict=False)
            ]
        )
    columns = {animal_id: column for column, animal_id in enumerate(herd)}
    cutoffs = np.sort(similarities, axis=1)[:, -min(_NEAREST_ANIMAL_COUNT, len(herd))]
    for index, row in enumerate(rows):
        if (column := columns.get(row.animal_id)) is not None:
            cutoffs[index] = max(cutoffs[index], _COMPETITOR_RATIO * similarities[index, column])
            similarities[index, column] = -np.inf
    for animal_id in columns.keys() & changed_ids:
        scores = similarities[:, columns[animal_id]]
        candidates = np.flatnonzero(scores >= cutoffs)
        best = candidates[np.argsort(-scores[candidates])[:_MAX_SIGHTINGS_PER_ANIMAL]]
        affected_ids.update(sighting_ids[best].tolist())
    return sorted(affected_ids)


def revote_sightings(
    database: Database,
    embeddings: TrackEmbeddingCache,
    classifier: OpenSetClassifier,
    sighting_ids: Iterable[int],
) -> None:
    """Classify the stored crops of `sighting_ids`, and replace their appearance evidence."""
    photo_ids = {photo.id for photos in classifier.index.herd.values() for photo in photos}
    for batch in batched(sighting_ids, _VOTE_BATCH_SIZE, strict=False):
        matches = {
            key: classifier.classify_track(crops) for key, crops in embeddings.load_crops(batch)
        }
        accepted = {key: match.animal_id for key, match in matches.items() if match.animal_id}
        for key in find_look_alike_sightings(database, embeddings, accepted):
            matches[key] = replace(matches[key], reason=RejectionReason.LOOK_ALIKE)
        with database.begin_write() as session:
            query = select(SightingRow.id).where(SightingRow.id.in_(matches), *REVISABLE)
            claims = {key: to_claim(matches[key]) for key in session.scalars(query)}
            standing = select(EvidenceRow).where(
                EvidenceRow.sighting_id.in_(claims),
                EvidenceRow.source == IdentitySource.APPEARANCE,
                EvidenceRow.kind == ClaimKind.ACCEPTED,
                STANDING,
            )
            merges = MergeMap(session)
            for evidence in session.scalars(standing):
                key, claim = evidence.sighting_id, claims.get(evidence.sighting_id)
                # Fewer crops are stored than voted, and photos are renewed. Neither refutes a name.
                if claim and claim.animal_id == merges.get_canonical_id(evidence.animal_id or 0):
                    claims[key] = replace(claim, is_accepted=True)
                elif not claim and evidence.photo_id not in photo_ids:
                    claims.pop(key, None)
            replace_claims(session, IdentitySource.APPEARANCE, claims)


def to_claim(match: MatchResult) -> IdentityClaim | None:
    """Return the accepted or tentative identity of `match`, or None if it has neither."""
    if not (match.animal_id or match.tentative_identity):
        return None
    best = match.candidates[0]
    return IdentityClaim(
        animal_id=best.animal_id,
        is_accepted=match.animal_id is not None,
        probability=best.probability,
        similarity=best.similarity,
        photo_id=best.photo_id,
    )
