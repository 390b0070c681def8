"""Keeps each photo that was cut from a sighting with the animal that its evidence names."""

from collections.abc import Collection, Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from herdsight_gallery.db.revision import increment_revision
from herdsight_gallery.db.tables import EvidenceRow, PhotoRow
from herdsight_gallery.herd import photo_rows, removed_photos
from herdsight_gallery.herd.photo_store import PhotoStore


def reconcile_photos(
    session: Session, store: PhotoStore, sighting_ids: Collection[int], owners: Mapping[int, int]
) -> set[tuple[int, int | None]]:
    """Delete, suspend, restore or move the photos derived from `sighting_ids`.

    A photo whose evidence is revoked is deleted. One whose evidence stands but names no animal,
    or is outranked, is suspended until that changes.

    Args:
        owners: The animal id for each evidence id that agrees with its sighting's identity.

    Returns:
        `(sighting id, previous animal id)` of each photo that was deleted or suspended.
    """
    lost, restorable, is_changed = set(), [], False
    for table in photo_rows.PHOTO_TABLES:
        query = select(table, EvidenceRow.sighting_id, EvidenceRow.revoked_at)
        query = query.join(EvidenceRow, EvidenceRow.id == table.evidence_id)
        rows = session.execute(query.where(EvidenceRow.sighting_id.in_(sighting_ids))).all()
        for photo, sighting_id, revoked_at in rows:
            owner_id = owners.get(photo.evidence_id)
            if revoked_at:
                photo_rows.delete_photo_row(session, store, photo, retract_matches=True)
            elif photo.animal_id == owner_id:
                continue
            elif isinstance(photo, PhotoRow):
                restorable.append((removed_photos.suspend_photo(session, photo), owner_id))
            elif photo.animal_id is None:
                restorable.append((photo, owner_id))
                continue
            else:  # a person removed it, so it stays out of the gallery
                photo.animal_id = owner_id or photo.animal_id
                continue
            lost.add((sighting_id, photo.animal_id))
            is_changed = True
    for photo, owner_id in restorable:
        if owner_id and not photo_rows.find_conflicting_photo(session, photo, owner_id):
            photo_rows.assign_photo(
                session, removed_photos.restore_photo(session, photo.id), owner_id
            )
            is_changed = True
    if is_changed:
        increment_revision(session)
    return lost
