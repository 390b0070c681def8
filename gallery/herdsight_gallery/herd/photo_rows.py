"""Changes to single photo rows, inside a caller's transaction."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.tables import PhotoRow, RemovedPhotoRow
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.herd import animals
from herdsight_gallery.herd.photo_store import PhotoStore

_MIN_CONTAINMENT = 0.7  # of the smaller box, for two boxes to show one animal
_MIN_AREA_RATIO = 0.3  # below it, the smaller box can be a calf or an animal in the background

type AnyPhotoRow = PhotoRow | RemovedPhotoRow
PHOTO_TABLES: tuple[Any, ...] = (PhotoRow, RemovedPhotoRow)


def find_same_file(session: Session, digest: str) -> Sequence[PhotoRow]:
    return session.scalars(select(PhotoRow).where(PhotoRow.sha256 == digest)).all()


def find_conflicting_photo(session: Session, photo: AnyPhotoRow, animal_id: int) -> PhotoRow | None:
    """Return a gallery photo of the same file that is `animal_id`'s or has nearly the same box."""
    for other in find_same_file(session, photo.sha256):
        is_same_region = compute_intersection(other.box, photo.box) > _MIN_CONTAINMENT * max(
            compute_area(other.box), compute_area(photo.box)
        )
        if other is not photo and (other.animal_id == animal_id or is_same_region):
            return other
    return None


def assign_photo(session: Session, photo: PhotoRow, animal_id: int) -> None:
    """Add or move `photo` to `animal_id`. One file can enroll several animals, but each once."""
    if other := find_conflicting_photo(session, photo, animal_id):
        owner = animals.require_animal(session, other.animal_id)
        subject = "this photo" if owner.id == animal_id else "this animal in this photo"
        remedy = "" if owner.id == animal_id else f": move or remove photo {other.id} first"
        raise ConflictError(f"{photo.origin}: {subject} is already enrolled as {owner.tag}{remedy}")
    if photo.id:
        get_pending_changes(session).photo_ids.add(photo.id)
    photo.animal_id = animal_id
    session.add(photo)
    session.flush()


def delete_photo_row(
    session: Session, store: PhotoStore, photo: AnyPhotoRow, retract_matches: bool = False
) -> None:
    """Delete `photo` permanently, and its file after the commit.

    With `retract_matches`, the appearance evidence that rests on it is revoked.
    """
    if retract_matches:
        get_pending_changes(session).retracted_photo_ids.add(photo.id)
    store.delete_after_commit(session, photo.file)
    session.delete(photo)


def is_same_animal(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether two boxes in one image are probably drawn around the same animal."""
    smaller, larger = sorted(map(compute_area, (first, second)))
    is_contained = compute_intersection(first, second) > _MIN_CONTAINMENT * smaller
    return is_contained and smaller > _MIN_AREA_RATIO * larger


def is_fragment(box: Sequence[float], whole: Sequence[float]) -> bool:
    """Whether `box` lies within `whole` and covers less than half of it."""
    is_contained = compute_intersection(box, whole) > _MIN_CONTAINMENT * compute_area(box)
    return is_contained and compute_area(box) < compute_area(whole) / 2


def compute_area(box: Sequence[float]) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def compute_intersection(first: Sequence[float], second: Sequence[float]) -> float:
    top_left = max(first[0], second[0]), max(first[1], second[1])
    return compute_area([*top_left, min(first[2], second[2]), min(first[3], second[3])])
