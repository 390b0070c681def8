import json
import shutil
import zipfile
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from herdsight.app.container import AppContext
from herdsight.app.data_directory import DataDirectory, open_registry
from herdsight.app.settings import Settings, SettingsError
from herdsight.operations.backup import create_backup, restore_backup
from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.identification import identify_photo
from herdsight.photos.uploads import PhotoUpload
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.herd.photos import PhotoRepository
from herdsight_gallery.registry import DATABASE_FILE, Registry
from herdsight_models.imaging.decoding import Photo
from tests.support.adapted import activate_copied_model
from tests.support.cameras import MjpegCamera
from tests.support.data import encode_side_by_side
from tests.support.service import Service, run_command
from tests.support.waiting import find_free_port, wait_until


def add_animal(context, cows, tag):
    return enroll_uploads(
        context, tag, [PhotoUpload(tag, lambda: encode_side_by_side(cows[tag][0]))]
    ).animal


def test_a_restored_farm_gives_the_same_answers_with_its_adapted_model(
    context, cow_images, tmp_path
):
    add_animal(context, cow_images, "first")
    activate_copied_model(context)
    add_animal(context, cow_images, "second")
    (context.settings.data / "herdsight.toml").write_text('port = 8123\nstorage = "elsewhere"\n')
    create_backup(context.settings, file := tmp_path / "farm.zip")
    restore_backup(file, restored_directory := tmp_path / "restored")
    photo = Photo.from_image(cow_images["first"][1])
    with closing(
        AppContext(context.settings.model_copy(update={"data": restored_directory}))
    ) as restored:
        assert restored.get_recognizer().embedder.spec.name == "adapted-1"
        context.wait_until_indexed()
        restored.wait_until_indexed()
        (before,), (after,) = identify_photo(context, photo), identify_photo(restored, photo)
    assert after == before
    assert after.animal.tag == "first"
    assert (restored_directory / "herdsight.toml").read_text() == "port = 8123\n"
    assert [path.stat().st_mode & 0o077 for path in (file, restored_directory)] == [0, 0]
    with pytest.raises(SettingsError, match="already holds a herd"):
        restore_backup(file, restored_directory)


def test_a_backup_restores_into_a_directory_that_was_only_started(enrolled_service, tmp_path):
    (enrolled_service.data / "api-key").write_text("the farm's key")
    run_command("backup", "--data", enrolled_service.data, file := tmp_path / "farm.zip")
    new = Settings(data=tmp_path / "new")
    DataDirectory(new.data).get_api_key()
    with (
        closing((registry := open_registry(new)).database),
        DataDirectory(new.data).lock_for_serving(),
    ):
        with pytest.raises(SettingsError, match="already serving"):
            restore_backup(file, new.data)
        key = registry.keys.add_key("a display", read_only=True)
        with pytest.raises(SettingsError, match="already holds a herd"):
            restore_backup(file, new.data)
        registry.keys.revoke_key(key.id)
    (copy := new.data / "herdsight.db.mine").write_text("someone's own copy")
    restore_backup(file, new.data)
    assert copy.exists()
    assert DataDirectory(new.data).get_api_key() == "the farm's key"
    with closing((registry := open_registry(new)).database):
        assert [cow.tag for cow in registry.animals.iterate_animals()] == ["first", "second"]


@pytest.mark.slow
def test_a_failed_start_logs_only_json(tmp_path):
    (weights := tmp_path / "broken.pt").write_text("not a model")
    settings = {"detector": weights, "log_format": "json", "port": find_free_port()}
    done = run_command("serve", "--data", tmp_path / "data", check=False, **settings)
    lines = [json.loads(line) for line in done.stderr.splitlines()]
    assert (done.returncode, lines[-1]["level"]) == (1, "ERROR")
    assert "could not be prepared" in lines[-1]["message"]


def test_a_cow_deleted_during_a_backup_is_wholly_gone_from_it(
    context, cow_images, tmp_path, monkeypatch
):
    doomed, _ = add_animal(context, cow_images, "first"), add_animal(context, cow_images, "second")
    listing = PhotoRepository.get_digests

    def delete_after_listing(photos):
        monkeypatch.undo()
        context.registry.photos.delete_animal(doomed.id)
        return listing(photos)

    monkeypatch.setattr(PhotoRepository, "get_digests", delete_after_listing)
    assert create_backup(context.settings, tmp_path / "farm.zip").manifest.missing == []
    restore_backup(tmp_path / "farm.zip", tmp_path / "restored")
    with closing(
        AppContext(context.settings.model_copy(update={"data": tmp_path / "restored"}))
    ) as restored:
        assert [
            (cow.tag, cow.photo_count) for cow in restored.registry.animals.iterate_animals()
        ] == [("second", 1)]


