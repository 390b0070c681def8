"""Caches a small JPEG of each photo's crop, so that pages never decode the original."""

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import PhotoRow, PreviewRow
from herdsight_gallery.herd.photos import StoredPhoto


class PreviewRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_preview(self, photo: StoredPhoto) -> bytes | None:
        """None if there is none yet, or the photo's box has changed since it was made."""
        with self._database.begin_read() as session:
            row = session.get(PreviewRow, photo.id)
            return row.jpeg if row and tuple(row.box) == photo.box else None

    def save_preview(self, photo: StoredPhoto, jpeg: bytes) -> None:
        with self._database.begin_write() as session:
            if session.get(PhotoRow, photo.id):
                session.merge(PreviewRow(photo_id=photo.id, box=list(photo.box), jpeg=jpeg))
