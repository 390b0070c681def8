"""Clusters the unidentified sightings into probable animals, for review.

A cluster's id is that of its first sighting, and stays the same as the cluster grows.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import batched, chain, compress, count
from statistics import mode

import numpy as np
from sqlalchemy import String, bindparam, case, cast, exists, func, select, update

from herdsight_gallery.activity import sightings
from herdsight_gallery.activity.sightings import IdentitySource, Sighting
from herdsight_gallery.db.database import Database, Page
from herdsight_gallery.db.tables import (
    ReadState,
    RfidReadRow,
    SightingDuration,
    SightingRow,
    SnapshotRow,
)
from herdsight_gallery.identity.agglomeration import (
    cluster_embeddings,
    compute_cohort_statistics,
    find_cooccurring_pairs,
)
from herdsight_gallery.identity.timeline import Indices
from herdsight_gallery.identity.track_embeddings import TrackEmbeddingCache

UNIDENTIFIED = (
    SightingRow.animal_id.is_(None),
    SightingRow.decision_id.is_(None),
    SightingRow.id >= select(func.min(SnapshotRow.sighting_id)).correlate(None).scalar_subquery(),
    exists().where(SnapshotRow.sighting_id == SightingRow.id),
)
_MIN_HINT_PROBABILITY = 0.9
# The unknown eid, or the animal, that a read or a link almost certainly gives a sighting. It
# keeps apart plain-coated animals, which would otherwise share a cluster that no answer fits.
_HINT = func.coalesce(
    select(func.max(case((RfidReadRow.state == ReadState.PAIRED, RfidReadRow.eid))))
    .where(RfidReadRow.sighting_id == SightingRow.id)
    .scalar_subquery(),
    case(
        (
            SightingRow.identity_source.in_((IdentitySource.RFID, IdentitySource.CROSS_CAMERA))
            & (SightingRow.tentative_probability >= _MIN_HINT_PROBABILITY),
            cast(SightingRow.tentative_animal_id, String),
        )
    ),
)
_FULL_RECLUSTER_LIMIT = (
    1500  # up to this count all are clustered again; beyond it, clusters only grow
)
_NEW_BATCH_SIZE, _MAX_CLUSTERS, _REPRESENTATIVE_COUNT = 1000, 1000, 6


@dataclass(frozen=True)
class UnidentifiedCluster:
    id: int
    sightings: list[Sighting]  # newest first
    suggested_by: IdentitySource | None  # the most common source of their tentative identities


def cluster_unidentified(database: Database, embeddings: TrackEmbeddingCache) -> None:
    """Give every unidentified sighting that has crops a cluster id."""
    query = select(
        SightingRow.id,
        SightingRow.cluster_id,
        SightingRow.ongoing,
        SightingRow.stream_id,
        SightingRow.started_at,
        SightingRow.ended_at,
        _HINT,
    )
    with embeddings.lock:
        if not (rows := database.fetch_rows(query.where(*UNIDENTIFIED).order_by(SightingRow.id))):
            return
        embeddings.refit_projection()
        ids, previous_ids, ongoing, stream_ids, starts, ends, hints = zip(*rows, strict=True)
        times = (np.array([time.timestamp() for time in column]) for column in (starts, ends))
        problem = _ClusteringProblem(embeddings, ids, set(compress(ids, ongoing)))
        problem.cannot_link = find_cooccurring_pairs(np.array(stream_ids), *times)
        problem.hints = np.unique(["", *(hint or "" for hint in hints)], return_inverse=True)[1][1:]
        problem.cluster_ids = np.array([cluster_id or 0 for cluster_id in previous_ids])
        problem.assign_clusters()
        changes = [
            {"key": key, "cluster": cluster_id}
            for key, previous_id, cluster_id in zip(
                ids, previous_ids, problem.cluster_ids.tolist(), strict=True
            )
            if cluster_id != previous_id
        ]
        statement = update(SightingRow).where(SightingRow.id == bindparam("key"))
        for batch in batched(changes, 5000, strict=False):
            with database.begin_write() as session:
                session.connection().execute(
                    statement.values(cluster_id=bindparam("cluster")), list(batch)
                )


def has_unclustered_sightings(database: Database) -> bool:
    query = select(SightingRow.id).where(SightingRow.cluster_id.is_(None), *UNIDENTIFIED)
    return bool(database.fetch_rows(query.limit(1)))


def get_cluster_page(
    database: Database, offset: int, limit: int, max_sightings: int
) -> Page[UnidentifiedCluster]:
    """Return clusters by size, then by their count of tentative identities, then by duration."""
    cluster_id, tentative_count = (
        SightingRow.cluster_id,
        func.count(SightingRow.tentative_animal_id),
    )
    order = (
        func.count().desc(),
        tentative_count.desc(),
        func.sum(SightingDuration()).desc(),
        cluster_id,
    )
    ranked = (
        select(cluster_id)
        .where(cluster_id.is_not(None), *UNIDENTIFIED)
        .group_by(cluster_id)
        .order_by(*order)
    )
    members = select(SightingRow.id, SightingRow.identity_source).where(*UNIDENTIFIED)
    members = members.order_by(SightingRow.id.desc()).limit(max_sightings)
    with database.begin_read() as session:
        cluster_ids, clusters = session.scalars(ranked.offset(offset).limit(limit + 1)).all(), []
        for key in filter(None, cluster_ids[:limit]):
            if rows := session.execute(members.where(cluster_id == key)).all():
                sources = [IdentitySource(source) for _, source in rows if source]
                loaded = sightings.require_sightings(session, [index.id for index in rows])
                clusters.append(
                    UnidentifiedCluster(key, loaded, mode(sources) if sources else None)
                )
    return Page(clusters, offset + limit if len(cluster_ids) > limit else None)


def find_omitted_read_sightings(database: Database, sighting_ids: Collection[int]) -> list[int]:
    """Return the sightings with a paired read that were left out of a cluster's answer.

    Only a cluster of which `sighting_ids` hold more than half counts as answered.
    """
    answered = (
        select(SightingRow.cluster_id)
        .where(SightingRow.id.in_(sighting_ids), *UNIDENTIFIED)
        .correlate(None)
    )
    has_read = exists().where(RfidReadRow.sighting_id == SightingRow.id)
    query = select(SightingRow.cluster_id, SightingRow.id, has_read)
    members = defaultdict[int, dict[int, bool]](dict)
    for cluster_id, key, is_read in database.fetch_rows(
        query.where(SightingRow.cluster_id.in_(answered), *UNIDENTIFIED)
    ):
        members[cluster_id][key] = is_read
    return [
        key
        for cluster in members.values()
        if 2 * len(omitted := cluster.keys() - sighting_ids) < len(cluster)
        for key in omitted
        if cluster[key]
    ]


class _ClusteringProblem:
    cluster_ids: Indices  # of each sighting, or 0
    hints: Indices  # a number for each distinct `_HINT`, or 0
    cannot_link: Indices  # pairs of sighting indices

    def __init__(
        self, embeddings: TrackEmbeddingCache, ids: Sequence[int], ongoing: set[int]
    ) -> None:
        self._embeddings, self._ids, self._ongoing = embeddings, np.array(ids), ongoing
        self._cohort = embeddings.get_cohort()

    def assign_clusters(self) -> None:
        is_full_recluster = len(self._ids) <= _FULL_RECLUSTER_LIMIT
        hinted, members = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
        for index, (hint, cluster_id) in enumerate(
            zip(self.hints.tolist(), self.cluster_ids.tolist(), strict=True)
        ):
            (hinted[hint] if hint else members[0 if is_full_recluster else cluster_id]).append(
                index
            )
        unclustered = members.pop(0, [])
        clusters = [*hinted.values(), *members.values()]
        if is_full_recluster:
            self._merge_clusters(clusters + [[index] for index in unclustered])
            return
        # Some may be too small for the selection below.
        if not self.cluster_ids[self.hints > 0].all():
            self._assign_cluster_ids(sorted(clusters, key=len, reverse=True), {0})
        for start in range(0, len(unclustered), _NEW_BATCH_SIZE):
            # Keep the largest clusters, and as many of the most recent ones.
            clusters.sort(key=len, reverse=True)
            rest = sorted(clusters[_MAX_CLUSTERS // 2 :], key=lambda rows: -rows[-1])
            clusters = clusters[: _MAX_CLUSTERS // 2] + rest[: _MAX_CLUSTERS // 2]
            clusters = self._merge_clusters(
                clusters + [[index] for index in unclustered[start : start + _NEW_BATCH_SIZE]]
            )

    def _merge_clusters(self, parts: Sequence[list[int]]) -> list[list[int]]:
        samples = [rows[-_REPRESENTATIVE_COUNT:] for rows in parts]
        sizes = np.array([len(rows) for rows in samples])
        ids = self._ids[np.concatenate(samples)]
        vectors = self._embeddings.get_embeddings(ids.tolist(), self._ongoing)
        if self._cohort is None:
            min_similarity = self._embeddings.model.get_min_similarity(tracked=False)
            statistics = np.tile(np.array([0, min_similarity], np.float32), (len(ids), 1))
        else:
            statistics = compute_cohort_statistics(
                vectors, self._cohort, np.isin(ids, self._embeddings.training_ids)
            )
        means, mean_statistics = (
            np.add.reduceat(rows, sizes.cumsum() - sizes) / sizes[:, None].astype(np.float32)
            for rows in (vectors, statistics)
        )
        part_indices = np.full(len(self._ids), -1)
        for part_index, rows in enumerate(parts):
            part_indices[rows] = part_index
        cooccurring = part_indices[self.cannot_link]
        hinted = np.unique(part_indices[(self.hints > 0) & (part_indices >= 0)])
        hinted_pairs = hinted[np.transpose(np.triu_indices(len(hinted), 1))]
        labels = cluster_embeddings(
            means,
            mean_statistics,
            np.concatenate([cooccurring[cooccurring.min(axis=1) >= 0], hinted_pairs]),
            sizes,
        )
        merged = defaultdict[int, list[int]](list)
        for label, rows in zip(labels, parts, strict=True):
            merged[label] += rows
        clusters = sorted(map(sorted, merged.values()), key=len, reverse=True)
        self._assign_cluster_ids(
            clusters, {0, *np.unique(self.cluster_ids[part_indices < 0]).tolist()}
        )
        return clusters

    def _assign_cluster_ids(self, clusters: Sequence[list[int]], used_ids: set[int]) -> None:
        """Give each cluster its members' most common id, unless a larger cluster has taken it."""
        for rows in clusters:
            previous_ids = [
                candidate for candidate, _ in Counter(self.cluster_ids[rows].tolist()).most_common()
            ]
            member_ids = self._ids[rows].tolist()
            cluster_id = next(
                candidate
                for candidate in chain(previous_ids, member_ids, count(-member_ids[0], -1))
                if candidate not in used_ids
            )
            used_ids.add(cluster_id)
            self.cluster_ids[rows] = cluster_id
