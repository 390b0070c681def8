import csv

import pytest

from tests.support.scripted import ScriptedDetector
from tests.support.tracks import AT_BUNK, BUNK, IN_CUBICLE, save_track

RANGE = {"since": "2025-03-03T00:00:00Z", "until": "2025-03-03T01:00:00Z"}


@pytest.fixture
def sighting(client, app_context):
    app_context.detectors.default = ScriptedDetector()
    stream_id = client.post("/streams", json={"name": "pen", "groups": ["7"]}).json()["id"]
    save_track(app_context.registry, stream_id, None, [(1, 3, IN_CUBICLE, "lying")])
    return save_track(
        app_context.registry,
        stream_id,
        "=1",
        [(0, 600, AT_BUNK, "standing"), (600, 1800, IN_CUBICLE, "lying")],
    )


def test_tracks_are_exported_as_json_csv_and_mot(client, sighting):
    points = client.get(f"/sightings/{sighting.id}/track").json()["points"]
    assert points[0] == {
        "time": "2025-03-03T00:00:00Z",
        "box": [400, 50, 600, 150],
        "posture": "standing",
    }

    def export_tracks(**query):
        return client.get(
            "/streams/1/tracks", params={**RANGE, "until": "2025-03-03T00:00:02Z", **query}
        )

    assert [len(track["points"]) for track in export_tracks().json()["items"]] == [2, 2]
    rows = list(
        csv.DictReader(export_tracks(format="csv").content.decode("utf-8-sig").splitlines())
    )
    assert (rows[-1]["tag"], rows[-1]["time"]) == ("'=1", "2025-03-03T00:00:02.000+00:00")
    lines = export_tracks(format="mot", fps=1).text.splitlines()
    assert lines[:3] == [
        "1,1,400.0,50.0,200.0,100.0,1,-1,-1,-1",
        "2,1,400.0,50.0,200.0,100.0,1,-1,-1,-1",
        "2,1000001,400.0,350.0,200.0,100.0,1,-1,-1,-1",
    ]


def test_a_group_from_a_herd_list_gets_its_time_budget_from_a_zone_drawn_later(client, sighting):
    herd_list = b'ID;PEN;Remarks\n"=1";7;"lame,\nleft hind"\nB;8;\n'
    client.post(
        "/gallery/import", data={"apply": True}, files={"file": herd_list}
    ).raise_for_status()
    (animal,) = client.get("/gallery", params={"group": "7"}).json()["items"]
    assert (animal["tag"], animal["notes"].split()) == ("=1", ["lame,", "left", "hind"])
    assert (
        client.post(
            "/streams/1/zones", json={"name": "bunk", "points": BUNK, "kind": "feed"}
        ).json()["kind"]
        == "feed"
    )

    (item,) = client.get("/reports/time-budget", params={**RANGE, "group": "7"}).json()["items"]
    assert [item[name] for name in ("feeding", "standing", "lying", "unobserved")] == [
        10,
        0,
        20,
        30,
    ]
    assert (
        len(client.get("/reports/time-budget", params={**RANGE, "format": "csv"}).text.splitlines())
        == 3
    )
    assert client.get("/attention").json()["items"] == []
    assert client.post("/attention/9/acknowledge").status_code == 404
