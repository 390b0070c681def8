"""Enrolls, lists and deletes the gallery's photos. Each change is one transaction."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.database import Database, Page
from herdsight_gallery.db.revision import increment_revision
from herdsight_gallery.db.tables import PhotoRow, PreviewRow, RemovedPhotoRow, VectorRow
from herdsight_gallery.errors import NotFoundError
from herdsight_gallery.herd import animals, photo_rows, removed_photos
from herdsight_gallery.herd.animal_lookup import AnimalSelector, find_animal, find_or_add_animal
from herdsight_gallery.herd.photo_store import PhotoStore

type Box = tuple[float, float, float, float]
# Takes the enrolled animal's id, and returns the evidence id for each confirmed sighting id.
type EvidenceLinker = Callable[[Session, int], Mapping[int, int]]


@dataclass(frozen=True)
class NewPhoto:
    """A photo to enroll.

    Attributes:
        read: Returns the file's bytes, so that a large enrollment is not in memory at once.
        origin: Where it came from, as text for people.
        full_box: The box of the whole image.
        can_move: Whether a person pointed at the animal, which takes the photo from another.
        sighting_id: The sighting that it was cut from. It is linked to that sighting's evidence.
        is_automatic: Whether it was selected in the background, and can be replaced there.
    """

    read: Callable[[], bytes]
    media_type: str
    box: Box
    origin: str
    taken_at: datetime | None
    infrared: bool
    thumbnail: bytes
    embedding: bytes
    fingerprint: str
    preview: bytes | None = None
    full_box: Box | None = None
    can_move: bool = False
    sighting_id: int | None = None
    is_automatic: bool = False


@dataclass(frozen=True)
class StoredPhoto:
    id: int
    animal_id: int
    path: Path
    media_type: str
    box: Box
    origin: str
    taken_at: datetime | None
    created_at: datetime


@dataclass
class Enrollment:
    """What an enrollment changed.

    Attributes:
        filled_fields: The animal's empty fields that it filled.
        photo_ids: The photos that it added.
        replaced: The previous animal id of each photo that it replaced, by photo id.
    """

    animal: animals.Animal
    new_animal: bool
    filled_fields: dict[str, str]
    photo_ids: list[int] = field(default_factory=list)
    replaced: dict[int, int] = field(default_factory=dict)

    @property
    def added(self) -> int:
        return len(self.photo_ids)


class PhotoRepository:
    def __init__(self, database: Database, store: PhotoStore) -> None:
        self._database, self._store = database, store

    def enroll_photos(
        self, tag: str, photos: Sequence[NewPhoto], name: str | None = None, eid: str | None = None
    ) -> Enrollment:
        """Enroll `photos` with no undo record. They therefore take no photo from another animal."""
        photos = [replace(photo, can_move=False) for photo in photos]
        with self.begin_enrollment(AnimalSelector(tag, name, eid), photos) as (_, enrollment):
            return enrollment

    @contextmanager
    def begin_enrollment(
        self,
        selector: AnimalSelector,
        photos: Sequence[NewPhoto],
        link_evidence: EvidenceLinker | None = None,
    ) -> Iterator[tuple[Session, Enrollment]]:
        """Enroll `photos`, and yield the open transaction for changes that must commit with them.

        A photo whose `sighting_id` gets no evidence from `link_evidence` is skipped.
        """
        files = self._store.reserve_files([photo.media_type for photo in photos])
        try:
            digests = [self._write_file(*entry) for entry in zip(files, photos, strict=True)]
            with self._database.begin_write() as session:
                lookup = find_or_add_animal(session, selector)
                evidence_ids = link_evidence(session, lookup.animal.id) if link_evidence else {}
                self._database.resolve_changes(session)  # suspends the photos that are outranked
                animal = animals.load_animal(session, lookup.animal.id)
                enrollment = Enrollment(animal, lookup.is_new, lookup.filled_fields)
                for photo, file, digest in zip(photos, files, digests, strict=True):
                    if photo.sighting_id is None or photo.sighting_id in evidence_ids:
                        row = _to_row(photo, file, digest, evidence_ids.get(photo.sighting_id or 0))
                        self._add_photo(session, enrollment, photo, row)
                increment_revision(session)
                enrollment.animal = animals.load_animal(session, animal.id)
                yield session, enrollment
        finally:
            self._store.delete_orphaned(files)

    def get_enrolled_box(self, selector: AnimalSelector, data: bytes) -> Sequence[float] | None:
        """Return the selected animal's box in the file `data`, if that is one of its photos."""
        with self._database.begin_read() as session:
            animal = find_animal(session, selector)
            rows = photo_rows.find_same_file(session, _compute_digest(data))
            return next((row.box for row in rows if animal and row.animal_id == animal.id), None)

    def get_photo(self, animal_id: int, photo_id: int) -> StoredPhoto:
        with self._database.begin_read() as session:
            return self._to_stored_photo(_require_photo(session, animal_id, photo_id))

    def get_page(self, animal_id: int, after: int = 0, limit: int = 100) -> Page[StoredPhoto]:
        with self._database.begin_read() as session:
            animals.require_animal(session, animal_id)
        conditions = PhotoRow.animal_id == animal_id, PhotoRow.id > after
        photos = self.list_photos(*conditions, limit=limit + 1)
        return Page.from_items(photos, limit, lambda photo: photo.id)

    def list_photos(
        self, *conditions: ColumnElement[bool], limit: int | None = None
    ) -> list[StoredPhoto]:
        query = select(PhotoRow).where(*conditions).order_by(PhotoRow.id).limit(limit)
        with self._database.begin_read() as session:
            return [self._to_stored_photo(row) for row in session.scalars(query)]

    def get_digests(self) -> dict[str, str]:
        """Return the expected SHA-256 of each photo file, removed photos included."""
        with self._database.begin_read() as session:
            return {
                row.file: row.sha256
                for table in (PhotoRow, RemovedPhotoRow)
                for row in session.execute(select(table.file, table.sha256))
            }

    def delete_photo(self, animal_id: int, photo_id: int) -> None:
        """Delete a photo, and revoke the matches to it of the sightings that can be voted
        on again.
        """
        with self._database.begin_write() as session:
            photo = _require_photo(session, animal_id, photo_id)
            photo_rows.delete_photo_row(session, self._store, photo)
            get_pending_changes(session).deleted_photo_ids.add(photo_id)
            increment_revision(session)

    def delete_animal(self, animal_id: int) -> None:
        with self._database.begin_write() as session:
            animal = animals.require_animal(session, animal_id)
            for table in photo_rows.PHOTO_TABLES:
                for photo in session.scalars(
                    select(table).where(table.animal_id == animal_id)
                ).all():
                    photo_rows.delete_photo_row(session, self._store, photo)
            animals.delete_animal_rows(self._database, session, [animal])

    def _add_photo(
        self, session: Session, enrollment: Enrollment, photo: NewPhoto, row: PhotoRow
    ) -> None:
        """Insert `row`, in place of the photos of the same file that it corrects."""
        animal_id = enrollment.animal.id
        same_file = photo_rows.find_same_file(session, row.sha256)
        previous = next((other for other in same_file if other.animal_id == animal_id), None)
        if previous and (
            previous.id in enrollment.photo_ids or not _is_correction(photo, previous)
        ):
            return
        if photo.is_automatic and same_file:  # a person has filed this crop under another animal
            return
        for other in same_file:
            if other is previous or (
                photo.can_move and photo_rows.is_same_animal(other.box, row.box)
            ):
                # Insert a new row, because embeddings are cached by photo id.
                row.taken_at = row.taken_at or other.taken_at
                enrollment.replaced[other.id], other.animal_id = other.animal_id, animal_id
                removed_photos.soft_delete_photo(session, self._store, other)
                get_pending_changes(session).photo_ids.add(other.id)
        photo_rows.assign_photo(session, row, animal_id)
        session.add(VectorRow(photo_id=row.id, fingerprint=photo.fingerprint, data=photo.embedding))
        if photo.preview:
            session.add(PreviewRow(photo_id=row.id, box=row.box, jpeg=photo.preview))
        self._store.unmark_orphaned(session, row.file)
        enrollment.photo_ids.append(row.id)

    def _write_file(self, file: str, photo: NewPhoto) -> str:
        data = photo.read()
        self._store.write_file(file, data)
        return _compute_digest(data)

    def _to_stored_photo(self, row: PhotoRow) -> StoredPhoto:
        x1, y1, x2, y2 = row.box
        return StoredPhoto(
            row.id,
            row.animal_id,
            self._store.get_path(row.file),
            row.media_type,
            (x1, y1, x2, y2),
            row.origin,
            row.taken_at,
            row.created_at,
        )


