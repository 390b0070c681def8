"""Merges two animals, and reverses that. Evidence keeps its animal id, and follows the merge."""

from datetime import date, datetime
from itertools import batched
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import delete, update
from sqlalchemy.orm import Session

from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import AnimalMergeRow, AnimalRow
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.herd import animals
from herdsight_gallery.herd.photo_rows import PHOTO_TABLES


def merge_animals(
    database: Database, session: Session, merged: AnimalRow, kept: AnimalRow
) -> dict[str, Any]:
    """Delete `merged`, and give its photos and details to `kept`. Return the undo record."""
    if merged.eid and kept.eid:
        raise ConflictError("both have an eid, so they are two animals: clear one first")
    if merged.national_id and kept.national_id:
        raise ConflictError("both have a national id, so they are two: clear one first")
    record = {"id": merged.id, "created_at": merged.created_at, **animals.serialize_animal(merged)}
    empty_fields = [name for name in animals.DETAIL_FIELDS if not getattr(kept, name)]
    changes = {name: record[name] for name in empty_fields}
    undo_record: dict[str, Any] = {"animal": record, "blanks": empty_fields}
    if kept.left_on and (merged.left_on is None or merged.left_on > kept.left_on):
        undo_record["left_on"], changes["left_on"] = kept.left_on, merged.left_on
    for table in PHOTO_TABLES:
        statement = update(table).where(table.animal_id == merged.id).values(animal_id=kept.id)
        photo_ids = undo_record[table.__tablename__] = session.scalars(
            statement.returning(table.id)
        ).all()
        get_pending_changes(session).photo_ids.update(photo_ids)
    session.add(AnimalMergeRow(animal_id=merged.id, into_id=kept.id))
    merged.eid = None  # `kept` takes it before the sightings are resolved
    animals.apply_changes(session, kept, {"eid": changes.pop("eid", kept.eid)})
    animals.delete_animal_rows(database, session, [merged])
    animals.apply_changes(session, kept, changes)
    return to_jsonable_python(undo_record)


def unmerge_animals(session: Session, kept: AnimalRow, undo_record: dict[str, Any]) -> None:
    """Restore the merged animal. Fields of `kept` that were edited since keep their values."""
    record = dict(undo_record["animal"])
    record |= {
        name: date.fromisoformat(record[name]) for name in animals.DATE_FIELDS if record.get(name)
    }
    if "created_at" in record:
        record["created_at"] = datetime.fromisoformat(record["created_at"])
    changes: dict[str, date | None] = {
        name: None for name in undo_record["blanks"] if getattr(kept, name) == record[name]
    }
    if "left_on" in undo_record and kept.left_on == record["left_on"]:
        changes["left_on"] = date.fromisoformat(undo_record["left_on"])
    animals.apply_changes(session, kept, changes)
    animals.restore_animal(session, AnimalRow(**record))
    session.execute(delete(AnimalMergeRow).where(AnimalMergeRow.animal_id == record["id"]))
    get_pending_changes(session).animal_ids.add(record["id"])
    for table in PHOTO_TABLES:
        for batch in batched(undo_record.get(table.__tablename__, []), 10_000, strict=False):
            moved = table.id.in_(batch) & (table.animal_id == kept.id)
            session.execute(update(table).where(moved).values(animal_id=record["id"]))
            get_pending_changes(session).photo_ids.update(batch)
