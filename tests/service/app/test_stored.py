"""tests/stored has a data folder of generated cows from each release. All must open for good.

From 0.2.0 on, each is a backup, which unzips to a data folder.
"""

import hashlib
import sqlite3
import zipfile
from contextlib import closing

import pytest
from standardwebhooks import Webhook

from herdsight_gallery.registry import Registry
from tests.support.data import ROOT
from tests.support.receivers import WebhookReceiver
from tests.support.service import Service, get_tag, run_command
from tests.support.waiting import wait_until

STORED = ROOT / "tests" / "stored"
pytestmark = pytest.mark.slow


def send_events_to(receiver, directory):
    with closing(sqlite3.connect(directory / "herdsight.db")) as connection, connection:
        if connection.execute("PRAGMA table_info(destinations)").fetchall():
            connection.execute("UPDATE destinations SET url = ?", [receiver.url])


@pytest.fixture(params=[STORED / "0.1.0.zip", STORED / "0.2.0.zip"], ids=lambda file: file.stem)
def stored(request, tmp_path):
    zipfile.ZipFile(request.param).extractall(tmp_path / "data")
    with WebhookReceiver() as receiver:
        send_events_to(receiver, tmp_path / "data")
        yield tmp_path / "data"


def test_a_released_data_directory_opens_without_loss(stored):
    with Service(stored, snapshot_days=36500) as service:
        herd = [(a["tag"], a["name"], a["photo_count"]) for a in service.list_items("/gallery")]
        assert herd == [("007", "Generated one", 2), ("12", "Generated two", 4), ("=30", None, 1)]
        assert service.identify_tag(service.http.get("/gallery/1/photos/1").content) == "007"
        # The newest was stored with no name, and is now known by her coat.
        wait_until(lambda: not service.list_items("/sightings", unknown=True))
        assert [get_tag(item) for item in service.list_items("/sightings")] == [
            "=30",
            "=30",
            "12",
            "007",
        ]
        assert service.list_items("/streams")[0]["username"] == "barn"
        assert len(service.get("/reports/daily", date="2026-03-05")["cows"][0]["times"]) == 1

        for decision in service.list_items("/review/decisions"):
            service.post(f"/review/decisions/{decision['id']}/undo")
        assert [(a["tag"], a["name"], a["eid"]) for a in service.list_items("/gallery")][1:] == [
            ("12", None, None),
            ("twelve", "Generated two", "982000000000022"),
        ]
    assert stored.stat().st_mode & 0o077 == 0


def test_a_data_directory_from_a_newer_release_is_rejected_unmodified(stored):
    def read_state():
        files = (path for path in stored.rglob("*") if path.is_file())
        return stored.stat().st_mode, {f: hashlib.sha256(f.read_bytes()).digest() for f in files}

    with closing(sqlite3.connect(stored / "herdsight.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = read_state()
    assert "newer herdsight" in run_command("serve", "--data", stored, check=False).stderr
    assert read_state() == before


def test_a_released_backup_restores_with_its_zones_keys_and_waiting_events(tmp_path):
    run_command("restore", "--data", directory := tmp_path / "data", STORED / "0.2.0.zip")
    with WebhookReceiver() as receiver:
        send_events_to(receiver, directory)
        with Service(directory) as service:
            assert service.get("/gallery/1")["national_id"] == "NL000000011"
            day = service.get("/reports/daily", date="2026-03-05")
            assert day["timezone"] == "Europe/Amsterdam"
            areas = [(area["zone"], area["observed_seconds"]) for area in day["places"]]
            assert areas[0] == (None, 12 * 3600)
            (animal_times,) = (cow["times"] for cow in day["cows"] if cow["animal"]["tag"] == "12")
            assert [(areas[entry["place"]][0], entry["seconds"]) for entry in animal_times] == [
                (None, 120),
                ("Feed fence", 90),
            ]
            display = {"Authorization": "Bearer stored-key"}
            assert service.http.get("/gallery", headers=display).status_code == 200
            assert service.http.delete("/gallery/1", headers=display).status_code == 403
            _, body, headers = wait_until(lambda: receiver.requests)[0]
    assert Webhook(b"stored secret").verify(body, headers)["event_type"] == "camera_down"


def test_a_stored_sighting_with_negative_duration_migrates_to_zero(tmp_path):
    zipfile.ZipFile(STORED / "0.2.0.zip").extractall(tmp_path)
    with closing(sqlite3.connect(tmp_path / "herdsight.db")) as connection, connection:
        connection.execute("UPDATE sightings SET ended_at = '2002-01-01 00:00:00' WHERE id = 1")
    with closing((registry := Registry(tmp_path)).database):
        whole, mended = registry.sightings.get_sightings([1, 2])
    assert mended.end == mended.start
    assert whole.end > whole.start


def test_a_stored_adaptation_is_served_and_can_be_rolled_back(tmp_path):
    run_command("restore", "--data", directory := tmp_path / "data", STORED / "0.2.1-adapted.zip")
    with Service(directory, tune=False) as service:
        service.wait_until_indexed()
        model, herd = service.get("/model"), service.list_items("/gallery")
        assert (model["name"], model["adaptation"]["kept"]) == ("adapted-1", True)
        assert [cow["photo_count"] for cow in herd] == [9] * 10
        photo = service.http.get("/gallery/1/photos/1").content
        assert service.identify_tag(photo) == "generated-0"
        assert service.post("/model/rollback")["name"] == "starter"
        assert service.identify_tag(photo) == "generated-0"


def test_a_farm_that_enrolled_itself_keeps_its_reads_links_frames_and_removed_photo(tmp_path):
    run_command("restore", "--data", directory := tmp_path / "data", STORED / "0.3.0.zip")
    with Service(directory, snapshot_days=36500) as service:
        service.wait_until_indexed()
        herd = [
            (cow["tag"], cow["eid"], cow["photo_count"]) for cow in service.list_items("/gallery")
        ]
        assert herd == [(f"generated-{n}", f"99900000000000{n}", 7) for n in (1, 2, 3, 5)]
        photo = service.list_items("/gallery/1/photos")[0]
        assert photo["origin"] == "tag reader of stream 1, sighting 5"
        assert (
            service.identify_tag(service.http.get("/gallery/1/photos/9").content) == "generated-1"
        )
        assert len(service.list_items("/sightings")) == 40
        assert len(service.list_items("/streams/1/reads")) == 20
        assert [item["eid"] for item in service.list_items("/reads/unknown")] == ["999000000000004"]
        assert [link["kind"] for link in service.list_items("/links")] == ["leads_to", "separate"]
        assert service.get("/streams/2")["rotation"] == 90
        assert service.list_items("/streams/1/frames")[0]["boxes"] == [[0.25, 0.25, 0.75, 0.875]]
        assert service.http.get("/streams/1/frames/1").content.startswith(b"\xff\xd8")

        service.post("/review/decisions/1/undo")
        assert service.get("/gallery/1")["photo_count"] == 8
