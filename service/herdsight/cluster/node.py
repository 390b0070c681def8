"""`herdsight worker`: one Ray node. The head node also supervises the actors."""

import hmac
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy.exc import SQLAlchemyError

from herdsight.app.container import AppContext
from herdsight.app.settings import Settings, SettingsError
from herdsight_gallery.registry import Registry

_RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DEDUP_LOGS": "0",
    "RAY_COLOR_PREFIX": "0",
    "RAY_LOGGER_LEVEL": "warning",
    "RAY_DISABLE_WORKER_LOG_PREFIX": "1",
    "RAY_ROTATION_MAX_BYTES": str(10**7),
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # stops Ray from probing for an internet route
    "RAY_AUTH_MODE": "token",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "2000",
    "RAY_health_check_failure_threshold": "4",
    "RAY_worker_niceness": "0",  # stops other processes from starving the cameras
    "RAY_enable_metrics_collection": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # keeps the GPU visible to actors
}

log = logging.getLogger(__name__)


def run_node(
    settings: Settings, config: Path | None, listen: str, port: int, join: str | None
) -> None:
    if not find_spec("ray"):
        raise SettingsError("workers need Ray: install herdsight[ray]")
    if not (settings.database and settings.api_key):
        raise SettingsError(
            "workers need the settings database and api_key, the same on every node"
        )
    with closing(AppContext(settings)) as context:
        context.warm_up()  # so that a stream that moves here starts at once
        registry = context.registry
    del context
    address = socket.gethostbyname(listen)
    with TemporaryDirectory(prefix="ray-") as temporary:
        _set_environment(settings, config, Path(temporary))
        head_options = [
            "--head",
            f"--port={port}",
            "--include-dashboard=false",
            f"--temp-dir={temporary}",
        ]
        with _start_ray_node(address, [f"--address={join}"] if join else head_options) as process:
            if join:
                log.info("Joining %s", join)
                process.wait()
            else:
                _wait_for_port(address, port, process)
                _supervise_actors(settings, registry, address, port, process)
            raise SettingsError("the Ray node ended: see its message above")


def _supervise_actors(
    settings: Settings, registry: Registry, address: str, port: int, node: subprocess.Popen[bytes]
) -> None:
    from herdsight.cluster.actors import ActorPool, ray

    on_sigterm = signal.getsignal(signal.SIGTERM)
    ray.init(f"{address}:{port}", _node_ip_address=address, logging_level=logging.ERROR)
    signal.signal(signal.SIGTERM, on_sigterm)  # Ray's handler would report a crash
    log.info("Other nodes can join %s:%d", address, port)
    actors = ActorPool(settings.cameras_per_worker)
    try:
        while node.poll() is None:
            with suppress(SQLAlchemyError):
                actors.scale_to(len(registry.streams.list_cameras()))
            time.sleep(2)
    finally:
        if node.poll() is None:
            actors.scale_to(0)
            ray.shutdown()


def _set_environment(settings: Settings, config: Path | None, temporary: Path) -> None:
    assert settings.api_key is not None
    token = hmac.digest(settings.api_key.get_secret_value().encode(), b"ray", "sha256").hex()
    # Without this file in its home, Ray asks the cloud providers' metadata services where it is.
    (temporary / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        _RAY_SETTINGS,
        RAY_AUTH_TOKEN=token,
        CAMERA_WORKER_STOP=str(temporary / "stop"),
        CAMERA_WORKER_HOME=str(Path.home()),
        CAMERA_WORKER_CONFIG=str(config.resolve()) if config else "",
        HERDSIGHT_DATA=str(settings.data.resolve()),
        HERDSIGHT_CACHE=str(settings.cache.resolve()),
        HOME=str(temporary),
    )


@contextmanager
def _start_ray_node(address: str, options: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    common_options = ["--block", "--disable-usage-stats", "--object-store-memory=100000000"]
    common_options += [
        "--min-worker-port=0",
        "--max-worker-port=0",
        "--dashboard-agent-listen-port=0",
    ]
    command = [sys.executable, "-m", f"{__package__}.ray_start", address, *common_options, *options]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        yield process
    finally:
        Path(os.environ["CAMERA_WORKER_STOP"]).touch()
        process.terminate()
        process.wait()


def _wait_for_port(address: str, port: int, process: subprocess.Popen[bytes]) -> None:
    while process.poll() is None:
        with suppress(OSError), socket.create_connection((address, port), 1):
            return
        time.sleep(0.5)
    raise SettingsError("Ray did not start: see its message above")
