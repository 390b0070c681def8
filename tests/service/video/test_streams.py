import csv
import io
import signal
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import psutil
import pytest
from PIL import Image
from websockets.sync.client import connect

from herdsight_models.detection.detector import compute_iou
from herdsight_models.imaging.preprocessing import resize_image
from tests.support.cameras import MjpegCamera, corrupt_video, transcode_video
from tests.support.data import encode_side_by_side, get_clip_path
from tests.support.service import get_tag
from tests.support.waiting import find_free_port, wait_until


@pytest.fixture(scope="module")
def videos(data_directory, tmp_path_factory):
    """The first half second of the second cow, slowed to four seconds."""
    folder, slowly = tmp_path_factory.mktemp("videos"), "trim=0:0.5,setpts=8*PTS,fps=10"
    return {
        c: transcode_video(get_clip_path(8), folder / f"{c}.mp4", c, filters=slowly)
        for c in ("h264", "h265")
    }


def wait_for_name(service, stream, tag):
    def sightings():
        return service.list_items("/sightings", stream=stream["id"])

    return wait_until(lambda: [s for s in sightings() if get_tag(s) == tag], describe=sightings)[0]


def is_running(status):
    return status["state"] == "running" and status["frames_analysed"] > 0


@contextmanager
def open_push_socket(service, stream):
    url = f"ws://127.0.0.1:{service.port}/streams/{stream['id']}/frames"
    with connect(url, additional_headers=service.headers, proxy=None) as socket:
        yield socket


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_a_sighting_over_rtsp_is_one_named_sighting_with_a_snapshot(
    enrolled_service, rtsp, videos, codec
):
    with rtsp.publish_video(videos[codec], f"open-{codec}"):
        stream = enrolled_service.post("/streams", name="lane", url=rtsp.get_url(f"open-{codec}"))
        assert wait_for_name(enrolled_service, stream, "second")["ongoing"]
        enrolled_service.wait_for_stream(stream, lambda status: status["frames_analysed"] > 10)
    wait_until(lambda: not wait_for_name(enrolled_service, stream, "second")["ongoing"])
    (sighting,) = enrolled_service.list_items("/sightings", stream=stream["id"])
    assert sighting["start"] < sighting["end"]
    snapshot = enrolled_service.http.get(f"/sightings/{sighting['id']}/snapshot").content
    assert enrolled_service.identify_tag(snapshot) == "second"


def test_an_awkward_password_works_and_shows_nowhere(service, rtsp, videos):
    login = {"username": rtsp.username, "password": rtsp.password}
    with rtsp.publish_video(videos["h264"], "private"):
        good = service.post("/streams", name="good", url=rtsp.get_url("private"), **login)
        inline = rtsp.get_url("private?token=hush-two").replace("//", "//barn:hush#one@")
        bad = service.post("/streams", name="bad", url=inline)
        service.wait_for_stream(good, is_running)
        assert "login" in service.wait_for_stream(bad, lambda s: s["last_error"])["last_error"]
        assert psutil.Process(service.process.pid).children() == []
    refusal = service.http.post("/streams", json={"url": inline, "password": ["hush-three"]})
    shown = service.log + service.http.get("/streams").text + refusal.text
    assert not any(secret in shown for secret in ("hush", "p#ss", "p%23ss"))


def test_a_camera_that_drops_is_picked_up_again(service, rtsp, videos):
    stream = service.post("/streams", name="lane", url=rtsp.get_url("open-again"))
    for codec in ("h264", "h265"):
        down = service.wait_for_stream(stream, lambda status: status["state"] == "reconnecting")
        with rtsp.publish_video(videos[codec], "open-again"):
            up = service.wait_for_stream(stream, lambda status: not status["last_error"])
            assert up["state"] == "running"
            service.wait_for_stream(stream, lambda s, was=down: s["drops"] > was["drops"])


