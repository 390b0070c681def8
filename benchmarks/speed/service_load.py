"""The service itself, on all cores: a call to `/identify`, and how many RTSP cameras it holds."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.speed import fixtures
from benchmarks.speed.footage import Footage
from benchmarks.speed.timing import measure_median_milliseconds
from herdsight_models.imaging.decoding import encode_jpeg
from herdsight_models.imaging.preprocessing import resize_image
from tests.support.cameras import RtspServer
from tests.support.service import Service

_PUBLISHER_COUNT = 5  # at different offsets, so that the cameras are not all busy at once
_WARM_UP_SECONDS, _MEASURED_SECONDS = 8, 30
_MAX_MEGABYTES, _MAX_FRAME_AGE_SECONDS = 1000, 5
_MAX_CPU_FRACTION = 0.8  # the publishers and the RTSP server need the rest


@dataclass(frozen=True)
class Load:
    cameras: int
    cores: float
    megabytes: float
    mean_rate: float
    oldest_frame: float
    slowest_identify: float


def measure_identify(scene: Footage) -> tuple[float, float]:
    """Return the CPU and wall milliseconds of a call on a crop of 224 pixels."""
    crops = _encode_crops(scene)
    with _start_service(scene) as service:
        for crop in crops:
            service.identify(crop, cropped=True)
        start = _get_cpu_seconds(service)
        wall_milliseconds = measure_median_milliseconds(
            lambda crop: service.identify(crop, cropped=True), crops * 10, time.perf_counter
        )
        return 1000 * (_get_cpu_seconds(service) - start) / len(crops * 10), wall_milliseconds


def measure_capacity(scene: Footage, always_busy: bool) -> Load:
    """Five cameras give an estimate, which is lowered until the service keeps up."""
    with ExitStack() as stack:
        service, photo = stack.enter_context(_start_service(scene)), _encode_crops(scene)[0]
        rtsp, video = (
            stack.enter_context(RtspServer(service.data.parent)),
            scene.build_video(fixtures.DIRECTORY),
        )
        for index in range(_PUBLISHER_COUNT):
            start = index * scene.seconds // _PUBLISHER_COUNT
            stack.enter_context(rtsp.publish_video(video, f"open-{index}", start=start))
        print(initial_load := _measure_load(service, rtsp, _PUBLISHER_COUNT, photo), flush=True)
        camera_count = int(
            _PUBLISHER_COUNT * _MAX_CPU_FRACTION * len(os.sched_getaffinity(0)) / initial_load.cores
        )
        while True:
            for stream in service.list_items("/streams"):
                service.http.delete(f"/streams/{stream['id']}").raise_for_status()
            service.stop()  # resets the memory usage
            service.start().wait_until_indexed()
            print(load := _measure_load(service, rtsp, camera_count, photo), flush=True)
            is_lagging = always_busy and load.mean_rate < 0.9 * initial_load.mean_rate
            if load.megabytes > _MAX_MEGABYTES:
                camera_megabytes = (load.megabytes - initial_load.megabytes) / max(
                    camera_count - _PUBLISHER_COUNT, 1
                )
                max_count = _PUBLISHER_COUNT + int(
                    (0.97 * _MAX_MEGABYTES - initial_load.megabytes) / camera_megabytes
                )
                camera_count = max(min(max_count, camera_count - 1), 1)
            elif camera_count > 1 and (is_lagging or load.oldest_frame > _MAX_FRAME_AGE_SECONDS):
                camera_count = max(int(0.85 * camera_count), 1)
            else:
                return load


def _measure_load(service: Service, rtsp: RtspServer, camera_count: int, photo: bytes) -> Load:
    for index in range(camera_count):
        service.post(
            "/streams", name=str(index), url=rtsp.get_url(f"open-{index % _PUBLISHER_COUNT}")
        )
    time.sleep(_WARM_UP_SECONDS)
    before, start_cpu_seconds, start = (
        service.list_items("/streams"),
        _get_cpu_seconds(service),
        time.monotonic(),
    )
    memory, frame_ages, latencies = [], [], []
    while (seconds := time.monotonic() - start) < _MEASURED_SECONDS:
        time.sleep(1)
        latencies.append(
            measure_median_milliseconds(
                lambda p: service.identify(p, cropped=True), [photo], time.monotonic
            )
        )
        memory.append(service.memory / 1e6)
        after = service.list_items("/streams")
        frame_ages += [
            _MEASURED_SECONDS if s["frame_age"] is None else s["frame_age"] for s in after
        ]
    frame_count = np.mean(
        [b["frames_analysed"] - a["frames_analysed"] for a, b in zip(before, after, strict=True)]
    ).item()
    cores = (_get_cpu_seconds(service) - start_cpu_seconds) / seconds
    return Load(
        len(after), cores, max(memory), frame_count / seconds, max(frame_ages), max(latencies)
    )


@contextmanager
def _start_service(scene: Footage) -> Iterator[Service]:
    with (
        TemporaryDirectory() as directory,
        Service(
            fixtures.copy_data_directory(scene.seed, Path(directory)),
            detector=fixtures.DETECTOR_PATH,
        ) as service,
    ):
        service.wait_until_indexed()
        yield service


def _encode_crops(scene: Footage) -> list[bytes]:
    return [
        encode_jpeg(resize_image(crop, 224, 224), 224)
        for n in range(3)
        for crop in scene.render_portraits(n)
    ]


def _get_cpu_seconds(service: Service) -> float:
    return sum(psutil.Process(service.process.pid).cpu_times()[:2])
