"""The stored farms of every release keep their names and photos when evidence takes over."""

import sqlite3
import zipfile
from contextlib import closing

import pytest

from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.registry import Registry
from tests.support.data import ROOT
from tests.support.sightings import get_tags


def read_state(directory):
    with closing(sqlite3.connect(directory / "herdsight.db")) as connection:
        return [
            connection.execute(f"SELECT id, {columns} FROM {table} ORDER BY id").fetchall()
            for table, columns in (
                ("sightings", "animal_id, decision_id"),
                ("photos", "animal_id"),
                ("decisions", "undone"),
            )
        ]


def open_release(version, directory):
    with zipfile.ZipFile(ROOT / "tests" / "stored" / f"{version}.zip") as archive:
        archive.extract("herdsight.db", directory)
    return read_state(directory), Registry(directory)


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0", "0.2.1-adapted", "0.3.0"])
def test_resolving_the_migrated_evidence_gives_the_stored_names(tmp_path, version):
    stored, registry = open_release(version, tmp_path)
    with closing(registry.database):
        assert read_state(tmp_path) == stored
        with registry.database.begin_write() as session:
            get_pending_changes(session).sighting_ids.update(row[0] for row in stored[0])
        assert read_state(tmp_path) == stored


def test_a_migrated_readers_photos_and_names_follow_the_eid(tmp_path):
    _, registry = open_release("0.3.0", tmp_path)
    with closing(registry.database):
        before = registry.animals.get_animal(2)
        sighting_ids = [
            read.sighting for read in registry.reads.get_page(1).items if read.eid == before.eid
        ]
        registry.animals.update_animal(2, {"eid": None})
        heifer = registry.photos.enroll_photos("heifer", [], eid=before.eid).animal
        assert (registry.animals.get_animal(2).photo_count, heifer.photo_count) == (
            0,
            before.photo_count,
        )
        assert set(get_tags(registry, sighting_ids)) == {"heifer"}
