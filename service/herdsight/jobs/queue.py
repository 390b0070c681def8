"""Runs the jobs of the `jobs` table, the oldest first and one at a time for each worker."""

import logging
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass

from sqlalchemy.exc import OperationalError

from herdsight_gallery.db.locks import Lock
from herdsight_gallery.errors import GalleryError
from herdsight_gallery.system.jobs import Job, JobRepository
from herdsight_models.errors import ModelError

MAX_ATTEMPTS = 3

log = logging.getLogger(__name__)


class JobInterruptedError(Exception):
    """The job was cancelled, or the service is stopping."""


@dataclass(frozen=True)
class JobWorker:
    """A job stays pending until it ends, so a restart resumes it.

    `handler` completes the job. It calls its second argument regularly, which raises
    `JobInterruptedError` when it has to stop.
    """

    jobs: JobRepository
    kinds: Collection[str]
    lock: Lock  # held by the process that is running a job of these kinds
    handler: Callable[[Job, Callable[[], None]], None]
    stopped: threading.Event
    is_local: Callable[[Job], bool] = lambda job: True  # whether this machine has the job's files

    def run_next_job(self) -> None:
        """Raises the error of a failed attempt that is to be retried."""
        job = next(filter(self.is_local, self.jobs.list_pending(self.kinds)), None)
        if job and self.lock.try_acquire():
            try:
                self._run_job(job)
            finally:
                self.lock.release()

    def _run_job(self, job: Job) -> None:
        def check_interrupted() -> None:
            if self.stopped.is_set() or self.jobs.get_job(job.id).state == "failed":
                raise JobInterruptedError

        # Counted beforehand, so that a job that crashes the whole service is counted too.
        if not (attempt := self.jobs.count_attempt(job.id, 1)):
            return
        if attempt > MAX_ATTEMPTS:
            return self.jobs.fail_job(job.id, f"it crashed {MAX_ATTEMPTS} times: see the log")
        try:
            self.handler(job, check_interrupted)
        except JobInterruptedError:
            self.jobs.count_attempt(job.id, -1)
        except OperationalError:  # a database outage is not the job's failure
            self.jobs.count_attempt(job.id, -1)
            raise
        except (GalleryError, ModelError) as error:
            self.jobs.fail_job(job.id, str(error))
