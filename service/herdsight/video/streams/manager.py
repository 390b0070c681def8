"""Adds, updates and removes streams, in the registry and in the running service."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from herdsight.app.container import AppContext
from herdsight.video import address
from herdsight.video.readers.probe import ProbeResult, probe_camera
from herdsight.video.streams.local import LocalStreams
from herdsight.video.streams.runner import StreamRunner
from herdsight.video.streams.shared import SYNC_INTERVAL_SECONDS, SharedStreams
from herdsight.video.streams.status import Stream
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.errors import ConflictError, InvalidValueError, NotFoundError
from herdsight_gallery.herd.identifiers import clean_text

MAX_STREAMS, MAX_SHARED_STREAMS = 128, 1000


class StreamManager:
    def __init__(self, context: AppContext) -> None:
        self._context, self._repository = context, context.registry.streams
        self._lock, is_shared = threading.Lock(), context.registry.database.is_shared
        self._streams = (
            SharedStreams(context, context.settings.run_cameras)
            if is_shared
            else LocalStreams(context)
        )
        self._is_shared, self.sync_interval_seconds = (
            is_shared,
            SYNC_INTERVAL_SECONDS if is_shared else 2,
        )
        self._max_streams = MAX_SHARED_STREAMS if is_shared else MAX_STREAMS

    def list_streams(self) -> list[Stream]:
        return sorted(self._streams.running.values(), key=lambda stream: stream.id)

    def get_stream(self, stream_id: int) -> Stream:
        if stream := self._streams.running.get(stream_id):
            return stream
        raise NotFoundError(f"there is no stream {stream_id}")

    def add_stream(self, fields: Mapping[str, Any]) -> Stream:
        camera = self._validate_changes(Camera(name=""), fields)
        with self._lock:
            if len(self._streams.running) >= self._max_streams:
                raise ConflictError(
                    f"there are already {self._max_streams} streams, which is the limit"
                )
            stream_id = self._repository.save_camera(camera)
            self._streams.sync_with_registry()
            return self.get_stream(stream_id)

    def update_stream(self, stream_id: int, fields: Mapping[str, Any]) -> Stream:
        with self._lock:
            self._streams.sync_with_registry()
            stream = self.get_stream(stream_id)
            camera = self._validate_changes(stream.camera, fields)
            if camera == stream.camera and isinstance(stream, StreamRunner):
                stream.retry_refused_login()  # a change reconnects by itself
            self._repository.save_camera(camera, stream_id)
            self._streams.sync_with_registry()
            return self.get_stream(stream_id)

    def probe_stream(self, fields: Mapping[str, Any], stream_id: int | None) -> ProbeResult:
        """With `stream_id`, apply `fields` to that stream, so that its password is reused."""
        camera = self.get_stream(stream_id).camera if stream_id else Camera(name="new")
        try:
            return probe_camera(
                self._validate_changes(camera, fields),
                self._context.settings.camera_timeout_seconds,
            )
        except InvalidValueError as error:
            return ProbeResult(False, str(error))

    def remove_stream(self, stream_id: int) -> None:
        with self._lock:
            self._repository.remove_camera(self.get_stream(stream_id).id)
            self._streams.sync_with_registry()

    def sync_with_registry(self) -> None:
        """Renew the leases of shared streams, or pick up a camera that `ingest` has added."""
        if self._is_shared:  # it has a lock of its own
            return self._streams.sync_with_registry()
        with self._lock:
            if self._repository.list_cameras().keys() - self._streams.running.keys():
                self._streams.sync_with_registry()

    def stop(self) -> None:
        self._streams.stop()

    def _validate_changes(self, camera: Camera, fields: Mapping[str, Any]) -> Camera:
        if fields.get("detector") is not None:
            self._context.detectors.validate_name(fields["detector"])
        return _apply_fields(camera, fields)


def _apply_fields(camera: Camera, fields: Mapping[str, Any]) -> Camera:
    fields = dict(fields)
    if camera.url and fields.get("url") == address.mask_secrets(camera.url, camera.password):
        del fields["url"]  # the client returned the masked URL unchanged
    if fields.get("url") is not None:
        parsed = address.parse_address(fields["url"])
        fields["url"] = address.restore_masked_parts(parsed.url, camera)
        for field in ("username", "password"):
            if getattr(parsed, field) and not fields.get(field):
                fields[field] = getattr(parsed, field)
        if not address.is_same_host(parsed.url, camera.url):  # credentials are for one host only
            if camera.password and fields.get("username") and "password" not in fields:
                raise InvalidValueError(
                    "the stored password is not sent to another host: type the password again"
                )
            camera = replace(camera, username=None, password=None, certificate=None)
    camera = replace(camera, **fields)
    return replace(
        camera,
        name=clean_text(camera.name, "name"),
        groups=[clean_text(group, "group") for group in camera.groups],
    )
