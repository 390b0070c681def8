"""Real video files of generated cows, into the records."""

import threading
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePath

import av
import numpy as np
import pytest

from herdsight.jobs.recording_uploads import RecordingUploads
from herdsight.tracking.decoder_feedback import DecoderFeedback
from herdsight.video.recordings import ingestion, video_files
from herdsight.video.recordings.clips import TimeOptions, build_clips
from herdsight.video.recordings.file_identification import identify_file
from herdsight.video.recordings.filename_timestamps import parse_filename_timestamp
from herdsight.video.recordings.ingestion import Ingestion, find_or_add_camera
from herdsight.video.recordings.media import find_media
from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.system.outbox import EVENT_TYPES
from tests.support.cameras import write_pattern_video
from tests.support.data import encode_side_by_side
from tests.support.scripted import render_cow
from tests.support.videos import LeftPositionDetector, render_frame, write_video

pytestmark = pytest.mark.slow

START_TIME = datetime(2025, 3, 14, 5, tzinfo=UTC)  # in Amsterdam


@pytest.fixture
def ingest(app_context):
    app_context.detectors.default = LeftPositionDetector()
    preferences = app_context.registry.preferences.update_preferences(
        {"timezone": "Europe/Amsterdam"}
    )

    def run(*paths, stop_at=2, replace_existing=False, **options):
        files, other_files = find_media(paths)
        clips, untimed = build_clips(files, preferences.zone, TimeOptions(**options))
        ingestion = Ingestion(app_context, find_or_add_camera(app_context.registry.streams, "Lane"))
        with closing(ingestion.run(clips, replace_existing)) as steps:
            next((progress for progress in steps if progress >= stop_at), None)
        ingestion.tally.skipped += other_files + untimed
        return ingestion.tally

    return run


def list_sightings(context):
    """Each as her tag, and the seconds after six at which it began and ended."""
    return [
        (
            item.animal and item.animal.tag,
            *(round((moment - START_TIME).total_seconds()) for moment in (item.start, item.end)),
        )
        for item in list(context.registry.sightings.iterate_sightings(SightingFilter()))[::-1]
    ]


@pytest.mark.parametrize("runs", ["one", "in order", "backwards"])
def test_a_sighting_across_two_files_is_one_and_counts_once(
    app_context, enrolled_ids, ingest, tmp_path, runs
):
    zone = app_context.registry.zones.add_zone(
        find_or_add_camera(app_context.registry.streams, "lane"),
        "feed",
        False,
        [(0, 0), (1, 0), (0, 2)],
    )
    app_context.registry.outbox.add_destination(
        "http://127.0.0.1:9/", None, None, list(EVENT_TYPES)
    )
    first = write_video(
        tmp_path / "in" / "ch1_20250314060000.mp4", ["first"] * 2 + [""] + ["stranger"] * 3
    )
    second = write_video(tmp_path / "in" / "2025-03-14 06.00.06.mkv", ["stranger"] * 3)
    for path in {"one": [first.parent], "in order": [first, second], "backwards": [second, first]}[
        runs
    ]:
        ingest(path)
    again = ingest(first.parent)
    assert (again.files, again.already_there, again.sightings) == (0, 2, 0)
    assert list_sightings(app_context) == [("first", 0, 2), (None, 3, 8)]
    assert app_context.registry.outbox.list_pending(1, 10) == {}
    (uptime,) = app_context.registry.uptime.get_uptime_by_stream(
        START_TIME, START_TIME + timedelta(hours=1)
    ).values()
    assert uptime.count_seconds(START_TIME, START_TIME + timedelta(hours=1)) == pytest.approx(
        9, abs=0.6
    )
    assert app_context.registry.locations.get_location(enrolled_ids["first"]).zone.id == zone.id


def test_a_look_alike_after_a_file_boundary_starts_a_new_sighting(
    app_context, ingest, tmp_path, monkeypatch
):
    recognizer = app_context.get_recognizer()
    first, second = recognizer.traits.compute_appearances(
        recognizer.embed_crops([render_cow("first"), render_cow("second")])
    )
    lax = replace(recognizer.traits, min_resemblance=float(first @ second) - 0.2)
    monkeypatch.setattr(recognizer, "traits", lax)
    ingest(write_video(tmp_path / "20250314060000.mp4", ["first"] * 2 + [""]))
    ingest(write_video(tmp_path / "20250314060003.mp4", [""] + ["second"] * 2))
    assert len(list_sightings(app_context)) == 2


