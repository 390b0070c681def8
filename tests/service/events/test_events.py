import json

import numpy as np
from standardwebhooks import Webhook

from tests.support.cameras import MjpegCamera
from tests.support.data import encode_side_by_side
from tests.support.receivers import Mosquitto, WebhookReceiver
from tests.support.waiting import wait_until

WHOLE, CORNER = [[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 0], [0.1, 0], [0, 0.1]]
EMPTY = encode_side_by_side(np.full((500, 500, 3), 120, np.uint8))


def wait_for_event(receiver, kind):
    return wait_until(
        lambda: next((event for event in receiver.events if event["event_type"] == kind), None),
        describe=lambda: receiver.events,
    )


def test_a_webhook_gets_every_kind_signed_and_loses_none_to_an_outage_and_a_kill(
    enrolled_service, cow_images
):
    enrolled_service.http.patch("/farm", json={"missing_hours": 0.002}).raise_for_status()
    with WebhookReceiver() as receiver, MjpegCamera(EMPTY) as camera:
        receiver.status = 500
        hook = enrolled_service.post("/destinations", url=receiver.url)
        stream = enrolled_service.post("/streams", name="lane", url=camera.url)
        for name, points in (("feed", WHOLE), ("corner", CORNER)):
            enrolled_service.post(f"/streams/{stream['id']}/zones", name=name, points=points)
        camera.frame = encode_side_by_side(cow_images["first"][1])
        wait_until(
            lambda: (
                enrolled_service.list_items("/destinations")[0]["waiting"] >= 2
                and receiver.requests
            )
        )
        camera.frame = EMPTY
        wait_until(
            lambda: not enrolled_service.list_items("/sightings", stream=stream["id"])[0]["ongoing"]
        )
        (listed,) = enrolled_service.list_items("/destinations")
        assert listed["last_error"] == "the receiver answered 500"
        assert not any(
            secret in json.dumps(listed) + enrolled_service.log
            for secret in ("s3cret", hook["secret"])
        )
        enrolled_service.kill()
        receiver.status = 204
        enrolled_service.start()

        left = wait_for_event(receiver, "zone_left")
        assert [e["event_type"] for e in receiver.events[:3]] == [
            "cow_seen",
            "zone_entered",
            "zone_left",
        ]
        assert (left["animal"]["tag"], left["zone"]["name"]) == ("first", "feed")
        assert receiver.events[0]["id"] == json.loads(receiver.requests[0][1])["id"]
        assert wait_for_event(receiver, "cow_missing")["animal"]["tag"] == "first"
        camera.frame = encode_side_by_side(cow_images["stranger"][0])
        wait_until(lambda: enrolled_service.list_items("/sightings")[0]["ongoing"])
        camera.frame = None
        assert wait_for_event(receiver, "unknown_cow")["stream"]["name"] == "lane"
        wait_for_event(receiver, "camera_down")
        camera.frame = EMPTY
        wait_for_event(receiver, "camera_up")

    for _, body, headers in receiver.requests:
        assert Webhook(hook["secret"]).verify(body, headers)["id"] == headers["webhook-id"]
    missed = [e["animal"]["tag"] for e in receiver.events if e["event_type"] == "cow_missing"]
    assert missed == ["first"]
    report = enrolled_service.get("/reports/daily")
    (first,) = (cow for cow in report["cows"] if cow["times"])
    assert [report["places"][at["place"]]["zone"] for at in first["times"]] == [None, "feed"]


def test_a_broker_gets_discovery_and_what_happened_while_it_was_down(
    enrolled_service, cow_images, tmp_path
):
    first, second = enrolled_service.list_items("/gallery")
    enrolled_service.http.patch(
        f"/gallery/{first['id']}", json={"name": "a/+/# {{ 1 }}"}
    ).raise_for_status()
    with (
        Mosquitto(tmp_path) as broker,
        MjpegCamera(encode_side_by_side(cow_images["first"][1])) as camera,
    ):
        added = enrolled_service.post(
            "/destinations", url=broker.url, username=broker.username, password="no"
        )
        wait_until(
            lambda: (
                "Not authorized"
                in str(enrolled_service.list_items("/destinations")[0]["last_error"])
            )
        )
        enrolled_service.http.patch(
            f"/destinations/{added['id']}", json={"password": broker.password}
        )
        node = f"herdsight_{enrolled_service.get('/farm')['farm_id']}"
        topics = [f"homeassistant/sensor/{node}/cow_{cow['id']}/config" for cow in (first, second)]
        wait_until(lambda: set(topics) <= dict(broker.messages).keys())
        config = json.loads(dict(broker.messages)[topics[0]])
        assert config["name"] == "first a/+/# {{ 1 }} last seen"

        broker.stop()
        enrolled_service.http.delete(f"/gallery/{second['id']}")
        enrolled_service.post("/streams", name="lane", url=camera.url)
        wait_until(lambda: enrolled_service.list_items("/destinations")[0]["waiting"])
        broker.start()
        assert wait_for_event(broker, "cow_seen")["animal"]["id"] == first["id"]
        wait_until(lambda: config["state_topic"] in dict(broker.messages))
        wait_until(lambda: dict(broker.messages)[topics[1]] == "")
        assert dict(broker.messages)[config["availability_topic"]] == "online"
    assert broker.password not in enrolled_service.log + json.dumps(
        enrolled_service.list_items("/destinations")
    )


def test_an_ignored_area_hides_the_cow_in_it(enrolled_service, cow_images):
    with MjpegCamera(encode_side_by_side(cow_images["first"][1])) as camera:
        stream = enrolled_service.post("/streams", name="lane", url=camera.url, enabled=False)
        zone = enrolled_service.post(
            f"/streams/{stream['id']}/zones", name="road", ignore=True, points=WHOLE
        )
        enrolled_service.http.patch(f"/streams/{stream['id']}", json={"enabled": True})
        enrolled_service.wait_for_stream(stream, lambda status: status["frames_analysed"] > 8)
        assert enrolled_service.list_items("/sightings", stream=stream["id"]) == []
        enrolled_service.http.delete(
            f"/streams/{stream['id']}/zones/{zone['id']}"
        ).raise_for_status()
        wait_until(lambda: enrolled_service.list_items("/sightings", stream=stream["id"]))
