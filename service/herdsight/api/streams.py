"""`/streams`: cameras, their events and live views, and pushed frames."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, WebSocket, status
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field
from pydantic_core import to_json, to_jsonable_python
from starlette.concurrency import run_in_threadpool

from herdsight.api import examples
from herdsight.api.parameters import MAX_ID, ContextDependency, Id, Login, StreamsDependency
from herdsight.jobs.training_jobs import cancel_stream_jobs
from herdsight.video.discovery.saved_camera import find_camera_streams
from herdsight.video.discovery.search import DiscoveryResult, find_streams
from herdsight.video.readers.probe import ProbeResult
from herdsight.video.streams.status import LatestView, Stream, StreamStatus
from herdsight_gallery.db.database import Page
from herdsight_gallery.errors import ConflictError

MAX_FRAME_MEGABYTES = 16
_MAX_LISTENERS = 100

router = APIRouter(prefix="/streams", tags=["streams"])
socket_router = APIRouter(prefix="/streams")


class StreamChanges(BaseModel, extra="forbid"):
    name: str = Field("", examples=["Feed fence"])
    url: str | None = Field(
        None,
        max_length=2000,
        description="RTSP, or HTTP MJPEG, FLV or snapshots. Null for a camera that pushes frames.",
        examples=["rtsp://camera.example:554/stream1"],
    )
    username: Login | None = Field(None, examples=["admin"])
    password: Login | None = Field(None, description="As typed; never shown again")
    fps: float = Field(5, ge=0.01, le=60, description="The most frames to analyse in a second")
    enabled: bool = True
    detector: str | None = Field(None, description="One of `GET /detectors`. Null: the default.")
    detector_size: int | None = Field(None, ge=64, le=2048, description="Larger finds far cows")
    rotation: Literal[0, 90, 180, 270] = Field(0, description="Turns the picture clockwise")
    groups: list[str] = Field([], max_length=100, description="Those it watches. Empty: any cow.")
    certificate: str | None = Field(
        None, pattern="^[0-9a-f]{64}$", description="The SHA-256 to trust. Null: the next one seen."
    )


class NewStream(StreamChanges, extra="forbid"):
    name: str = Field(examples=["Feed fence"])


class Device(BaseModel, extra="forbid"):
    url: str = Field(
        max_length=2000,
        description="The camera's or recorder's host, with or without a scheme and port",
        examples=["camera.example"],
    )
    username: Login | None = Field(None, examples=["admin"])
    password: Login | None = None


async def _get_stream(streams: StreamsDependency, stream_id: Id) -> Stream:
    return streams.get_stream(stream_id)


StreamDependency = Annotated[Stream, Depends(_get_stream)]


def _redact_for_caller(request: Request, status: StreamStatus) -> StreamStatus:
    return status.redact_url() if request.scope["caller"].read_only else status


async def _check_listener_limit(runner: StreamDependency) -> Stream:
    if runner.events.listener_count + runner.live.listener_count >= _MAX_LISTENERS:
        raise HTTPException(429, f"this stream has {_MAX_LISTENERS} listeners, which is the limit")
    return runner


ListenableStream = Annotated[Stream, Depends(_check_listener_limit)]


@router.post("", responses=examples.build_response_example(examples.STREAM))
def add_stream(streams: StreamsDependency, stream: NewStream) -> StreamStatus:
    """Starts watching at once, and again after every restart."""
    return streams.add_stream(stream.model_dump(exclude_unset=True)).get_status()


@router.post("/test")
def probe_stream(
    streams: StreamsDependency,
    camera: StreamChanges,
    stream: Annotated[int | None, Query(ge=0, le=MAX_ID, description="Try changes to this")] = None,
) -> ProbeResult:
    """Connects once and saves nothing. Gives a picture, or the cause of the failure."""
    return streams.probe_stream(camera.model_dump(exclude_unset=True, exclude={"name"}), stream)


@router.post("/find")
def find_device_streams(
    context: ContextDependency,
    streams: StreamsDependency,
    device: Device,
    stream: Annotated[
        int | None, Query(ge=0, le=MAX_ID, description="Use its stored login")
    ] = None,
) -> DiscoveryResult:
    """The streams of one camera or recorder, by ONVIF or its maker's usual paths. Saves nothing."""
    timeout = context.settings.camera_timeout_seconds
    if stream:
        camera = streams.get_stream(stream).camera
        return find_camera_streams(camera, device.url, device.username, device.password, timeout)
    return find_streams(device.url, device.username, device.password, timeout)


