"""Parameter types, dependencies and response helpers that several routes share."""

from collections.abc import Iterable
from datetime import UTC, date, datetime
from functools import partial
from pathlib import PureWindowsPath
from typing import Annotated, Literal

from fastapi import Depends, Form, Path, Query, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, Field
from starlette import datastructures
from starlette.requests import HTTPConnection

from herdsight.app.container import AppContext
from herdsight.photos.uploads import PhotoUpload
from herdsight.records.datasets import parse_box
from herdsight.records.exports import Export
from herdsight.records.spreadsheet import generate_csv, generate_xlsx
from herdsight.video.streams.manager import StreamManager
from herdsight_gallery.errors import InvalidValueError
from herdsight_models.arrays import Box
from herdsight_models.imaging.decoding import MAX_MEGABYTES

MAX_ID = 2**31 - 1
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


async def _get_context(connection: HTTPConnection) -> AppContext:
    return connection.app.state.context


async def _get_stream_manager(connection: HTTPConnection) -> StreamManager:
    return connection.app.state.streams


def _to_utc(moment: datetime) -> datetime:
    if not 1 < moment.year < 9999:
        raise ValueError("the year is out of range")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _validate_year(moment: datetime) -> datetime:
    _to_utc(moment)
    return moment


def read_upload(upload: UploadFile) -> bytes:
    """Read `upload`, up to one byte past the photo size limit."""
    upload.file.seek(0)
    return upload.file.read(min(upload.size or 0, MAX_MEGABYTES * 10**6) + 1)


def parse_uploads(
    images: list[UploadFile],
    boxes: list[str] | None,
    cropped: bool,
    taken_at: datetime | None = None,
) -> list[PhotoUpload]:
    return [
        PhotoUpload(get_file_name(image), partial(read_upload, image), box, cropped, taken_at)
        for image, box in zip(images, _parse_boxes(boxes or [], len(images)), strict=True)
    ]


def create_attachment(
    chunks: Iterable[str | bytes], name: str, media_type: str
) -> StreamingResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(chunks, media_type=media_type, headers=headers)


def create_table_response(export: Export, format: str) -> StreamingResponse:
    chunks, media_type = (generate_xlsx, XLSX) if format == "xlsx" else (generate_csv, "text/csv")
    return create_attachment(
        chunks(export.header, export.rows), f"{export.name}.{format}", media_type
    )


def get_file_name(file: datastructures.UploadFile) -> str:
    return PureWindowsPath(file.filename or "").name[:200] or "upload"


def _parse_boxes(texts: list[str], image_count: int) -> list[Box | None]:
    if not any(texts):
        return [None] * image_count
    if len(texts) != image_count:
        raise InvalidValueError(
            f"there are {image_count} images and {len(texts)} boxes: send one each"
        )
    return [parse_box_field(text) if text else None for text in texts]


def parse_box_field(text: str) -> Box:
    try:
        return parse_box(text)
    except ValueError as error:
        raise InvalidValueError(str(error)) from error


ContextDependency = Annotated[AppContext, Depends(_get_context)]
StreamsDependency = Annotated[StreamManager, Depends(_get_stream_manager)]
Id = Annotated[int, Path(ge=0, le=MAX_ID)]
Cursor = Annotated[int, Query(ge=0, le=MAX_ID, description="`next` of the page before")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Format = Annotated[Literal["json", "csv", "xlsx"], Query(description="Only json has pages")]
Time = Annotated[datetime, AfterValidator(_to_utc)]
FarmTime = Annotated[datetime, AfterValidator(_validate_year)]  # the farm's, if it has no zone
Day = Annotated[date, Field(ge=date(1950, 1, 1), le=date(2200, 1, 1))]
Login = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Cropped = Annotated[bool, Form(description="The image is the animal: skip detection")]
NEW_ANIMAL = "True: add her, or fail. False: never add. By default an unknown tag is added"
Boxes = Annotated[list[str] | None, Form(description="`[x1, y1, x2, y2]`, once for each image")]
