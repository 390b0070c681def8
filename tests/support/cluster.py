"""Ray nodes, each a `herdsight worker`."""

import subprocess
from contextlib import suppress

import psutil

from tests.support.service import PROGRAM, build_environment, build_offline_environment
from tests.support.waiting import wait_until


class RayNode:
    def __init__(self, directory, *flags, prefix=(), **settings):
        self._log = directory.with_suffix(".log")
        with self._log.open("w") as log:
            self._process = psutil.Popen(
                [*prefix, PROGRAM, "worker", "--data", directory, *map(str, flags)],
                env=build_environment(**settings)
                | build_offline_environment()
                | {"no_grpc_proxy": "0.0.0.0/0"},
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def __enter__(self):
        wait_until(lambda: "oin" in self.log or self._process.poll() is not None, 300)
        assert self._process.poll() is None, self.log
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    def list_processes(self):
        with suppress(psutil.NoSuchProcess):
            return [self._process, *self._process.children(recursive=True)]
        return []

    def list_sockets(self):
        connections = []
        for process in self.list_processes():
            with suppress(psutil.NoSuchProcess):
                connections += process.net_connections()
        return connections

    def wait(self, timeout):
        return self._process.wait(timeout)

    def stop(self):
        self._process.terminate()
        return self.wait(90)

    def kill(self):
        """Every process at once, as a power cut would."""
        for process in self.list_processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