def test_a_stall_and_corrupt_video_are_each_named(service, rtsp, videos, tmp_path):
    stream = service.post("/streams", name="lane", url=rtsp.get_url("open-ailing"))
    with rtsp.publish_video(
        corrupt_video(videos["h264"], tmp_path / "damaged.mp4"), "open-ailing"
    ) as source:
        service.wait_for_stream(stream, lambda status: "damaged" in (status["last_error"] or ""))
        source.send_signal(signal.SIGSTOP)
        status = service.wait_for_stream(stream, lambda status: status["state"] == "reconnecting")
    assert "sent nothing" in status["last_error"]


def test_unreachable_cameras_report_the_cause_and_block_no_other_stream(
    enrolled_service, cow_images
):
    with MjpegCamera() as silent, MjpegCamera(encode_side_by_side(cow_images["first"][1])) as alive:
        hung = enrolled_service.post("/streams", name="hung", url=silent.url)
        absent = enrolled_service.post(
            "/streams", name="absent", url=f"rtsp://127.0.0.1:{find_free_port()}/x"
        )
        wait_for_name(
            enrolled_service,
            enrolled_service.post("/streams", name="alive", url=alive.url),
            "first",
        )
        assert (
            "refused"
            in enrolled_service.wait_for_stream(absent, lambda s: s["last_error"])["last_error"]
        )
        status = enrolled_service.wait_for_stream(hung, lambda status: status["reconnects"])
        assert (status["state"], status["frames_received"]) == ("reconnecting", 0)
        assert "sent nothing" in status["last_error"]


def test_each_camera_has_its_own_tracks(enrolled_service, cow_images):
    with (
        MjpegCamera(encode_side_by_side(cow_images["first"][1])) as one,
        MjpegCamera(encode_side_by_side(cow_images["second"][1])) as two,
    ):
        cameras = {"first": one, "second": two}
        streams = {
            tag: enrolled_service.post("/streams", name=tag, url=c.url)
            for tag, c in cameras.items()
        }
        for tag, stream in streams.items():
            wait_for_name(enrolled_service, stream, tag)
            assert len(enrolled_service.list_items("/sightings", stream=stream["id"])) == 1


def test_events_and_live_view_follow_a_change_of_resolution(enrolled_service, cow_images):
    with MjpegCamera(encode_side_by_side(cow_images["first"][1])) as camera:
        stream = enrolled_service.post("/streams", name="lane", url=camera.url)
        with enrolled_service.open_events(stream) as events:
            assert next(events)[0] == "state"
            next(news for kind, news in events if kind == "sighting" and get_tag(news) == "first")
            frames = (news for kind, news in events if kind == "detections")
            before = next(frames)["detections"][0]
            camera.frame = encode_side_by_side(resize_image(cow_images["first"][1], 1000, 1000))
            after = next(news for news in frames if news["width"] == 1000)["detections"][0]
        assert after["track"] == before["track"]
        assert compute_iou([after["box"]], [[2 * side for side in before["box"]]]) > 0.8
        with enrolled_service.http.stream("GET", f"/streams/{stream['id']}/live") as reply:
            body = b""
            for chunk in reply.iter_bytes():
                if (body := body + chunk).count(b"--frame") > 1:
                    break
        assert Image.open(io.BytesIO(body.split(b"\r\n\r\n", 1)[1])).size == (1000, 1000)


def test_of_a_burst_of_pushed_frames_the_newest_is_analysed(service, cow_images):
    stream = service.post("/streams", name="pushed")
    with open_push_socket(service, stream) as socket, service.open_events(stream) as events:
        next(events)
        for frame in [encode_side_by_side(cow_images["first"][1])] * 60 + [
            encode_side_by_side(cow_images["first"][1][:, :400])
        ]:
            socket.send(frame)
        next(news for kind, news in events if kind == "detections" and news["width"] == 400)
    status = service.get(f"/streams/{stream['id']}")
    assert status["drops"] + status["frames_analysed"] == status["frames_received"] == 61
    assert status["drops"] > 30
    assert status["frame_age"] >= 0


