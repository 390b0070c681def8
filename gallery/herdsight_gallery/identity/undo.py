"""Undoes a decision: revokes its evidence, and reverses its edits of photos and animal records.

A merge's undo record is `merging`'s. That of any other decision holds those of these that apply:

- `photos`: the ids of the photos that it added;
- `removed` and `owners`: the ids of the photos that it removed, and their animals;
- `moved`, `from`, `evidence` and `automatic`: a moved photo's id and its previous columns;
- `new`, `record` and `filled`: whether it added the animal, its fields then, and those it filled.
"""

from itertools import zip_longest
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.revision import increment_revision
from herdsight_gallery.db.tables import (
    AnimalRow,
    DecisionRow,
    EvidenceRow,
    PhotoRow,
    RemovedPhotoRow,
)
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.herd import animals, photo_rows, removed_photos
from herdsight_gallery.herd.photo_store import PhotoStore
from herdsight_gallery.identity import merging
from herdsight_gallery.identity.evidence import revoke_evidence

ADDED_ANIMAL = DecisionRow.undo["new"].as_boolean()


def undo_decision(
    database: Database, session: Session, store: PhotoStore, decision: DecisionRow
) -> None:
    _check_later_decisions(session, decision)
    decision.undone = True
    revoke_evidence(session, EvidenceRow.decision_id == decision.id)
    increment_revision(session)
    animal = session.get(AnimalRow, decision.animal_id or 0)
    if decision.kind == "merge":
        if animal is None:
            raise ConflictError(f"animal {decision.animal_id} has since been deleted")
        merging.unmerge_animals(session, animal, decision.undo)
    else:
        _restore_photos(session, store, decision.undo)
    if animal:
        _restore_animal(database, session, decision, animal)


def _check_later_decisions(session: Session, decision: DecisionRow) -> None:
    """Raise `ConflictError` if a later decision changed its photos, or merged its animals."""
    photo_ids = _get_photo_ids(decision)
    animal_ids = {decision.animal_id, decision.undo.get("from"), *decision.undo.get("owners", [])}
    query = select(DecisionRow).where(DecisionRow.id > decision.id, ~DecisionRow.undone)
    for later in session.scalars(
        query.options(undefer(DecisionRow.undo)).order_by(DecisionRow.id.desc())
    ):
        if later.kind == "merge":
            is_same_target = decision.kind == "merge" and later.animal_id == decision.animal_id
            depends = is_same_target or later.undo["animal"]["id"] in animal_ids
        else:
            depends = not photo_ids.isdisjoint(_get_photo_ids(later))
        if depends:
            raise ConflictError(
                f"decision {later.id} ({later.summary}) came after this one: undo it first"
            )


def _get_photo_ids(decision: DecisionRow) -> set[int]:
    record = decision.undo
    moved_ids = [record["moved"]] if "moved" in record else []
    return {*record.get("photos", []), *record.get("removed", []), *moved_ids}


def _restore_photos(session: Session, store: PhotoStore, record: dict[str, Any]) -> None:
    # The photos that are derived from its evidence go with that.
    added = select(PhotoRow).where(
        PhotoRow.id.in_(record.get("photos", [])), PhotoRow.evidence_id.is_(None)
    )
    for photo in session.scalars(added).all():
        photo_rows.delete_photo_row(session, store, photo)
    get_pending_changes(session).retracted_photo_ids.update(record.get("photos", []))
    for photo_id, owner_id in zip_longest(record.get("removed", []), record.get("owners", [])):
        photo = removed_photos.restore_photo(session, photo_id)
        _assign_to_owner(session, photo, owner_id or photo.animal_id)
    if "moved" in record:
        moved = session.get(PhotoRow, record["moved"])
        if moved is None:
            raise ConflictError(f"photo {record['moved']} has since been deleted")
        moved.evidence_id, moved.is_automatic = (
            record.get("evidence"),
            record.get("automatic", False),
        )
        _assign_to_owner(session, moved, record["from"])


def _assign_to_owner(session: Session, photo: PhotoRow, animal_id: int) -> None:
    if session.get(AnimalRow, animal_id) is None:
        raise ConflictError(
            f"animal {animal_id}, which had photo {photo.id}, has since been deleted"
        )
    photo_rows.assign_photo(session, photo, animal_id)


def _restore_animal(
    database: Database, session: Session, decision: DecisionRow, animal: AnimalRow
) -> None:
    """Clear the fields that `decision` filled. Delete an added animal that nothing else uses."""
    if not decision.undo.get("new"):
        for name, value in decision.undo.get("filled", {}).items():
            if getattr(animal, name) == value:
                setattr(animal, name, None)
    animal_decisions = select(DecisionRow).where(DecisionRow.animal_id == animal.id)
    if adding := session.scalar(animal_decisions.where(ADDED_ANIMAL)):
        record = to_jsonable_python(animals.serialize_animal(animal))
        minimal_record = dict.fromkeys(record) | {"tag": animal.tag, "name": animal.name}
        if record == adding.undo.get("record", minimal_record) and not is_in_use(
            session, animal.id
        ):
            animals.delete_animal_rows(database, session, [animal])
        elif (
            not is_in_use(session, animal.id)
            and adding.undo.get("filled", {}).get("eid") == animal.eid
        ):
            animal.eid = (
                None  # the record has been edited since, but the eid was part of the answer
            )


def is_in_use(session: Session, animal_id: int) -> bool:
    """Whether a standing decision names the animal, or it has a photo that is not derived."""
    queries = (
        select(DecisionRow.id).where(DecisionRow.animal_id == animal_id, ~DecisionRow.undone),
        *(
            select(table.id).where(table.animal_id == animal_id, table.evidence_id.is_(None))
            for table in (PhotoRow, RemovedPhotoRow)
        ),
    )
    return any(session.scalar(query.limit(1)) for query in queries)
