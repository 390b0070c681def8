"""Raises alerts for cameras that deliver no frames and cows that are not seen."""

import time

from herdsight.video.streams.manager import StreamManager
from herdsight_gallery.analytics.presence import compute_presence
from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.registry import Registry
from herdsight_gallery.system.outbox import Event


class AlertMonitor:
    def __init__(
        self, registry: Registry, streams: StreamManager, camera_down_seconds: float
    ) -> None:
        self._registry, self._streams, self._outbox = registry, streams, registry.outbox
        self._camera_down_seconds = camera_down_seconds
        self._silent_since: dict[int, float] = {}

    def check_cameras(self) -> None:
        down_ids, silent_since = self._outbox.list_alerts("camera_down"), {}
        for status in (runner.get_status() for runner in self._streams.list_streams()):
            subject = {"stream": {"id": status.id, "name": status.name}}
            if status.state in ("running", "disabled"):
                if status.id in down_ids:
                    up_event = Event("camera_up", subject) if status.enabled else None
                    self._outbox.set_alert("camera_down", status.id, False, up_event)
                continue
            if status.state == "waiting" and not self._registry.uptime.has_uptime(status.id):
                continue  # no frame was ever pushed: its source may only post sightings
            silent_since[status.id] = since = self._silent_since.get(status.id, time.monotonic())
            is_overdue = time.monotonic() - since >= self._camera_down_seconds
            if is_overdue and status.id not in down_ids:
                event = Event("camera_down", {**subject, "cause": status.last_error})
                self._outbox.set_alert("camera_down", status.id, True, event)
        self._silent_since = silent_since

    def check_cows(self) -> None:
        preferences, alerted_ids = (
            self._registry.preferences.get_preferences(),
            self._outbox.list_alerts("cow_missing"),
        )
        presences = compute_presence(
            self._registry.database, get_utc_now().astimezone(preferences.zone)
        )
        for deleted_id in alerted_ids - {presence.animal.id for presence in presences}:
            self._outbox.set_alert("cow_missing", deleted_id, False, None)
        for presence in presences:
            is_missing = presence.is_missing_after(preferences.missing_hours)
            if is_missing != (presence.animal.id in alerted_ids):
                subject = {
                    "animal": presence.animal,
                    "last_seen": presence.last_seen,
                    "hours": presence.hours_unseen,
                }
                event = Event("cow_missing", subject) if is_missing else None
                self._outbox.set_alert("cow_missing", presence.animal.id, is_missing, event)
