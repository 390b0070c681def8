"""The installed `herdsight` command, run as a user runs it."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from tests.support.waiting import find_free_port, is_listening, wait_until

PROGRAM = Path(sys.executable).parent / "herdsight"
KEY = "key-for-tests"


def build_environment(**settings):
    """Set a detector, so that no test downloads one. A value of None unsets a setting."""
    values = {"detector": "detr", "api_key": KEY, **settings}
    variables = {
        f"HERDSIGHT_{key.upper()}": str(value) for key, value in values.items() if value is not None
    }
    return os.environ | variables


def build_offline_environment(port=None):
    """Variables that send every download to a loopback port, by default one that is closed."""
    proxy = f"http://127.0.0.1:{port or find_free_port()}"
    names = ("http_proxy", "https_proxy", "all_proxy")
    return {variant: proxy for name in names for variant in (name, name.upper())} | {
        "no_proxy": "",
        "NO_PROXY": "",
    }


def run_command(*arguments, check=True, **settings):
    command = [PROGRAM, *map(str, arguments)]
    result = subprocess.run(
        command, env=build_environment(**settings), capture_output=True, text=True
    )
    assert not check or result.returncode == 0, result.stderr
    return result


class Service:
    def __init__(
        self, data, program=PROGRAM, command="serve", variables=None, flags=(), **settings
    ):
        self.data, self.port, self.settings = Path(data), find_free_port(), settings
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers = {"Authorization": f"Bearer {KEY}"}
        self.http = httpx.Client(
            base_url=self.url, headers=self.headers, timeout=120, trust_env=False
        )
        self._command = [program, command, "--port", str(self.port), *flags]
        self._command += ["--data", self.data] if command == "serve" else []
        self._variables = variables or {}
        self._log = self.data.with_name(f"{self.data.name}.log")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self.http.close()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def memory(self):
        return psutil.Process(self.process.pid).memory_info().rss

    def start(self, wait_for_engines=True):
        with self._log.open("a") as log:
            offset = log.tell()
            self.process = subprocess.Popen(
                self._command,
                env=build_environment(**self.settings) | self._variables,
                cwd=self.data.parent,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: self.process.poll() is not None or is_listening(self.port), 600)
        assert self.process.poll() is None, self.log
        self.get("/health")
        if wait_for_engines and "serve" in self._command:
            wait_until(lambda: b"selection has finished" in self._log.read_bytes()[offset:], 600)
        return self

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get(self, path, **query):
        return _parse_json(self.http.get(path, params=query))

    def post(self, path, **body):
        return _parse_json(self.http.post(path, json=body))

    def list_items(self, path, **query):
        return self.get(path, limit=1000, **query)["items"]

    def try_enroll(self, tag, *images, **fields):
        files = [("images", (f"photo-{n}.jpg", image)) for n, image in enumerate(images)]
        return self.http.post("/gallery", data={"tag": tag, **fields}, files=files)

    def enroll(self, tag, *images, **fields):
        """Return once the photos are indexed."""
        animal = _parse_json(self.try_enroll(tag, *images, **fields))
        self.wait_until_indexed()
        return animal

    def wait_until_indexed(self, timeout=120):
        wait_until(lambda: self.get("/model")["up_to_date"], timeout)

    def try_identify(self, image, **fields):
        return self.http.post("/identify", data=fields, files={"image": ("photo", image)})

    def identify(self, image, **fields):
        return _parse_json(self.try_identify(image, **fields))["detections"]

    def vote(self, *images, **fields):
        files = [("images", image) for image in images]
        return _parse_json(self.http.post("/identify/vote", data=fields, files=files))

    def identify_tag(self, crop):
        return get_tag(self.identify(crop, cropped=True)[0])

    def wait_for_stream(self, stream, condition):
        path = f"/streams/{stream['id']}"
        return wait_until(
            lambda: condition(status := self.get(path)) and status, describe=lambda: self.get(path)
        )

    def wait_for_job(self, job, condition, timeout=600):
        def get_job_if_reached():
            current = self.get(f"/jobs/{job['id']}")
            assert condition(current) or current["state"] == "running", current
            return condition(current) and current

        return wait_until(get_job_if_reached, timeout, interval=0.5)

    @contextmanager
    def open_events(self, stream):
        with self.http.stream("GET", f"/streams/{stream['id']}/events") as response:
            yield _parse_events(response.iter_lines())

    def clear(self):
        self.http.patch("/farm", json={"missing_hours": 12}).raise_for_status()
        for path in ("/destinations", "/streams", "/gallery", "/keys"):
            for item in self.list_items(path):
                self.http.delete(f"{path}/{item['id']}").raise_for_status()
        # Otherwise the next test's cows would be matched to these sightings.
        if unreviewed := [
            sighting["id"] for sighting in self.list_items("/sightings") if not sighting["reviewed"]
        ]:
            self.post("/review/dismiss", sightings=unreviewed)


def get_tag(result):
    return result["animal"] and result["animal"]["tag"]


def _parse_json(response):
    assert response.is_success, response.text
    return response.json()


def _parse_events(lines):
    kind = None
    for line in lines:
        field, _, value = line.partition(": ")
        if field == "event":
            kind = value
        elif field == "data":
            yield kind, json.loads(value)
