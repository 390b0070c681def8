"""Keeps enough Ray actors alive for the cameras. Each actor leases its streams in the database."""

import logging
import math
import os
from pathlib import Path

import ray

from herdsight.app import log_config
from herdsight.app.container import AppContext
from herdsight.app.settings import load_settings
from herdsight.jobs.periodic import PeriodicScheduler
from herdsight.video.streams.shared import SYNC_INTERVAL_SECONDS, SharedStreams

log = logging.getLogger(__name__)


class CameraWorker:
    """Runs streams with the settings of the node on which it is scheduled."""

    def __init__(self, capacity: int) -> None:
        os.environ["HOME"] = os.environ["CAMERA_WORKER_HOME"]
        config = os.environ.get("CAMERA_WORKER_CONFIG")
        settings = load_settings(Path(config) if config else None)
        log_config.configure_logging(settings.log_format == "json")
        context = AppContext(settings)
        context.warm_up()
        self._streams = SharedStreams(context, capacity)
        scheduler = PeriodicScheduler()
        scheduler.add_task("streams", self._streams.sync_with_registry, SYNC_INTERVAL_SECONDS)
        scheduler.add_task("node shutdown", self._exit_if_node_stopped, SYNC_INTERVAL_SECONDS)
        scheduler.start()  # it runs until Ray or the node ends this process

    def stop(self) -> None:
        self._streams.stop()

    def _exit_if_node_stopped(self) -> None:
        """Ray gives an actor no notice, so the node writes a file. Ray restarts it elsewhere."""
        if Path(os.environ["CAMERA_WORKER_STOP"]).exists():
            self.stop()
            os._exit(0)


class ActorPool:
    def __init__(self, cameras_per_actor: int) -> None:
        self._cameras_per_actor, self._actors = cameras_per_actor, list[ray.actor.ActorHandle]()
        self._node_count = 0
        # Hardly any CPU is reserved: after a node's loss, slow cameras are better than none.
        self._actor_class = ray.remote(
            max_restarts=-1, num_cpus=0.01, scheduling_strategy="SPREAD"
        )(CameraWorker)

    def scale_to(self, camera_count: int) -> None:
        if (node_count := sum(node["Alive"] for node in ray.nodes())) != self._node_count:
            log.info("Nodes alive: %d", node_count)
        self._node_count = node_count
        for actor in list(self._actors):
            try:
                ray.get(actor.__ray_ready__.remote(), timeout=0.2)
            except ray.exceptions.GetTimeoutError, ray.exceptions.ActorUnavailableError:
                continue
            # Ray does not restart after a failed `__init__`.
            except ray.exceptions.ActorDiedError as error:
                log.error("A camera worker could not start, and is tried again: %s", error)
                self._actors.remove(actor)
        while len(self._actors) < math.ceil(camera_count / self._cameras_per_actor):
            self._actors.append(self._actor_class.remote(self._cameras_per_actor))
        while len(self._actors) > math.ceil(camera_count / self._cameras_per_actor):
            ray.wait([(actor := self._actors.pop()).stop.remote()], timeout=15)
            ray.kill(actor)