@router.get("", responses=examples.build_page_example(examples.STREAM))
async def list_streams(streams: StreamsDependency, request: Request) -> Page[StreamStatus]:
    return Page(
        [_redact_for_caller(request, runner.get_status()) for runner in streams.list_streams()],
        None,
    )


@router.get("/{stream_id}", responses=examples.build_response_example(examples.STREAM))
async def get_stream(runner: StreamDependency, request: Request) -> StreamStatus:
    return _redact_for_caller(request, runner.get_status())


@router.patch("/{stream_id}", responses=examples.build_response_example(examples.STREAM))
def update_stream(
    streams: StreamsDependency, stream_id: Id, changes: StreamChanges
) -> StreamStatus:
    """Changes the fields that are sent. `***` in the URL keeps the part that it hides.

    A URL on another host forgets the stored login, so a username needs its password again.
    Zones turn with `rotation`. A refused login is tried again at once.
    """
    return streams.update_stream(stream_id, changes.model_dump(exclude_unset=True)).get_status()


@router.delete("/{stream_id}", status_code=204)
def delete_stream(context: ContextDependency, streams: StreamsDependency, stream_id: Id) -> None:
    """Its sightings stay, and its kept frames go."""
    streams.remove_stream(stream_id)
    cancel_stream_jobs(context.registry.jobs, context.settings, stream_id)


@router.get("/{stream_id}/view")
def get_latest_view(
    runner: StreamDependency, side: Annotated[int, Query(ge=64, le=1920)] = 960
) -> LatestView | None:
    """The frame last analysed, with its boxes and names. Null while the camera is not running."""
    return runner.get_latest_view(side)


@router.get("/{stream_id}/events", response_class=EventSourceResponse)
async def stream_events(
    runner: ListenableStream, request: Request
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events: `state`, `detections` for each analysed frame, and `sighting`."""
    async for kind, content in runner.events.listen(("state", runner.get_status())):
        if kind == "state":  # one from another process comes as plain data
            content = _redact_for_caller(request, StreamStatus(**to_jsonable_python(content)))
        yield ServerSentEvent(event=kind, raw_data=to_json(content).decode())


@router.get("/{stream_id}/live", response_class=StreamingResponse)
async def stream_live_view(runner: ListenableStream) -> StreamingResponse:
    """The analysed frames with boxes and names, as MJPEG."""

    async def generate_parts() -> AsyncIterator[bytes]:
        yield b"--frame\r\n"
        async for jpeg in runner.live.listen():
            head = b"Content-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            yield head + jpeg + b"\r\n--frame\r\n"

    return StreamingResponse(
        generate_parts(),
        media_type="multipart/x-mixed-replace; boundary=frame",
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
    )


@socket_router.websocket("/{stream_id}/frames")
async def push_frames(
    socket: WebSocket, streams: StreamsDependency, runner: StreamDependency
) -> None:
    """Each binary message is one JPEG frame, after an optional line with its Unix time."""
    if runner.camera.url:
        raise ConflictError("this stream pulls from a URL: add one without a URL to push frames")
    await socket.accept()
    while (message := await socket.receive())["type"] == "websocket.receive":
        if runner not in streams.list_streams() or runner.camera.url:
            await socket.close(status.WS_1001_GOING_AWAY, "the stream no longer takes frames")
            return
        if message.get("bytes") is None:
            await socket.close(status.WS_1003_UNSUPPORTED_DATA, "send JPEG as binary messages")
            return
        if runner.camera.enabled:
            await run_in_threadpool(runner.push_frame, message["bytes"])
