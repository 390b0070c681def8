"""Imports a list of animals in one transaction. An empty cell changes nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Literal

from pydantic_core import to_jsonable_python
from sqlalchemy import select

from herdsight_gallery.db import farm_time
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.revision import increment_revision
from herdsight_gallery.db.tables import AnimalRow, ImportRow
from herdsight_gallery.errors import ConflictError, InvalidValueError
from herdsight_gallery.herd.animals import (
    DETAIL_FIELDS,
    build_tag_key,
    has_left_by,
    record_former_eid,
    serialize_animal,
    validate_birth_date,
    validate_date_order,
)
from herdsight_gallery.herd.identifiers import compact_identifier, normalize_tag

_PERMANENT_ID_FIELDS = ("eid", "national_id")
_DESCRIPTIVE_FIELDS = (*_PERMANENT_ID_FIELDS, "name", "birth_date")
_MIN_PERMANENT_ID_LENGTH = 8
_LEAVING_DATE_TOLERANCE = timedelta(31)  # two records of one sale seldom give the same day
_MAX_ANIMALS_PER_TAG = 100  # former holders that an entry is compared with
_FIELD_LABELS = {"national_id": "national id", "birth_date": "born", "left_on": "left"}


@dataclass(frozen=True)
class HerdListEntry:
    line: int
    tag: str = ""
    name: str | None = None
    eid: str | None = None
    national_id: str | None = None
    birth_date: date | None = None
    sex: str | None = None
    left_on: date | None = None
    group: str | None = None
    animal_notes: str | None = None
    action: Literal["add", "change", "none", "error"] = "error"
    notes: list[str] = field(default_factory=list)  # what changes, or what is wrong


def import_herd_list(
    database: Database, entries: Sequence[HerdListEntry], apply: bool, name: str | None = None
) -> tuple[list[HerdListEntry], int | None]:
    """Return each entry with its action, and the import's id if it changed anything.

    The entries are only stored if `apply` is set and none is an error.
    """
    with (database.begin_write if apply else database.begin_read)() as session:
        existing = session.scalars(select(AnimalRow).order_by(AnimalRow.id)).all()
        previous_records = {animal: serialize_animal(animal) for animal in existing}
        herd = _HerdIndex(existing, farm_time.get_today(session))
        session.expunge_all()
        outcomes = [entry if entry.notes else herd.apply_entry(entry) for entry in entries]
        if not apply or any(outcome.action == "error" for outcome in outcomes):
            return outcomes, None
        session.add_all(existing)
        session.flush()  # frees the tags of those who left, before newcomers take them
        session.add_all(herd.added)
        session.flush()
        increment_revision(session)
        for animal, record in previous_records.items():
            if record["eid"] != animal.eid:
                record_former_eid(session, animal, record["eid"])
        changes = [
            {"id": animal.id, "before": previous_records.get(animal), "after": record}
            for animal in (*existing, *herd.added)
            if (record := serialize_animal(animal)) != previous_records.get(animal)
        ]
        if not changes:
            return outcomes, None
        details = to_jsonable_python({"changes": changes})
        row = ImportRow(kind="herd_list", name=name, row_count=len(changes), details=details)
        session.add(row)
        session.flush()
        return outcomes, row.id


class _HerdIndex:
    def __init__(self, animals: Sequence[AnimalRow], today: date) -> None:
        self.added: list[AnimalRow] = []
        self._today = today
        self._animals_by_key: dict[tuple[str, str], list[AnimalRow]] = defaultdict(list)
        self._applied_entries: dict[AnimalRow, HerdListEntry] = {}
        for animal in animals:
            self._index_animal(animal)

    def apply_entry(self, entry: HerdListEntry) -> HerdListEntry:
        try:
            validate_birth_date(entry.birth_date, self._today)
            validate_date_order(entry.birth_date, entry.left_on)
            animal = self._find_by_permanent_ids(entry) or self._find_by_tag(entry)
        except (ConflictError, InvalidValueError) as error:
            return replace(entry, notes=[str(error)])
        if animal and (earlier_entry := self._applied_entries.get(animal)):
            if replace(earlier_entry, line=entry.line) == entry:
                return replace(entry, action="none")
            return replace(
                entry, notes=[f"line {earlier_entry.line} is of the same animal, and differs"]
            )
        if not animal:
            self.added.append(animal := AnimalRow(tag=entry.tag))
            self._update_animal(animal, entry)
            return replace(entry, action="add")
        is_stale = self._has_left(animal) and not entry.left_on
        remarks = [f"she left on {animal.left_on}"] * is_stale
        if is_stale and not _agrees(entry, animal) and not _is_permanent_id(entry.tag, animal):
            advice = "if another cow has this tag now, add her on the Herd page"
            return replace(entry, action="none", notes=[f"{remarks[0]}: {advice}"])
        for key in self._get_index_keys(animal):
            self._animals_by_key[key].remove(animal)
        changes = self._update_animal(animal, entry)
        return replace(entry, action="change" if changes else "none", notes=changes + remarks)

    def _update_animal(self, animal: AnimalRow, entry: HerdListEntry) -> list[str]:
        changes = []
        for column in (*DETAIL_FIELDS, "left_on", "tag"):
            if column == "tag" and _is_permanent_id(entry.tag, animal):
                continue  # the list uses a permanent id as the tag, so keep the farm number
            value = entry.animal_notes if column == "notes" else getattr(entry, column)
            if value not in (None, previous := getattr(animal, column)):
                changes.append(
                    f"{_FIELD_LABELS.get(column, column)}: {value}"
                    + f" (was {previous})" * bool(previous)
                )
                setattr(animal, column, value)
        if changes or not animal.tag_key:
            animal.tag_key = build_tag_key(animal)
        self._index_animal(animal)
        self._applied_entries[animal] = entry
        return changes

    def _find_by_permanent_ids(self, entry: HerdListEntry) -> AnimalRow | None:
        """Match by eid or national id, which are never reused.

        Either side may use one as its tag.
        """
        ids = {
            column: compact_identifier(identifier)
            for column in _PERMANENT_ID_FIELDS
            if (identifier := getattr(entry, column))
        }
        id_matches = {animal for key in ids.items() for animal in self._animals_by_key[key]}
        if len(id_matches) > 1:
            raise ConflictError("the eid and the national id belong to two different animals")
        holder = self._get_tag_holder(entry.tag)
        keys = [("long tag", identifier) for identifier in ids.values()]
        if not holder:
            keys += [(column, compact_identifier(entry.tag)) for column in _PERMANENT_ID_FIELDS]
        tag_matches = [
            candidate
            for key in keys
            for candidate in self._animals_by_key[key]
            if not _differs(entry, candidate)
        ]
        animal = next(iter(id_matches or tag_matches), None)
        if animal and holder not in (None, animal):
            retagged = not _is_permanent_id(entry.tag, animal)
            if retagged and not (entry.left_on or self._has_left(animal)):
                raise ConflictError(f"she is tag {animal.tag} here, and {entry.tag} is another's")
        return animal

    def _find_by_tag(self, entry: HerdListEntry) -> AnimalRow | None:
        holder = self._get_tag_holder(entry.tag)
        former_holders = self._animals_by_key["left", normalize_tag(entry.tag)][
            -_MAX_ANIMALS_PER_TAG:
        ][::-1]
        for former in former_holders:
            if entry.left_on == former.left_on and not _differs(entry, former):
                return former
        for former in (
            candidate
            for candidate in former_holders
            if not _differs(entry, candidate, _DESCRIPTIVE_FIELDS)
        ):
            assert former.left_on
            if entry.left_on and abs(entry.left_on - former.left_on) <= _LEAVING_DATE_TOLERANCE:
                return former
            if _agrees(entry, former) and (
                not holder or _differs(entry, holder, _DESCRIPTIVE_FIELDS)
            ):
                return former
            born_since = entry.birth_date and entry.birth_date > former.left_on
            if not (holder or entry.left_on or born_since or former in self._applied_entries):
                return former
        if holder and entry.left_on:
            columns = _PERMANENT_ID_FIELDS if _agrees(entry, holder) else _DESCRIPTIVE_FIELDS
            return None if _differs(entry, holder, columns) else holder  # None: a former holder
        if holder and (column := _differs(entry, holder)):
            raise ConflictError(
                f"tag {entry.tag} belongs to an animal with {_FIELD_LABELS.get(column, column)} "
                f"{getattr(holder, column)}: mark her as left, or correct her record"
            )
        return holder

    def _get_tag_holder(self, tag: str) -> AnimalRow | None:
        return next(iter(self._animals_by_key["tag", normalize_tag(tag)]), None)

    def _has_left(self, animal: AnimalRow) -> bool:
        return has_left_by(animal, self._today)

    def _index_animal(self, animal: AnimalRow) -> None:
        for key in self._get_index_keys(animal):
            self._animals_by_key[key].append(animal)

    def _get_index_keys(self, animal: AnimalRow) -> list[tuple[str, str]]:
        keys = [("left" if self._has_left(animal) else "tag", normalize_tag(animal.tag))]
        if len(compact_identifier(animal.tag)) >= _MIN_PERMANENT_ID_LENGTH:
            keys.append(("long tag", compact_identifier(animal.tag)))
        return keys + [
            (p, compact_identifier(identifier))
            for p in _PERMANENT_ID_FIELDS
            if (identifier := getattr(animal, p))
        ]


def _is_permanent_id(tag: str, animal: AnimalRow) -> bool:
    return any(
        compact_identifier(tag) == compact_identifier(identifier)
        for identifier in (animal.eid, animal.national_id)
        if identifier
    )


def _compare_fields(
    entry: HerdListEntry, animal: AnimalRow, columns: Sequence[str]
) -> dict[str, bool]:
    """Return whether the two are equal, for each of `columns` that both have."""
    pairs = {column: (getattr(entry, column), getattr(animal, column)) for column in columns}
    return {
        column: compact_identifier(str(a)) == compact_identifier(str(b))
        for column, (a, b) in pairs.items()
        if a and b
    }


def _differs(
    entry: HerdListEntry, animal: AnimalRow, columns: Sequence[str] = _PERMANENT_ID_FIELDS
) -> str | None:
    return next(
        (
            column
            for column, is_equal in _compare_fields(entry, animal, columns).items()
            if not is_equal
        ),
        None,
    )


def _agrees(entry: HerdListEntry, animal: AnimalRow) -> bool:
    return any(_compare_fields(entry, animal, _DESCRIPTIVE_FIELDS).values())
