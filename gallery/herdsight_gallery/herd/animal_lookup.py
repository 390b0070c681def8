"""Finds the animal that a request refers to, and adds one where that is allowed."""

from dataclasses import dataclass
from datetime import date

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from herdsight_gallery.db.tables import AnimalRow
from herdsight_gallery.errors import ConflictError, InvalidValueError, NotFoundError
from herdsight_gallery.herd import animals
from herdsight_gallery.herd.identifiers import clean_eid, clean_name, clean_text, normalize_tag


@dataclass(frozen=True)
class AnimalSelector:
    """Selects an animal by `id`, `tag` or `eid`. `name` and `eid` only fill empty fields."""

    tag: str | None = None
    name: str | None = None
    eid: str | None = None
    id: int | None = None
    new: bool | None = None  # True: must be added. False: must exist. None: add if unknown
    worn_on: date | None = None  # the date on which `tag` applied, if not today


@dataclass(frozen=True)
class AnimalLookupResult:
    animal: AnimalRow
    is_new: bool
    filled_fields: dict[str, str]  # the empty fields that the selector filled


def find_animal(session: Session, selector: AnimalSelector) -> AnimalRow | None:
    """Return the selected animal, or None if one is to be added.

    Raise if `selector` is ambiguous.
    """
    eid, _ = clean_eid(selector.eid), clean_name(selector.name)
    if selector.tag is None:
        if selector.new:
            raise InvalidValueError("a new animal needs a tag")
        if selector.id is not None:
            return animals.require_animal(session, selector.id)
        if not eid:
            raise InvalidValueError("say who she is, by animal, tag or eid")
        if animal := session.scalar(select(AnimalRow).where(AnimalRow.eid == eid)):
            return animal
        raise NotFoundError(f"no animal has the eid {eid}: give a tag too, to add her")
    if selector.id is not None:
        raise InvalidValueError("give her animal id or her tag, and not both")
    tag = clean_text(selector.tag, "tag")
    if selector.new:
        if animals.find_by_tag(session, tag):
            raise ConflictError(f"another animal has the tag {tag}")
        return None
    animal = animals.find_by_tag(session, tag, selector.worn_on) or _find_by_alias(session, tag)
    if animal is None and selector.new is False:
        raise NotFoundError(f"no animal has the tag {tag}")
    return animal


def find_or_add_animal(session: Session, selector: AnimalSelector) -> AnimalLookupResult:
    animal, provided = (
        find_animal(session, selector),
        {"name": clean_name(selector.name), "eid": clean_eid(selector.eid)},
    )
    if is_new := animal is None:
        tag = clean_text(selector.tag or "", "tag")
        session.add(animal := AnimalRow(tag=tag, tag_key=normalize_tag(tag)))
        session.flush()
    if animal.eid and provided["eid"] not in (None, animal.eid):  # farms reuse tags
        raise ConflictError(
            f"tag {animal.tag} belongs to the animal with eid {animal.eid}: "
            "retag her, or correct her eid first"
        )
    if filled_fields := {
        field_name: value
        for field_name, value in provided.items()
        if value and not getattr(animal, field_name)
    }:
        animals.apply_changes(session, animal, filled_fields)
    return AnimalLookupResult(animal, is_new, filled_fields)


def _find_by_alias(session: Session, text: str) -> AnimalRow | None:
    """Match `text`, which is no tag, to an eid, a national id or a "tag name" label."""
    compact = text.translate(str.maketrans("", "", " .")).upper()
    by_id = or_(AnimalRow.eid == compact.replace("-", ""), AnimalRow.national_id == compact)
    if animal := session.scalar(select(AnimalRow).where(by_id)):
        return animal
    present_animals = select(AnimalRow).where(~animals.has_left(session))
    label = AnimalRow.tag + " " + AnimalRow.name
    if animal := session.scalar(present_animals.where(func.lower(label) == func.lower(text))):
        return animal
    if animal := session.scalar(
        present_animals.where(func.lower(AnimalRow.name) == func.lower(text))
    ):
        raise ConflictError(
            f"{text} is no tag, but the name of the animal with tag {animal.tag}: "
            "give that tag, or say that she is new"
        )
    return None
