"""The periodic tasks of a serving process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from sqlalchemy.exc import SQLAlchemyError

from herdsight.app.container import AppContext
from herdsight.events.alerts import AlertMonitor
from herdsight.events.delivery import DeliveryManager
from herdsight.jobs.detector_audit import AUDIT_INTERVAL_SECONDS, DetectorAudit
from herdsight.jobs.periodic import PeriodicScheduler
from herdsight.jobs.recording_uploads import RecordingUploads
from herdsight.jobs.retention import RetentionTask
from herdsight.jobs.self_enrollment import SelfEnrollment
from herdsight.jobs.training_jobs import create_training_worker
from herdsight.video.streams.manager import StreamManager
from herdsight_gallery.activity.track_segments import backfill_zones
from herdsight_models import allocator


@contextmanager
def run_periodic_tasks(context: AppContext, streams: StreamManager) -> Iterator[None]:
    """Of several processes on one database, only the leader runs the farm-wide tasks."""
    registry, settings, scheduler = context.registry, context.settings, PeriodicScheduler()
    uploads = RecordingUploads(registry.jobs, settings)
    deliveries = DeliveryManager(registry, settings.ca_file)
    alerts = AlertMonitor(registry, streams, settings.camera_down_seconds)
    retention = RetentionTask(registry, settings)
    lock, leadership = registry.database.create_lock("maintenance"), threading.Event()

    def renew_leadership() -> None:
        is_leader = False
        with suppress(SQLAlchemyError, OSError):
            is_leader = lock.try_acquire()
        if is_leader:
            leadership.set()
            deliveries.sync_destinations()
        else:
            leadership.clear()
            deliveries.stop()
            retention.skip_running_time()

    add_task, add_leader_task = (
        scheduler.add_task,
        partial(scheduler.add_task, condition=leadership.is_set),
    )
    add_task("leadership", renew_leadership, 1)
    add_task("streams", streams.sync_with_registry, streams.sync_interval_seconds)
    add_task(
        "training jobs",
        create_training_worker(registry, settings, scheduler.stopped).run_next_job,
        0.5,
    )
    add_task("upload jobs", uploads.create_worker(context, scheduler.stopped).run_next_job, 0.5)
    add_task("detector audit", DetectorAudit(context).run_audit, AUDIT_INTERVAL_SECONDS)
    add_task("memory", allocator.release_free_memory, 2)
    add_leader_task("self-enrollment", SelfEnrollment(context, scheduler.stopped).run_if_due, 0.2)
    add_leader_task("camera alerts", alerts.check_cameras, 1)
    add_leader_task("cow alerts", alerts.check_cows, 10)
    add_leader_task("zone backfill", partial(backfill_zones, registry.database), 2)
    add_leader_task("attention list", registry.attention.refresh_if_stale, 900)
    add_leader_task("retention", retention.apply_retention, 600)
    if registry.database.is_shared:
        add_leader_task(
            "abandoned sightings", registry.sighting_reports.close_abandoned_sightings, 5
        )

    uploads.recover_uploads()
    try:
        with scheduler:
            yield
    finally:
        deliveries.stop()
        lock.release()
