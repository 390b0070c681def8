"""The herd's animals: their records, tags and identifiers."""

import uuid
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, bindparam, func, select
from sqlalchemy.orm import Session

from herdsight_gallery.db import farm_time
from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.database import Database, Page
from herdsight_gallery.db.revision import increment_revision
from herdsight_gallery.db.tables import AnimalRow, FormerEidRow, PhotoRow, get_utc_now
from herdsight_gallery.errors import ConflictError, InvalidValueError, NotFoundError
from herdsight_gallery.herd.identifiers import (
    clean_eid,
    clean_group,
    clean_name,
    clean_national_id,
    clean_notes,
    clean_text,
    compact_identifier,
    get_group_key,
    normalize_search_text,
    normalize_tag,
)

DETAIL_FIELDS = ("name", "eid", "national_id", "birth_date", "sex", "group", "notes")
DATE_FIELDS = ("birth_date", "left_on")
_CLEANERS = {
    "name": clean_name,
    "eid": clean_eid,
    "national_id": clean_national_id,
    "group": clean_group,
    "notes": clean_notes,
}

_LABELS = select(*AnimalRow.__table__.c["id", "tag", "name"])
_LABELS_BY_ID = _LABELS.where(_LABELS.selected_columns.id.in_(bindparam("ids")))


@dataclass(frozen=True)
class AnimalLabel:
    id: int
    tag: str
    name: str | None

    def __str__(self) -> str:
        return f"{self.tag} {self.name}" if self.name else self.tag


@dataclass(frozen=True)
class Animal(AnimalLabel):
    eid: str | None
    national_id: str | None
    birth_date: date | None
    sex: str | None
    group: str | None
    notes: str | None
    left_on: date | None
    photo_count: int
    newest_photo: int | None
    left: bool  # `left_on` has come


@dataclass(frozen=True)
class AnimalFilter:
    tag: str | None = None
    text: str | None = None
    left: bool | None = None
    eid: str | None = None
    group: str | None = None

    def build_conditions(self, session: Session) -> Iterator[ColumnElement[bool]]:
        if self.group is not None:
            names = session.scalars(select(func.coalesce(AnimalRow.group, "")).distinct())
            matching = [name for name in names if get_group_key(name) == get_group_key(self.group)]
            yield func.coalesce(AnimalRow.group, "").in_(matching)
        if self.eid is not None:
            yield has_eid(self.eid)
        if self.tag is not None:
            tag_holder = find_by_tag(session, self.tag)
            yield AnimalRow.id == (tag_holder.id if tag_holder else None)
        if self.left is not None:
            yield has_left(session) if self.left else ~has_left(session)


class AnimalRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_animal(self, animal_id: int) -> Animal:
        with self._database.begin_read() as session:
            return load_animal(session, require_animal(session, animal_id).id)

    def get_page(
        self, after: int = 0, limit: int = 100, animal_filter: AnimalFilter | None = None
    ) -> Page[Animal]:
        with self._database.begin_read() as session:
            conditions = [
                AnimalRow.id > after,
                *(animal_filter or AnimalFilter()).build_conditions(session),
            ]
            if animal_filter and animal_filter.text and animal_filter.text.strip():
                matching_ids = islice(
                    _search_animal_ids(session, conditions, animal_filter.text), limit + 1
                )
                conditions = [AnimalRow.id.in_(list(matching_ids))]
            return Page.from_items(
                _select_animals(session, conditions, limit + 1), limit, lambda animal: animal.id
            )

    def iterate_animals(self, animal_filter: AnimalFilter | None = None) -> Iterator[Animal]:
        """Load the first page eagerly, so that an invalid filter raises before a download
        starts.
        """

        def iterate_pages(page: Page[Animal]) -> Iterator[Animal]:
            yield from page.items
            while page.next is not None:
                page = self.get_page(page.next, 1000, animal_filter)
                yield from page.items

        return iterate_pages(self.get_page(0, 1000, animal_filter))

    def get_labels(self, ids: Collection[int] | None = None) -> dict[int, AnimalLabel]:
        """Return the labels of `ids` that still exist or, with None, of all animals."""
        if ids is None:
            rows = self._database.fetch_rows(_LABELS)
        else:
            rows = self._database.fetch_rows(_LABELS_BY_ID, ids=list(ids)) if ids else ()
        return {row.id: AnimalLabel(*row) for row in rows}

    def get_eids(self) -> dict[int, str | None]:
        with self._database.begin_read() as session:
            return {row.id: row.eid for row in session.execute(select(AnimalRow.id, AnimalRow.eid))}

    def update_animal(self, animal_id: int, changes: Mapping[str, Any]) -> Animal:
        """`changes` may hold `tag`, `left_on` and any of `DETAILS`."""
        with self._database.begin_write() as session:
            animal = require_animal(session, animal_id)
            if changes.get("left_on", animal.left_on) != animal.left_on:
                increment_revision(session)
            previous_eid = animal.eid
            apply_changes(session, animal, changes)
            if changes.keys() & DATE_FIELDS:
                validate_date_order(animal.birth_date, animal.left_on)
            record_former_eid(session, animal, previous_eid)
            return load_animal(session, animal_id)


