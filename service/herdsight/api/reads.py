"""Tag reads: taking them in, and what has come of them."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from herdsight.api.parameters import (
    ContextDependency,
    Cursor,
    Id,
    Limit,
    StreamsDependency,
    get_file_name,
)
from herdsight.api.table_options import TableForm
from herdsight.records.read_import import (
    READ_SCHEMA,
    ReadBatchInput,
    ReadInput,
    ReadTableReport,
    clean_read_batch,
    import_read_table,
    parse_read_batch,
)
from herdsight_gallery.db.database import Page
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.identity.reads import (
    DailyAccuracy,
    ReadImportResult,
    RfidRead,
    UnknownEid,
)
from herdsight_gallery.registry import Registry

router = APIRouter(tags=["reads"])


class ReadTableForm(TableForm):
    zone: str | None = Field(None, description="The id or name of the reader's zone")
    apply: bool = Field(True, description="With false, this is only a preview")


class NewAnimals(BaseModel, extra="forbid"):
    eids: list[str] = Field(min_length=1, max_length=1000)


class AddedCount(BaseModel):
    added: int


def _describe_request_bodies() -> dict[str, object]:
    """FastAPI documents one content type for a route, and this one takes two."""
    json_schema, form_schema = ReadBatchInput.model_json_schema(), ReadTableForm.model_json_schema()
    del json_schema["$defs"]
    json_schema["properties"]["reads"]["items"] = ReadInput.model_json_schema()
    form_schema["properties"]["file"] = {"type": "string", "format": "binary"}
    content = {
        "application/json": {"schema": json_schema},
        "multipart/form-data": {"schema": form_schema | {"required": ["file"]}},
    }
    return {"requestBody": {"required": True, "content": content}}


@router.post("/streams/{stream_id}/reads", openapi_extra=_describe_request_bodies())
async def add_reads(
    context: ContextDependency, stream_id: Id, request: Request
) -> ReadTableReport | ReadImportResult:
    """From the reader at this camera, as JSON or as a table: late, in any order, or again."""
    registry = context.registry
    try:
        if not request.headers.get("content-type", "").startswith("multipart/"):
            return await run_in_threadpool(
                _add_json_reads, registry, stream_id, await request.body()
            )
        async with request.form() as fields:
            if not isinstance(file := fields.get("file"), UploadFile):
                raise InvalidValueError("send the table as `file`")
            form = ReadTableForm.model_validate(
                {key: value for key, value in fields.items() if value != ""}
            )
            arguments = (
                form.zone,
                await file.read(),
                form.to_options(READ_SCHEMA),
                form.apply,
                get_file_name(file),
            )
            return await run_in_threadpool(import_read_table, registry, stream_id, *arguments)
    except ValidationError as error:
        errors = error.errors(include_url=False, include_input=False)[:10]
        raise RequestValidationError(
            [{**item, "loc": ("body", *item["loc"])} for item in errors]
        ) from error


@router.get("/streams/{stream_id}/reads")
def list_reads(
    context: ContextDependency,
    streams: StreamsDependency,
    stream_id: Id,
    cursor: Cursor = 0,
    limit: Limit = 100,
) -> Page[RfidRead]:
    """Each with the visit that it is paired with. Those that came last are first."""
    return context.registry.reads.get_page(streams.get_stream(stream_id).id, cursor, limit)


@router.get("/reads/unknown")
def list_unknown_eids(context: ContextDependency) -> Page[UnknownEid]:
    """The eids that have been read and that no animal has."""
    return Page(context.registry.reads.list_unknown_eids(), None)


@router.post("/reads/unknown")
def add_animals(context: ContextDependency, body: NewAnimals) -> AddedCount:
    """Adds a cow for each eid, which is also her tag until she is given another."""
    return AddedCount(added=context.registry.reads.add_animals(body.eids))


@router.get("/reads/accuracy")
def list_daily_accuracy(
    context: ContextDependency, days: Annotated[int, Query(ge=1, le=366)] = 30
) -> Page[DailyAccuracy]:
    """How each day's paired visits had been named by their coats, before the reads were used."""
    return Page(context.registry.reads.get_daily_accuracy(days), None)


def _add_json_reads(registry: Registry, stream_id: int, body: bytes) -> ReadImportResult:
    batch = parse_read_batch(body)
    reads = clean_read_batch(batch, registry.preferences.get_preferences().zone)
    return registry.reads.add_reads(stream_id, batch.zone, reads, "JSON")
