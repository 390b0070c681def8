import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest
from typer.testing import CliRunner

from herdsight.app.data_directory import open_registry
from herdsight.app.settings import Settings, SettingsError
from herdsight.cli.main import app
from herdsight.operations.backup import restore_backup
from herdsight_gallery.errors import GalleryError
from herdsight_gallery.herd.photos import NewPhoto
from herdsight_gallery.registry import Registry
from tests.support.data import ROOT

pytestmark = pytest.mark.slow


def enroll_animals(data, *tags):
    with closing((registry := Registry(data)).database):
        for tag in tags:
            traits = ((0, 0, 9, 9), "photo", None, False, bytes(144), b"embedding", "model")
            registry.photos.enroll_photos(tag, [NewPhoto((tag * 99).encode, "image/jpeg", *traits)])


def run_backup(data):
    return CliRunner().invoke(app, ["backup", "--data", str(data), str(data.parent / "farm.zip")])


def read_backups(data):
    return {file.name: file.read_bytes() for file in data.parent.glob("*.zip")}


@pytest.fixture
def farm_directory(tmp_path):
    """A farm of three cows, with a good backup beside it."""
    (directory := tmp_path / "data").mkdir()
    enroll_animals(directory, "a", "b")
    shutil.copy(directory / "herdsight.db", tmp_path / "older.db")
    enroll_animals(directory, "c")
    assert run_backup(directory).exit_code == 0
    return directory


def cut_a_photo(data, which=0):
    sorted(data.glob("photos/*/*"))[which].write_bytes(b"cut")


def make_a_photo_unreadable(data):
    (photo := next(data.glob("photos/*/*"))).unlink()
    photo.mkdir()


def lose_the_photos(data):
    shutil.rmtree(data / "photos")


def start_on_a_new_pc(data):
    shutil.rmtree(data)
    open_registry(Settings(data=data)).database.close()


def put_back_an_older_database(data):
    shutil.copy(data.parent / "older.db", data / "herdsight.db")


def delete_every_cow(data):
    with closing((registry := Registry(data)).database):
        for cow in list(registry.animals.iterate_animals()):
            registry.photos.delete_animal(cow.id)


def overwrite_the_page_of(data, name, change):
    with closing(sqlite3.connect(file := data / "herdsight.db")) as connection:
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page, size = connection.execute(query, [name]).fetchone()
    content, page_slice = bytearray(file.read_bytes()), slice((page - 1) * size, page * size)
    content[page_slice] = change(content[page_slice])
    file.write_bytes(content)


def damage_an_index(data):
    overwrite_the_page_of(data, "ix_photos_sha256", lambda page: page[:-20] + b"x" + page[-19:])


@pytest.mark.parametrize(
    ("damage", "expected_message"),
    [
        (cut_a_photo, ".jpeg was already damaged"),
        (make_a_photo_unreadable, ".jpeg was already lost"),
        (lose_the_photos, "already lost, with 2 more"),
        (damage_an_index, "the database was already damaged"),
        (start_on_a_new_pc, "another farm"),
        (put_back_an_older_database, "newer records"),
        (delete_every_cow, "the data folder holds none"),
    ],
)
def test_a_less_complete_backup_never_replaces_the_existing_one(
    farm_directory, damage, expected_message
):
    good = read_backups(farm_directory)["farm.zip"]
    damage(farm_directory)
    for _ in range(2):
        done = run_backup(farm_directory)
        assert done.exit_code == 1
        assert expected_message in done.stderr
        assert "was not replaced" in done.stderr
        assert "farm.aside-1.zip" in done.stdout
        assert read_backups(farm_directory).keys() == {"farm.zip", "farm.aside-1.zip"}
        assert read_backups(farm_directory)["farm.zip"] == good
    assert restore_backup(
        farm_directory.parent / "farm.aside-1.zip", farm_directory.parent / "rescued"
    ).sha256


def test_a_backup_set_aside_is_not_replaced_by_a_worse_one_either(farm_directory):
    cut_a_photo(farm_directory, 0)
    run_backup(farm_directory)
    before = read_backups(farm_directory)
    cut_a_photo(farm_directory, 1)
    assert "farm.aside-2.zip" in run_backup(farm_directory).stdout
    assert before.items() < read_backups(farm_directory).items()


def test_a_farm_that_has_moved_on_replaces_its_backup(farm_directory):
    before = read_backups(farm_directory)
    enroll_animals(farm_directory, "d")
    with closing((registry := Registry(farm_directory)).database):
        registry.photos.delete_animal(1)
    assert run_backup(farm_directory).exit_code == 0
    assert read_backups(farm_directory).keys() == before.keys()
    assert read_backups(farm_directory) != before


def test_a_released_backup_is_replaced_by_its_own_farm_alone(farm_directory, tmp_path):
    shutil.copy(ROOT / "tests" / "stored" / "0.2.0.zip", tmp_path / "farm.zip")
    assert "another farm" in run_backup(farm_directory).stderr
    restore_backup(tmp_path / "farm.zip", tmp_path / "restored")
    assert run_backup(tmp_path / "restored").exit_code == 0
    assert "damaged" in json.loads(
        zipfile.ZipFile(tmp_path / "farm.zip").read("herdsight-backup.json")
    )


def test_a_database_that_cannot_be_copied_leaves_the_backup_alone(farm_directory):
    before = read_backups(farm_directory)
    overwrite_the_page_of(farm_directory, "photos", lambda page: b"x" * len(page))
    error = run_backup(farm_directory).exception
    assert isinstance(error, SettingsError | GalleryError)
    assert "malformed" in str(error)
    assert read_backups(farm_directory) == before


@pytest.mark.parametrize("left", ["nothing", "an empty file", "empty tables"])
def test_photos_without_their_database_are_no_empty_herd(farm_directory, left):
    before, file = read_backups(farm_directory), farm_directory / "herdsight.db"
    file.unlink()
    if left == "an empty file":
        file.touch()
    elif left == "empty tables":
        enroll_animals(farm_directory)
    remains = file.exists() and file.read_bytes()
    with pytest.raises(SettingsError, match="herdsight restore"):
        open_registry(Settings(data=farm_directory))
    assert "herdsight restore" in str(run_backup(farm_directory).exception)
    assert (read_backups(farm_directory), file.exists() and file.read_bytes()) == (before, remains)

    (farm_directory / "photos").rename(farm_directory / "earlier photos")
    (farm_directory / "photos" / "ab").mkdir(parents=True)
    (farm_directory / "photos" / "ab" / "Thumbs.db").touch()
    open_registry(Settings(data=farm_directory)).database.close()