def is_same_box(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether the boxes differ by less than a pixel."""
    return all(abs(a - b) < 1 for a, b in zip(first, second, strict=True))


def _is_correction(photo: NewPhoto, previous: PhotoRow) -> bool:
    """Whether `photo.box` improves on `previous.box`.

    A fragment only improves on the full image.
    """
    was_full_image = photo.full_box and is_same_box(previous.box, photo.full_box)
    is_fragment = not was_full_image and photo_rows.is_fragment(photo.box, previous.box)
    return not (is_fragment or is_same_box(previous.box, photo.box))


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _require_photo(session: Session, animal_id: int, photo_id: int) -> PhotoRow:
    photo = session.get(PhotoRow, photo_id)
    if photo is None or photo.animal_id != animal_id:
        raise NotFoundError(f"animal {animal_id} has no photo {photo_id}")
    return photo


def _to_row(photo: NewPhoto, file: str, digest: str, evidence_id: int | None) -> PhotoRow:
    return PhotoRow(
        file=file,
        media_type=photo.media_type,
        sha256=digest,
        box=list(photo.box),
        origin=photo.origin,
        infrared=photo.infrared,
        thumbnail=photo.thumbnail,
        taken_at=photo.taken_at,
        evidence_id=evidence_id,
        is_automatic=photo.is_automatic,
    )
