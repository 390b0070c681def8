import csv
import io
import re
from datetime import datetime, timedelta
from urllib.parse import urljoin

import pytest
from openpyxl import load_workbook

from tests.support.sightings import save_sighting

pytestmark = pytest.mark.slow

HERD = """tag,eid,national_id,left
007,040000190869343,AT 19 0869 343,
=8,982000190869344,UK654321100044,2025-01-02
9,,X-12,
"""
START = datetime.fromisoformat("2026-07-01T22:30Z")


@pytest.fixture
def seen(client, app_context):
    """Sightings 1 and 2 are of the first two cows, and 3 is unknown. Only 1 was in a zone."""
    client.patch("/farm", json={"timezone": "Europe/Vienna"})
    client.post("/gallery/import", files={"file": HERD.encode()}, data={"apply": True})
    stream = client.post("/streams", json={"name": "lane"}).json()["id"]
    zone = app_context.registry.zones.add_zone(stream, "Feed", False, [(0, 0), (1, 0), (1, 1)])
    span = {"started_at": START, "ended_at": START + timedelta(seconds=90)}
    for animal in (1, 2, None):
        intervals = [(zone.id, *span.values())] * (animal == 1)
        save_sighting(
            app_context.registry, stream, *span.values(), animal, zone_intervals=intervals
        )
    return client


def test_filters_find_only_what_was_asked_for(seen):
    expected = {
        "gallery?eid=040 000190869343": [1],
        "gallery?eid=982000000000001": [],
        "sightings?tag=007": [1],
        "sightings?tag=7": [],
        "sightings?tag=%3D8": [2],
        "sightings?eid=982000190869344": [2],
        "sightings?eid=982000000000001": [],
        "sightings?zone=1": [1],
        "sightings?zone=feed": [1],
        "sightings?zone=water": [],
        "sightings?unknown=true": [3],
        "sightings?unknown=false": [2, 1],
        "keys?limit=5": [],
    }
    result = {query: [item["id"] for item in seen.get(query).json()["items"]] for query in expected}
    assert result == expected


def test_a_search_minds_neither_case_nor_accents(client):
    herd = "tag,name\n007,Zoë\n70,Ålborg\n8,100%\n"
    client.post("gallery/import", files={"file": herd.encode()}, data={"apply": True})
    searches = {"007 Zoë": ["007"], "zoe 007": ["007"], "ålborg": ["70"], "%": ["8"], "_": []}
    for text, tags in searches.items():
        assert [
            cow["tag"] for cow in client.get("gallery", params={"search": text}).json()["items"]
        ] == tags
    assert client.get("gallery?search=7&limit=1").json()["next"] == 1


def test_a_query_that_is_not_understood_is_refused(client):
    causes = {
        "gallery?name=Daisy": "takes cursor, eid, format",
        "sightings?cow=1&format=csv": "'cow' is no query parameter",
        "farm?x": "takes none",
        "gallery?tag=1&tag=2": "more than once",
        "gallery?tag=": "empty",
        "gallery?eid=": "empty",
        "sightings?eid=12&format=xlsx": "15 digits",
    }
    for query, cause in causes.items():
        reply = client.get(query)
        assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), query
    assert (
        client.post("identify?cropped=true", files={"image": b"x"}).json()["detail"][1:8]
        == "cropped"
    )


def test_tables_carry_local_time_eid_zone_and_duration(seen):
    def first_row(query):
        header, row, *_ = load_workbook(io.BytesIO(seen.get(f"{query}&format=xlsx").content)).active
        text = seen.get(f"{query}&format=csv").content.decode("utf-8-sig")
        in_csv = next(csv.DictReader(io.StringIO(text)))
        assert [*in_csv] == [cell.value for cell in header]
        return in_csv, {title: cell.value for title, cell in zip(in_csv, row, strict=True)}

    in_csv, in_xlsx = first_row("sightings?tag=007")
    assert (in_csv["start"], in_csv["local_start"]) == (
        "2026-07-01T22:30:00Z",
        "2026-07-02 00:30:00",
    )
    expected = {"tag": "007", "eid": "040000190869343", "duration_seconds": 90, "zone": "Feed"}
    assert expected.items() <= in_xlsx.items()
    _, day = first_row("reports/daily?date=2026-07-02")
    assert (day["eid"], str(day["local_last_seen"])) == ("040000190869343", "2026-07-02 00:31:30")


def test_the_xlsx_herd_list_imports_back_unchanged(seen):
    exported = seen.get("gallery?format=xlsx").content
    assert {cell.data_type for cell in load_workbook(io.BytesIO(exported)).active["B"]} == {"s"}
    assert seen.post("gallery/import", files={"file": exported}).json()["counts"]["none"] == 3


def test_icar_ids_have_their_countrys_scheme(seen):
    first, second, third = seen.get("gallery?format=icar").json()["member"]
    ids = (
        first["alternativeIdentifiers"][0],
        second["alternativeIdentifiers"][0],
        third["identifier"],
    )
    assert [item["scheme"] for item in ids] == [
        "eu.bovine",
        "uk.cts.eartag",
        "herdsight.national-id",
    ]


def test_a_birth_date_in_the_future_is_refused(seen):
    reply = seen.patch("gallery/1", json={"birth_date": "2099-01-01"})
    assert reply.json() == {"detail": "the birth date 2099-01-01 is in the future"}


def test_the_docs_stay_under_a_proxys_path(client):
    base = "https://farm.example/cows/"
    links = re.findall(r"""(?:href=|src=|url: )["'](.+?)["']""", client.get("docs").text)
    assert len(links) == 4
    for link in (urljoin(f"{base}docs", link) for link in links):
        assert client.get(link.removeprefix(base), headers={"Authorization": ""}).is_success
        assert link.startswith(base)
    assert (
        urljoin(f"{base}openapi.json", client.get("openapi.json").json()["servers"][0]["url"])
        == base
    )
