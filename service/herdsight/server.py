"""The service's lifespan: it starts models, streams, periodic tasks and HTTP, and stops them."""

import asyncio
import logging
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from urllib.parse import quote

import uvicorn

from herdsight.api.app import create_app
from herdsight.api.streams import MAX_FRAME_MEGABYTES
from herdsight.app.container import AppContext
from herdsight.app.settings import Settings, SettingsError
from herdsight.jobs.maintenance import run_periodic_tasks
from herdsight.video.streams.manager import StreamManager
from herdsight_models import allocator

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    streams: StreamManager

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Streams stop first, because their listeners would keep the server waiting.
        await asyncio.to_thread(self.streams.stop)
        await super().shutdown(sockets)
        log.info("Stopped, with every visit closed")


def serve(context: AppContext, on_start: Sequence[Callable[[StreamManager], None]] = ()) -> None:
    settings = context.settings
    allocator.limit_malloc_arenas()
    serving_lock = (
        nullcontext()
        if context.registry.database.is_shared
        else context.data_directory.lock_for_serving()
    )
    with serving_lock, _bind_socket(settings) as listener:
        context.warm_up()
        key = _announce_address(context)
        streams = StreamManager(context)
        try:
            with run_periodic_tasks(context, streams):
                for callback in on_start:
                    callback(streams)
                server = _Server(
                    uvicorn.Config(
                        create_app(context, streams, key),
                        log_config=None,
                        log_level="warning",
                        ws_max_size=MAX_FRAME_MEGABYTES * 10**6,
                        ws_per_message_deflate=False,
                        timeout_graceful_shutdown=5,
                    )
                )
                server.streams = streams
                server.run([listener])
        finally:
            streams.stop()  # again, for a failed start or a stream added during shutdown


def _bind_socket(settings: Settings) -> socket.socket:
    """Bind before the models load, so that a port in use is reported at once."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if sys.platform != "win32":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        address = f"{settings.host} port {settings.port}"
        raise SettingsError(f"cannot listen on {address}: {error.strerror}") from error
    return listener


def _announce_address(context: AppContext) -> str:
    settings, key_file = context.settings, context.data_directory.key_file
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    base_url = f"http://{f'[{host}]' if ':' in host else host}:{settings.port}"
    log.info("Serving %s at %s (API: %s/docs)", settings.data, base_url, base_url)
    if settings.api_key:
        return settings.api_key.get_secret_value()
    key = context.data_directory.get_api_key()
    log.info("The API key is in %s", key_file)
    if sys.stdout.isatty():  # under systemd or Docker the key would go into a log
        print(f"API key: {key}\nSign in: {base_url}/#key={quote(key, safe='')}", flush=True)
    return key
