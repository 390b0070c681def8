"""`/metrics`, for Prometheus. Labels hold ids and route patterns, never what users typed."""

import time
from collections.abc import Iterator

from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from herdsight.app.container import AppContext
from herdsight.app.disk import get_free_bytes
from herdsight.video.streams.manager import StreamManager
from herdsight_gallery.analytics.coverage import get_farm_summary

_METHODS = ("GET", "POST", "PATCH", "DELETE")
_STREAM_METRICS = (  # the kind, the name, the meaning, and the field of the status
    (GaugeMetricFamily, "up", "1 while frames arrive", "running"),
    (GaugeMetricFamily, "frame_age_seconds", "Of the frame last analysed", "frame_age"),
    (CounterMetricFamily, "frames_analysed", "Frames analysed", "frames_analysed"),
    (CounterMetricFamily, "frames_dropped", "Frames not analysed", "drops"),
    (CounterMetricFamily, "reconnects", "Connections lost", "reconnects"),
)

router = APIRouter(tags=["health"])


class FarmCollector(Collector):
    def __init__(self, context: AppContext, streams: StreamManager) -> None:
        self._context, self._streams = context, streams

    def collect(self) -> Iterator[Metric]:
        outbox, counts = (
            self._context.registry.outbox,
            get_farm_summary(self._context.registry.database),
        )
        free_bytes = get_free_bytes(self._context.data_directory.path)
        for name, description, value in (
            ("animals", "Animals in the herd", counts.cows),
            ("photos", "Enrolled photos", counts.photos),
            ("cows_missing", "Cows announced as missing", len(outbox.list_alerts("cow_missing"))),
            ("disk_free_bytes", "On the data folder's disk", free_bytes),
            (
                "snapshots_paused",
                "1 while the disk is nearly full",
                self._context.disk.is_nearly_full(),
            ),
        ):
            yield GaugeMetricFamily(f"herdsight_{name}", description, value)
        yield from self._collect_stream_metrics()
        waiting = GaugeMetricFamily(
            "herdsight_events_waiting", "Undelivered", labels=["destination"]
        )
        for destination in outbox.list_destinations():
            waiting.add_metric([str(destination.id)], outbox.get_delivery_state(destination.id)[0])
        yield waiting

    def _collect_stream_metrics(self) -> Iterator[Metric]:
        statuses = (stream.get_status() for stream in self._streams.list_streams())
        readings = [
            vars(status) | {"running": status.state == "running"}
            for status in statuses
            if status.enabled
        ]
        for family, name, description, field in _STREAM_METRICS:
            metric = family(f"herdsight_stream_{name}", description, labels=["stream"])
            for reading in readings:
                if reading[field] is not None:
                    metric.add_metric([str(reading["id"])], reading[field])
            yield metric


class RequestTimingMiddleware:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        labels, self._app = ["method", "route", "status"], app
        description = "Until the reply begins"
        self._seconds = Histogram(
            "herdsight_request_seconds", description, labels, registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.perf_counter()

        async def send_timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                method = scope["method"] if scope["method"] in _METHODS else "other"
                route = getattr(scope.get("route"), "path", "none")
                self._seconds.labels(method, route, message["status"]).observe(
                    time.perf_counter() - start_time
                )
            await send(message)

        await self._app(scope, receive, send_timed)


def create_metrics_registry(context: AppContext, streams: StreamManager) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(FarmCollector(context, streams))
    ProcessCollector(registry=registry)
    return registry


@router.get("/metrics", response_class=Response)
def get_metrics(request: Request) -> Response:
    return Response(
        generate_latest(request.app.state.metrics), media_type="text/plain; version=0.0.4"
    )
