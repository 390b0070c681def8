"""Herd list import and gallery export."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import Field

from herdsight.api.parameters import ContextDependency, create_attachment, get_file_name
from herdsight.api.table_options import TableForm
from herdsight.records import wildlife
from herdsight.records.herd_import import HERD_SCHEMA, ImportReport, import_herd

router = APIRouter(prefix="/gallery", tags=["gallery"])


class HerdListForm(TableForm):
    file: UploadFile
    apply: bool = Field(False, description="Without it, this is only a preview")


@router.post("/import")
def import_herd_list(
    context: ContextDependency,
    form: Annotated[HerdListForm, Form(media_type="multipart/form-data")],
) -> ImportReport:
    """Adds and updates animals from a table. If any row is in error, nothing is applied."""
    options, file = form.to_options(HERD_SCHEMA), form.file
    return import_herd(context.registry, file.file.read(), options, form.apply, get_file_name(file))


@router.get("/export", response_class=StreamingResponse)
def export_gallery(context: ContextDependency) -> StreamingResponse:
    """Every enrolled crop, as a zipped wildlife-datasets folder."""
    return create_attachment(
        wildlife.generate_zip(context.registry), "gallery.zip", "application/zip"
    )
