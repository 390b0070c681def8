"""One embedding for each sighting, independent of the gallery.

The crops of one track show one animal, so a projection that is fitted with each track as a class
learns the farm's nuisance variation: light, angles and dirt.
"""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from sqlalchemy import func, select

from herdsight_gallery.activity.snapshots import Snapshot, SnapshotRepository
from herdsight_gallery.arrays import Vectors
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import SightingRow, SnapshotRow
from herdsight_gallery.errors import NotFoundError
from herdsight_gallery.reid.embedding import Embedding, normalize_rows
from herdsight_gallery.reid.gallery_photo import GalleryPhoto
from herdsight_gallery.reid.model_traits import ModelTraits
from herdsight_gallery.reid.projection import Projection, fit_projection

_MIN_TRACKS, _MAX_TRACKS = 30, 600
_REFIT_GROWTH, _REFIT_INTERVAL = 1.04, 5000  # either triggers a refit; the interval is in sightings
_COHORT_SIZE = 400
_BATCH_SIZE, _CACHE_SIZE = 500, 30_000


class TrackEmbeddingCache:
    def __init__(
        self,
        database: Database,
        model: ModelTraits,
        fingerprint: str,
        embed: Callable[[bytes], Embedding],
    ) -> None:
        """`embed` computes the embedding of a JPEG that was stored by another model."""
        self.model, self.fingerprint = model, fingerprint
        self._database, self._snapshots, self._embed = database, SnapshotRepository(database), embed
        self._projection: Projection | None = None
        self._track_count = self._newest_sighting_id = 0
        self.training_ids: list[int] = []  # the sightings that the projection was fitted on
        self._cache: dict[int, Vectors] = {}
        self.lock = threading.RLock()  # hold it to get several results from one projection

    def get_cohort(self) -> Vectors | None:
        """Return the embeddings of recent sightings, or None until the projection has been
        fitted.
        """
        with_snapshots = select(SnapshotRow.sighting_id).where(SnapshotRow.rank == 0)
        latest = (
            with_snapshots.join(SightingRow)
            .where(~SightingRow.ongoing)
            .order_by(SightingRow.id.desc())
        )
        with self._database.begin_read() as session:
            ids = session.scalars(latest.limit(4 * _COHORT_SIZE)).all()
        if self._projection and len(ids) < _MIN_TRACKS:  # its training tracks have expired
            self._projection, self._track_count, self._cache = None, 0, {}
        return (
            self.get_embeddings(ids[:: -(-len(ids) // _COHORT_SIZE)]) if self._projection else None
        )

    def refit_projection(self) -> None:
        """Refit the projection if the number of tracks has grown enough, or the fit is stale."""
        multi_crop_ids = select(SnapshotRow.sighting_id).where(SnapshotRow.rank == 1)
        with self._database.begin_read() as session:
            newest = session.scalar(select(func.max(SightingRow.id))) or 0
            latest_first = multi_crop_ids.order_by(SnapshotRow.sighting_id.desc())
            ids = session.scalars(latest_first.limit(_REFIT_INTERVAL)).all()
        with self.lock:
            has_grown = (
                self._track_count < _MAX_TRACKS and len(ids) > _REFIT_GROWTH * self._track_count
            )
            if len(ids) < _MIN_TRACKS or self.model.background is None:
                return
            if has_grown or newest - self._newest_sighting_id > _REFIT_INTERVAL:
                sampled_ids = np.take(
                    ids, np.linspace(0, len(ids) - 1, _MAX_TRACKS).round().astype(int)
                )
                tracks = {
                    sighting_id: [GalleryPhoto(0, sighting_id, crop) for crop in crops]
                    for sighting_id, crops in self.load_crops(np.unique(sampled_ids).tolist())
                }
                self._projection, self.training_ids = (
                    fit_projection(tracks, self.model.background),
                    list(tracks),
                )
                self._track_count, self._newest_sighting_id, self._cache = len(ids), newest, {}

    def get_embeddings(
        self, sighting_ids: Sequence[int], ongoing_ids: Collection[int] = ()
    ) -> Vectors:
        """Return a unit row for each of `sighting_ids`, or zeros where its crops have expired."""
        with self.lock:
            embeddings = {
                sighting_id: self._cache[sighting_id]
                for sighting_id in sighting_ids
                if sighting_id in self._cache
            }
            missing = [sighting_id for sighting_id in sighting_ids if sighting_id not in embeddings]
            for start in range(0, len(missing), _BATCH_SIZE):
                if crops_by_sighting := dict(self.load_crops(missing[start : start + _BATCH_SIZE])):
                    computed = dict(
                        zip(
                            crops_by_sighting,
                            self.compute_mean_embeddings(list(crops_by_sighting.values())),
                            strict=True,
                        )
                    )
                    embeddings |= computed
                    self._cache |= {
                        sighting_id: embedding
                        for sighting_id, embedding in computed.items()
                        if sighting_id not in ongoing_ids
                    }
            if len(self._cache) > _CACHE_SIZE:
                self._cache = dict(list(self._cache.items())[-_CACHE_SIZE // 2 :])
            zeros = np.zeros(self._get_dimension_count(embeddings), np.float32)
        return np.array(
            [embeddings.get(sighting_id, zeros) for sighting_id in sighting_ids]
        ).reshape(-1, len(zeros))

    def compute_mean_embeddings(self, crop_sets: Sequence[Sequence[Embedding]]) -> Vectors:
        """A unit row for each set of crops."""
        features = np.stack([crop.features[0] for crops in crop_sets for crop in crops])
        vectors = (self._projection or self.model.base_projection).project_features(features)
        return normalize_rows(np.add.reduceat(vectors, np.cumsum([0, *map(len, crop_sets[:-1])])))

    def load_crops(self, sighting_ids: Sequence[int]) -> Iterator[tuple[int, list[Embedding]]]:
        """Yield `(sighting id, crop embeddings)`, best crop first, for each sighting that has
        crops.
        """
        columns = (SnapshotRow.fingerprint, SnapshotRow.quality, SnapshotRow.infrared)
        query = select(SnapshotRow.sighting_id, SnapshotRow.rank, SnapshotRow.vector, *columns)
        query = query.order_by(SnapshotRow.sighting_id, SnapshotRow.rank)
        for start in range(0, len(sighting_ids), _BATCH_SIZE):
            in_batch = SnapshotRow.sighting_id.in_(sighting_ids[start : start + _BATCH_SIZE])
            with self._database.begin_read() as session:
                rows = session.connection().execute(query.where(in_batch)).all()
            crops_by_sighting: dict[int, list[Embedding]] = {}
            for sighting_id, rank, data, fingerprint, quality, infrared in rows:
                if (
                    packed := data
                    if fingerprint == self.fingerprint
                    else self._reembed_snapshot(sighting_id, rank)
                ):
                    crop = replace(
                        Embedding.from_bytes(packed), weight=quality or 1, infrared=bool(infrared)
                    )
                    crops_by_sighting.setdefault(sighting_id, []).append(crop)
            yield from crops_by_sighting.items()

    def _reembed_snapshot(self, sighting_id: int, rank: int) -> bytes | None:
        try:
            jpeg = self._snapshots.get_jpeg(sighting_id, rank)
        except NotFoundError:
            return None
        data = self._embed(jpeg).to_bytes()
        self._snapshots.update_embedding(
            (sighting_id, rank), Snapshot(jpeg, data, self.fingerprint)
        )
        return data

    def _get_dimension_count(self, embeddings: dict[int, Vectors]) -> int:
        matrix = (self._projection or self.model.base_projection).matrix
        return len(next(iter(embeddings.values()), [0])) if matrix is None else matrix.shape[1]