def build_tag_key(animal: AnimalRow) -> str:
    """Return the unique `tag_key`. With `left_on` it gets a random suffix, which frees the tag."""
    return (
        f"{normalize_tag(animal.tag)}\t{uuid.uuid4()}"
        if animal.left_on
        else normalize_tag(animal.tag)
    )


def require_animal(session: Session, animal_id: int) -> AnimalRow:
    if animal := session.get(AnimalRow, animal_id):
        return animal
    raise NotFoundError(f"there is no animal {animal_id}")


def has_left(session: Session) -> ColumnElement[bool]:
    """A cow whose `left_on` is yet to come is still in the herd."""
    return AnimalRow.left_on.is_not(None) & (AnimalRow.left_on <= farm_time.get_today(session))


def has_left_by(animal: AnimalRow, day: date) -> bool:
    """The condition of `has_left`, for a loaded row."""
    return animal.left_on is not None and animal.left_on <= day


def has_eid(eid: str) -> ColumnElement[bool]:
    return AnimalRow.eid == clean_eid(clean_text(eid, "eid"))


def validate_birth_date(birth_date: date | None, today: date) -> None:
    if birth_date and birth_date > today:
        raise InvalidValueError(f"the birth date {birth_date} is in the future")


def validate_date_order(birth_date: date | None, left_on: date | None) -> None:
    if birth_date and left_on and left_on < birth_date:
        raise InvalidValueError(f"the leaving date {left_on} is before the birth date {birth_date}")


def find_latest_by_tag(session: Session, tag: str) -> AnimalRow | None:
    """Return the current holder of `tag`, or else its last holder."""
    return find_by_tag(session, tag) or next(reversed(_list_by_tag(session, tag, date.min)), None)


def find_by_tag(session: Session, tag: str, worn_on: date | None = None) -> AnimalRow | None:
    """Return the holder of `tag` on the date `worn_on`, by default today."""
    return next(iter(_list_by_tag(session, tag, worn_on)), None)


def serialize_animal(animal: AnimalRow | Animal) -> dict[str, Any]:
    """Return the fields that a user can edit."""
    return {
        field_name: getattr(animal, field_name) for field_name in ("tag", *DETAIL_FIELDS, "left_on")
    }


def restore_animal(session: Session, animal: AnimalRow) -> None:
    """Insert a deleted `animal` again, with its original id."""
    session.flush()
    apply_changes(session, animal, {})
    session.add(animal)
    session.flush()


def record_former_eid(session: Session, animal: AnimalRow, previous_eid: str | None) -> None:
    """Keep the past reads of `previous_eid` with `animal`, if its tag was replaced or it has left.

    Clearing the eid of an animal that is still in the herd states that it was never that animal's.
    """
    has_departed = has_left_by(animal, farm_time.get_today(session))
    if previous_eid not in (None, animal.eid) and (animal.eid or has_departed):
        worn_until = get_utc_now()
        if has_departed and animal.left_on:
            day_end = datetime.combine(
                animal.left_on, time.max, ZoneInfo(farm_time.get_timezone_name(session))
            )
            worn_until = min(worn_until, day_end)
        session.merge(
            FormerEidRow(
                eid=previous_eid,
                animal_id=animal.id,
                worn_until=worn_until,
                is_reusable=has_departed,
            )
        )


