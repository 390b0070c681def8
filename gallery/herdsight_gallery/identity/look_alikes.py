"""Detects the sightings of a look-alike that is not enrolled yet.

The gallery alone cannot: a look-alike stands out from the rest of the herd just as the enrolled
animal does. If all of its sightings took that name, review would never ask about them.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
from sqlalchemy import ColumnElement, select

from herdsight_gallery.arrays import Vectors
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import SightingRow
from herdsight_gallery.identity.resolver import CONFIRMING_SOURCES
from herdsight_gallery.identity.track_embeddings import TrackEmbeddingCache

_COMPARISON_COUNT = 12  # sightings of each side
_MIN_SIMILARITY_RATIO = 0.6  # between the two sides, over the mean within them
_UNIDENTIFIED = SightingRow.animal_id.is_(None) & SightingRow.decision_id.is_(None)


def find_look_alike_sightings(
    database: Database, embeddings: TrackEmbeddingCache, matches: Mapping[int, int]
) -> set[int]:
    """Return the unidentified sightings whose cluster differs from the animal that they match.

    `matches` has an animal id for each sighting id. A cluster is compared with that animal's
    confirmed sightings on the same stream.
    """

    def load_latest(*conditions: ColumnElement[bool]) -> Vectors:
        query = select(SightingRow.id).where(~SightingRow.ongoing, *conditions)
        rows = database.fetch_rows(query.order_by(SightingRow.id.desc()).limit(_COMPARISON_COUNT))
        vectors = embeddings.get_embeddings([row.id for row in rows])
        return vectors[vectors.any(axis=1)]

    @cache
    def is_different(cluster_id: int, stream_id: int, animal_id: int) -> bool:
        on_stream = SightingRow.stream_id == stream_id
        is_confirmed = SightingRow.identity_source.in_(CONFIRMING_SOURCES)
        cluster = load_latest(on_stream, SightingRow.cluster_id == cluster_id, _UNIDENTIFIED)
        confirmed = load_latest(on_stream, SightingRow.animal_id == animal_id, is_confirmed)
        if min(len(cluster), len(confirmed)) < 2:
            return False
        cohesion = (_compute_mean_similarity(cluster) + _compute_mean_similarity(confirmed)) / 2
        return bool((cluster @ confirmed.T).mean() < _MIN_SIMILARITY_RATIO * cohesion)

    query = select(SightingRow.id, SightingRow.cluster_id, SightingRow.stream_id)
    rows = database.fetch_rows(query.where(SightingRow.id.in_(matches), _UNIDENTIFIED))
    with embeddings.lock:
        return {
            sighting_id
            for sighting_id, cluster_id, stream_id in rows
            if cluster_id and is_different(cluster_id, stream_id, matches[sighting_id])
        }


def _compute_mean_similarity(vectors: Vectors) -> float:
    return float((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean())
