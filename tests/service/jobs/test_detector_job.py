from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from herdsight.jobs import detector_audit
from herdsight.jobs.detector_audit import (
    MIN_TRAINING_FRAMES,
    DetectorAudit,
    get_self_training_status,
)
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.registry import Registry
from herdsight_models.detection.detector import Detection, compute_iou
from herdsight_models.detection.teacher import TeacherDetector
from herdsight_models.runtime.runtime import Runtime, SelectedEngine
from herdsight_models.training.labels.reading import read_frames
from tests.support.blobs import BlobDetector, draw_blobs
from tests.support.browser import assert_no_overflow, drag_pointer, find_chromium, open_browser
from tests.support.data import encode_side_by_side
from tests.support.service import KEY, Service, build_offline_environment

NO_THUMBNAIL = bytes(32 * 18)


@pytest.mark.parametrize(("served", "suggested"), [([], True), ([(20, 50, 120, 150)], False)])
def test_the_job_is_suggested_when_the_teacher_has_higher_recall(app_context, served, suggested):
    app_context.detectors.default_name, app_context.detectors.default = "detr", BlobDetector()
    app_context.detectors.default.detect = lambda _: [Detection(box, 0.9) for box in served]
    app_context.detectors.create_teacher = partial(TeacherDetector, BlobDetector())
    stream = app_context.registry.streams.save_camera(camera := Camera("pen"))
    for _ in range(MIN_TRAINING_FRAMES):
        frame = encode_side_by_side(draw_blobs((20, 50, 120, 150)))
        app_context.registry.camera_frames.add_frame(
            stream, get_utc_now(), False, NO_THUMBNAIL, frame
        )
    audit = DetectorAudit(app_context)
    for _ in range(8):
        audit.run_audit()
    status = get_self_training_status(app_context, stream, camera)
    assert (status.teacher_found, status.suggested) == (6, suggested)
    assert not get_self_training_status(
        app_context, stream, Camera("pen", detector="another")
    ).suggested


@pytest.mark.slow
def test_int8_is_checked_where_few_frames_show_a_cow_and_again_after_a_fetch(
    app_context, monkeypatch
):
    engine, noted = SelectedEngine(Path("first"), Path()), []
    app_context.detectors.default = detector = BlobDetector()
    detector.detect = lambda image, *_: TeacherDetector(detector).detect_with_fallback(image)
    app_context.detectors.get_unverified_engine = lambda: engine
    app_context.detectors.record_agreement = lambda *outcome: noted.append(outcome)
    monkeypatch.setattr(Runtime, "open_session", lambda *_: None)
    monkeypatch.setattr(detector_audit, "create_detector", lambda *_: detector)
    monkeypatch.setattr(detector_audit, "can_train", lambda: False)
    stream = app_context.registry.streams.save_camera(Camera("lane"))
    for number in range(48):
        frame = encode_side_by_side(draw_blobs(*[(20, 50, 120, 150)] * (number % 12 < 5)))
        app_context.registry.camera_frames.add_frame(
            stream, get_utc_now(), False, NO_THUMBNAIL, frame
        )
    audit = DetectorAudit(app_context)
    for name in ("first", "fetched"):
        engine = SelectedEngine(Path(name), Path())
        audit.run_audit()
        assert not noted
        audit.run_audit()
        assert noted.pop() == (engine, pytest.approx(1))


def test_a_corrected_camera_detector_resumes_training_and_is_activated(
    data_directory, model_cache, require, tmp_path
):
    require(find_chromium(), "no chromium or google-chrome on PATH")
    model_cache.get_detector("detr")
    settings = {"tune": False, "detector_size": 192, "detector_epochs": 4}
    with (
        Service(
            tmp_path / "O'Neill's", variables=build_offline_environment(), **settings
        ) as service,
        open_browser(service.url, "phone", has_touch=True) as page,
    ):
        stream = service.post("/streams", name="pen")["id"]
        path, job = f"/streams/{stream}", {"kind": "detector", "stream": stream}
        assert "kept 0 frames" in service.http.post("/jobs", json=job).json()["detail"]
        frames = [
            frame for frame in read_frames(data_directory / "pen") if "train" in frame.sequence
        ][:120:6]
        with closing((registry := Registry(service.data)).database):
            for frame in frames:
                registry.camera_frames.add_frame(
                    stream, get_utc_now(), False, NO_THUMBNAIL, frame.path.read_bytes()
                )
        unboxed, *boxed = service.list_items(f"{path}/frames")
        proposed = service.post(f"{path}/frames/{unboxed['id']}/proposal")["boxes"]
        assert compute_iou(proposed, frames[0].boxes).max() > 0.5
        for kept, frame in zip(boxed, frames[1:], strict=True):
            reply = service.http.patch(f"{path}/frames/{kept['id']}", json={"boxes": frame.boxes})
            reply.raise_for_status()

        page.goto(f"{service.url}/#key={KEY}")
        expect(page.locator("main h1")).to_have_text("Live")
        page.goto(f"{service.url}/#/detector/{stream}")
        page.locator(".kept").first.click()
        editor, image = page.locator(".box-editor"), page.locator(".box-editor img")
        expect(editor.locator("path")).to_have_count(1)
        page.get_by_role("button", name="Delete box").click()
        drag_pointer(page, image, (0.1, 0.1), (0.4, 0.5))
        drag_pointer(page, image, (0.25, 0.3), (0.45, 0.4))  # by its middle
        drag_pointer(page, image, (0.6, 0.6), (0.9, 0.8))  # by a corner
        assert_no_overflow(page, "box-editor")
        page.get_by_role("button", name="Save boxes").click()
        expect(page.locator("#toast")).to_contain_text("Saved")
        drawn = service.list_items(f"{path}/frames")[-1]["boxes"]
        np.testing.assert_allclose(drawn, [[0.3, 0.2, 0.9, 0.8]], atol=0.03)

        stopped = service.post("/jobs", **job)
        service.wait_for_job(stopped, lambda now: now["progress"] > 0.31)
        service.http.delete(f"/jobs/{stopped['id']}")
        page.get_by_role("button", name="Go on teaching").click()
        expect(page.locator("progress")).to_be_visible()
        done = service.wait_for_job(
            service.list_items("/jobs")[0], lambda now: now["state"] == "done"
        )
        assert service.log.count("Starting training") <= 3
        assert "Resuming training" in service.log
        assert service.get(path)["detector"] is None
        page.get_by_role("button", name="Use the new one").click()
        expect(page.locator("main")).to_contain_text("is using")
        expect(page.locator(".side-by-side img")).to_have_count(8)
        assert_no_overflow(page, "detector")
        assert service.get(path)["detector"] == done["result"]["detector"]
        page.get_by_role("button", name="Go back").click()
        expect(page.locator("main")).to_contain_text("is not using")
        assert service.get(path)["detector"] is None
        service.http.delete(path)
        assert not list(service.data.glob("teaching/*"))
