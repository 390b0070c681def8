import json
import subprocess

import av
import pytest

from tests.support.cameras import build_ffmpeg_command
from tests.support.data import encode_side_by_side, get_clip_path
from tests.support.service import get_tag, run_command


@pytest.fixture
def photos(cow_images, tmp_path):
    for tag in ("first", "second"):
        (tmp_path / "photos" / tag).mkdir(parents=True)
        (tmp_path / "photos" / tag / "A.JPG").write_bytes(encode_side_by_side(cow_images[tag][0]))
    return tmp_path / "photos"


def test_enroll_lists_what_it_skipped_and_a_running_service_sees_the_rest(
    service, cow_images, photos
):
    (photos / "first" / "pair.jpg").write_bytes(
        encode_side_by_side(cow_images["first"][1], cow_images["first"][2])
    )
    (photos / "first" / "empty.jpg").touch()
    report = run_command("enroll", photos, "--data", service.data).stdout
    assert "pair.jpg: 2 animals were found" in report
    assert "empty.jpg: the file is empty" in report
    assert "Enrolled 2 photos of 2 animals; 0 were already there; skipped 2." in report
    service.wait_until_indexed()
    assert get_tag(service.identify(encode_side_by_side(cow_images["second"][1]))[0]) == "second"

    (photos / "metadata.csv").write_text("Tag;Path;Name\nfirst;first/A.JPG;Daisy\n3;gone.jpg;\n")
    report = run_command("enroll", photos, "--data", service.data).stdout
    assert "1 were already there; skipped 1" in report
    assert service.list_items("/gallery")[0]["name"] == "Daisy"


def test_identify_takes_photos_folders_and_videos(enrolled_service, photos, tmp_path):
    video = tmp_path / "phone.MOV"
    subprocess.run(
        build_ffmpeg_command(
            "-i", get_clip_path(8), "-t", 1.5, "-vf", "transpose=1", tmp_path / "lying.mov"
        )
    )
    upright = ["-c", "copy", "-metadata:s:v", "rotate=90"]
    subprocess.run(build_ffmpeg_command("-i", tmp_path / "lying.mov", *upright, video), check=True)
    flags = ["--data", enrolled_service.data, "--json", "--annotated", tmp_path / "copies"]
    first, second, filmed = json.loads(run_command("identify", photos, video, *flags).stdout)
    assert [get_tag(result["detections"][0]) for result in (first, second)] == ["first", "second"]
    assert [get_tag(visit) for visit in filmed["visits"]] == ["second"]
    copies = sorted(path.name for path in (tmp_path / "copies").iterdir())
    assert copies == ["A-2.jpg", "A.jpg", "phone.mp4"]
    with av.open(tmp_path / "copies" / "phone.mp4") as copy:
        assert copy.duration / av.time_base == pytest.approx(1.5, abs=0.2)


def test_identify_reports_an_invalid_file_and_continues(enrolled_service, photos, tmp_path):
    (photos / "broken.mp4").write_text("no video")
    done = run_command("identify", photos, "--data", enrolled_service.data, check=False)
    assert done.returncode == 1
    assert "broken.mp4: the video cannot be read" in done.stderr
    assert [line.split()[-1] for line in done.stdout.splitlines()[2:]] == ["first", "second"]


def test_identify_needs_no_gallery_and_names_what_it_leaves_out(photos, tmp_path):
    (photos / "notes.txt").write_text("Daisy is lame")
    done = run_command("identify", photos, "--data", tmp_path / "none", "--cropped")
    assert "holds no gallery" in done.stderr
    assert "notes.txt: it is neither a photo nor a video" in done.stderr
    assert done.stdout.count("unknown") == 2
    assert not (tmp_path / "none").exists()
