"""`/streams/{id}/zones`: where time is counted, and what to ignore."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from herdsight.api.parameters import ContextDependency, Id
from herdsight.api.streams import StreamDependency
from herdsight_gallery.activity.zones import Zone, ZoneKind
from herdsight_gallery.db.database import Page

Fraction = Annotated[float, Field(ge=0, le=1)]
Polygon = Annotated[
    list[tuple[Fraction, Fraction]],
    Field(
        min_length=3,
        max_length=100,
        description="Corners, in shares of the picture's width and height",
        examples=[[[0, 0.6], [1, 0.6], [1, 1], [0, 1]]],
    ),
]

router = APIRouter(prefix="/streams/{stream_id}/zones", tags=["streams"])


class NewZone(BaseModel, extra="forbid"):
    name: str = Field(examples=["Feed fence"])
    ignore: bool = Field(False, description="Animals here are neither named nor recorded")
    points: Polygon
    kind: ZoneKind = Field("other", description="Time at `feed` and `water` enters time budgets")


class ZoneChanges(BaseModel, extra="forbid"):
    name: str | None = Field(None, examples=["Feed fence"])
    points: Polygon | None = None
    kind: ZoneKind | None = None


@router.get("")
def list_zones(context: ContextDependency, runner: StreamDependency) -> Page[Zone]:
    return Page(context.registry.zones.list_zones(runner.id), None)


@router.post("")
def add_zone(context: ContextDependency, runner: StreamDependency, zone: NewZone) -> Zone:
    return context.registry.zones.add_zone(
        runner.id, zone.name, zone.ignore, zone.points, zone.kind
    )


@router.patch("/{zone_id}")
def update_zone(
    context: ContextDependency, runner: StreamDependency, zone_id: Id, changes: ZoneChanges
) -> Zone:
    """It keeps its history."""
    return context.registry.zones.update_zone(
        runner.id, zone_id, changes.name, changes.points, changes.kind
    )


@router.delete("/{zone_id}", status_code=204)
def delete_zone(context: ContextDependency, runner: StreamDependency, zone_id: Id) -> None:
    """Past days keep their time in it."""
    context.registry.zones.remove_zone(runner.id, zone_id)


@router.post("/{zone_id}/restore")
def restore_zone(context: ContextDependency, runner: StreamDependency, zone_id: Id) -> Zone:
    """Undoes its deletion."""
    return context.registry.zones.restore_zone(runner.id, zone_id)
