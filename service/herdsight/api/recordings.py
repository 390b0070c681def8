"""`/recordings`: video files and time-lapse photos on their way into the records."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, UploadFile
from pydantic import Field

from herdsight.api.parameters import MAX_ID, ContextDependency, FarmTime, Id, StreamsDependency
from herdsight.jobs.recording_uploads import IngestOptions, RecordingUpload, RecordingUploads
from herdsight.video.recordings.clips import TimeSource
from herdsight_gallery.db.database import Page
from herdsight_gallery.errors import InvalidValueError

router = APIRouter(prefix="/recordings", tags=["recordings"])


async def _get_uploads(context: ContextDependency) -> RecordingUploads:
    return RecordingUploads(context.registry.jobs, context.settings)


UploadsDependency = Annotated[RecordingUploads, Depends(_get_uploads)]


class RetryForm(IngestOptions):
    stream: int | None = Field(None, ge=0, le=MAX_ID, description="The camera that recorded them")
    start: FarmTime | None = Field(None, description="If their names hold no time")
    interval: float | None = Field(
        None, ge=0.1, le=86_400, description="Seconds between photos with no time"
    )
    time_source: TimeSource | None = Field(
        None, description="Take every file's time from this alone"
    )
    replace: bool = Field(False, description="First delete what is stored of these files and times")

    def to_options(self) -> IngestOptions:
        if self.time_source == "start" and not self.start:
            raise InvalidValueError("the time source is start, so give the start")
        return IngestOptions(**self.model_dump(include=set(IngestOptions.model_fields)))


class UploadForm(RetryForm):
    stream: int = Field(ge=0, le=MAX_ID, description="The camera that recorded them")
    files: list[UploadFile]


@router.post("")
def upload_recordings(
    uploads: UploadsDependency,
    streams: StreamsDependency,
    form: Annotated[UploadForm, Form(media_type="multipart/form-data")],
) -> RecordingUpload:
    """Returns once the files are stored. Each is deleted when it has been analysed."""
    files = [(file.filename or "", file.file) for file in form.files]
    return uploads.add_upload(streams.get_stream(form.stream).id, files, form.to_options())


@router.post("/{upload_id}/retry")
def retry_upload(
    uploads: UploadsDependency, streams: StreamsDependency, upload_id: Id, body: RetryForm
) -> RecordingUpload:
    """Analyses an upload's kept files again, as a new upload."""
    stream_id = None if body.stream is None else streams.get_stream(body.stream).id
    return uploads.retry_upload(upload_id, stream_id, body.to_options())


@router.delete("/{upload_id}", status_code=204)
def delete_upload(uploads: UploadsDependency, upload_id: Id) -> None:
    """Cancels it and deletes its files. `DELETE /imports/{id}` takes out what was analysed."""
    uploads.delete_upload(upload_id)


@router.get("")
def list_uploads(uploads: UploadsDependency) -> Page[RecordingUpload]:
    """The latest, newest first, with their progress."""
    return Page(uploads.list_uploads(), None)


@router.get("/{upload_id}")
def get_upload(uploads: UploadsDependency, upload_id: Id) -> RecordingUpload:
    return uploads.get_upload(upload_id)
