"""Relays a stream from the process that runs it to the others, through its lease row."""

import base64
import time
from collections import deque
from dataclasses import replace
from itertools import count
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from herdsight.photos.annotation import annotate_image
from herdsight.video.streams.broadcast import Broadcast
from herdsight.video.streams.runner import StreamRunner
from herdsight.video.streams.status import LatestView, StreamActivity, StreamStatus
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.system.leases import LeaseRepository
from herdsight_models.imaging.decoding import decode_photo, encode_jpeg

_HEARTBEAT_SECONDS, _VIEW_SIDE, _MAX_EVENTS = 2, 960, 100
_VIEW_ADAPTER = TypeAdapter(LatestView)


class StreamPublisher:
    """The owner's side. Frames and events are published only while there are viewers."""

    def __init__(self, leases: LeaseRepository, runner: StreamRunner, owner: str) -> None:
        self._leases, self._runner, self._owner = leases, runner, owner
        self._events: deque[tuple[int, tuple[str, object]]] = deque(maxlen=_MAX_EVENTS)
        sequence = count(time.time_ns())  # above the numbers of any previous owner
        runner.events.tap = lambda event: self._events.append((next(sequence), event))
        self._has_viewers, self._published_at, self._pushed_at = False, 0.0, get_utc_now()

    def publish_state(self) -> bool:
        """Return False if the lease has passed to another process."""
        runner = self._runner
        is_active = self._has_viewers or not runner.camera.url
        if not is_active and time.monotonic() - self._published_at < _HEARTBEAT_SECONDS:
            return True
        view, events = (
            (runner.get_latest_view(_VIEW_SIDE), list(self._events))
            if self._has_viewers
            else (None, None)
        )
        state = to_jsonable_python(
            {"status": runner.get_activity(), "view": view, "events": events}
        )
        if not (row := self._leases.publish_state(runner.id, self._owner, **state)):
            return False
        self._published_at = time.monotonic()
        self._has_viewers = row.watched_until is not None and row.watched_until > get_utc_now()
        if row.pushed and row.pushed_at and row.pushed_at > self._pushed_at:
            self._pushed_at = row.pushed_at
            runner.push_frame(row.pushed)
        return True


class RemoteStream:
    def __init__(self, leases: LeaseRepository, stream_id: int, camera: Camera) -> None:
        self.id, self.camera, self._leases = stream_id, camera, leases
        self.events: Broadcast[tuple[str, object]] = Broadcast(backlog=1000)
        self.live: Broadcast[bytes] = Broadcast(backlog=1)
        self._activity: dict[str, Any] | None = None
        self._last_event_number, self._pushed_at = 0, 0.0

    def relay_state(self, activity: dict[str, Any] | None) -> None:
        self._activity = activity
        if not (self.events.listener_count or self.live.listener_count):
            self._last_event_number = 0
        elif (row := self._leases.watch_stream(self.id)) and row.events:
            new_events = [
                event for number, event in row.events if 0 < self._last_event_number < number
            ]
            self._last_event_number = row.events[-1][0]
            for kind, content in new_events:
                self.events.send((kind, content))
            if new_events and row.view and self.live.listener_count:
                self.live.send(_annotate_view(_VIEW_ADAPTER.validate_python(row.view)))

    def get_status(self) -> StreamStatus:
        unowned = StreamActivity("connecting", last_error="no process is running this camera yet")
        activity = StreamActivity(**self._activity) if self._activity else unowned
        return StreamStatus.from_camera(
            self.id, self.camera, activity if self.camera.enabled else StreamActivity("disabled")
        )

    def get_latest_view(self, side: int) -> LatestView | None:
        row = self._leases.watch_stream(self.id)
        return (
            _VIEW_ADAPTER.validate_python(row.view) if row and row.view and self._activity else None
        )

    def push_frame(self, jpeg: bytes) -> None:
        if time.monotonic() - self._pushed_at >= 0.5 / self.camera.fps:
            self._pushed_at = time.monotonic()
            self._leases.push_frame(self.id, jpeg)

    def update_camera(self, camera: Camera) -> None:
        self.camera = camera

    def stop(self) -> None:
        self.events.close()
        self.live.close()

    def join(self) -> None:
        """It has no thread."""


def _annotate_view(view: LatestView) -> bytes:
    photo = decode_photo(base64.b64decode(view.picture.partition(",")[2]))
    photo = replace(photo, width=view.width, height=view.height)
    return encode_jpeg(annotate_image(photo, view.detections), _VIEW_SIDE)
