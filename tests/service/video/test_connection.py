import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import av
import numpy as np
import pytest

from herdsight.video.readers.errors import NOT_FOUND_MESSAGE, CameraError
from herdsight.video.readers.frame_buffer import FrameBuffer
from herdsight.video.readers.probe import probe_camera, read_first_frame
from herdsight.video.readers.reader import CameraReader
from herdsight.video.streams.manager import StreamManager
from herdsight.video.streams.runner import StreamRunner
from herdsight_gallery.activity.streams import Camera
from tests.support.cameras import RtspServer, build_ffmpeg_command, write_pattern_video
from tests.support.data import encode_side_by_side
from tests.support.devices import (
    PASSWORD,
    USERNAME,
    HttpDevice,
    LockedRtspDevice,
    create_rsa_context,
)
from tests.support.scripted import ScriptedDetector
from tests.support.waiting import find_free_port, wait_until

PICTURE = np.zeros((48, 64, 3), np.uint8)
PICTURE[:24, :32] = 255
JPEG = encode_side_by_side(PICTURE)
HEAD = b"Content-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(JPEG)
MULTIPART = "multipart/x-mixed-replace;boundary=cut"
WITH_THUMBNAIL = JPEG[:2] + b"\xff\xe1" + (len(JPEG) + 2).to_bytes(2) + JPEG + JPEG[2:]


@contextmanager
def start_reader(camera):
    reader = CameraReader("test", camera, frames := FrameBuffer(), 3)
    reader.start()
    try:
        yield reader, frames
    finally:
        reader.stop()


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b"--cut\r\n" + HEAD + JPEG + b"\r\n", MULTIPART),
        (HEAD + JPEG + b"\r\n--cut\r\n", MULTIPART),
        (b"--cut\r\nContent-Type: image/jpg\r\n\r\n" + WITH_THUMBNAIL + b"\r\n", MULTIPART),
        (b"cut\r\n" + HEAD + JPEG, MULTIPART),
        (JPEG, "image/jpeg"),
        (WITH_THUMBNAIL, "application/octet-stream"),
    ],
    ids=["plain", "no first boundary", "no length", "no dashes", "snapshot", "untyped snapshot"],
)
def test_an_http_camera_gives_frame_after_frame_without_reconnecting(body, kind):
    with (
        HttpDevice(body, kind) as device,
        start_reader(Camera("", device.url, fps=50)) as (reader, got),
    ):
        wait_until(lambda: got.received > 3, 10, describe=lambda: reader.last_error)
        assert (reader.state, reader.reconnects) == ("running", 0)
        assert np.abs(got.take_frame().load().image.astype(int) - PICTURE).mean() < 2


def test_snapshots_are_asked_for_no_faster_than_they_are_analysed():
    with (
        HttpDevice(JPEG, "image/jpeg") as device,
        start_reader(Camera("", device.url, fps=0.1)) as pair,
    ):
        assert pair[1].wait(10)
        time.sleep(0.3)
        assert device.requests == 1
        pair[0].camera = Camera("", device.url, fps=50)
        wait_until(lambda: device.requests > 2, 5)


@pytest.mark.parametrize("login", ["Basic", "MD5", "SHA-256"])
def test_each_http_login_works_and_a_wrong_one_is_sent_once(login):
    with HttpDevice(JPEG, "image/jpeg", login) as device:
        with start_reader(Camera("", device.url, USERNAME, PASSWORD, fps=50)) as (reader, frames):
            wait_until(lambda: frames.received > 2, 10, describe=lambda: reader.last_error)
        assert (
            "refused the login" in probe_camera(Camera("", device.url, USERNAME, "wrong"), 3).cause
        )
        assert device.failed_login_count == 1


def test_a_refused_login_waits_for_an_edit(app_context):
    app_context.detectors.default = ScriptedDetector()
    with LockedRtspDevice("MD5") as device:
        camera = Camera("lane", f"rtsp://{device.address}/x", USERNAME, "wrong")
        runner = StreamRunner(app_context, app_context.registry.streams.save_camera(camera), camera)
        assert "5 minutes" in wait_until(lambda: runner.get_status().last_error)
        runner.update_camera(camera)
        time.sleep(1.2)  # longer than the first pause after any other fault
        assert device.failed_login_count == 1
        runner.update_camera(Camera("renamed", camera.url, USERNAME, "wrong"))
        wait_until(lambda: device.failed_login_count == 2, 5)
        runner.stop()
        runner.join()


@pytest.mark.parametrize("offered", [["SHA-256"], ["MD5", "SHA-256"], ["SHA-256", "MD5"]])
def test_rtsp_answers_an_md5_or_sha256_digest(offered):
    with LockedRtspDevice(*offered) as device:
        cause = probe_camera(Camera("", f"rtsp://{device.address}/x", USERNAME, PASSWORD), 3).cause
    assert (cause, device.failed_login_count) == (NOT_FOUND_MESSAGE, 0)


