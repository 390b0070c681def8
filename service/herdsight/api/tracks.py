"""Stored tracks: boxes and postures over time."""

from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from herdsight.api.parameters import (
    ContextDependency,
    Cursor,
    Id,
    Limit,
    Time,
    create_attachment,
    create_table_response,
)
from herdsight.api.streams import StreamDependency
from herdsight.records.track_exports import (
    TrackRecord,
    export_tracks,
    generate_mot,
    to_track_record,
)
from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.db.database import Page
from herdsight_gallery.errors import InvalidValueError

_MAX_MOT_TRACKS = 20_000

router = APIRouter(tags=["sightings"])


@router.get("/sightings/{sighting_id}/track")
def get_track(context: ContextDependency, sighting_id: Id) -> TrackRecord:
    """Her boxes and postures. A recorded sighting also has its file, and the offset into it."""
    return to_track_record(context.registry.tracks.get_track(sighting_id))


@router.get("/sightings/{sighting_id}/frame", response_class=Response)
def get_sighting_frame(context: ContextDependency, sighting_id: Id) -> Response:
    """The whole frame of the best snapshot with her box marked, as JPEG."""
    return Response(context.registry.snapshots.get_frame(sighting_id), media_type="image/jpeg")


@router.get("/streams/{stream_id}/tracks", response_model=Page[TrackRecord])
def list_tracks(
    context: ContextDependency,
    stream: StreamDependency,
    since: Time | None = None,
    until: Time | None = None,
    format: Annotated[
        Literal["json", "csv", "mot"], Query(description="Only json has pages")
    ] = "json",
    fps: Annotated[
        float | None, Query(ge=0.01, le=120, description="Of `mot`; by default the stream's")
    ] = None,
    cursor: Cursor = 0,
    limit: Limit = 100,
) -> Page[TrackRecord] | Response:
    """The tracks of this camera's sightings, cut to the range, under their current names."""
    registry, sighting_filter = (
        context.registry,
        SightingFilter(stream=stream.id, since=since, until=until),
    )
    if since and until and since > until:
        raise InvalidValueError("since must be before until")
    if format == "json":
        page = registry.sightings.get_page(sighting_filter, cursor, limit)
        tracks = registry.tracks.iterate_tracks(page.items)
        return Page([to_track_record(track, since, until) for track in tracks], page.next)
    tracks = registry.tracks.iterate_tracks(registry.sightings.iterate_sightings(sighting_filter))
    if format == "csv":
        return create_table_response(
            export_tracks(to_track_record(track, since, until) for track in tracks), format
        )
    if len(loaded := list(islice(tracks, _MAX_MOT_TRACKS + 1))) > _MAX_MOT_TRACKS:
        raise InvalidValueError(f"that is over {_MAX_MOT_TRACKS} tracks: ask for a shorter range")
    return create_attachment(
        generate_mot(loaded, since, until, fps or stream.camera.fps), "tracks.txt", "text/plain"
    )