def test_pushed_frames_name_a_cow_even_after_a_bad_one(enrolled_service, cow_images):
    stream = enrolled_service.post("/streams", name="=lane()")
    began = datetime.now(UTC).isoformat()
    with open_push_socket(enrolled_service, stream) as socket:
        socket.send(b"no JPEG")
        assert (
            "skipped"
            in enrolled_service.wait_for_stream(stream, lambda s: s["last_error"])["last_error"]
        )
        for count in range(4):
            socket.send(encode_side_by_side(cow_images["second"][1]))
            enrolled_service.wait_for_stream(
                stream, lambda status, n=count: status["frames_analysed"] > n
            )
    cow = wait_for_name(enrolled_service, stream, "second")["animal"]["id"]
    assert len(enrolled_service.list_items("/sightings", animal=cow, since=began)) == 1
    assert enrolled_service.list_items("/sightings", animal=cow, until=began) == []
    sheet = enrolled_service.http.get("/sightings", params={"animal": cow, "format": "csv"}).content
    (row,) = csv.DictReader(io.StringIO(sheet.decode("utf-8-sig")))
    assert (row["tag"], row["stream"]) == ("second", "'=lane()")


def test_pushed_frames_may_carry_their_time_and_detections_give_the_sighting(
    enrolled_service, cow_images
):
    stream = enrolled_service.post("/streams", name="pushed")
    with open_push_socket(enrolled_service, stream) as socket:
        for count in range(4):
            socket.send(
                b"%.1f\n" % (1741930205.1 + count / 2)
                + encode_side_by_side(cow_images["second"][1])
            )
            enrolled_service.wait_for_stream(
                stream, lambda status, n=count: status["frames_analysed"] > n
            )
        (seen,) = enrolled_service.get(f"/streams/{stream['id']}/view")["detections"]
    (sighting,) = enrolled_service.list_items("/sightings", stream=stream["id"])
    assert (sighting["id"], sighting["start"][:19]) == (seen["sighting"], "2025-03-14T05:30:05")


def test_urls_that_would_read_local_files_are_refused(service, videos):
    local = videos["h264"]
    for url in (str(local), f"file://{local}", f"concat:{local}", f"subfile,,:{local}", "pipe:0"):
        reply = service.http.post("/streams", json={"name": "local", "url": url})
        assert (reply.status_code, "rtsp://" in reply.json()["detail"]) == (422, True)


def test_a_redirect_to_a_local_file_is_not_followed(service, cow_images, tmp_path):
    (tmp_path / "local.jpg").write_bytes(encode_side_by_side(cow_images["first"][0]))
    with MjpegCamera() as camera:
        camera.redirect = f"file://{tmp_path}/local.jpg"
        stream = service.post("/streams", name="sly", url=camera.url)
        assert service.wait_for_stream(stream, lambda s: s["reconnects"])["frames_received"] == 0


def test_a_stream_is_paused_and_deleted(service, cow_images):
    with MjpegCamera(encode_side_by_side(cow_images["first"][0])) as camera:
        stream = service.post("/streams", name="lane", url=camera.url)
        path = f"/streams/{stream['id']}"
        wait_until(lambda: service.list_items("/sightings", stream=stream["id"]))
        assert service.http.patch(path, json={"enabled": False}).json()["state"] == "disabled"
        time.sleep(0.5)
        received = service.get(path)["frames_received"]
        time.sleep(0.5)
        assert service.get(path)["frames_received"] == received
    assert service.http.delete(path).status_code == 204
    assert service.http.get(path).status_code == 404
    assert [s["ongoing"] for s in service.list_items("/sightings", stream=stream["id"])] == [False]


def test_streams_resume_after_a_kill_and_the_open_sighting_is_closed(service, cow_images):
    with MjpegCamera(encode_side_by_side(cow_images["first"][0])) as camera:
        stream = service.post("/streams", name="lane", url=camera.url)

        def ongoing():
            return [
                seen["ongoing"] for seen in service.list_items("/sightings", stream=stream["id"])
            ]

        wait_until(ongoing)
        service.kill()
        service.start()
        wait_until(lambda: len(ongoing()) == 2)
        assert ongoing() == [True, False]
