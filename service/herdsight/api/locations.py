"""An animal's location, and the links between cameras."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from herdsight.api.parameters import ContextDependency, Id
from herdsight_gallery.activity.locations import CameraLink, ZoneLabel
from herdsight_gallery.activity.sightings import StreamLabel
from herdsight_gallery.db.database import Page

router = APIRouter()


class Whereabouts(BaseModel):
    sighting: int
    stream: StreamLabel
    zone: ZoneLabel | None
    time: datetime = Field(description="When she was last seen")
    now: bool = Field(description="Whether she is still in view")
    picture: str | None = Field(description="The path of the sighting's snapshot")


@router.get("/gallery/{animal_id}/whereabouts", tags=["gallery"])
def get_whereabouts(context: ContextDependency, animal_id: Id) -> Whereabouts | None:
    """Where she is now, or was last. Null if no sighting has her name."""
    if (location := context.registry.locations.get_location(animal_id)) is None:
        return None
    picture = f"/sightings/{location.sighting}/snapshot" if location.has_snapshot else None
    return Whereabouts.model_validate({**vars(location), "picture": picture})


@router.get("/links", tags=["streams"])
def list_camera_links(context: ContextDependency) -> Page[CameraLink]:
    """Which cameras overlap and which lead to which, as learned from the sightings."""
    stream_ids = context.registry.streams.list_cameras().keys()
    links = context.registry.locations.list_links()
    return Page([link for link in links if {link.from_id, link.to_id} <= stream_ids], None)