def test_an_interrupted_ingestion_resumes(app_context, enrolled_ids, ingest, tmp_path, monkeypatch):
    monkeypatch.setattr(ingestion, "_SEGMENT_SECONDS", (1, 3))
    path = write_video(tmp_path / "long.mp4", ["first"] * 9, creation_time="2025-03-14T05:00:00Z")
    ingest(path, stop_at=0.5)
    assert list_sightings(app_context) == [("first", 0, 3)]
    assert ingest(path).seconds < 6.5
    assert list_sightings(app_context) == [("first", 0, 8)]


def test_files_are_recognized_by_content_and_skipped_ones_are_reported(
    app_context, ingest, tmp_path
):
    directory = tmp_path / "in"
    write_video(directory / "part 2.mp4", ["first"], "h264")
    write_video(directory / "part 10", ["second"], "hevc", "libx265")
    odd = write_video(directory / "part 11.avi", ["first"], title="KXhe")
    odd.write_bytes(odd.read_bytes().replace(b"KXhe", b"K\xfche"))
    (directory / "notes.txt").write_text("Daisy is lame.\n" * 99)
    (directory / "list.m3u8").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\npart 11.avi\n"
    )
    (directory / "broken.mp4").write_text("no video")
    assert sum("holds a time" in item.reason for item in ingest(directory).skipped) == 3
    tally = ingest(directory, start=datetime.fromisoformat("2025-03-14T06:00"))
    assert (tally.files, round(tally.seconds)) == (3, 3)
    assert sorted(PurePath(item.source).name for item in tally.skipped) == [
        "broken.mp4",
        "list.m3u8",
        "notes.txt",
    ]


def test_joined_transport_streams_lose_nothing(app_context, enrolled_ids, ingest, tmp_path):
    parts = [
        write_video(tmp_path / f"{tag}.ts", [tag] * 3).read_bytes() for tag in ("first", "second")
    ]
    (joined := tmp_path / "20250314T050000Z.ts").write_bytes(b"".join(parts))
    assert video_files.read_duration(joined) == pytest.approx(6)
    ingest(joined)
    assert list_sightings(app_context) == [("first", 0, 2), ("second", 3, 6)]


def test_a_time_lapse_sees_a_cow_who_is_in_one_photo_alone(
    app_context, enrolled_ids, ingest, tmp_path
):
    (directory := tmp_path / "in").mkdir()
    for number, tag in enumerate(["first", "first", "", "second", "first"]):
        (directory / f"IMG_{number}.jpg").write_bytes(encode_side_by_side(render_frame(tag)))
    for _ in range(2):
        ingest(directory, start=START_TIME, interval=120)
    assert list_sightings(app_context) == [
        ("first", 0, 120),
        ("second", 360, 360),
        ("first", 480, 480),
    ]


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("Barn_ch3_main_20250314063005_20250314070000.dav", "2025-03-14T06:30:05"),
        ("RecM01_20250314_063005_063105_6D28808_1A468F9.mp4", "2025-03-14T06:30:05"),
        ("PXL_20250314_063005250.mp4", "2025-03-14T06:30:05.250Z"),
        ("Lane - 2025-03-14 - 06.30.05-0500.mp4", "2025-03-14T06:30:05-05:00"),
        ("Lane_2025-03-14_063005_UTC.mp4", "2025-03-14T06:30:05Z"),
        ("2025-03-14T06-30-05-123Z.mp4", "2025-03-14T06:30:05.123Z"),
        ("2025-03-14T06-30-05.123456Z.mp4", "2025-03-14T06:30:05.123456Z"),
        ("Lane 2025-03-14 at 6.30.05\u202fPM_1.mp4", "2025-03-14T18:30:05"),
        ("Lane - 3-14-2025, 6.30.05pm.mp4", "2025-03-14T18:30:05"),
        (
            "Lane 3-14-2025, 06.30.05 GMT+1 - 3-14-2025, 06.31.05 GMT+1.mp4",
            "2025-03-14T06:30:05+01:00",
        ),
        ("2025-03-14/001/jpg/06/30/05[M][0@0][0].jpg", "2025-03-14T06:30:05"),
        ("2025-03-14_06-30-05-123456.mp4", "2025-03-14T06:30:05"),
        ("Video 2025-03-14 at 6.30.05 PM.mov", "2025-03-14T18:30:05"),
        ("2025-03-14T06:30:05+01:00.mkv", "2025-03-14T06:30:05+01:00"),
        ("2025-03-14/001/dav/06/06.30.05-06.45.00[R].dav", "2025-03-14T06:30:05"),
        ("recordings/2025-03-14/06/lane/30.05.mp4", "2025-03-14T06:30:05Z"),
        ("lane-1741933805.250123-abc.mp4", "2025-03-14T06:30:05.250Z"),
        ("lane-1741933805.mp4", "2025-03-14T06:30:05Z"),
        ("2025-03-14/IMG_0630.jpg", None),
        ("lane 2025-03-14 06h30.avi", "2025-03-14T06:30"),
        ("2025-03-14.mp4", None),
        ("2025-03-14_0012.jpg", None),
        ("20251399_063005.mp4", None),
    ],
)
def test_times_in_names(name, time):
    assert parse_filename_timestamp(PurePath(name)) == (time and datetime.fromisoformat(time))


