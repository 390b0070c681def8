import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from herdsight import Herdsight
from herdsight.app.inference.detectors import DetectorRegistry
from herdsight_gallery.errors import GalleryError
from herdsight_models.imaging.decoding import PhotoError
from tests.support.data import encode_side_by_side
from tests.support.scripted import render_cow
from tests.support.service import KEY
from tests.support.videos import LeftPositionDetector, write_video

EXAMPLE = Path(__file__).parents[2] / "examples" / "push_and_follow.py"


@pytest.fixture
def library(open_context, tmp_path):
    with Herdsight(tmp_path / "farm", tune=False) as opened:
        yield opened


def test_a_program_enrolls_and_identifies_with_no_server(library, tmp_path):
    (file := tmp_path / "first.jpg").write_bytes(encode_side_by_side(render_cow("first")))
    assert library.enroll("007", file, name="Daisy", cropped=True).photo_count == 1
    library.enroll("8", render_cow("second"), cropped=True)
    queries = (
        render_cow("first")[..., ::-1][..., ::-1],
        str(file),
        encode_side_by_side(render_cow("second")),
    )
    assert [library.identify(item, cropped=True)[0].animal.tag for item in queries] == [
        "007",
        "007",
        "8",
    ]
    for bad in (tmp_path / "absent.jpg", b"text", render_cow("first") / 255, None):
        with pytest.raises(PhotoError):
            library.enroll("9", render_cow("stranger"), bad, cropped=True)
    with pytest.raises(GalleryError, match="15 digits"):
        library.enroll("9", render_cow("stranger"), eid="12", cropped=True)
    assert [str(animal) for animal in library.animals()] == ["007 Daisy", "8"]


def test_a_program_takes_in_a_recording_once(library, tmp_path, monkeypatch):
    monkeypatch.setattr(DetectorRegistry, "default", LeftPositionDetector())
    library.enroll("007", render_cow("first"), cropped=True)
    video = write_video(tmp_path / "lane.mp4", ["first"] * 3)
    start = datetime.fromisoformat("2025-03-14T06:00Z")
    tally = library.ingest("Lane", video, tmp_path / "absent.mp4", start=start)
    assert (tally.files, tally.sightings, len(tally.skipped)) == (1, 1, 1)
    assert library.ingest("lane", str(video), start=start).already_there == 1
    (visit,) = library.sightings("007", since=start)
    assert (visit.stream.name, visit.start.hour) == ("Lane", 6)


def test_the_example_client_pushes_frames_and_follows_events(
    enrolled_service, cow_images, tmp_path
):
    (frame := tmp_path / "frame.jpg").write_bytes(encode_side_by_side(cow_images["first"][1]))
    (key := tmp_path / "key").write_text(KEY)
    command = [sys.executable, EXAMPLE, enrolled_service.url, key, "gate", *[frame] * 24]
    output = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    assert output.splitlines()[-1] == "first has gone"
