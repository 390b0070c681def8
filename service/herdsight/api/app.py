"""Puts the routes together."""

from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel

from herdsight.api import (
    behavior,
    camera_frames,
    destinations,
    gallery,
    identify,
    imports,
    jobs,
    keys,
    locations,
    metrics,
    page,
    reads,
    recordings,
    records,
    reports,
    review,
    sightings,
    streams,
    tracks,
    zones,
)
from herdsight.api.access import DOCS_FILES, AuthenticationMiddleware
from herdsight.api.errors import Problem, register_error_handlers
from herdsight.api.query_check import reject_unknown_parameters
from herdsight.api.request_limits import RequestLimitMiddleware
from herdsight.app.container import AppContext
from herdsight.video.streams.manager import StreamManager


class Health(BaseModel):
    status: str = "ok"
    version: str = version("herdsight")


def create_app(context: AppContext, stream_manager: StreamManager, key: str) -> FastAPI:
    app = FastAPIOffline(
        title="herdsight",
        summary="Tells a farm which cow is in front of which camera.",
        description="Press Authorize to give the API key.",
        version=version("herdsight"),
        servers=[{"url": "."}],
        docs_url=None,
        redoc_url=None,
        static_url=DOCS_FILES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.context, app.state.streams = context, stream_manager

    @app.get("/health", tags=["health"])
    async def get_health() -> Health:
        return Health()

    # `AuthenticationMiddleware` checks the key; `HTTPBearer` only documents it in OpenAPI.
    authenticated_router = APIRouter(
        dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(reject_unknown_parameters)],
        responses={"4XX": {"model": Problem, "description": "Refused"}},
    )
    for module in (
        identify,
        jobs,
        records,
        gallery,
        review,
        streams,
        zones,
        camera_frames,
        sightings,
        tracks,
        behavior,
        recordings,
        reads,
        imports,
        locations,
        reports,
        destinations,
        keys,
        metrics,
    ):
        authenticated_router.include_router(module.router)
    app.include_router(authenticated_router)
    app.include_router(streams.socket_router)
    app.include_router(page.router)
    register_error_handlers(app, context.settings)
    app.add_middleware(RequestLimitMiddleware, queue_size=context.settings.queue_size)
    app.add_middleware(AuthenticationMiddleware, key=key, keys=context.registry.keys)
    app.state.metrics = metrics.create_metrics_registry(context, stream_manager)
    app.add_middleware(metrics.RequestTimingMiddleware, registry=app.state.metrics)
    return app
