from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import text, update

from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.snapshots import Snapshot
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import Base, OrphanedFileRow, get_utc_now
from herdsight_gallery.errors import ConflictError, GalleryError, InvalidValueError
from herdsight_gallery.herd.identifiers import clean_eid
from tests.support.sightings import save_sighting


def list_files(directory):
    return sorted(path.read_bytes() for path in directory.glob("photos/*/*"))


def store_sighting(registry, animal_id=None):
    snapshot = [Snapshot(b"012345", b"6789", "first model")]  # ten bytes in all
    stream = registry.streams.save_camera(Camera("lane"))
    return save_sighting(registry, stream, get_utc_now(), None, animal_id, snapshot)


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_build_exactly_the_tables(registry):
    with registry.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_registry_from_a_newer_version_is_refused(registry, open_registry):
    with registry.database.begin_write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(GalleryError, match="newer"):
        open_registry()


def test_a_failed_enrolment_leaves_no_animal_and_no_file(registry, new_photo, tmp_path):
    registry.photos.enroll_photos("first", [new_photo(0)])
    with pytest.raises(ConflictError, match="already enrolled as first"):
        registry.photos.enroll_photos("second", [new_photo(1), new_photo(0)])
    assert [animal.tag for animal in registry.animals.get_page().items] == ["first"]
    assert list_files(tmp_path) == [b"0"]


def test_a_photo_is_stored_once_but_may_show_two_cows(registry, new_photo):
    assert registry.photos.enroll_photos("uk1", [new_photo(0), new_photo(0)]).added == 1
    assert registry.photos.enroll_photos(" UK1 ", [new_photo(0)]).added == 0
    assert registry.photos.enroll_photos("uk2", [new_photo(0, box=(20, 0, 30, 10))]).added == 1


def test_many_writers_never_meet_a_locked_database(registry, new_photo, open_registry):
    both = [registry, open_registry()]
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda n: both[n % 2].photos.enroll_photos(str(n % 3), [new_photo(n)]), range(48)
            )
        )
    assert [animal.photo_count for animal in registry.animals.get_page().items] == [16] * 3


def test_history_follows_the_animal_id_and_not_the_tag(registry, new_photo, tmp_path):
    old = registry.photos.enroll_photos("12", [new_photo(0)]).animal
    store_sighting(registry, old.id)
    registry.animals.update_animal(old.id, {"tag": "12 (left)"})
    new = registry.photos.enroll_photos("12", [new_photo(1)]).animal
    assert registry.sightings.get_page(SightingFilter(old.id)).items[0].animal.tag == "12 (left)"
    assert registry.sightings.get_page(SightingFilter(new.id)).items == []
    registry.photos.delete_animal(old.id)
    assert [
        sighting.animal for sighting in registry.sightings.get_page(SightingFilter()).items
    ] == [None]
    assert list_files(tmp_path) == [b"1"]


@given(st.text("0123456789", min_size=15, max_size=15), st.sampled_from(["", " ", ".", "-"]))
def test_an_eid_is_the_same_however_it_is_grouped(digits, separator):
    assert clean_eid(digits[:3] + separator + digits[3:]) == digits


def test_an_eid_that_a_spreadsheet_rounded_is_refused():
    with pytest.raises(InvalidValueError, match="digits are lost"):
        clean_eid("9.82E+14")


def test_the_file_of_a_killed_enrolment_is_swept(registry, new_photo, tmp_path):
    registry.photos.enroll_photos("kept", [new_photo(0)])
    registry.photo_store.write_file(*registry.photo_store.reserve_files(["image/jpeg"]), b"orphan")
    registry.photo_store.sweep_orphaned_files()
    assert list_files(tmp_path) == [b"0", b"orphan"]  # its enrolment may still be under way
    with registry.database.begin_write() as session:
        session.execute(update(OrphanedFileRow).values(since=get_utc_now() - timedelta(days=1)))
    registry.photo_store.sweep_orphaned_files()
    assert list_files(tmp_path) == [
        b"0",
        b"orphan",
    ]  # the clock may have leapt during that enrolment
    registry.photo_store.sweep_orphaned_files()
    assert list_files(tmp_path) == [b"0"]
