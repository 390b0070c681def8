"""Uploaded recordings. Each upload is a directory in DATA/recordings, and an `ingest` job."""

import json
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Literal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from herdsight.app.container import AppContext
from herdsight.app.disk import get_free_bytes
from herdsight.app.settings import Settings
from herdsight.jobs.queue import JobWorker
from herdsight.records.timestamps import DateOrder
from herdsight.video.recordings.clips import TimeOptions, TimeSource, build_clips
from herdsight.video.recordings.ingestion import Ingestion, Tally
from herdsight.video.recordings.media import find_media
from herdsight_gallery.db.locks import LockFile
from herdsight_gallery.errors import ConflictError, NotFoundError
from herdsight_gallery.system.jobs import Job, JobRepository

MAX_MEGABYTES = 8000
_LISTED_COUNT = 20
_PROGRESS_INTERVAL_SECONDS = 1


class IngestOptions(BaseModel):
    start: datetime | None = None
    interval: float | None = None
    time_source: TimeSource | None = None
    date_order: DateOrder | None = None
    replace: bool = False


class RecordingUpload(IngestOptions):
    id: int
    stream: int
    names: list[str]
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    progress: float = 0
    result: Tally | None = None
    error: str | None = None
    kept: list[str] = []  # the files that could not be taken in, until they are retried or deleted


