"""Photos that are out of the gallery but can return.

A person's removal keeps the photo's `animal_id`, for an undo. A suspended photo has none: it waits
for its evidence to name an animal again.
"""

from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.tables import PhotoRow, RemovedPhotoRow
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.herd.photo_rows import AnyPhotoRow, delete_photo_row
from herdsight_gallery.herd.photo_store import PhotoStore

MAX_REMOVED_PHOTOS = 200  # a count and not an age, because the system clock is unreliable


def soft_delete_photo(session: Session, store: PhotoStore, photo: PhotoRow) -> None:
    """Remove `photo` from the gallery, and delete the oldest removed photos past the limit."""
    last_position = session.scalar(select(func.max(RemovedPhotoRow.position))) or 0
    session.add(RemovedPhotoRow(position=last_position + 1, **_get_column_values(photo)))
    session.delete(photo)
    removed = select(RemovedPhotoRow).where(RemovedPhotoRow.animal_id.is_not(None))
    expired = removed.order_by(RemovedPhotoRow.position.desc()).offset(MAX_REMOVED_PHOTOS)
    for row in session.scalars(expired).all():
        delete_photo_row(session, store, row)


def suspend_photo(session: Session, photo: PhotoRow) -> RemovedPhotoRow:
    suspended = RemovedPhotoRow(position=0, **_get_column_values(photo) | {"animal_id": None})
    session.add(suspended)
    session.delete(photo)
    get_pending_changes(session).photo_ids.add(photo.id)
    return suspended


def restore_photo(session: Session, photo_id: int) -> PhotoRow:
    """Return the removed photo as a gallery row, for the caller to pass to `assign_photo`."""
    removed = session.get(RemovedPhotoRow, photo_id)
    if removed is None:
        raise ConflictError(f"photo {photo_id} has since been deleted for good")
    session.delete(removed)
    return PhotoRow(**_get_column_values(removed))


def _get_column_values(photo: AnyPhotoRow) -> dict[str, Any]:
    return {column.name: getattr(photo, column.name) for column in PhotoRow.__table__.columns}