def list_starts(tally):
    return [(f"{item.start:%m-%d %H:%M:%S}", item.time_source) for item in tally.recordings]


def test_an_ambiguous_name_is_reported_and_can_be_overruled(ingest, tmp_path):
    path = write_video(
        tmp_path / "Cam1_06-01-2025_07-30-05.mp4", [""], creation_time="2025-09-09T10:00:00Z"
    )
    assert "reads two ways" in ingest(path).skipped[0].reason
    assert list_starts(ingest(path, date_order="day first")) == [("01-06 06:30:05", "name")]
    assert "taken in before" in ingest(path, time_source="metadata").skipped[0].reason
    moved = ingest(path, time_source="start", start=START_TIME, replace_existing=True)
    assert list_starts(moved) == [("03-14 05:00:00", "start")]


def test_the_repeated_hour_is_settled_by_reolinks_mark_or_else_refused(ingest, tmp_path):
    for name in ("RecM02_DST20251026_023005", "RecM02_20251026_023005", "ch1_20251026024005"):
        write_video(tmp_path / "in" / f"{name}.mp4", [""])
    tally = ingest(tmp_path / "in")
    assert list_starts(tally) == [("10-26 00:30:05", "name"), ("10-26 01:30:05", "name")]
    assert "came twice" in tally.skipped[0].reason


def test_gopro_chapters_follow_each_other_and_their_sidecars_are_left_out(
    app_context, enrolled_ids, ingest, tmp_path
):
    for name, tag in (
        ("GX010042.MP4", "first"),
        ("GX020042.MP4", "second"),
        ("GL010042.LRV", "stranger"),
    ):
        write_video(tmp_path / "in" / name, [tag] * 2, "mp4", creation_time="2025-03-14T05:00:00Z")
    assert ["sidecar" in item.reason for item in ingest(tmp_path / "in").skipped] == [True]
    assert [sighting[0] for sighting in list_sightings(app_context)] == ["first", "second"]


def test_every_photo_of_a_burst_is_analyzed(app_context, enrolled_ids, ingest, tmp_path):
    (directory := tmp_path / "in").mkdir()
    for number, tag in enumerate(["", "first", ""]):
        (directory / f"20250314_060000_{number}.jpg").write_bytes(
            encode_side_by_side(render_frame(tag))
        )
    assert (ingest(directory).files, ingest(directory).already_there) == (3, 3)
    assert list_sightings(app_context) == [("first", 0, 0)]


@pytest.mark.parametrize("is_one_run", [True, False])
def test_another_file_of_the_same_time_is_named_and_can_replace_the_first(
    app_context, enrolled_ids, ingest, tmp_path, is_one_run
):
    paths = [
        write_video(tmp_path / f"ch{n}_20250314060000.mp4", [tag] * 2)
        for n, tag in enumerate(("first", "second"))
    ]
    tally = ingest(*paths) if is_one_run else [ingest(path) for path in paths][-1]
    (skipped,) = tally.skipped
    assert (tally.already_there, "which it overlaps" in skipped.reason) == (0, True)
    (before,) = list_sightings(app_context)
    ingest(Path(skipped.source), replace_existing=True)
    (after,) = list_sightings(app_context)
    assert {before[0], after[0]} == {"first", "second"}


