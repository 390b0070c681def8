from contextlib import ExitStack, contextmanager

import pytest

from herdsight.video.discovery import search
from herdsight.video.discovery.onvif_profiles import fetch_stream_urls
from herdsight.video.discovery.search import find_streams
from herdsight.video.readers.errors import LoginError
from herdsight.video.readers.probe import probe_camera
from herdsight.video.readers.tls import CertificatePin
from herdsight_gallery.activity.streams import Camera
from tests.support.cameras import write_pattern_video
from tests.support.devices import LockedRtspDevice, OnvifDevice
from tests.support.waiting import find_free_port, wait_until


@pytest.fixture
def serving(rtsp, tmp_path):
    @contextmanager
    def play(*paths):
        with ExitStack() as stack:
            video = write_pattern_video(tmp_path / "pattern.mp4")
            for path in paths:
                stack.enter_context(rtsp.publish_video(video, path))
            for camera in (
                Camera("", rtsp.get_url(p), rtsp.username, rtsp.password) for p in paths
            ):
                wait_until(lambda camera=camera: probe_camera(camera, 3).ok)
            yield

    return play


def test_onvif_gives_the_streams_at_the_host_that_was_asked(rtsp, serving, monkeypatch):
    behind_a_router = f"rtsp://localhost:{rtsp.port}"
    profiles = {name: f"{behind_a_router}/{name}" for name in ("empty", "yard")}
    with OnvifDevice(profiles, rtsp.username, rtsp.password) as device, serving("yard"):
        monkeypatch.setattr(search, "ONVIF_PORTS", (find_free_port(), device.server_port))
        monkeypatch.setattr(search, "RTSP_PORT", rtsp.port)
        findings = find_streams(" 127.0.0.1 ", rtsp.username, rtsp.password, 3)
        assert [(s.name, s.url, s.width) for s in findings.streams] == [
            ("yard", rtsp.get_url("yard"), 128)
        ]
        assert "login" in find_streams(device.address, rtsp.username, "wrong", 3).cause
        assert device.failed_login_count == 1


@pytest.mark.parametrize(
    "quirk", [None, "http digest", "month zero", "clock needs login", "media2 only"]
)
def test_onvif_lists_the_profiles_that_answer_whatever_the_firmware(quirk):
    profiles = {
        "broken": None,
        "bad port": "rtsp://localhost:x/",
        "Main": "rtsp://localhost:8554/a",
    }
    with OnvifDevice(profiles, "farm", "p<ss", quirk) as device:
        url = f"http://{device.address}"
        camera, wrong_camera = (Camera("", url, "farm", password) for password in ("p<ss", "wrong"))
        streams = fetch_stream_urls(url, camera, 3, CertificatePin(camera))
        assert streams == [("Main", "rtsp://127.0.0.1:8554/a")]
        with pytest.raises(LoginError):
            fetch_stream_urls(url, wrong_camera, 3, CertificatePin(camera))


@pytest.mark.parametrize(
    "paths",
    [
        ["Streaming/Channels/201", "Streaming/Channels/202", "Streaming/Channels/701"],
        ["stream1", "stream2"],
    ],
    ids=["recorder", "camera"],
)
def test_the_usual_paths_give_channels_and_sub_streams(rtsp, serving, paths):
    with serving(*paths):
        findings = find_streams(f"127.0.0.1:{rtsp.port}", rtsp.username, rtsp.password, 3)
    assert [stream.url for stream in findings.streams] == list(map(rtsp.get_url, paths))
    assert findings.cause is None


def test_a_camera_that_ignores_the_channel_is_listed_once(rtsp, serving):
    with serving("cam/realmonitor"):
        findings = find_streams(f"127.0.0.1:{rtsp.port}", rtsp.username, rtsp.password, 3)
    assert [stream.name for stream in findings.streams] == [
        "Dahua, channel 1, main stream",
        "Dahua, channel 1, sub-stream",
    ]


def test_a_wrong_password_ends_the_search_at_once():
    with LockedRtspDevice("MD5") as device:
        assert "refused the login" in find_streams(device.address, "admin", "wrong", 3).cause
        assert device.failed_login_count == 1


def test_an_absent_device_is_reported():
    assert (
        "connection was refused"
        in find_streams(f"127.0.0.1:{find_free_port()}", None, None, 3).cause
    )