class RecordingUploads:
    def __init__(self, jobs: JobRepository, settings: Settings) -> None:
        self._jobs, self._directory = jobs, settings.data / "recordings"
        self._reserve_bytes = settings.min_free_megabytes * 10**6

    def list_uploads(self) -> list[RecordingUpload]:
        """Return the latest uploads and those with kept files, newest first."""
        jobs = {
            job.id: job for job in self._jobs.get_page(limit=_LISTED_COUNT, kinds=["ingest"]).items
        }
        for directory in self._directory.glob("job-*"):
            with suppress(NotFoundError):
                job = self._jobs.get_job(int(directory.name.removeprefix("job-")))
                jobs[job.id] = job
        return [self._to_upload(jobs[key]) for key in sorted(jobs, reverse=True)]

    def get_upload(self, upload_id: int) -> RecordingUpload:
        with suppress(NotFoundError):
            if (job := self._jobs.get_job(upload_id)).kind == "ingest":
                return self._to_upload(job)
        raise NotFoundError(f"there is no upload {upload_id}")

    def add_upload(
        self,
        stream_id: int,
        files: Sequence[tuple[str, BinaryIO]],
        options: IngestOptions,
    ) -> RecordingUpload:
        self._directory.mkdir(exist_ok=True)
        size = sum(file.seek(0, 2) for _, file in files)
        if get_free_bytes(self._directory) - size < self._reserve_bytes:
            raise ConflictError(f"the disk has no room for {size / 10**6:.0f} MB of recordings")
        with TemporaryDirectory(prefix="partial-", dir=self._directory) as temporary:
            (directory := Path(temporary, "files")).mkdir()
            names = []
            for name, file in files:
                if (target := directory / _sanitize_path(name)).exists():
                    raise ConflictError(f"two files are called {target.name}")
                target.parent.mkdir(parents=True, exist_ok=True)
                file.seek(0)
                with target.open("wb") as copy:
                    shutil.copyfileobj(file, copy)
                names.append(target.name)
            parameters = {"names": names, **options.model_dump(mode="json")}
            return self._to_upload(self._submit_job(stream_id, parameters, directory))

    def retry_upload(
        self, upload_id: int, stream_id: int | None, options: IngestOptions
    ) -> RecordingUpload:
        """Queue the kept files of an upload as a new one, with `options` and maybe another
        camera.
        """
        upload = self.get_upload(upload_id)
        if not upload.kept:
            raise ConflictError(f"upload {upload_id} has not ended, or has no kept files")
        parameters = {"names": upload.kept, **options.model_dump(mode="json")}
        directory = self._get_directory(self._jobs.get_job(upload_id))
        return self._to_upload(self._submit_job(stream_id or upload.stream, parameters, directory))

    def delete_upload(self, upload_id: int) -> None:
        """Cancel an upload if it has not ended, and delete its files. Its sightings stay."""
        self.get_upload(upload_id)
        self._jobs.fail_job(upload_id, "it was cancelled")
        shutil.rmtree(self._get_directory(self._jobs.get_job(upload_id)), ignore_errors=True)

    def recover_uploads(self) -> None:
        """Delete incomplete uploads, and queue those that release 0.3.0 left waiting."""
        for state_file in sorted(
            self._directory.glob("[0-9]*/upload.json"), key=lambda file: int(file.parent.name)
        ):
            if (directory := state_file.with_name("files")).exists():
                state = json.loads(state_file.read_bytes())
                self._submit_job(
                    state["stream"],
                    {key: state[key] for key in ("names", "start", "interval")},
                    directory,
                )
            shutil.rmtree(state_file.parent)
        for directory in self._directory.glob("partial-*"):
            shutil.rmtree(directory, ignore_errors=True)

    def create_worker(self, context: AppContext, stopped: threading.Event) -> JobWorker:
        return JobWorker(
            self._jobs,
            ["ingest"],
            LockFile(context.settings.data / "uploads.lock"),
            partial(self._ingest_upload, context),
            stopped,
            lambda job: self._get_directory(job).exists(),
        )

    def _submit_job(self, stream_id: int, parameters: dict[str, Any], directory: Path) -> Job:
        job = self._jobs.add_job("ingest", stream_id, parameters)
        directory.rename(self._get_directory(job))
        return job

    def _get_directory(self, job: Job) -> Path:
        return self._directory / f"job-{job.id}"

    def _to_upload(self, job: Job) -> RecordingUpload:
        is_waiting = job.state == "running" and job.stage == "starting"
        fields = (
            vars(job)
            | self._jobs.get_parameters(job.id)
            | {"state": "waiting" if is_waiting else job.state}
        )
        files = self._get_directory(job).rglob("*") if job.state != "running" else ()
        return RecordingUpload(**fields, kept=sorted(file.name for file in files if file.is_file()))

    def _ingest_upload(
        self, context: AppContext, job: Job, check_interrupted: Callable[[], None]
    ) -> None:
        upload, reported_at = self._to_upload(job), 0.0
        files, other_files = find_media([self._get_directory(job)])
        options = TimeOptions(upload.start, upload.interval, upload.time_source, upload.date_order)
        clips, untimed = build_clips(
            files, context.registry.preferences.get_preferences().zone, options
        )
        ingestion = Ingestion(context, upload.stream)
        with closing(ingestion.run(clips, upload.replace)) as steps:
            for progress in steps:
                if time.monotonic() - reported_at > _PROGRESS_INTERVAL_SECONDS:
                    check_interrupted()
                    self._jobs.report_progress(job.id, "analysing", progress)
                    reported_at = time.monotonic()
        skipped = [
            replace(item, source=Path(item.source).name)
            for item in (*other_files, *untimed, *ingestion.tally.skipped)
        ]
        self._jobs.complete_job(
            job.id, to_jsonable_python(replace(ingestion.tally, skipped=skipped))
        )
        # The upload can be the only copy, so a file that was not taken in whole is kept.
        kept = {item.source for item in (*untimed, *ingestion.tally.skipped)}
        for file in self._get_directory(job).rglob("*"):
            if file.is_file() and str(file) not in kept:
                file.unlink()
        if not kept:
            shutil.rmtree(self._get_directory(job))


def _sanitize_path(name: str) -> Path:
    """Keep the last directories of `name`, since some recorders put the date there."""
    path = PureWindowsPath(name)
    parts = [
        "".join(
            char if char.isprintable() and char not in '<>:"|?*' else "_" for char in part
        ).lstrip(". ")
        for part in path.parts[bool(path.anchor) :][-5:]
    ]
    truncated = (part.encode()[-200:].decode(errors="ignore") for part in parts if part)
    return Path(*truncated) if any(parts) else Path("upload")
