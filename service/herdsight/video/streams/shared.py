"""The streams of a multi-process deployment. A lease assigns each to exactly one process."""

import logging
import threading
import uuid
from contextlib import suppress

from sqlalchemy.exc import OperationalError

from herdsight.app.container import AppContext
from herdsight.video.streams.remote import RemoteStream, StreamPublisher
from herdsight.video.streams.runner import StreamRunner
from herdsight.video.streams.status import Stream

SYNC_INTERVAL_SECONDS = 0.3

log = logging.getLogger(__name__)


class SharedStreams:
    """Claims up to `capacity` streams that have no live owner, and mirrors the others."""

    def __init__(self, context: AppContext, capacity: int) -> None:
        self.running: dict[int, Stream] = {}
        self._context, self._leases, self._capacity = context, context.registry.leases, capacity
        self._owner = uuid.uuid4().hex
        self._publishers: dict[int, StreamPublisher] = {}
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self.sync_with_registry()

    def sync_with_registry(self) -> None:
        with self._lock:
            if self._stopped.is_set():
                return
            lost_ids = {
                stream_id
                for stream_id, publisher in self._publishers.items()
                if not publisher.publish_state()
            }
            free_slots = self._capacity - len(self._publishers)
            claimed_ids = (
                self._leases.claim_streams(self._owner, free_slots, self._publishers.keys())
                if free_slots > 0
                else []
            )
            self._context.registry.sighting_reports.close_sightings(claimed_ids)
            cameras = self._context.registry.streams.list_cameras()
            for stream_id in (self.running.keys() - cameras.keys()) | lost_ids | set(claimed_ids):
                self._publishers.pop(stream_id, None)
                if stream := self.running.pop(stream_id, None):
                    stream.stop()
            statuses = self._leases.get_statuses()
            for stream_id, camera in cameras.items():
                if stream_id in claimed_ids:
                    self.running[stream_id] = runner = StreamRunner(
                        self._context, stream_id, camera, self._owner
                    )
                    self._publishers[stream_id] = StreamPublisher(self._leases, runner, self._owner)
                    log.info("Running stream %d", stream_id)
                elif stream_id not in self.running:
                    self.running[stream_id] = RemoteStream(self._leases, stream_id, camera)
                (stream := self.running[stream_id]).update_camera(camera)
                if isinstance(stream, RemoteStream):
                    stream.relay_state(statuses.get(stream_id))

    def stop(self) -> None:
        """Store the sightings, then release the leases so that another process can take over."""
        with self._lock:
            self._stopped.set()
            for stream in self.running.values():
                stream.stop()
            for stream in self.running.values():
                stream.join()
            publishers, self._publishers = self._publishers, {}
            with suppress(OperationalError):  # without the database, the leases expire
                self._leases.release_streams(self._owner, publishers.keys())
