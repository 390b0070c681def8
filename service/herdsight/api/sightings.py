"""`/sightings`: who was seen where and when."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query, Response, UploadFile

from herdsight.api import examples
from herdsight.api.parameters import (
    MAX_ID,
    XLSX,
    Boxes,
    ContextDependency,
    Format,
    Id,
    Limit,
    StreamsDependency,
    Time,
    create_table_response,
    parse_uploads,
)
from herdsight.api.query_check import reject_unknown_form_fields
from herdsight.records import exports
from herdsight.tracking.external_tracks import add_external_track
from herdsight_gallery.activity.retention import SnapshotUsage
from herdsight_gallery.activity.sightings import DeletedSighting, Sighting, SightingFilter
from herdsight_gallery.db.database import Page
from herdsight_gallery.errors import InvalidValueError

router = APIRouter(prefix="/sightings", tags=["sightings"])


@dataclass(frozen=True)
class SnapshotReach(SnapshotUsage):
    max_megabytes: float
    max_days: float


@router.get(
    "",
    response_model=Page[Sighting | DeletedSighting],
    responses=examples.build_page_example(examples.SIGHTING, "text/csv", XLSX),
)
def list_sightings(
    context: ContextDependency,
    animal: Annotated[int | None, Query(ge=0, le=MAX_ID, description="An animal's id")] = None,
    stream: Annotated[int | None, Query(ge=0, le=MAX_ID, description="A stream's id")] = None,
    since: Annotated[Time | None, Query(description="Visits that lasted until then")] = None,
    until: Annotated[Time | None, Query(description="Visits that had begun by then")] = None,
    tag: Annotated[str | None, Query(description="Of her who wears it, or last did")] = None,
    eid: Annotated[str | None, Query(description="Of the animal with this eid")] = None,
    zone: Annotated[str | None, Query(description="A zone's id, or its name")] = None,
    unknown: Annotated[bool | None, Query(description="Only the unnamed, or the named")] = None,
    format: Format = "json",
    updated_since: Annotated[
        Time | None, Query(description="Those changed or deleted since then, oldest change first")
    ] = None,
    cursor: Annotated[int, Query(ge=0, le=2**62, description="`next` of the page before")] = 0,
    limit: Limit = 100,
) -> Page[Sighting] | Page[Sighting | DeletedSighting] | Response:
    """One for each visit, newest first. While she is still there, `end` is when last seen."""
    sighting_filter = SightingFilter(animal, stream, since, until, tag, eid, zone, unknown)
    registry = context.registry
    if updated_since:
        if format != "json":
            raise InvalidValueError("updated_since needs format=json, which can mark deletions")
        return registry.sightings.get_changes(sighting_filter, updated_since, cursor, limit)
    if cursor > MAX_ID:
        raise InvalidValueError("this cursor is from a page with updated_since: send that again")
    if format == "json":
        return registry.sightings.get_page(sighting_filter, cursor, limit)
    return create_table_response(
        exports.export_sightings(registry, registry.sightings.iterate_sightings(sighting_filter)),
        format,
    )


@router.post(
    "",
    responses=examples.build_response_example(examples.SIGHTING),
    dependencies=[Depends(reject_unknown_form_fields)],
)
def add_sighting(
    context: ContextDependency,
    streams: StreamsDependency,
    stream: Annotated[int, Form(ge=0, le=MAX_ID, description="The camera's id")],
    start: Annotated[Time, Form(description="ISO 8601, or Unix seconds")],
    end: Annotated[Time, Form()],
    images: list[UploadFile],
    boxes: Boxes = None,
    external_id: Annotated[str | None, Form(description="The sender's id for it")] = None,
    label: Annotated[str | None, Form(examples=["mounting"], description="What was seen")] = None,
) -> Sighting:
    """A visit that another tracker followed. The images are crops of one animal, or have boxes."""
    crops, stream_id = parse_uploads(images, boxes, cropped=True), streams.get_stream(stream).id
    return add_external_track(context, stream_id, start, end, crops, external_id, label)


@router.get("/snapshots")
def get_snapshot_reach(context: ContextDependency) -> SnapshotReach:
    """How much room the snapshots take, and when the oldest visits that still have one began."""
    settings, reach = context.settings, context.registry.retention.get_snapshot_usage()
    return SnapshotReach(
        **vars(reach), max_megabytes=settings.snapshot_megabytes, max_days=settings.snapshot_days
    )


@router.get("/{sighting_id}", responses=examples.build_response_example(examples.SIGHTING))
def get_sighting(context: ContextDependency, sighting_id: Id) -> Sighting:
    return context.registry.sightings.get_sightings([sighting_id])[0]


@router.get("/{sighting_id}/snapshot", response_class=Response)
def get_snapshot(
    context: ContextDependency,
    sighting_id: Id,
    rank: Annotated[int, Query(ge=0, le=99, description="0 is the best")] = 0,
) -> Response:
    """A crop from the visit, as JPEG."""
    return Response(context.registry.snapshots.get_jpeg(sighting_id, rank), media_type="image/jpeg")
