"""Submits `adapt` and `detector` jobs, and runs each in a child process."""

import json
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from sqlalchemy.exc import OperationalError

from herdsight.app.settings import Settings
from herdsight.jobs.detector_audit import MIN_TRAINING_FRAMES
from herdsight.jobs.queue import JobWorker
from herdsight_gallery.activity.camera_frames import CameraFrameRepository
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.registry import Registry
from herdsight_gallery.system.jobs import Job, JobRepository
from herdsight_models.extras import require_torch

TRAINING_KINDS = ("adapt", "detector")


def submit_adaptation(jobs: JobRepository, settings: Settings) -> Job:
    require_torch("adapting")
    if not settings.allows_adaptation:
        raise ConflictError("adapting goes on from the starter: unset the setting 'model'")
    return jobs.add_job("adapt", exclusive_with=TRAINING_KINDS)


def submit_detector_training(
    jobs: JobRepository, frames: CameraFrameRepository, stream_id: int
) -> Job:
    require_torch("teaching a camera")
    if (frame_count := len(frames.list_frames(stream_id))) < MIN_TRAINING_FRAMES:
        raise ConflictError(
            f"the camera has kept {frame_count} frames, and {MIN_TRAINING_FRAMES} are needed: "
            "let it watch the cows for longer"
        )
    return jobs.add_job("detector", stream_id, exclusive_with=TRAINING_KINDS)


def get_self_training_directory(settings: Settings, stream_id: int) -> Path:
    return settings.data / "teaching" / str(stream_id)


def cancel_stream_jobs(jobs: JobRepository, settings: Settings, stream_id: int) -> None:
    for job in jobs.list_pending(("detector", "ingest")):
        if job.stream == stream_id:
            jobs.fail_job(job.id, "the camera has been removed")
    shutil.rmtree(get_self_training_directory(settings, stream_id), ignore_errors=True)


def create_training_worker(
    registry: Registry, settings: Settings, stopped: threading.Event
) -> JobWorker:
    lock = registry.database.create_lock("training")
    return JobWorker(registry.jobs, TRAINING_KINDS, lock, partial(_run_in_child, settings), stopped)


def _run_in_child(settings: Settings, job: Job, check_interrupted: Callable[[], None]) -> None:
    """The child records the job's result or error itself. Any other exit is a crash."""
    values = settings.model_dump(mode="json", exclude={"api_key"}, exclude_unset=True)
    values["database"] = settings.database and settings.database.get_secret_value()
    command = [sys.executable, "-m", f"{__package__}.worker_process", str(job.id)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2) as child:
        try:
            assert child.stdin is not None
            child.stdin.write(json.dumps(values).encode() + b"\n")
            child.stdin.flush()
            while child.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.5)
                with suppress(OperationalError):  # training goes on during a database outage
                    check_interrupted()
        finally:
            child.kill()
    if child.returncode:
        raise ChildProcessError(f"the process of job {job.id} ended with status {child.returncode}")
