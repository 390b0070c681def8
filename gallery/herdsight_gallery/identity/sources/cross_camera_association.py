"""Cross-camera evidence: follows an identified animal along a link to the next camera."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np
from sqlalchemy import delete, select

from herdsight_gallery.activity.locations import CameraLink
from herdsight_gallery.activity.sightings import IdentitySource
from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import CameraLinkRow, EvidenceRow, SightingRow
from herdsight_gallery.identity.evidence import NOT_REVOKED, IdentityClaim, replace_claims
from herdsight_gallery.identity.loading import load_separate_streams
from herdsight_gallery.identity.sources.appearance import NOT_OF_DEPARTED_ANIMAL, to_claim
from herdsight_gallery.identity.sources.association import AssociationCandidates, associate_claims
from herdsight_gallery.identity.sources.topology import CameraTraffic, compute_delays
from herdsight_gallery.identity.timeline import Timeline
from herdsight_gallery.identity.track_embeddings import TrackEmbeddingCache
from herdsight_gallery.reid.open_set_classifier import OpenSetClassifier

_WINDOW_SIGHTINGS = 10_000
_ARRIVAL_WINDOW_SECONDS = 120  # either side of a sighting, over which the arrival rate is counted
_MIN_ACCEPTED_PROBABILITY, _MAX_TRANSITION_FRACTION = 0.9, 0.9
_MISIDENTIFICATION_ODDS = 0.02  # that a sighting's existing name is wrong
_BATCH_SIZE = 50


class LinkPrediction(NamedTuple):
    probability: float
    animal_id: int


def load_traffic(database: Database) -> dict[int, CameraTraffic]:
    """Return the latest sightings by stream id.

    Names from links are left out, to avoid feedback.
    """
    query = select(
        SightingRow.stream_id,
        SightingRow.started_at,
        SightingRow.ended_at,
        SightingRow.id,
        SightingRow.animal_id,
        SightingRow.identity_source,
    ).where(~SightingRow.ongoing, SightingRow.label.is_(None))
    rows_by_stream = defaultdict(list)
    for stream_id, start, end, key, animal_id, source in database.fetch_rows(
        query.order_by(SightingRow.id.desc()).limit(_WINDOW_SIGHTINGS)
    ):
        animal_id = 0 if source == IdentitySource.CROSS_CAMERA else animal_id or 0
        rows_by_stream[stream_id].append((start.timestamp(), end.timestamp(), key, animal_id))
    columns = {stream_id: np.array(sorted(rows)).T for stream_id, rows in rows_by_stream.items()}
    return {
        stream_id: CameraTraffic(
            ids.astype(np.intp), Timeline(starts, ends), animals.astype(np.intp)
        )
        for stream_id, (starts, ends, ids, animals) in columns.items()
    }


def save_links(database: Database, links: Collection[CameraLink]) -> None:
    """Replace the stored links. Resolve the latest sightings again where separation changed."""
    with database.begin_write() as session:
        previous_pairs = load_separate_streams(session)
        session.execute(delete(CameraLinkRow))
        session.add_all(CameraLinkRow(**vars(link)) for link in links)
        changed_pairs = previous_pairs ^ load_separate_streams(session)
        if stream_ids := {stream_id for pair in changed_pairs for stream_id in pair}:
            query = select(SightingRow.id).where(SightingRow.stream_id.in_(stream_ids))
            latest = query.order_by(SightingRow.id.desc()).limit(_WINDOW_SIGHTINGS)
            get_pending_changes(session).sighting_ids.update(session.scalars(latest))


def find_recently_linked(database: Database) -> set[int]:
    """Return the sightings with link evidence whose source is still within `load_traffic`."""
    latest = select(SightingRow.id).order_by(SightingRow.id.desc()).limit(_WINDOW_SIGHTINGS // 4)
    query = select(EvidenceRow.sighting_id).where(
        EvidenceRow.sighting_id.in_(latest),
        EvidenceRow.source == IdentitySource.CROSS_CAMERA,
        NOT_REVOKED,
    )
    return {row.sighting_id for row in database.fetch_rows(query)}


def predict_identities(
    traffic: Mapping[int, CameraTraffic],
    links: Collection[CameraLink],
    embeddings: TrackEmbeddingCache,
) -> dict[int, LinkPrediction]:
    """Return the predictions by sighting id, without those on which two links disagree."""
    predictions = defaultdict[int, list[LinkPrediction]](list)
    for link in links:
        if link.share and {link.from_id, link.to_id} <= traffic.keys():
            source, target = traffic[link.from_id], traffic[link.to_id]
            for sighting_id, prediction in _follow_link(link, source, target, embeddings):
                predictions[sighting_id].append(prediction)
    return {
        sighting_id: max(candidates)
        for sighting_id, candidates in predictions.items()
        if len({candidate.animal_id for candidate in candidates}) == 1
    }


def save_predictions(
    database: Database,
    embeddings: TrackEmbeddingCache,
    classifier: OpenSetClassifier,
    predictions: Mapping[int, LinkPrediction | None],
) -> None:
    """Store each prediction as evidence, or revoke the sighting's where it is None.

    The evidence is accepted if the link is confident and appearance favors the same animal.
    Otherwise it is tentative.
    """
    for batch in batched(predictions, _BATCH_SIZE, strict=False):
        claims = {key: _to_tentative_claim(predictions[key]) for key in batch}
        confident = {
            key: claim
            for key, claim in claims.items()
            if claim and (claim.probability or 0) >= _MIN_ACCEPTED_PROBABILITY
        }
        for key, crops in embeddings.load_crops(list(confident)):
            appearance = to_claim(classifier.classify_track(crops))
            if appearance and appearance.animal_id == confident[key].animal_id:
                claims[key] = replace(
                    appearance, is_accepted=True, probability=confident[key].probability
                )
        with database.begin_write() as session:
            query = select(SightingRow.id).where(SightingRow.id.in_(batch), NOT_OF_DEPARTED_ANIMAL)
            revisable = {key: claims[key] for key in session.scalars(query)}
            replace_claims(session, IdentitySource.CROSS_CAMERA, revisable)


def _to_tentative_claim(prediction: LinkPrediction | None) -> IdentityClaim | None:
    return prediction and IdentityClaim(
        animal_id=prediction.animal_id, is_accepted=False, probability=prediction.probability
    )


def _follow_link(
    link: CameraLink, source: CameraTraffic, target: CameraTraffic, embeddings: TrackEmbeddingCache
) -> Iterator[tuple[int, LinkPrediction]]:
    """Associate every sighting of `source`, identified or not, with one of `target`."""
    assert link.seconds is not None and link.spread and link.share
    sources, targets, delays = compute_delays(source.times, target.times)
    feasible = np.abs(delays - link.seconds) < 5 * link.spread
    sources, targets, delays = sources[feasible], targets[feasible], delays[feasible]
    from_animals, to_animals = source.animals[sources], target.animals[targets]
    if not ((from_animals > 0) & (from_animals != to_animals)).any():
        return
    starts, fraction = target.times.starts, min(link.share, _MAX_TRANSITION_FRACTION)
    window_counts = np.searchsorted(starts, starts + _ARRIVAL_WINDOW_SECONDS)
    window_counts -= np.searchsorted(starts, starts - _ARRIVAL_WINDOW_SECONDS)
    unlinked_fraction = max(
        1 - fraction * len(source.ids) / len(target.ids), 1 - _MAX_TRANSITION_FRACTION
    )
    arrival_rates = unlinked_fraction * window_counts[targets] / (2 * _ARRIVAL_WINDOW_SECONDS)
    # Student's t with four degrees of freedom, because walking times are heavy-tailed.
    densities = 3 / 8 / link.spread * (1 + ((delays - link.seconds) / link.spread) ** 2 / 4) ** -2.5
    odds = fraction / (1 - fraction) * densities / arrival_rates
    odds[(from_animals != to_animals) & (from_animals * to_animals > 0)] *= _MISIDENTIFICATION_ODDS
    animal_ids, animal_indices = np.unique(source.animals, return_inverse=True)
    animal_indices[source.animals == 0] = -1
    used_targets, targets = np.unique(targets, return_inverse=True)
    vectors = embeddings.get_embeddings(target.ids[used_targets].tolist())
    prior_sums = np.zeros((len(animal_ids), vectors.shape[1]), np.float32)
    result = associate_claims(
        AssociationCandidates(sources, targets, odds), animal_indices, vectors, prior_sums
    )
    for claim, index, probability in zip(
        result.claims, used_targets[result.sightings], result.probabilities, strict=True
    ):
        if probability > 0.5 and source.animals[claim] not in (0, target.animals[index]):
            yield (
                int(target.ids[index]),
                LinkPrediction(float(probability), int(source.animals[claim])),
            )