def test_an_occasional_503_costs_one_snapshot_and_a_403_is_no_wrong_password():
    with HttpDevice(JPEG, "image/jpeg") as device:
        device.statuses = [200, 200, 503]
        with start_reader(Camera("", device.url, fps=50)) as (reader, frames):
            wait_until(lambda: frames.received > 6, 10)
            assert (reader.state, reader.reconnects) == ("running", 0)
        for status, expected in ((503, "HTTP status 503"), (403, "denies access (403)")):
            device.statuses = [status]
            assert expected in probe_camera(Camera("", device.url, fps=50), 3).cause


def test_a_certificate_is_trusted_on_first_use_and_a_changed_one_gets_no_request(app_context):
    app_context.detectors.default = ScriptedDetector()
    with (
        HttpDevice(JPEG, "image/jpeg", "Basic", create_rsa_context()) as device,
        ExitStack() as stack,
    ):
        stack.callback((manager := StreamManager(app_context)).stop)
        login = {"username": USERNAME, "password": PASSWORD}
        stream = manager.add_stream({"name": "lane", "url": device.url, "fps": 20, **login})
        wait_until(lambda: stream.get_status().state == "running", describe=stream.get_status)
        stored = app_context.registry.streams.list_cameras()[stream.id].certificate
        assert stored == stream.get_status().certificate is not None

        device.tls = create_rsa_context()
        new_certificate = wait_until(lambda: stream.get_status().new_certificate)
        request_count = device.requests
        assert "certificate has changed" in manager.probe_stream({}, stream.id).cause
        assert device.requests == request_count

        manager.update_stream(stream.id, {"certificate": new_certificate})
        wait_until(lambda: stream.get_status().state == "running")
        assert stream.get_status().new_certificate is None


def test_a_stream_without_key_frames_is_not_blamed_on_the_cable():
    def generate_packets():
        while True:
            time.sleep(0.001)
            yield av.Packet(10)

    reader = CameraReader("test", Camera(""), FrameBuffer(), 0.01)
    with pytest.raises(CameraError, match="key-frame interval"):
        list(reader._iterate_until_stopped(generate_packets()))


def test_what_is_no_camera_is_reported_without_the_url():
    with HttpDevice(b"<html>Please log in</html>", "text/html") as device:
        assert "no readable" in probe_camera(Camera("", device.url), 3).cause
    cause = probe_camera(Camera("", f"http://127.0.0.1:{find_free_port()}/?key=hush"), 3).cause
    assert cause == "the connection was refused: check the address and port"


@pytest.mark.parametrize(("degrees", "corner"), [(90, (0, -1)), (180, (-1, -1)), (270, (-1, 0))])
def test_a_camera_is_turned_clockwise(degrees, corner):
    with HttpDevice(JPEG, "image/jpeg") as device:
        photo = read_first_frame(Camera("", device.url, rotation=degrees), 3)
    assert photo.image[corner].min() > 200
    assert (photo.height, photo.width) == photo.image.shape[:2]


@pytest.mark.slow
def test_flv_over_http(tmp_path):
    with HttpDevice(write_pattern_video(tmp_path / "a.flv").read_bytes(), "video/x-flv") as device:
        assert probe_camera(Camera("", device.url), 3).width == 128


@pytest.mark.slow
@pytest.mark.parametrize("habit", ["udp_only", "self_signed"])
def test_rtsp_over_udp_alone_and_under_a_self_signed_certificate(tmp_path, habit):
    video = write_pattern_video(tmp_path / "a.mp4", "-x264-params", "intra-refresh=1")
    with RtspServer(tmp_path, **{habit: True}) as server, server.publish_video(video, "open"):
        camera = Camera("", server.get_url("open"))
        wait_until(lambda: probe_camera(camera, 3).ok, 20, describe=lambda: probe_camera(camera, 3))
        cause = probe_camera(replace(camera, certificate="0" * 64), 3).cause
        assert ("certificate has changed" in str(cause)) == (habit == "self_signed")


@pytest.mark.slow
def test_pixels_are_made_square(tmp_path):
    squeezed = write_pattern_video(tmp_path / "a.mp4", "-vf", "scale=64:96,setsar=2")
    subprocess.run(
        build_ffmpeg_command("-i", squeezed, "-c", "copy", flv := tmp_path / "a.flv"), check=True
    )
    with HttpDevice(flv.read_bytes(), "video/x-flv") as device:
        assert read_first_frame(Camera("", device.url), 3).image.shape == (96, 128, 3)


def test_frames_from_a_backfill_queue_ahead_of_the_newest_until_they_are_stale():
    frames, now = FrameBuffer(), time.monotonic()
    for age, late in ((60, True), (2, True), (1, True), (0.4, False), (0.2, False)):
        frames.put(lambda: None, now - age, late)
    assert [round(now - frame.arrived_at, 1) for frame in iter(frames.take_frame, None)] == [
        2,
        1,
        0.2,
    ]
    assert (frames.received, frames.dropped) == (5, 2)
