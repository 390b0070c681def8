"""Pushes JPEG files to herdsight as one camera's frames, and prints who is seen in them.

    python push_and_follow.py http://127.0.0.1:8000 herdsight-data/api-key Gate frames/*.jpg

It needs only `httpx` and `websockets`.
"""

import json
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
from websockets.sync.client import connect

FRAMES_A_SECOND = 4


def stream_called(api: httpx.Client, name: str) -> int:
    """A stream with no `url` takes pushed frames."""
    streams = api.get("streams").raise_for_status().json()["items"]
    known = next((stream for stream in streams if stream["name"] == name), None)
    return (known or api.post("streams", json={"name": name}).raise_for_status().json())["id"]


def push(api: httpx.Client, stream: int, files: Iterable[Path]) -> None:
    url = f"{api.base_url.join(f'streams/{stream}/frames')}".replace("http", "ws", 1)
    with connect(url, additional_headers={"Authorization": api.headers["Authorization"]}) as socket:
        for file in files:
            socket.send(file.read_bytes())
            time.sleep(1 / FRAMES_A_SECOND)  # only the newest frame is analysed


def events(lines: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Server-sent events, as each one's kind and data."""
    kind = ""
    for line in lines:
        field, _, value = line.partition(": ")
        if field == "event":
            kind = value
        elif field == "data":
            yield kind, json.loads(value)


def main(address: str, key_file: str, camera: str, *files: str) -> None:
    headers = {"Authorization": f"Bearer {Path(key_file).read_text().strip()}"}
    with httpx.Client(base_url=address, headers=headers, timeout=60) as api:
        stream, present = stream_called(api, camera), set()
        # Listening begins before the first frame is sent, so that no event is missed.
        with api.stream("GET", f"streams/{stream}/events") as reply, ThreadPoolExecutor() as pool:
            pushing = pool.submit(push, api, stream, map(Path, files))
            waiting = False
            for kind, data in events(reply.raise_for_status().iter_lines()):
                if kind == "state":
                    waiting = data["state"] == "waiting"
                if kind == "sighting":
                    present -= {data["id"], data.get("replaces")}
                    present |= {data["id"]} if data["ongoing"] else set()
                    who = data["animal"]["tag"] if data["animal"] else "An unknown cow"
                    print(who, "is there" if data["ongoing"] else "has gone", flush=True)
                if pushing.done() and waiting and not present:
                    break
            pushing.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
