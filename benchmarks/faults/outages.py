"""A full disk, a database restart, and cameras that drop, stall, corrupt or change size.

The full disk is a small tmpfs, so this needs root.
"""

import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.tables import print_table
from tests.support.cameras import MjpegCamera, RtspServer, corrupt_video, transcode_video
from tests.support.data import encode_side_by_side, get_clip_path, read_clip_frames
from tests.support.servers import Postgres
from tests.support.service import Service
from tests.support.waiting import wait_until

Rows = Iterator[tuple[str, str, str]]
PHOTOS = [encode_side_by_side(picture) for picture in read_clip_frames(1, [0, 0.2, 0.4])]


def time_until(condition: Callable[[], object]) -> str:
    start = time.monotonic()
    wait_until(condition)
    return f"{time.monotonic() - start:.0f} s"


def create_progress_check(service: Service, stream: dict) -> Callable[[], bool]:
    path = f"/streams/{stream['id']}"
    initial_count = service.get(path)["frames_analysed"]
    return lambda: (
        (status := service.get(path))["frames_analysed"] > initial_count + 2
        and not status["last_error"]
    )


def wait_for_error(service: Service, stream: dict) -> str:
    return service.wait_for_stream(stream, lambda status: status["last_error"])["last_error"]


@contextmanager
def mount_small_disk(directory: Path) -> Iterator[Path]:
    (disk := directory / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], check=True)
    try:
        (directory / "data").symlink_to(disk)
        yield disk
    finally:
        subprocess.run(["umount", disk], check=True)


def fill_disk(disk: Path) -> None:
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(50 * 10**6))


def inject_full_disk(directory: Path) -> Rows:
    with (
        mount_small_disk(directory) as disk,
        Service(directory / "data", min_free_megabytes=10) as service,
        MjpegCamera(PHOTOS[1]) as camera,
    ):
        service.enroll("1", PHOTOS[0])
        stream = service.post("/streams", name="lane", url=camera.url)
        wait_until(lambda: service.list_items("/sightings"))
        fill_disk(disk)
        response, stream_error = service.try_enroll("1", PHOTOS[2]), wait_for_error(service, stream)
        assert response.status_code == 503 and service.identify(PHOTOS[1])[0]["animal"]
        (disk / "filler").unlink()
        recovery_time = time_until(create_progress_check(service, stream))
        assert service.enroll("1", PHOTOS[2])["photo_count"] == 2
        assert len(service.list_items("/sightings")) == 1
        yield "full disk", f"503 {response.json()['detail']}; stream: {stream_error}", recovery_time


def inject_kill_on_full_disk(directory: Path) -> Rows:
    with mount_small_disk(directory) as disk, Service(directory / "data") as service:
        service.enroll("1", PHOTOS[0])
        fill_disk(disk)
        service.kill()
        service.start()
        assert service.identify(PHOTOS[1])[0]["animal"]
        response = service.try_enroll("1", PHOTOS[2])
        (disk / "filler").unlink()
        recovery_time = time_until(lambda: service.try_enroll("1", PHOTOS[2]).is_success)
        yield (
            "a start on a full disk",
            f"{response.status_code} {response.json()['detail']}",
            recovery_time,
        )


def inject_database_restart(directory: Path) -> Rows:
    with (
        Postgres() as postgres,
        Service(directory / "data", database=postgres.create_database()) as service,
        MjpegCamera(PHOTOS[1]) as camera,
    ):
        service.enroll("1", PHOTOS[0])
        stream = service.post("/streams", name="lane", url=camera.url)
        wait_until(lambda: service.list_items("/sightings"))
        postgres.stop()
        response = service.http.get("/gallery")
        time.sleep(20)
        postgres.start()
        recovery_time = time_until(create_progress_check(service, stream))
        assert service.identify(PHOTOS[1])[0]["animal"]
        yield (
            "database down for 20 s",
            f"{response.status_code} {response.json()['detail'][:60]}",
            recovery_time,
        )


def inject_camera_faults(directory: Path) -> Rows:
    video, small_video = (
        transcode_video(
            get_clip_path(1), directory / f"{side}.mp4", filters=f"fps=10,scale={side}:-2"
        )
        for side in (500, 320)
    )
    corrupted = corrupt_video(video, directory / "noisy.mp4")
    with Service(directory / "data") as service, RtspServer(directory) as rtsp:
        service.enroll("1", PHOTOS[0])
        service.enroll("8", encode_side_by_side(*read_clip_frames(8, [0])))
        with rtsp.publish_video(video, "open") as source:
            stream = service.post("/streams", name="lane", url=rtsp.get_url("open"))
            time_until(create_progress_check(service, stream))
            source.send_signal(signal.SIGSTOP)
            stall_error = wait_for_error(service, stream)
        with rtsp.publish_video(video, "open"):
            yield "camera stalls", stall_error, time_until(create_progress_check(service, stream))
        drop_error = wait_for_error(service, stream)
        with rtsp.publish_video(small_video, "open"):
            yield (
                "camera drops, and returns at another size",
                drop_error,
                time_until(create_progress_check(service, stream)),
            )
            assert service.get(f"/streams/{stream['id']}/view")["height"] == 320
        with rtsp.publish_video(corrupted, "open"):
            time.sleep(20)
            status = service.get(f"/streams/{stream['id']}")
        with rtsp.publish_video(video, "open"):
            yield (
                "camera sends damaged video",
                status["last_error"] or status["state"],
                time_until(create_progress_check(service, stream)),
            )
        assert service.list_items("/sightings", animal=2) == []


if __name__ == "__main__":
    rows = []
    for outage in (
        inject_full_disk,
        inject_kill_on_full_disk,
        inject_database_restart,
        inject_camera_faults,
    ):
        with TemporaryDirectory() as directory:
            rows += outage(Path(directory))
    print_table("outages", ["fault", "what the service says", "working again after"], rows)
