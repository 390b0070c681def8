import io
import json
import threading
from contextlib import closing, suppress

import pytest
from sqlalchemy.exc import OperationalError

from herdsight.app.settings import Settings
from herdsight.jobs.periodic import PeriodicScheduler
from herdsight.jobs.queue import JobInterruptedError, JobWorker
from herdsight.jobs.recording_uploads import IngestOptions, RecordingUploads
from herdsight_gallery.errors import GalleryError
from herdsight_gallery.registry import Registry
from tests.support.waiting import wait_until


@pytest.fixture
def registry(tmp_path):
    registry = Registry(tmp_path)
    with closing(registry.database):
        yield registry


def create_worker(registry, handler):
    lock = registry.database.create_lock("test")
    return JobWorker(registry.jobs, ["adapt"], lock, handler, threading.Event())


@pytest.mark.parametrize(
    ("errors", "expected_error"),
    [
        ([OSError()] * 2, None),
        ([OSError()] * 3, "it crashed 3 times: see the log"),
        ([OperationalError("", None, OSError())] * 5, None),
        ([JobInterruptedError()] * 5, None),
        ([GalleryError("too few cows")], "too few cows"),
    ],
)
def test_a_job_is_retried_unless_its_error_is_permanent_or_repeats(
    registry, errors, expected_error
):
    job, remaining = registry.jobs.add_job("adapt"), list(errors)

    def handle_job(job, _):
        if remaining:
            raise remaining.pop()
        registry.jobs.complete_job(job.id, {})

    for _ in range(8):
        with suppress(OSError, OperationalError):
            create_worker(registry, handle_job).run_next_job()
    job = registry.jobs.get_job(job.id)
    assert (job.state, job.error) == ("failed" if expected_error else "done", expected_error)


def test_a_running_job_is_cancelled_and_no_second_worker_takes_it(registry):
    job, calls = registry.jobs.add_job("adapt"), []

    def handle_job(job, check_interrupted):
        calls.append("started")
        create_worker(registry, handle_job).run_next_job()
        registry.jobs.fail_job(job.id, "cancelled")
        check_interrupted()
        calls.append("continued")

    create_worker(registry, handle_job).run_next_job()
    assert (calls, registry.jobs.get_job(job.id).error) == (["started"], "cancelled")


def test_a_periodic_task_outlives_its_errors_and_ends_with_the_scheduler(caplog):
    scheduler, calls = PeriodicScheduler(), []
    scheduler.add_task("flaky", lambda: calls.append(1) or 1 / (len(calls) > 3), 0.001)
    scheduler.add_task("disabled", lambda: calls.append(None), 0.001, lambda: False)
    with scheduler:
        wait_until(lambda: len(calls) > 5, interval=0.01)
    assert (all(calls), len(caplog.records)) == (True, 1)
    assert "flaky" not in [thread.name for thread in threading.enumerate()]


def test_uploads_wait_in_the_queue_and_a_cancelled_one_loses_its_files(registry, tmp_path):
    (files := tmp_path / "recordings" / "7" / "files").mkdir(parents=True)
    (files / "old.mp4").touch()
    state = {"id": 7, "stream": 1, "names": ["old.mp4"], "start": None, "interval": None}
    files.with_name("upload.json").write_text(json.dumps(state))  # as release 0.3.0 wrote it
    uploads = RecordingUploads(registry.jobs, Settings(data=tmp_path, min_free_megabytes=0))
    uploads.recover_uploads()
    new = uploads.add_upload(1, [("new.mp4", io.BytesIO(b"video"))], IngestOptions())
    uploads.delete_upload(new.id)

    states = [(upload.names, upload.state) for upload in uploads.list_uploads()]
    assert states == [(["new.mp4"], "failed"), (["old.mp4"], "waiting")]
    assert [path.name for path in tmp_path.glob("recordings/*/*")] == ["old.mp4"]
