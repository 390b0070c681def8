"""Limits on request size and on waiting work, applied before the work starts."""

import asyncio
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from herdsight.jobs import recording_uploads
from herdsight.records import herd_import
from herdsight_models.imaging.decoding import MAX_MEGABYTES

UPLOAD_MEGABYTES = {
    "/identify": MAX_MEGABYTES + 1,
    "/identify/vote": 1000,
    "/gallery": 1000,
    "/gallery/import": herd_import.MAX_MEGABYTES,
    "/streams/test": 1,
    "/streams/find": 1,
    "/streams/{id}/reads": herd_import.MAX_MEGABYTES,
    "/sightings": MAX_MEGABYTES,
    "/recordings": recording_uploads.MAX_MEGABYTES,
}
_DEFAULT_MEGABYTES = 1
_RECEIVE_TIMEOUT_SECONDS = 60


class RequestLimitMiddleware:
    def __init__(self, app: ASGIApp, queue_size: int) -> None:
        self._app, self._free_slots = app, queue_size

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") not in ("POST", "PATCH"):
            await self._app(scope, receive, send)
            return
        route = re.sub(r"/\d+/", "/{id}/", scope["path"])
        slot_count = int(route in UPLOAD_MEGABYTES)
        megabytes = UPLOAD_MEGABYTES.get(route, _DEFAULT_MEGABYTES)
        size_message = f"the request is too large: the limit is {megabytes} MB"
        remaining_bytes = megabytes * 10**6

        async def limited_receive() -> Message:
            nonlocal remaining_bytes
            try:  # a stalled upload would hold its queue slot indefinitely
                message = await asyncio.wait_for(receive(), _RECEIVE_TIMEOUT_SECONDS)
            except TimeoutError:
                raise HTTPException(
                    408, f"the upload stalled for {_RECEIVE_TIMEOUT_SECONDS} seconds"
                ) from None
            remaining_bytes -= len(message.get("body", b""))
            if remaining_bytes < 0:
                raise HTTPException(413, size_message)
            return message

        if int(Headers(scope=scope).get("content-length", 0)) > remaining_bytes:
            await JSONResponse({"detail": size_message}, 413)(scope, receive, send)
        elif slot_count > self._free_slots:
            busy = {"detail": "the service is busy and its queue is full: try again shortly"}
            await JSONResponse(busy, 503, {"Retry-After": "1"})(scope, receive, send)
        else:
            self._free_slots -= slot_count
            try:
                await self._app(scope, limited_receive, send)
            finally:
                self._free_slots += slot_count
