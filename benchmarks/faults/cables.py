"""Partitions the network between Ray nodes and PostgreSQL on separate hosts.

The hosts are isolated network namespaces, so this needs root.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import text

from benchmarks.failover import CLUSTER_SETTINGS, count_duplicate_sightings, get_named_ongoing_ids
from benchmarks.tables import print_table
from herdsight_gallery.db.database import Database
from tests.support.cameras import MjpegCamera
from tests.support.cluster import RayNode
from tests.support.data import encode_side_by_side, read_clip_frames
from tests.support.servers import Postgres
from tests.support.service import Service
from tests.support.waiting import wait_until

BRIDGE_ADDRESS = "10.77.0.1"
_MAIN = "from benchmarks.faults.cables import main; main()"
ResultRows = Iterator[tuple[str, object]]


def run_ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


class Host:
    def __init__(self, name: str, number: int) -> None:
        self.name, self.address = name, f"10.77.0.{number}"
        self.prefix = ["ip", "netns", "exec", name]
        run_ip(f"netns add {name}")
        run_ip(f"link add {name} type veth peer name eth0 netns {name}")
        run_ip(f"-n {name} address add {self.address}/24 dev eth0")
        run_ip(f"-n {name} link set eth0 up")
        run_ip(f"-n {name} link set lo up")
        run_ip(f"link set {name} master hub up")

    def disconnect(self) -> None:
        """Detach the host from the bridge. Neither end sees the link go down."""
        run_ip(f"link set {self.name} nomaster")

    def reconnect(self) -> None:
        run_ip(f"link set {self.name} master hub")


def create_network(directory: Path) -> None:
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    files = {"hosts": "127.0.0.1 localhost\n10.77.0.2 first-worker\n", "resolv.conf": ""}
    for name, content in files.items():
        (directory / name).write_text(content)
        subprocess.run(["mount", "--bind", directory / name, f"/etc/{name}"], check=True)
    run_ip("link set lo up")
    run_ip("link add hub up type bridge")
    run_ip(f"address add {BRIDGE_ADDRESS}/24 dev hub")


def partition_worker(directory: Path, database: str) -> ResultRows:
    photo, hosts = (
        encode_side_by_side(*read_clip_frames(1, [0])),
        [Host("first", 2), Host("second", 3)],
    )
    settings = {"database": database, "storage": directory / "shared", **CLUSTER_SETTINGS}

    def node(host: Host, *flags: str) -> RayNode:
        flags = ("--listen", host.address, *flags)
        return RayNode(directory / host.name, *flags, prefix=host.prefix, **settings)

    with ExitStack() as stack:
        service = stack.enter_context(Service(directory / "api", **settings))
        service.enroll("1", photo)
        first = stack.enter_context(node(hosts[0]))
        second = stack.enter_context(node(hosts[1], "--join", "first-worker:6379"))
        wait_until(lambda: "Nodes alive: 2" in first.log, describe=lambda: first.log + second.log)
        for _ in hosts:
            camera = stack.enter_context(MjpegCamera(photo, BRIDGE_ADDRESS))
            service.post("/streams", name="lane", url=camera.url, fps=2)
        before = wait_until(lambda: len(current := get_named_ongoing_ids(service)) == 2 and current)

        hosts[1].disconnect()
        start = time.monotonic()
        wait_until(
            lambda: len(current := get_named_ongoing_ids(service)) == 2 and current != before
        )
        yield "seconds until the cow is named again", round(time.monotonic() - start, 1)
        hosts[1].reconnect()
        yield "exit status of the node that was cut off", second.wait(180)
        stack.enter_context(node(hosts[1], "--join", "first-worker:6379"))
        wait_until(lambda: first.log.count("Nodes alive: 2") == 2)
        yield "doubled sightings, once it has joined again", count_duplicate_sightings(service)


def partition_writer(directory: Path, database: str) -> ResultRows:
    """Disconnect a writer that holds the write lock and awaits the server's reply."""
    host, photo = Host("writer", 4), encode_side_by_side(*read_clip_frames(1, [0]))
    command = [*host.prefix, sys.executable, "-m", __spec__.name, "write", database]
    with (
        Service(directory / "api", database=database) as service,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as writer,
    ):
        try:
            assert writer.stdout and writer.stdout.readline()
            time.sleep(0.5)
            host.disconnect()
            start = time.monotonic()
            service.enroll("1", photo, cropped=True)
            yield "seconds until the others write again", round(time.monotonic() - start, 1)
            writer.wait(60)
            yield "seconds until the writer has its error", round(time.monotonic() - start, 1)
        finally:
            writer.kill()


def write_slowly(database: str) -> None:
    with Database(database).begin_write() as session:
        session.execute(text("SELECT 1"))
        print("writing", flush=True)
        session.execute(text("SELECT pg_sleep(1)"))


def main() -> None:
    with TemporaryDirectory() as root:
        create_network(Path(root))
        with Postgres(BRIDGE_ADDRESS) as server:
            for fault in (partition_worker, partition_writer):
                (directory := Path(root, fault.__name__)).mkdir()
                print_table(
                    fault.__name__, ["", ""], list(fault(directory, server.create_database()))
                )


if __name__ == "__main__":
    if sys.argv[1:2] == ["write"]:
        write_slowly(sys.argv[2])
    else:
        os.execvp("unshare", ["unshare", "--net", "--mount", sys.executable, "-c", _MAIN])
