"""Recordings, another tracker's visits and tag reads, over HTTP and MQTT."""

import json
import subprocess

from paho.mqtt.publish import single

from tests.support.cameras import build_ffmpeg_command
from tests.support.data import encode_side_by_side, get_clip_path
from tests.support.receivers import Mosquitto
from tests.support.service import get_tag
from tests.support.waiting import wait_until

EID = "982000190869343"


def test_an_uploaded_recording_becomes_a_sighting_at_its_own_time(enrolled_service, tmp_path):
    stream, video = (
        enrolled_service.post("/streams", name="yard", enabled=False),
        tmp_path / "clip.h264",
    )
    subprocess.run(
        build_ffmpeg_command("-i", get_clip_path(8), "-t", 1.2, "-preset", "ultrafast", video),
        check=True,
    )
    files = [("files", ("../2025-03-14T06-30-00Z", video.read_bytes())), ("files", ("a.txt", "no"))]
    upload = enrolled_service.http.post(
        "/recordings", data={"stream": stream["id"]}, files=files
    ).json()
    result = wait_until(lambda: enrolled_service.get(f"/recordings/{upload['id']}")["result"])
    assert (result["files"], [item["source"] for item in result["skipped"]]) == (1, ["a.txt"])
    (sighting,) = enrolled_service.list_items("/sightings", stream=stream["id"])
    assert (get_tag(sighting), sighting["start"][:19]) == ("second", "2025-03-14T06:30:00")
    assert (
        enrolled_service.get(f"/gallery/{sighting['animal']['id']}/whereabouts")["stream"]["name"]
        == "yard"
    )
    wait_until(lambda: not list((enrolled_service.data / "recordings").iterdir()))


def test_an_external_track_is_identified_by_a_vote(enrolled_service, cow_images):
    stream = enrolled_service.post("/streams", name="frigate", enabled=False)
    box = json.dumps(
        enrolled_service.identify(photo := encode_side_by_side(cow_images["first"][1]))[0]["box"]
    )
    fields = {"stream": stream["id"], "start": "1741930205.5", "end": "1741930211", "boxes": box}
    sighting = enrolled_service.http.post("/sightings", data=fields, files={"images": photo}).json()
    assert (get_tag(sighting), sighting["start"]) == ("first", "2025-03-14T05:30:05.500000Z")
    assert enrolled_service.http.get(f"/sightings/{sighting['id']}/snapshot").is_success


def test_reads_come_as_json_as_a_table_and_by_mqtt(service, tmp_path):
    stream = service.post("/streams", name="exit", enabled=False)["id"]
    path, read = f"/streams/{stream}/reads", {"eid": int(EID), "time": "2025-03-14T05:30:05Z"}
    result = service.post(path, reads=[read])
    assert (result["added"], result["already_there"], result["unknown_eids"]) == (1, 0, [EID])
    table = f"EID;Time\n{EID};2025-03-14T05:30:05Z\n{EID};2025-03-14T17:30:05Z\n"
    assert service.http.post(path, files={"file": table.encode()}).json()["added"] == 1
    error_response = service.http.post(path, json={"reads": [read, {**read, "eid": "7"}]})
    assert error_response.json()["detail"].startswith("reads.1: an eid has 15 digits")
    with Mosquitto(tmp_path) as broker:
        login = {"username": broker.username, "password": broker.password}
        service.post("/destinations", url=broker.url, **login)
        base = f"herdsight/{service.get('/farm')['farm_id']}"
        wait_until(lambda: f"{base}/status" in dict(broker.messages))
        for payload in ("no JSON", json.dumps({"eid": EID})):
            single(
                f"{base}/cameras/{stream}/reads",
                payload,
                1,
                hostname="127.0.0.1",
                port=broker.port,
                auth=login,
            )
        wait_until(lambda: len(service.list_items(path)) == 3)
    service.wait_until_indexed()
    assert [(item["eid"], item["reads"]) for item in service.get("/reads/unknown")["items"]] == [
        (EID, 3)
    ]
    assert service.http.delete(path).json()["reads"] == 3