def delete_animal_rows(database: Database, session: Session, rows: Collection[AnimalRow]) -> None:
    """Resolve the sightings that refer to the animals of `rows` without them, then delete them."""
    animal_ids = {row.id for row in rows}
    get_pending_changes(session).deleted_animal_ids.update(animal_ids)
    database.resolve_changes(session)
    for row in rows:
        session.delete(row)
    increment_revision(session)


def load_animal(session: Session, animal_id: int) -> Animal:
    return _select_animals(session, [AnimalRow.id == animal_id], 1)[0]


def apply_changes(session: Session, animal: AnimalRow, changes: Mapping[str, Any]) -> None:
    """Validate and set `changes`. Raise `ConflictError` if another animal has the tag or an id."""
    session.flush()
    if changes.get("birth_date") != animal.birth_date:
        validate_birth_date(changes.get("birth_date"), farm_time.get_today(session))
    previous_tag = (normalize_tag(animal.tag), animal.left_on) if animal in session else None
    with session.no_autoflush:
        for field_name, value in changes.items():
            cleaned = clean_text(value or "", "tag") if field_name == "tag" else value
            setattr(
                animal,
                field_name,
                _CLEANERS[field_name](value) if field_name in _CLEANERS else cleaned,
            )
        animal.tag_key = build_tag_key(animal)
        is_present = not has_left_by(animal, farm_time.get_today(session))
        is_retagged = previous_tag != (normalize_tag(animal.tag), animal.left_on)
        if is_present and is_retagged and set(_list_by_tag(session, animal.tag)) - {animal}:
            raise ConflictError(f"another animal has the tag {animal.tag}")
        for field_name in ("eid", "national_id"):
            value = getattr(animal, field_name)
            duplicates = select(AnimalRow).where(
                getattr(AnimalRow, field_name) == value, AnimalRow.id != animal.id
            )
            if holder := value and session.scalar(duplicates):
                raise ConflictError(
                    f"{field_name} {value} belongs to the animal with tag {holder.tag}"
                )


def _list_by_tag(session: Session, tag: str, worn_on: date | None = None) -> list[AnimalRow]:
    """Return the holders of `tag` that had not left by `worn_on`, in order of leaving."""
    key, day = normalize_tag(tag), worn_on or farm_time.get_today(session)
    has_tag_prefix = func.substr(AnimalRow.tag_key, 1, len(key) + 1) == f"{key}\t"
    departed = (
        select(AnimalRow).where(AnimalRow.left_on > day, has_tag_prefix).order_by(AnimalRow.left_on)
    )
    remaining = select(AnimalRow).where(AnimalRow.tag_key == key)
    return [*session.scalars(departed), *session.scalars(remaining)]


def _search_animal_ids(
    session: Session, conditions: list[ColumnElement[bool]], text: str
) -> Iterator[int]:
    """Match `text` in Python, because SQLite folds neither accents nor non-ASCII case."""
    words, compact_text = (
        normalize_search_text(clean_text(text, "search")).split(),
        compact_identifier(text) or text,
    )
    columns = (AnimalRow.id, AnimalRow.tag, AnimalRow.name, AnimalRow.eid, AnimalRow.national_id)
    rows = session.execute(select(*columns).where(*conditions).order_by(AnimalRow.id)).all()
    for animal_id, tag, name, *ids in rows:
        label = normalize_search_text(f"{tag} {name or ''}")
        if all(word in label for word in words) or any(
            compact_text in compact_identifier(identifier) for identifier in ids if identifier
        ):
            yield animal_id


def _select_animals(
    session: Session, conditions: list[ColumnElement[bool]], limit: int
) -> list[Animal]:
    photos = (
        select(aggregate).where(PhotoRow.animal_id == AnimalRow.id).scalar_subquery()
        for aggregate in (func.count(), func.max(PhotoRow.id))
    )
    columns = (
        getattr(AnimalRow, field_name) for field_name in ("id", "tag", *DETAIL_FIELDS, "left_on")
    )
    query = select(*columns, *photos, has_left(session))
    rows = session.execute(query.where(*conditions).order_by(AnimalRow.id).limit(limit))
    return [Animal(*tuple[Any, ...](row)) for row in rows]
