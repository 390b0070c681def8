"""`/gallery`: the animals and their photos."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, File, Form, Query, UploadFile
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel, Field

from herdsight.api import examples
from herdsight.api.parameters import (
    MAX_ID,
    NEW_ANIMAL,
    XLSX,
    Boxes,
    ContextDependency,
    Cropped,
    Cursor,
    Day,
    Id,
    Limit,
    Time,
    create_attachment,
    create_table_response,
    parse_uploads,
)
from herdsight.photos.enrollment import prepare_new_photos
from herdsight.photos.previews import get_preview, require_file
from herdsight.records import exports, icar
from herdsight_gallery.analytics.coverage import PhotoCoverage, get_photo_coverage
from herdsight_gallery.db.database import Page
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from herdsight_gallery.herd.animals import Animal, AnimalFilter
from herdsight_gallery.herd.photos import StoredPhoto
from herdsight_models.arrays import Box

router = APIRouter(prefix="/gallery", tags=["gallery"])


class AnimalChanges(BaseModel, extra="forbid"):
    tag: str | None = Field(None, examples=["008"])
    name: str | None = Field(None, examples=["Daisy"])
    eid: str | None = Field(None, examples=["982 000190869343"])
    national_id: str | None = Field(None, examples=["NL 6802 5082 9"])
    birth_date: Day | None = None
    sex: Literal["female", "male"] | None = None
    group: str | None = Field(None, examples=["Pen 1"])
    notes: str | None = None
    left_on: Day | None = Field(None, description="From then she is not named, and her tag is free")


class PhotoEntry(BaseModel, from_attributes=True):
    id: int
    animal_id: int
    box: Box
    origin: str
    taken_at: datetime | None
    created_at: datetime


@dataclass(frozen=True)
class EnrollmentResponse(Animal):
    new_animal: bool
    added: int
    decision: int | None  # its id, for an undo; None if nothing changed


@router.post("", responses=examples.build_response_example(examples.ENROLLED))
def enroll_animal(
    context: ContextDependency,
    images: Annotated[list[UploadFile], File()],
    tag: Annotated[str | None, Form(examples=["007"])] = None,
    animal: Annotated[int | None, Form(ge=0, le=MAX_ID, description="In place of a tag")] = None,
    new: Annotated[bool | None, Form(description=NEW_ANIMAL)] = None,
    name: Annotated[str | None, Form(examples=["Daisy"])] = None,
    eid: Annotated[str | None, Form(examples=["982 000190869343"])] = None,
    taken_at: Annotated[Time | None, Form(description="By default the photo's own date")] = None,
    box: Boxes = None,
    cropped: Cropped = False,
) -> EnrollmentResponse:
    """Enrolls all of the photos or none. A known animal gains photos, and keeps her name."""
    selector = AnimalSelector(tag, name, eid, animal, new)
    photos = prepare_new_photos(context, selector, parse_uploads(images, box, cropped, taken_at))
    enrollment, decision = context.registry.decisions.enroll_photos(selector, photos)
    return EnrollmentResponse(
        **vars(enrollment.animal),
        new_animal=enrollment.new_animal,
        added=enrollment.added,
        decision=decision.id if decision else None,
    )


@router.get(
    "",
    response_model=Page[Animal],
    responses=examples.build_page_example(examples.ANIMAL, "text/csv", XLSX),
)
def list_animals(
    context: ContextDependency,
    cursor: Cursor = 0,
    limit: Limit = 100,
    tag: Annotated[str | None, Query(description="Only the animal with this tag")] = None,
    eid: Annotated[str | None, Query(description="Only the animal with this eid")] = None,
    search: Annotated[str | None, Query(description="Part of a tag, name or id")] = None,
    group: Annotated[str | None, Query(description="Only this pen or group")] = None,
    left: Annotated[bool | None, Query(description="Only those who have left, or not")] = None,
    format: Annotated[
        Literal["json", "csv", "xlsx", "icar"], Query(description="Only json has pages")
    ] = "json",
) -> Page[Animal] | Response:
    animal_filter, registry = AnimalFilter(tag, search, left, eid, group), context.registry
    if format == "json":
        return registry.animals.get_page(cursor, limit, animal_filter)
    animals = registry.animals.iterate_animals(animal_filter)
    if format != "icar":
        return create_table_response(exports.export_herd(animals), format)
    text = json.dumps(
        icar.build_collection(animals, registry.preferences.get_preferences().farm_id)
    )
    return create_attachment([text], "herd-icar.json", "application/json")


@router.get("/{animal_id}", responses=examples.build_response_example(examples.ANIMAL))
def get_animal(context: ContextDependency, animal_id: Id) -> Animal:
    return context.registry.animals.get_animal(animal_id)


@router.patch("/{animal_id}", responses=examples.build_response_example(examples.ANIMAL))
def update_animal(context: ContextDependency, animal_id: Id, changes: AnimalChanges) -> Animal:
    """Changes the fields that are sent. Null clears any but `tag`."""
    return context.registry.animals.update_animal(animal_id, changes.model_dump(exclude_unset=True))


@router.delete("/{animal_id}", status_code=204)
def delete_animal(context: ContextDependency, animal_id: Id) -> None:
    """Deletes her and her photos. Her sightings stay, as unknown."""
    context.registry.photos.delete_animal(animal_id)


@router.get("/{animal_id}/coverage")
def get_coverage(context: ContextDependency, animal_id: Id) -> PhotoCoverage:
    """Which views of her the gallery lacks."""
    return get_photo_coverage(context.registry.database, animal_id)


@router.get("/{animal_id}/photos")
def list_photos(
    context: ContextDependency, animal_id: Id, cursor: Cursor = 0, limit: Limit = 100
) -> Page[PhotoEntry]:
    page = context.registry.photos.get_page(animal_id, cursor, limit)
    return Page([PhotoEntry.model_validate(photo) for photo in page.items], page.next)


@router.get("/{animal_id}/photos/{photo_id}", response_class=Response)
def get_photo(context: ContextDependency, animal_id: Id, photo_id: Id) -> Response:
    """The file as it was sent."""
    photo = require_file(context.registry.photos.get_photo(animal_id, photo_id))
    headers = {"Content-Length": str(photo.path.stat().st_size)}
    return StreamingResponse(_read_chunks(photo), headers=headers, media_type=photo.media_type)


@router.get("/{animal_id}/photos/{photo_id}/crop", response_class=Response)
def get_crop(context: ContextDependency, animal_id: Id, photo_id: Id) -> Response:
    """The enrolled animal alone, as JPEG."""
    jpeg = get_preview(context.registry, context.registry.photos.get_photo(animal_id, photo_id))
    return Response(
        jpeg, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"}
    )


@router.delete("/{animal_id}/photos/{photo_id}", status_code=204)
def delete_photo(context: ContextDependency, animal_id: Id, photo_id: Id) -> None:
    """For good. `/review/remove` takes one out so that it can be undone."""
    context.registry.photos.delete_photo(animal_id, photo_id)


def _read_chunks(photo: StoredPhoto) -> Iterator[bytes]:
    with photo.path.open("rb") as file:
        yield from iter(partial(file.read, 2**20), b"")
