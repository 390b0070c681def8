"""A person's decisions about sightings, photos and animals. Each is one undoable transaction."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import select
from sqlalchemy.orm import Session

from herdsight_gallery.activity import sightings
from herdsight_gallery.activity.sightings import IdentitySource
from herdsight_gallery.db import farm_time
from herdsight_gallery.db.database import Database, Page
from herdsight_gallery.db.revision import increment_revision
from herdsight_gallery.db.tables import DecisionRow, EvidenceRow, PhotoRow
from herdsight_gallery.errors import ConflictError, InvalidValueError, NotFoundError
from herdsight_gallery.herd import animals, removed_photos
from herdsight_gallery.herd.animal_lookup import AnimalSelector, find_or_add_animal
from herdsight_gallery.herd.identifiers import normalize_tag
from herdsight_gallery.herd.photo_rows import assign_photo
from herdsight_gallery.herd.photo_store import PhotoStore
from herdsight_gallery.herd.photos import Enrollment, NewPhoto, PhotoRepository
from herdsight_gallery.identity import merging, undo
from herdsight_gallery.identity.evidence import append_evidence
from herdsight_gallery.identity.resolver import ClaimKind


@dataclass(frozen=True)
class Decision:
    id: int
    kind: str  # name, dismiss, merge, enroll, move or remove
    summary: str
    animal_id: int | None
    new_animal: bool
    undone: bool
    created_at: datetime


class DecisionService:
    def __init__(self, database: Database, store: PhotoStore, photos: PhotoRepository) -> None:
        self._database, self._store, self._photos = database, store, photos

    def get_page(self, before: int | None = None, limit: int = 100) -> Page[Decision]:
        """Return the decisions with an id below `before`, newest first."""
        query = select(DecisionRow, undo.ADDED_ANIMAL).order_by(DecisionRow.id.desc())
        query = query.where(DecisionRow.id < before) if before else query
        with self._database.begin_read() as session:
            decisions = [_to_decision(*row) for row in session.execute(query.limit(limit + 1))]
        return Page.from_items(decisions, limit, lambda decision: decision.id)

    def name_sightings(
        self,
        sighting_ids: Collection[int],
        selector: AnimalSelector,
        crops: Sequence[NewPhoto],
        excluded_ids: Collection[int] = (),
    ) -> Decision:
        """Record that `sighting_ids` show the selected animal, and that `excluded_ids` do not."""
        if both := set(sighting_ids) & set(excluded_ids):
            raise InvalidValueError(f"sighting {min(both)} is in both sightings and excluded")
        with self._database.begin_read() as session:
            selector = _select_at_sighting_time(session, selector, sighting_ids)
        row = DecisionRow(kind="name", summary="", undo={})

        def add_evidence(session: Session, animal_id: int) -> Mapping[int, int]:
            row.animal_id = animal_id
            _add_evidence(session, row, ClaimKind.EXCLUDED, excluded_ids)
            return _add_evidence(session, row, ClaimKind.ACCEPTED, sighting_ids)

        with self._photos.begin_enrollment(selector, crops, add_evidence) as (_, enrollment):
            row.summary = (
                f"named {_format_count(len(set(sighting_ids)), 'sighting')} "
                f"{_format_animal(enrollment)}, "
                f"and enrolled {_format_count(enrollment.added, 'crop')}"
            )
            row.undo = _build_undo_record(enrollment)
        return _to_decision(row, enrollment.new_animal)

    def dismiss_sightings(self, sighting_ids: Collection[int]) -> Decision:
        """Record that the sightings show no animal to be named, which takes them out of review."""
        with self._database.begin_write() as session:
            summary = f"dismissed {_format_count(len(set(sighting_ids)), 'sighting')}"
            row = DecisionRow(kind="dismiss", summary=summary, undo={})
            _add_evidence(session, row, ClaimKind.DISMISSED, sighting_ids)
        return _to_decision(row, False)

    def enroll_photos(
        self, selector: AnimalSelector, photos: Sequence[NewPhoto]
    ) -> tuple[Enrollment, Decision | None]:
        """Enroll `photos`. The decision is None if nothing changed."""
        with self._photos.begin_enrollment(selector, photos) as (session, enrollment):
            if not (enrollment.added or enrollment.new_animal or enrollment.filled_fields):
                return enrollment, None
            added = _format_count(enrollment.added, "photo")
            summary = f"enrolled {added} of {_format_animal(enrollment)}"
            for owner_id, count in Counter(enrollment.replaced.values()).items():
                if owner_id == enrollment.animal.id:
                    summary += f", {count} with a corrected box"
                else:
                    summary += f", {count} moved from {animals.load_animal(session, owner_id)}"
            undo_record = _build_undo_record(enrollment)
            return enrollment, _add_decision(
                session, "enroll", summary, enrollment.animal.id, undo_record
            )

    def move_photo(self, photo_id: int, selector: AnimalSelector) -> Decision:
        """Give a photo to the selected animal. That suspends the matches to it of its old one."""
        with self._database.begin_write() as session:
            photo, lookup = _require_photo(session, photo_id), find_or_add_animal(session, selector)
            owner = animals.load_animal(session, photo.animal_id)
            target = Enrollment(
                animals.load_animal(session, lookup.animal.id), lookup.is_new, lookup.filled_fields
            )
            if target.animal.id == owner.id:
                raise InvalidValueError(f"the photo is already one of {owner}")
            undo_record = _build_undo_record(target) | {
                "moved": photo_id,
                "from": owner.id,
                "evidence": photo.evidence_id,
                "automatic": photo.is_automatic,
            }
            photo.evidence_id, photo.is_automatic = None, False  # it now rests on this decision
            assign_photo(session, photo, target.animal.id)
            increment_revision(session)
            summary = f"moved a photo from {owner} to {_format_animal(target)}"
            return _add_decision(session, "move", summary, target.animal.id, undo_record)

    def remove_photo(self, photo_id: int) -> Decision:
        with self._database.begin_write() as session:
            photo = _require_photo(session, photo_id)
            owner = animals.load_animal(session, photo.animal_id)
            removed_photos.soft_delete_photo(session, self._store, photo)
            increment_revision(session)
            summary = f"removed a photo of {owner}"
            return _add_decision(session, "remove", summary, owner.id, {"removed": [photo_id]})

    def merge_animals(self, animal_id: int, into: int) -> Decision:
        if animal_id == into:
            raise InvalidValueError("an animal cannot be merged into herself")
        with self._database.begin_write() as session:
            merged, kept = (animals.require_animal(session, key) for key in (animal_id, into))
            summary = f"merged {merged.tag} into {kept.tag}"
            undo_record = merging.merge_animals(self._database, session, merged, kept)
            return _add_decision(session, "merge", summary, into, undo_record)

    def undo_decision(self, decision_id: int) -> Decision:
        with self._database.begin_write() as session:
            row = session.get(DecisionRow, decision_id)
            if row is None:
                raise NotFoundError(f"there is no decision {decision_id}")
            if row.undone:
                raise ConflictError(f"decision {decision_id} has already been undone")
            undo.undo_decision(self._database, session, self._store, row)
            return _to_decision(row, row.undo.get("new"))


def _add_evidence(
    session: Session, decision: DecisionRow, kind: ClaimKind, sighting_ids: Collection[int]
) -> dict[int, int]:
    """Store `decision` with a claim for each sighting. Return the evidence ids by sighting id."""
    sightings.require_sightings(session, sighting_ids)
    session.add(decision)
    session.flush()
    claim = {
        "source": IdentitySource.MANUAL,
        "kind": kind,
        "animal_id": decision.animal_id,
        "decision_id": decision.id,
        "probability": 1.0,
    }
    append_evidence(session, [{"sighting_id": key, **claim} for key in set(sighting_ids)])
    query = select(EvidenceRow.sighting_id, EvidenceRow.id)
    query = query.where(EvidenceRow.decision_id == decision.id, EvidenceRow.kind == kind)
    return dict(session.execute(query).all())


def _select_at_sighting_time(
    session: Session, selector: AnimalSelector, sighting_ids: Collection[int]
) -> AnimalSelector:
    """Make `selector.tag` select the animal that had the tag at the time of the sightings."""
    selected = sightings.require_sightings(session, sighting_ids)
    if selector.tag is None or selector.id is not None or selector.new:
        return selector
    labels = {sighting.animal for sighting in selected if sighting.animal}
    holder_ids = {
        label.id for label in labels if normalize_tag(label.tag) == normalize_tag(selector.tag)
    }
    if len(holder_ids) == 1:
        return replace(selector, tag=None, id=holder_ids.pop())
    latest_start = max(sighting.start for sighting in selected)
    return replace(selector, worn_on=farm_time.get_local_date(session, latest_start))


def _require_photo(session: Session, photo_id: int) -> PhotoRow:
    if photo := session.get(PhotoRow, photo_id):
        return photo
    raise NotFoundError(f"there is no photo {photo_id}")


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _format_animal(enrollment: Enrollment) -> str:
    return f"{enrollment.animal}{' (a new cow)' if enrollment.new_animal else ''}"


def _build_undo_record(enrollment: Enrollment) -> dict[str, Any]:
    return {
        "photos": enrollment.photo_ids,
        "removed": list(enrollment.replaced),
        "owners": list(enrollment.replaced.values()),
        "new": enrollment.new_animal,
        "record": to_jsonable_python(animals.serialize_animal(enrollment.animal)),
        "filled": enrollment.filled_fields,
    }


def _add_decision(
    session: Session, kind: str, summary: str, animal_id: int, undo_record: dict[str, Any]
) -> Decision:
    row = DecisionRow(kind=kind, summary=summary, animal_id=animal_id, undo=undo_record)
    session.add(row)
    session.flush()
    return _to_decision(row, undo_record.get("new"))


def _to_decision(row: DecisionRow, new_animal: bool | None) -> Decision:
    return Decision(
        row.id, row.kind, row.summary, row.animal_id, bool(new_animal), row.undone, row.created_at
    )
