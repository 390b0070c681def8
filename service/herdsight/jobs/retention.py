"""Deletes what the retention settings no longer keep."""

import logging
import time
from datetime import timedelta

from herdsight.app.settings import Settings
from herdsight_gallery.registry import Registry

log = logging.getLogger(__name__)


class RetentionTask:
    def __init__(self, registry: Registry, settings: Settings) -> None:
        self._registry, self._settings = registry, settings
        self._counted_until = time.monotonic()

    def skip_running_time(self) -> None:
        """Leave the time up to now for another process to count."""
        self._counted_until = time.monotonic()

    def apply_retention(self) -> None:
        settings, registry, policy = self._settings, self._registry, self._registry.retention
        now = time.monotonic()
        policy.running_time.add_seconds(now - self._counted_until)
        self._counted_until = now
        registry.photo_store.sweep_orphaned_files()
        aged_count, surplus_count = policy.expire_snapshots(
            timedelta(settings.snapshot_days), int(settings.snapshot_megabytes * 10**6)
        )
        days, megabytes = settings.unknown_days, settings.unknown_megabytes
        unknown_count = policy.expire_unknowns(
            None if days is None else timedelta(days),
            None if megabytes is None else int(megabytes * 10**6),
        )
        if aged_count or surplus_count or unknown_count:
            message = (
                "Deleted %d snapshots for their age, %d to make room, and %d unknown sightings"
            )
            log.info(message, aged_count, surplus_count, unknown_count)
        track_age = timedelta(settings.track_days)
        registry.tracks.delete_tracks(
            policy.running_time.get_newest_sighting_id_older_than(track_age)
        )
        registry.outbox.trim_pending()
