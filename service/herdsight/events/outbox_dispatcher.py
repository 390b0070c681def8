"""Sends one destination's events in order, deferring those that it rejects."""

import json
import time
from collections.abc import Callable

from pydantic_core import to_json

from herdsight.events.webhook import RejectedError
from herdsight_gallery.system.outbox import Outbox

_BATCH_SIZE, _MAX_REJECTIONS, _PROBE_COUNT, _RETRY_SECONDS = 50, 3, 20, 60


class OutboxDispatcher:
    """Defers an event that was rejected three times if a later one succeeds.

    A broken receiver rejects every event, so without that success the order is kept. Deferred
    events stay in the outbox, and are retried every 60 s.
    """

    def __init__(self, outbox: Outbox, destination_id: int, send: Callable[[str], None]) -> None:
        self.error: str | None = None  # while any events are deferred
        self._outbox, self._id = outbox, destination_id
        self._send: Callable[[str], None] = lambda body: send(_add_snapshot_path(body))
        self._last_deferred = self._last_probed = self._last_retried = 0  # event ids
        self._rejection_count, self._retry_at = 0, 0.0

    def dispatch_batch(self) -> bool:
        """Return whether any was delivered. An error that blocks the queue is raised."""
        sent_ids: list[int] = []
        try:
            self._send_next(sent_ids)
            if self._last_deferred and time.monotonic() >= self._retry_at:
                self._retry_deferred(sent_ids)
        finally:
            if sent_ids:
                self._outbox.mark_delivered(sent_ids)
        return bool(sent_ids)

    def _send_next(self, sent_ids: list[int]) -> None:
        for event_id, body in self._outbox.list_pending(
            self._id, _BATCH_SIZE, self._last_deferred
        ).items():
            try:
                self._send(body)
            except RejectedError as error:
                self._rejection_count += 1
                if (
                    self._last_deferred or self._rejection_count >= _MAX_REJECTIONS
                ) and self._probe_later_events(event_id, sent_ids):
                    self.error = f"some events are rejected ({error}), and the others go on"
                    return
                raise
            sent_ids.append(event_id)
            self._rejection_count = 0

    def _probe_later_events(self, rejected_id: int, sent_ids: list[int]) -> bool:
        """Test whether the receiver accepts a later event. Each call tries further ones."""
        later_events = self._outbox.list_pending(
            self._id, _PROBE_COUNT, max(rejected_id, self._last_probed)
        )
        self._last_probed = 0
        for event_id, body in later_events.items():
            is_accepted, self._last_probed = self._try_send(body), event_id
            if is_accepted:
                sent_ids.append(event_id)
                self._last_deferred, self._retry_at = event_id, time.monotonic() + _RETRY_SECONDS
                return True
        return False

    def _retry_deferred(self, sent_ids: list[int]) -> None:
        pending = self._outbox.list_pending(self._id, _BATCH_SIZE, self._last_retried)
        deferred = {
            event_id: body for event_id, body in pending.items() if event_id < self._last_deferred
        }
        if not (deferred or self._last_retried):
            self._last_deferred, self._rejection_count, self.error = 0, 0, None
        previous_count = len(sent_ids)
        sent_ids.extend(
            event_id
            for event_id, body in deferred.items()
            if event_id not in sent_ids and self._try_send(body)
        )
        self._last_retried = max(deferred, default=0)
        if deferred and len(sent_ids) == previous_count:
            self._retry_at = time.monotonic() + _RETRY_SECONDS

    def _try_send(self, body: str) -> bool:
        try:
            self._send(body)
        except RejectedError:
            return False
        return True


def _add_snapshot_path(body: str) -> str:
    """Add the API path of its sighting's best crop to an event. The registry knows no routes."""
    event = json.loads(body)
    if "sighting" not in event or event.get("deleted"):
        return body
    return to_json({**event, "snapshot": f"/sightings/{event['sighting']}/snapshot"}).decode()
