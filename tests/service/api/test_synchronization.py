"""A client stays in step through `updated_since`, events and idempotent requests."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from herdsight.events.outbox_dispatcher import OutboxDispatcher
from herdsight_gallery.activity.sighting_reports import SightingReport
from herdsight_gallery.activity.track_points import TrackPoint
from herdsight_gallery.system.outbox import EVENT_TYPES
from tests.support.data import encode_side_by_side
from tests.support.scripted import render_cow
from tests.support.service import get_tag
from tests.support.sightings import format_eid, get_time_at, save_sighting

pytestmark = pytest.mark.slow


@pytest.fixture
def stream_id(client):
    return client.post("/streams", json={"name": "lane", "enabled": False}).json()["id"]


@pytest.fixture
def take_events(app_context):
    outbox = app_context.registry.outbox
    destination = outbox.add_destination("http://127.0.0.1:9/hook", None, "secret", EVENT_TYPES)

    def take():
        bodies = []
        OutboxDispatcher(outbox, destination.id, bodies.append).dispatch_batch()
        return [*map(json.loads, bodies)]

    return take


@pytest.fixture
def post_sighting(client, stream_id):
    def post(**fields):
        data = {
            "stream": stream_id,
            "start": get_time_at(0).timestamp(),
            "end": get_time_at(9).timestamp(),
        }
        return client.post(
            "/sightings",
            data=data | fields,
            files={"images": encode_side_by_side(render_cow("first"))},
        )

    return post


def test_a_client_that_follows_the_changes_holds_what_the_registry_holds(
    client, app_context, stream_id
):
    mirror, since = {}, "2000-01-01T00:00:00Z"

    def synchronize():
        cursor, changes = 0, []
        while cursor is not None:
            page = client.get(
                "/sightings", params={"updated_since": since, "cursor": cursor, "limit": 2}
            ).json()
            cursor, changes = page["next"], changes + page["items"]
        mirror.update((change["id"], change) for change in changes)
        live = {key: sighting for key, sighting in mirror.items() if not sighting["deleted"]}
        assert live == {
            sighting["id"]: sighting for sighting in client.get("/sightings").json()["items"]
        }
        return changes

    ids = [
        save_sighting(app_context.registry, stream_id, get_time_at(60 * minute)).id
        for minute in range(5)
    ]
    since = synchronize()[-1]["updated_at"]
    client.post("/review/name", json={"sightings": ids[:1], "tag": "007"})
    span = {"since": get_time_at(50).isoformat(), "until": get_time_at(70).isoformat()}
    assert (
        client.delete(f"/streams/{stream_id}/sightings", params={**span, "apply": False}).json()[
            "sightings"
        ]
        == 1
    )
    assert client.get(f"/sightings/{ids[1]}").status_code == 200
    client.delete(f"/streams/{stream_id}/sightings", params=span)
    assert [(change["id"], change["deleted"]) for change in synchronize()] == [
        (ids[4], False),
        (ids[0], False),
        (ids[1], True),
    ]
    named = client.get(f"/sightings/{ids[0]}").json()
    assert (named["identity_source"], named["probability"]) == ("manual", 1)
    assert client.get(f"/sightings/{ids[1]}").status_code == 404
    assert ',"manual",1.0,' in client.get("/sightings", params={"format": "csv"}).text


def test_each_change_of_name_is_an_event_with_the_eid_and_the_snapshot(
    client, app_context, stream_id, take_events
):
    registry = app_context.registry
    first = registry.photos.enroll_photos("first", [], eid=format_eid(1)).animal.id
    sighting = save_sighting(registry, stream_id, get_time_at(0), ongoing=True)
    save_sighting(registry, stream_id, get_time_at(0), animal_id=first, sighting_id=sighting.id)
    (seen,) = take_events()
    assert (seen["event_type"], seen["animal"]["eid"], seen["snapshot"]) == (
        "cow_seen",
        format_eid(1),
        f"/sightings/{sighting.id}/snapshot",
    )
    decision = client.post(
        "/review/name", json={"sightings": [sighting.id], "tag": "second"}
    ).json()
    client.post(f"/review/decisions/{decision['id']}/undo")
    client.delete(f"/gallery/{first}")
    assert [
        (event["event_type"], event["previous_animal"]["tag"], get_tag(event))
        for event in take_events()
    ] == [
        ("sighting_updated", "first", "second"),
        ("sighting_updated", "second", "first"),
        ("sighting_updated", "first", None),
    ]


def test_a_sighting_that_a_crash_ended_gets_its_last_events(app_context, stream_id, take_events):
    registry, start = app_context.registry, get_time_at(0).timestamp()
    registry.zones.add_zone(stream_id, "Pen", False, [(0, 0), (1, 0), (1, 1), (0, 1)])
    points = tuple(TrackPoint(start + second, (0.2, 0.2, 0.6, 0.6)) for second in range(9))
    registry.sighting_reports.save_report(
        stream_id, SightingReport(start, start + 8, points=points, frame_size=(9, 9))
    )
    for _ in range(2):
        registry.sighting_reports.close_sightings()
    assert [event["event_type"] for event in take_events()] == [
        "zone_entered",
        "zone_left",
        "unknown_cow",
    ]


def test_concurrent_retries_on_a_nearly_full_disk_store_one_sighting(
    app_context, post_sighting, monkeypatch
):
    monkeypatch.setattr(app_context.disk, "is_nearly_full", lambda: True)
    with ThreadPoolExecutor(3) as pool:
        assert (
            len(
                {
                    response.json()["id"]
                    for response in pool.map(lambda _: post_sighting(), range(3))
                }
            )
            == 1
        )


def test_a_label_lands_on_a_cow_that_the_camera_sees_too(
    app_context, enrolled_ids, stream_id, post_sighting
):
    camera_sighting = save_sighting(
        app_context.registry,
        stream_id,
        get_time_at(0),
        get_time_at(60),
        enrolled_ids["first"],
        similarity=0.1,
    )
    labeled = post_sighting(external_id="frigate-7", label="mounting").json()
    assert (get_tag(labeled), labeled["label"], labeled["external_id"]) == (
        "first",
        "mounting",
        "frigate-7",
    )
    assert app_context.registry.sightings.get_sightings([camera_sighting.id]) == [camera_sighting]
    assert post_sighting(external_id="frigate-7", label="mounting").json()["id"] == labeled["id"]
    assert post_sighting(external_id="frigate-7", label="lying").status_code == 409


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"tag": "007"}, "'tag' is no field"), ({"start": 4e9, "end": 4e9}, "between 1971 and now")],
)
def test_a_sighting_that_would_lose_a_field_or_is_in_the_future_is_refused(
    post_sighting, fields, cause
):
    response = post_sighting(**fields)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True)
