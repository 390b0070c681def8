"""The job queue, in SQL so that any process can run, poll or cancel a job."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from herdsight_gallery.db.database import Database, Page
from herdsight_gallery.db.tables import JobRow, get_utc_now
from herdsight_gallery.errors import ConflictError, NotFoundError

_RUNNING = JobRow.state == "running"


@dataclass(frozen=True)
class Job:
    id: int
    kind: str
    state: str  # running (also while queued), done or failed
    progress: float
    stage: str
    error: str | None
    result: dict[str, Any] | None
    created_at: datetime
    ended_at: datetime | None
    stream: int | None = None  # the camera of a `detector` or `ingest` job


class JobRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_job(
        self,
        kind: str,
        stream: int | None = None,
        parameters: dict[str, Any] | None = None,
        exclusive_with: Collection[str] = (),
    ) -> Job:
        """Queue a job, unless one of the kinds in `exclusive_with` is pending."""
        row = JobRow(
            kind=kind,
            stream=stream,
            parameters=parameters,
            state="running",
            progress=0,
            stage="starting",
        )
        with self._database.begin_write() as session:
            if session.scalar(select(JobRow.id).where(_RUNNING, JobRow.kind.in_(exclusive_with))):
                raise ConflictError("a job is already running: wait for it, or cancel it")
            session.add(row)
        return _to_job(row)

    def list_pending(self, kinds: Collection[str]) -> list[Job]:
        """Return the jobs that are queued or running, the oldest first."""
        query = select(JobRow).where(_RUNNING, JobRow.kind.in_(kinds)).order_by(JobRow.id)
        with self._database.begin_read() as session:
            return [_to_job(row) for row in session.scalars(query)]

    def count_attempt(self, job_id: int, increment: int) -> int | None:
        """Return the new number of attempts, or None if the job has ended."""
        change = (
            update(JobRow)
            .where(JobRow.id == job_id, _RUNNING)
            .values(attempts=JobRow.attempts + increment)
        )
        with self._database.begin_write() as session:
            return session.scalar(change.returning(JobRow.attempts))

    def get_parameters(self, job_id: int) -> dict[str, Any]:
        return (
            self._database.fetch_rows(select(JobRow.parameters).filter_by(id=job_id))[0].parameters
            or {}
        )

    def get_job(self, job_id: int) -> Job:
        with self._database.begin_read() as session:
            if row := session.get(JobRow, job_id):
                return _to_job(row)
        raise NotFoundError(f"there is no job {job_id}")

    def get_page(
        self,
        before: int | None = None,
        limit: int = 100,
        kinds: Collection[str] = (),
        stream: int | None = None,
    ) -> Page[Job]:
        """Newest first."""
        query = select(JobRow).order_by(JobRow.id.desc()).limit(limit + 1)
        query = query.where(JobRow.kind.in_(kinds)) if kinds else query
        query = query.filter_by(stream=stream) if stream else query
        with self._database.begin_read() as session:
            rows = session.scalars(query.where(JobRow.id < before) if before else query)
            return Page.from_items([_to_job(row) for row in rows], limit, lambda job: job.id)

    def report_progress(self, job_id: int, stage: str, progress: float) -> None:
        change = update(JobRow).values(stage=stage, progress=round(progress, 3))
        with self._database.begin_write() as session:
            session.execute(change.where(JobRow.id == job_id, _RUNNING))

    def complete_job(self, job_id: int, result: Mapping[str, Any]) -> None:
        with self._database.begin_write() as session:
            complete_job(session, job_id, result)

    def fail_job(self, job_id: int, error: str) -> None:
        """A job that has already ended is left unchanged."""
        change = (
            update(JobRow)
            .values(state="failed", error=error, ended_at=get_utc_now())
            .where(_RUNNING)
        )
        with self._database.begin_write() as session:
            session.execute(change.where(JobRow.id == job_id))


def complete_job(session: Session, job_id: int, result: Mapping[str, Any]) -> None:
    row = session.get_one(JobRow, job_id)
    if row.state != "running":
        raise ConflictError(f"job {job_id} has already ended")
    row.state, row.stage, row.progress = "done", "done", 1
    row.result, row.ended_at = dict(result), get_utc_now()


def _to_job(row: JobRow) -> Job:
    return Job(**{part.name: getattr(row, part.name) for part in fields(Job)})
