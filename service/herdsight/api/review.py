"""`/review`: naming unknown cows, correcting sightings and photos, merging, and undoing each."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from herdsight.api.parameters import MAX_ID, NEW_ANIMAL, ContextDependency, Cursor, Id, Limit
from herdsight.photos import review
from herdsight_gallery.db.database import Page
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from herdsight_gallery.identity.decisions import Decision

BodyId = Annotated[int, Field(ge=0, le=MAX_ID)]

router = APIRouter(prefix="/review", tags=["review"])


class SightingIds(BaseModel, extra="forbid"):
    sightings: set[BodyId] = Field(
        min_length=1, max_length=review.MAX_SIGHTINGS, examples=[[12, 15]]
    )


class PhotoId(BaseModel, extra="forbid"):
    photo: BodyId


class AnimalFields(BaseModel, extra="forbid"):
    """Give her `animal` id, her `tag` or her `eid`."""

    animal: BodyId | None = None
    tag: str | None = Field(None, examples=["007"])
    eid: str | None = None
    name: str | None = Field(None, examples=["Daisy"], description="For one who has none")
    new: bool | None = Field(None, description=NEW_ANIMAL)

    def to_selector(self) -> AnimalSelector:
        return AnimalSelector(self.tag, self.name, self.eid, self.animal, self.new)


class NameRequest(AnimalFields, SightingIds, extra="forbid"):
    excluded: set[BodyId] | None = Field(
        None, max_length=review.MAX_SIGHTINGS, description="Sightings that are not of this animal"
    )


class MoveRequest(AnimalFields, PhotoId, extra="forbid"):
    pass


class MergeRequest(BaseModel, extra="forbid"):
    animal: BodyId = Field(description="The id that goes")
    into: BodyId = Field(description="The id that stays, with the photos and sightings of both")


@router.get("/groups")
def list_groups(
    context: ContextDependency, cursor: Cursor = 0, limit: Limit = 20
) -> Page[review.ReviewGroup]:
    """Unknown sightings, gathered into probable animals. The most useful question comes first."""
    return review.list_review_groups(context, cursor, limit)


@router.post("/name")
def name_sightings(context: ContextDependency, body: NameRequest) -> Decision:
    """Names a group, or confirms or corrects one sighting. A few of the crops are enrolled."""
    return review.name_sightings(context, body.sightings, body.to_selector(), body.excluded)


@router.post("/dismiss")
def dismiss_sightings(context: ContextDependency, body: SightingIds) -> Decision:
    """Takes any name off these sightings, and stops asking about them."""
    return context.registry.decisions.dismiss_sightings(list(body.sightings))


@router.post("/move")
def move_photo(context: ContextDependency, move: MoveRequest) -> Decision:
    """Gives a photo to the cow that it shows. Visits that were named from it lose their name."""
    return context.registry.decisions.move_photo(move.photo, move.to_selector())


@router.post("/remove")
def remove_photo(context: ContextDependency, body: PhotoId) -> Decision:
    """Takes a photo out of the gallery, and keeps its file for an undo."""
    return context.registry.decisions.remove_photo(body.photo)


@router.post("/merge")
def merge_animals(context: ContextDependency, body: MergeRequest) -> Decision:
    return context.registry.decisions.merge_animals(body.animal, body.into)


@router.get("/decisions")
def list_decisions(
    context: ContextDependency, cursor: Cursor = 0, limit: Limit = 100
) -> Page[Decision]:
    """Newest first."""
    return context.registry.decisions.get_page(cursor, limit)


@router.post("/decisions/{decision_id}/undo")
def undo_decision(context: ContextDependency, decision_id: Id) -> Decision:
    """As if it had never been made. Where a later decision builds on it, the reply is 409."""
    return context.registry.decisions.undo_decision(decision_id)