def test_a_corrupt_backup_restores_nothing_and_another_file_is_not_overwritten(
    enrolled_service, tmp_path
):
    run_command("backup", "--data", enrolled_service.data, file := tmp_path / "farm.zip")
    whole = file.read_bytes()
    inside = zipfile.ZipFile(file).infolist()[0].header_offset + 300
    for damaged in (whole[:-500], whole[:inside] + b"\0\1\2" + whole[inside + 3 :]):
        file.write_bytes(damaged)
        assert (
            "damaged"
            in run_command("restore", "--data", tmp_path / "new", file, check=False).stderr
        )
        assert [path.name for path in (tmp_path / "new").iterdir()] in ([], ["serve.lock"])
    file.write_text("the farm's accounts")
    assert (
        "no herdsight backup"
        in run_command("backup", "--data", enrolled_service.data, file, check=False).stderr
    )


def test_the_doctor_names_a_lost_photo_and_a_dead_camera(enrolled_service, cow_images, tmp_path):
    with MjpegCamera(encode_side_by_side(cow_images["first"][0])) as camera:
        enrolled_service.post("/streams", name="lane", url=camera.url)
        assert (
            "ok    camera lane: sends 500 × 500"
            in run_command("doctor", "--data", enrolled_service.data).stdout
        )
        enrolled_service.post(
            "/streams", name="dead", url=f"rtsp://me:s3cret@127.0.0.1:{find_free_port()}/x"
        )
        next(enrolled_service.data.glob("photos/*/*")).write_bytes(b"rot")
        done = run_command("doctor", "--data", enrolled_service.data, check=False)
    fault_lines = [line for line in done.stdout.splitlines() if line.startswith("FAULT")]
    assert (done.returncode, len(fault_lines)) == (1, 2)
    assert "1 of 4" in fault_lines[0]
    assert "camera dead: the connection was refused" in fault_lines[1]
    assert "s3cret" not in done.stdout + done.stderr


def test_a_nearly_full_disk_stops_snapshots_and_a_stop_closes_sightings(cow_images, tmp_path):
    reserve = 2 * shutil.disk_usage(tmp_path).total / 1e6
    settings = {"min_free_megabytes": reserve, "log_format": "json", "detector_size": 256}
    with (
        Service(tmp_path / "data", **settings) as service,
        MjpegCamera(encode_side_by_side(cow_images["first"][1])) as camera,
    ):
        service.enroll("first", encode_side_by_side(cow_images["first"][0]))
        service.post("/streams", name="lane", url=camera.url)
        (sighting,) = wait_until(lambda: service.list_items("/sightings"))
        assert service.http.get(f"/sightings/{sighting['id']}/snapshot").status_code == 404
        assert "no snapshots are kept" in service.get("/summary")["warnings"][0]
        families = text_string_to_metric_families(service.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        values = {sample.name: sample.value for sample in samples}
        assert [
            values[f"herdsight_{name}"] for name in ("snapshots_paused", "stream_up", "photos")
        ] == [1, 1, 1]
        assert "/sightings/{sighting_id}/snapshot" in {
            sample.labels.get("route") for sample in samples
        }
    assert service.process.returncode == 0
    assert "no snapshots" in str([json.loads(line)["message"] for line in service.log.splitlines()])
    with closing(AppContext(Settings(data=service.data))) as stopped:
        assert not stopped.registry.sightings.get_sightings([sighting["id"]])[0].ongoing


def test_unlabeled_frames_and_waiting_uploads_stay_out_of_a_backup(tmp_path):
    settings, file = Settings(data=tmp_path / "farm"), tmp_path / "farm.zip"
    settings.data.mkdir()
    with closing((registry := Registry(settings.data)).database):
        stream_id = registry.streams.save_camera(Camera("lane"))
        for jpeg in (b"labeled frame", b"shows a person" * 1000):
            registry.camera_frames.add_frame(stream_id, get_utc_now(), False, jpeg[:14], jpeg)
        registry.camera_frames.set_boxes(stream_id, 1, [])
    (upload := settings.data / "recordings" / "job-1").mkdir(parents=True)
    (upload / "lane.mp4").touch()
    assert create_backup(settings, file).omitted_upload_count == 1
    with zipfile.ZipFile(file) as archive:
        database = archive.read(DATABASE_FILE)
    assert (b"labeled frame" in database, b"shows a person" in database) == (True, False)


def test_the_next_run_removes_what_a_killed_backup_or_restore_left(tmp_path):
    (tmp_path / "farm").mkdir()
    Registry(tmp_path / "farm").database.close()
    leftovers = [".backup-x/lock", ".backup-x/partial.zip", "new/photos/a.jpg"]
    for name in (*leftovers, "new/.restore-x/moving", f"new/.restore-x/{DATABASE_FILE}"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    create_backup(Settings(data=tmp_path / "farm"), file := tmp_path / "farm.zip")
    restore_backup(file, tmp_path / "new")
    for pattern in (".backup-*", "new/.restore-*", "new/photos/*"):
        assert not list(tmp_path.glob(pattern))