def test_a_deleted_recording_takes_only_its_own_time_with_it(
    app_context, enrolled_ids, ingest, tmp_path
):
    paths = [
        write_video(tmp_path / f"2025031406000{second}.mp4", ["first"] * 3) for second in (0, 3)
    ]
    first, _ = ingest(*paths).recordings
    assert app_context.registry.imports.delete_import(first.import_id).shortened == 1
    assert list_sightings(app_context) == [("first", 3, 6)]
    assert (ingest(*paths).files, list_sightings(app_context)) == (1, [("first", 0, 6)])


def test_a_video_that_is_cut_short_is_reported_after_what_can_be_read(ingest, tmp_path):
    path = write_video(tmp_path / "20250314060000.mkv", ["first", "second"] * 6)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    tally = ingest(path)
    assert (tally.files, "of its 12 seconds" in tally.skipped[0].reason) == (1, True)


def test_a_cut_short_video_with_nonsquare_pixels_raises_its_cause(tmp_path):
    path = write_pattern_video(tmp_path / "a.mkv", "-vf", "setsar=2")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(video_files.IncompleteVideoError):
        list(video_files.sample_frames(path, 3, DecoderFeedback))


@pytest.mark.parametrize("seconds", [3, 8], ids=["within the probed part", "after it"])
def test_identify_gives_the_cow_before_a_codec_change_and_the_cause(context, tmp_path, seconds):
    parts = [
        write_video(tmp_path / f"{codec}.ts", ["first"] * seconds, codec=codec).read_bytes()
        for codec in ("libx264", "libx265")
    ]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    result = identify_file(context, path, False, 3, None)
    assert (len(result.visits), "its codec changes" in result.error) == (1, True)


@pytest.mark.parametrize("suffix", [".ts", ".mp4", ".mkv"])
def test_b_frames_at_one_frame_a_second_keep_their_times(tmp_path, suffix):
    with av.open(path := tmp_path / f"slow{suffix}", "w") as container:
        stream = container.add_stream(
            "libx264", 1, {"bf": "3", "b_strategy": "0"}, width=64, height=64
        )
        for second in range(60):
            image = np.full((64, 64, 3), 40 + second % 2 * 150, np.uint8)
            image[:, : second + 1] = 255 - image[0, 0]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    times = [
        time
        for time, *_ in video_files.sample_frames(
            path, 3, lambda: DecoderFeedback(has_viewers=True)
        )
    ]
    assert (times, video_files.read_duration(path)) == (pytest.approx(range(60)), pytest.approx(60))


def test_an_upload_keeps_the_files_that_were_not_taken_in_for_a_retry(
    app_context, client, tmp_path
):
    app_context.detectors.default = LeftPositionDetector()
    worker = RecordingUploads(app_context.registry.jobs, app_context.settings).create_worker(
        app_context, threading.Event()
    )
    stream_id, video = (
        find_or_add_camera(app_context.registry.streams, "Lane"),
        write_video(tmp_path / "a.mp4", [""]).read_bytes(),
    )
    client.app.state.streams.sync_with_registry()
    files = [("files", (name, video)) for name in ("20250314060000.mp4", "untimed.mp4")]
    upload_id = client.post("/recordings", data={"stream": stream_id}, files=files).json()["id"]
    worker.run_next_job()
    assert client.get(f"/recordings/{upload_id}").json()["kept"] == ["untimed.mp4"]
    retry_id = client.post(
        f"/recordings/{upload_id}/retry", json={"start": "2025-03-14T07:00Z"}
    ).json()["id"]
    worker.run_next_job()
    (recording,) = client.get(f"/recordings/{retry_id}").json()["result"]["recordings"]
    assert (recording["start"], recording["time_source"]) == ("2025-03-14T07:00:00Z", "start")
    assert not list((app_context.settings.data / "recordings").iterdir())
