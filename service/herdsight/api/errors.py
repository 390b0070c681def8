"""Every failure as JSON whose `detail` names the cause."""

import logging

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from sqlalchemy.exc import OperationalError

from herdsight.app.settings import Settings
from herdsight.app.storage import get_bucket_error_types
from herdsight.photos.uploads import AmbiguousPhotoError
from herdsight.records.columns import UnclearColumnsError
from herdsight_gallery.errors import ConflictError, InvalidValueError, NotFoundError
from herdsight_models.arrays import Box
from herdsight_models.errors import NoTorchError
from herdsight_models.imaging.decoding import PhotoError, PhotoTooLargeError

_STATUSES = {
    NotFoundError: 404,
    ConflictError: 409,
    NoTorchError: 409,
    PhotoTooLargeError: 413,
    PhotoError: 422,
    InvalidValueError: 422,
}

log = logging.getLogger(__name__)


class Problem(BaseModel):
    detail: str = Field(examples=["daisy.jpg: the image is cut off or damaged"])
    image: str | None = Field(None, description="The photo that could not be enrolled")
    boxes: list[Box] | None = Field(None, description="The animals found in that photo")
    headings: list[str] | None = Field(None, description="Of a list whose columns are unclear")


def register_error_handlers(app: FastAPI, settings: Settings) -> None:
    for error_type in _STATUSES:
        app.add_exception_handler(error_type, _handle_client_error)
    app.add_exception_handler(RequestValidationError, _handle_validation_error)
    for failure in (OSError, OperationalError, *get_bucket_error_types(settings)):
        app.add_exception_handler(failure, _handle_storage_error)
    app.add_exception_handler(Exception, _handle_internal_error)


async def _handle_client_error(_: Request, error: Exception) -> JSONResponse:
    status = next(
        status for error_type, status in _STATUSES.items() if isinstance(error, error_type)
    )
    extra_fields = (
        vars(error) if isinstance(error, AmbiguousPhotoError | UnclearColumnsError) else {}
    )
    return JSONResponse({"detail": str(error), **extra_fields}, status)


async def _handle_validation_error(_: Request, error: Exception) -> JSONResponse:
    """FastAPI's own reply repeats the input, which may hold a password."""
    assert isinstance(error, RequestValidationError)
    messages = (
        f"{'.'.join(map(str, item['loc'][1:] or item['loc']))}: {item['msg']}"
        for item in error.errors()
    )
    return JSONResponse({"detail": "; ".join(messages).encode(errors="replace").decode()}, 422)


async def _handle_storage_error(_: Request, error: Exception) -> JSONResponse:
    cause = str(getattr(error, "orig", None) or getattr(error, "strerror", None) or error)
    log.error("Storage failed: %s", cause)
    detail = f"the data cannot be read or written: {cause.splitlines()[0] if cause else ''}"
    return JSONResponse({"detail": detail}, 503)


async def _handle_internal_error(_: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": f"internal error ({type(error).__name__}): see the log"}, 500)
