"""One model's embeddings in SQL, where they are a cache of the photos."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

from sqlalchemy import or_, select
from sqlalchemy.exc import OperationalError

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.revision import get_revision
from herdsight_gallery.db.tables import (
    AnimalRow,
    PhotoRow,
    VectorRow,
    get_utc_now,
)
from herdsight_gallery.herd.photos import PhotoRepository, StoredPhoto
from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.gallery_photo import GalleryPhoto
from herdsight_gallery.system.preferences import PreferenceRepository

_BATCH_SIZE = 500

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EmbeddingStore:
    database: Database
    photos: PhotoRepository
    preferences: PreferenceRepository
    fingerprint: str
    embed: Callable[[StoredPhoto], Embedding | None]  # None: its file can no longer be read

    def get_revision(self) -> int:
        return get_revision(self.database)

    def get_today(self) -> date:
        return self.preferences.get_preferences().get_local_date(get_utc_now())

    def get_animal_ids_by_photo(self, today: date) -> dict[int, int]:
        """Exclude animals that have left by `today`, since only a look-alike can match one."""
        is_present = or_(AnimalRow.left_on.is_(None), AnimalRow.left_on > today)
        query = select(PhotoRow.id, PhotoRow.animal_id).join(AnimalRow).where(is_present)
        with self.database.begin_read() as session:
            return dict(session.connection().execute(query).all())  # type: ignore[arg-type]

    def load_photos(self, photo_ids: Sequence[int]) -> Iterator[GalleryPhoto]:
        """Those of the photos that this model has embedded."""
        columns = (PhotoRow.taken_at, PhotoRow.infrared, PhotoRow.thumbnail, VectorRow.data)
        query = select(PhotoRow.id, PhotoRow.animal_id, *columns).join(VectorRow)
        query, preferences = (
            query.where(VectorRow.fingerprint == self.fingerprint),
            self.preferences.get_preferences(),
        )
        for start in range(0, len(photo_ids), _BATCH_SIZE):
            with self.database.begin_read() as session:
                in_batch = PhotoRow.id.in_(photo_ids[start : start + _BATCH_SIZE])
                rows = session.execute(query.where(in_batch)).all()
            for photo_id, animal_id, taken_at, infrared, thumbnail, data in rows:
                embedding = replace(Embedding.from_bytes(data), infrared=infrared)
                day = preferences.get_local_date(taken_at) if taken_at else None
                yield GalleryPhoto(photo_id, animal_id, embedding, day, thumbnail)

    def embed_photo(self, photo_id: int) -> GalleryPhoto | None:
        """Embed and commit one photo, so that an interrupted model change can resume."""
        stored = next(iter(self.photos.list_photos(PhotoRow.id == photo_id)), None)
        if stored is None or (embedding := self.embed(stored)) is None:
            return None
        row = VectorRow(photo_id=photo_id, fingerprint=self.fingerprint, data=embedding.to_bytes())
        try:
            with self.database.begin_write() as session:
                if session.get(PhotoRow, photo_id):
                    session.merge(row)
        except OperationalError as error:  # on a full disk, the in-memory embedding is still usable
            log.warning("The embedding of photo %d was not stored: %s", photo_id, error.orig)
        with self.database.begin_read() as session:
            thumbnail = session.scalar(select(PhotoRow.thumbnail).where(PhotoRow.id == photo_id))
        day = (
            self.preferences.get_preferences().get_local_date(stored.taken_at)
            if stored.taken_at
            else None
        )
        return (
            GalleryPhoto(photo_id, stored.animal_id, embedding, day, thumbnail)
            if thumbnail
            else None
        )
