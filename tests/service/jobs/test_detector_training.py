import json
import shutil
import subprocess

import pytest

from herdsight_models.training.labels.reading import read_frames
from tests.support.cameras import MjpegCamera, transcode_video
from tests.support.data import get_clip_path, load_samples
from tests.support.pen_detector import get_pen_weights
from tests.support.service import (
    PROGRAM,
    Service,
    build_environment,
    build_offline_environment,
    run_command,
)


def test_a_detector_made_from_boxes_serves_the_stream_that_names_it(data_directory, tmp_path):
    source, farm = tmp_path / "frames", tmp_path / "data"
    source.mkdir()
    for sample in load_samples("pen", "enroll")[::3]:
        shutil.copyfile(sample.path, source / sample.path.name)
        labels = data_directory / "pen" / "labels" / "train" / f"{sample.path.stem}.txt"
        shutil.copyfile(labels, source / labels.name)
    options = ["--name", "pen", "--data", farm, "--epochs", 1, "--size", 128]
    start = {"detector": get_pen_weights(), "tune": False}
    done = run_command(
        "train-detector", source, *options, "--start-from", get_pen_weights(), **start
    )
    report = json.loads((farm / "detectors" / "pen" / "report.json").read_text())
    # Against the weights that it started from, whose own score varies with the CPU that made them.
    assert report["ap50"]["pen as served"] > 0.7 * report["ap50"]["current (pen-yolov5s.pt)"] > 0
    assert "clearly worse" not in done.stdout
    assert "is taken" in run_command("train-detector", source, *options, check=False).stderr

    frame = load_samples("pen", "enroll")[5].path.read_bytes()
    with Service(farm, animal_classes="zebra") as service, MjpegCamera(frame) as camera:
        assert service.list_items("/detectors")[0] == "pen"
        refused = service.http.post(
            "/streams", json={"name": "x", "detector": str(get_pen_weights())}
        )
        assert refused.status_code == 422
        stream = service.post("/streams", name="pen", url=camera.url, detector="pen")
        with service.open_events(stream) as events:
            next(news for kind, news in events if kind == "detections" and news["detections"])
        service.stop()
        service.start()
        assert service.get(f"/streams/{stream['id']}")["detector"] == "pen"


@pytest.mark.usefixtures("data_directory")
def test_the_teacher_labels_a_video_and_training_needs_no_download(model_cache, tmp_path):
    model_cache.get_detector("detr")
    (videos := tmp_path / "videos").mkdir()
    for cow in (1, 8):
        transcode_video(get_clip_path(cow), videos / f"{cow}.MP4", filters="fps=3")
    (videos / "broken.mp4").write_text("not a video")
    command = [PROGRAM, "train-detector", videos, "--data", tmp_path, "--size", "64"]
    done = subprocess.run(
        [*command, "--minutes", "0.1"],
        env=build_environment(detector_size=192) | build_offline_environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Skipped" in done.stderr
    assert all(told in done.stdout for told in ("model-labelled", "current (detr)"))
    made = tmp_path / "detectors" / "farm"
    assert json.loads((made / "report.json").read_text())["started_from"] == "scratch"
    assert "model-labelled" in (made / "frames" / "MODEL-LABELLED.md").read_text()
    assert all(frame.boxes for frame in read_frames(made / "frames"))
