"""Four busy 720p cameras, a webhook and API calls for 30 minutes, or the argument's minutes."""

import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.speed import fixtures, footage
from benchmarks.tables import print_table
from herdsight.app.container import AppContext
from herdsight.app.settings import load_settings
from herdsight.photos.review import MAX_SIGHTINGS
from herdsight_gallery.activity.snapshots import Snapshot
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import get_utc_now
from tests.support.cameras import RtspServer
from tests.support.data import encode_side_by_side
from tests.support.receivers import WebhookReceiver
from tests.support.service import Service
from tests.support.sightings import save_sighting

FOOTAGE = footage.create_busy_footage(footage.TEST_SEED)
READ_PATHS = (
    "/sightings",
    "/reports/daily",
    "/review/groups",
    "/metrics",
    "/streams/2/view",
    "/gallery",
)


def call_api(service: Service, iteration: int, photo: bytes) -> None:
    service.identify(photo)
    service.http.get(READ_PATHS[iteration % len(READ_PATHS)]).raise_for_status()
    if iteration % 10 == 0:
        cow = service.enroll("passing", photo, cropped=True)
        service.http.delete(f"/gallery/{cow['id']}").raise_for_status()
        with (
            service.open_events({"id": 3}) as events,
            service.http.stream("GET", "/streams/4/live"),
        ):
            next(events)


def fill_review_queue(data_directory: Path) -> None:
    """Review's memory grows with its queue up to a limit, which would look like a leak."""
    rng, crop = np.random.default_rng(0), next(FOOTAGE.render_portraits(0))[::2, ::2].copy()
    with closing(AppContext(load_settings(data=data_directory))) as context:
        registry, recognizer, jpeg = (
            context.registry,
            context.get_recognizer(),
            encode_side_by_side(crop),
        )
        stream, (typical,) = (
            registry.streams.save_camera(Camera("earlier")),
            recognizer.embed_crops([crop]),
        )
        registry.streams.remove_camera(stream)
        for index in range(MAX_SIGHTINGS):
            start = get_utc_now() - timedelta(seconds=MAX_SIGHTINGS - index)
            noises = rng.integers(-20, 21, (3, *typical.features.shape), np.int8)
            crops = (replace(typical, features=typical.features // 2 + noise) for noise in noises)
            snapshots = [
                Snapshot(jpeg, embedding.to_bytes(), recognizer.fingerprint) for embedding in crops
            ]
            save_sighting(registry, stream, start, snapshots=snapshots)


def run_soak(directory: Path, minutes: float) -> list[list[object]]:
    fixtures.prepare_fixtures(FOOTAGE.seed)
    photos, samples = (
        [encode_side_by_side(jpeg) for jpeg in FOOTAGE.read_keyframes(fixtures.DIRECTORY)],
        [],
    )
    with ExitStack() as stack:
        data_directory = fixtures.copy_data_directory(FOOTAGE.seed, directory)
        fill_review_queue(data_directory)
        service = stack.enter_context(Service(data_directory, detector=fixtures.DETECTOR_PATH))
        service.post("/destinations", url=stack.enter_context(WebhookReceiver()).url)
        rtsp = stack.enter_context(RtspServer(directory))
        process = psutil.Process(service.process.pid)
        video = FOOTAGE.build_video(fixtures.DIRECTORY)
        for index in range(4):
            stack.enter_context(
                rtsp.publish_video(video, path := f"open-{index}", start=14 * index)
            )
            service.post("/streams", name=path, url=rtsp.get_url(path))
        start = time.monotonic()
        for iteration in count():
            if (minute := (time.monotonic() - start) / 60) > minutes:
                break
            call_api(service, iteration, photos[iteration % len(photos)])
            time.sleep(1)
            # Exclude mapped files, whose eviction could hide a leak.
            megabytes = ((memory := process.memory_info()).rss - memory.shared) / 1e6
            samples.append((minute, megabytes, process.num_threads(), process.num_fds()))
        frame_count = sum(stream["frames_analysed"] for stream in service.list_items("/streams"))
        sighting_count = service.list_items("/sightings")[0]["id"] - MAX_SIGHTINGS
        traceback_count = service.log.count("Traceback")
        print(
            print(
                f"{frame_count} frames, {sighting_count} visits, {iteration} rounds of calls, "
                f"{traceback_count} tracebacks"
            )
        )
    return [
        [
            f"{part[0, 0]:.0f} to {part[-1, 0]:.0f}",
            *np.median(part[:, 1:], axis=0).round().astype(int),
        ]
        for part in np.array_split(np.array(samples), 6)
    ]


if __name__ == "__main__":
    with TemporaryDirectory() as root:
        rows = run_soak(Path(root), float(sys.argv[1]) if sys.argv[1:] else 30)
    print_table("Medians", ["minutes", "MB", "threads", "file handles"], rows)
