"""`/destinations`: the webhooks and MQTT brokers that events go to."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from herdsight.api.parameters import ContextDependency, Id, Login
from herdsight.events import destinations
from herdsight.events.destinations import DestinationStatus
from herdsight_gallery.db.database import Page
from herdsight_gallery.system.outbox import EVENT_TYPES, EventType

router = APIRouter(prefix="/destinations", tags=["events"])


class DestinationChanges(BaseModel, extra="forbid"):
    username: Login | None = None
    password: Login | None = Field(None, description="A broker's; never shown again")
    events: set[EventType] = Field(set(EVENT_TYPES), min_length=1)


class NewDestination(DestinationChanges, extra="forbid"):
    url: str = Field(
        max_length=2000, examples=["mqtt://broker.example", "https://farm.example/hook"]
    )


@router.get("")
def list_destinations(context: ContextDependency) -> Page[DestinationStatus]:
    outbox = context.registry.outbox
    return Page(
        [
            destinations.get_destination_status(outbox, destination)
            for destination in outbox.list_destinations()
        ],
        None,
    )


@router.post("")
def add_destination(context: ContextDependency, body: NewDestination) -> DestinationStatus:
    """A webhook's `secret`, which its signatures are checked with, shows only in this reply."""
    return destinations.add_destination(
        context.registry.outbox,
        body.url,
        body.username,
        body.password,
        body.events if "events" in body.model_fields_set else None,
    )


@router.patch("/{destination_id}")
def update_destination(
    context: ContextDependency, destination_id: Id, changes: DestinationChanges
) -> DestinationStatus:
    """The events that wait are kept."""
    fields = changes.model_dump(exclude_unset=True)
    return destinations.update_destination(context.registry.outbox, destination_id, fields)


@router.delete("/{destination_id}", status_code=204)
def delete_destination(context: ContextDependency, destination_id: Id) -> None:
    """With the events that still wait for it."""
    context.registry.outbox.remove_destination(destination_id)
