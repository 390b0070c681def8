"""Two Ray nodes on loopback share two cameras. One is lost: how soon does the other take over?"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.tables import print_table
from tests.support.cameras import MjpegCamera
from tests.support.cluster import RayNode
from tests.support.data import encode_side_by_side, read_clip_frames
from tests.support.servers import Postgres
from tests.support.service import Service
from tests.support.waiting import find_free_port, wait_until

CLUSTER_SETTINGS = {"detector_size": 256, "cameras_per_worker": 1, "run_cameras": 0}


def get_named_ongoing_ids(service: Service) -> set[int]:
    return {
        item["id"]
        for item in service.list_items("/sightings")
        if item["ongoing"] and item["animal"]
    }


def count_duplicate_sightings(service: Service) -> int:
    by_stream = defaultdict(list)
    for sighting in reversed(service.list_items("/sightings")):
        by_stream[sighting["stream"]["id"]].append(sighting)
    pairs = (pair for items in by_stream.values() for pair in pairwise(items))
    return sum(first["ongoing"] or first["end"] >= second["start"] for first, second in pairs)


def _measure_overhead_megabytes(node: RayNode) -> int:
    processes = (
        process
        for process in node.list_processes()
        if "CameraWorker" not in " ".join(process.cmdline())
    )
    return round(sum(process.memory_full_info().pss for process in processes) / 1e6)


def measure_failover(
    directory: Path, postgres: Postgres, killed: bool
) -> Iterator[tuple[str, object]]:
    photo, port = encode_side_by_side(*read_clip_frames(1, [0])), find_free_port()
    shared = {
        "database": postgres.create_database(),
        "storage": directory / "shared",
        **CLUSTER_SETTINGS,
    }
    with ExitStack() as stack:
        service = stack.enter_context(Service(directory / "api", **shared))
        service.enroll("1", photo)
        first = stack.enter_context(RayNode(directory / "first", "--port", port, **shared))
        join_arguments = ["--join", f"127.0.0.1:{port}"]
        second = stack.enter_context(RayNode(directory / "second", *join_arguments, **shared))
        wait_until(lambda: "Nodes alive: 2" in first.log)
        cameras = [stack.enter_context(MjpegCamera(photo)) for _ in range(2)]
        for camera in cameras:
            service.post("/streams", name="lane", url=camera.url, fps=2)

        def count_cameras(node: RayNode) -> int:
            ports = {camera.server_port for camera in cameras}
            return sum(
                bool(item.raddr) and item.raddr.port in ports for item in node.list_sockets()
            )

        previous_ids = wait_until(
            lambda: len(current_ids := get_named_ongoing_ids(service)) == 2 and current_ids, 120
        )
        yield "cameras on each node", [count_cameras(first), count_cameras(second)]
        listeners = [
            item
            for node in (first, second)
            for item in node.list_sockets()
            if item.status == psutil.CONN_LISTEN
        ]
        public = [item.laddr for item in listeners if "127.0.0.1" not in item.laddr.ip]
        yield "ports open beyond loopback", public
        yield (
            "MB of each node beside its actor",
            [_measure_overhead_megabytes(first), _measure_overhead_megabytes(second)],
        )
        assert count_cameras(second), first.log
        started_at = time.monotonic()
        if killed:
            second.kill()
        else:
            yield "exit status of the second", second.stop()
        wait_until(
            lambda: (
                len(current_ids := get_named_ongoing_ids(service)) == 2
                and current_ids != previous_ids
            )
        )
        yield "seconds until the cow is named again", round(time.monotonic() - started_at, 1)
        yield "cameras on the survivor", count_cameras(first)
        yield "doubled sightings", count_duplicate_sightings(service)
        yield "exit status of the first", first.stop()
        yield "sightings left open", len(get_named_ongoing_ids(service))


if __name__ == "__main__":
    for title, is_killed in (("kill -9", True), ("SIGTERM", False)):
        with TemporaryDirectory() as temporary, Postgres() as server:
            print_table(title, ["", ""], list(measure_failover(Path(temporary), server, is_killed)))
