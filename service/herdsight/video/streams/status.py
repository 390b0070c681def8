"""A stream's status and events, for local and remote streams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol

from herdsight.photos.annotation import encode_data_url
from herdsight.tracking.frame import TrackedDetection
from herdsight.video import address
from herdsight.video.streams.broadcast import Broadcast
from herdsight_gallery.activity.camera_frames import CameraFrameRepository
from herdsight_gallery.activity.streams import Camera
from herdsight_models.imaging.decoding import decode_photo


@dataclass(frozen=True)
class StreamActivity:
    state: str
    frame_rate: float = 0
    frame_age: float | None = None
    frames_received: int = 0
    frames_analysed: int = 0
    drops: int = 0
    reconnects: int = 0
    last_error: str | None = None
    still: bool = False  # there is no motion, so only keyframes are analyzed
    new_certificate: str | None = None  # presented in place of the trusted one


@dataclass(frozen=True, kw_only=True)
class StreamStatus(StreamActivity):
    id: int
    name: str
    url: str | None
    username: str | None
    fps: float
    enabled: bool
    detector: str | None
    detector_size: int | None
    rotation: int = 0
    groups: Sequence[str] = ()
    certificate: str | None = None

    @classmethod
    def from_camera(cls, stream_id: int, camera: Camera, activity: StreamActivity) -> StreamStatus:
        fields = {name: value for name, value in vars(camera).items() if name != "password"}
        fields["url"] = address.mask_secrets(camera.url, camera.password) if camera.url else None
        return cls(id=stream_id, **fields, **vars(activity))

    def redact_url(self) -> StreamStatus:
        return replace(self, url=self.url and address.mask_path(self.url))


@dataclass(frozen=True)
class FrameEvent:
    time: datetime
    width: int
    height: int
    detections: list[TrackedDetection]


@dataclass(frozen=True)
class LatestView(FrameEvent):
    picture: str  # a data URL


class Stream(Protocol):
    id: int
    camera: Camera
    events: Broadcast[tuple[str, object]]
    live: Broadcast[bytes]

    def get_status(self) -> StreamStatus: ...
    def get_latest_view(self, side: int) -> LatestView | None: ...
    def push_frame(self, jpeg: bytes) -> None: ...
    def update_camera(self, camera: Camera) -> None: ...
    def stop(self) -> None: ...
    def join(self) -> None: ...


def load_recorded_view(
    frames: CameraFrameRepository, stream_id: int, side: int
) -> LatestView | None:
    """Return the newest kept frame, so that a camera with only recordings can get zones."""
    for frame in frames.list_frames(stream_id)[-1:]:
        photo = decode_photo(frames.get_jpeg(stream_id, frame.id))
        return LatestView(
            frame.taken_at, photo.width, photo.height, [], encode_data_url(photo.image, side)
        )
    return None
