import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdsight.app.settings import Settings
from herdsight.evaluation.runner import run_evaluation
from herdsight_models.detection.detector import apply_nms, compute_iou, resolve_class_ids
from herdsight_models.detection.loading import create_detector
from herdsight_models.detection.teacher import TeacherDetector
from herdsight_models.errors import ModelError
from herdsight_models.imaging import decoding
from herdsight_models.runtime.runtime import Runtime
from tests.support.data import load_samples, write_metadata
from tests.support.pen_detector import get_pen_weights

# In its own process, since importing Ultralytics patches OpenCV, Pillow and torch.
_REFERENCE = """
import json, sys, numpy as np
from ultralytics import YOLO
weights, images, out = sys.argv[1:]
fixed = YOLO(weights).export(format="onnx", imgsz=(96, 160), simplify=False)
images = [np.ascontiguousarray(rgb[..., ::-1]) for rgb in np.load(images).values()]
json.dump(
    [[model.predict(bgr, conf=0.05)[0].boxes.data.tolist() for bgr in images]
     for model in (YOLO(weights), YOLO(fixed))],
    open(out, "w"),
)
"""


@pytest.fixture(scope="module")
def pen_images(data_directory):
    frames = [
        decoding.decode_photo(sample.path.read_bytes()).image
        for sample in load_samples("pen", "query")[::4]
    ]
    return [*frames, frames[0][:, 77:], frames[1][:203], np.rot90(frames[2]).copy()]


def test_yolo_gives_the_boxes_of_ultralytics_predict(model_cache, pen_images, tmp_path):
    weights = shutil.copy(get_pen_weights(), tmp_path / "pen.pt")
    np.savez(tmp_path / "pictures.npz", *pen_images)
    subprocess.run(
        [sys.executable, "-c", _REFERENCE, weights, "pictures.npz", "boxes.json"],
        cwd=tmp_path,
        env=os.environ | {"YOLO_CONFIG_DIR": str(tmp_path)},
        check=True,
    )
    references = json.loads((tmp_path / "boxes.json").read_text())
    for file, reference in zip((weights, tmp_path / "pen.onnx"), references, strict=True):
        detector = create_detector(Runtime().open_session(model_cache.get_detector(str(file))))
        assert sum(len(boxes) for boxes in reference) >= len(pen_images)
        for image, boxes in zip(pen_images, reference, strict=True):
            actual = np.reshape(
                [(*detection.box, detection.score) for detection in detector.detect(image, 0.05)],
                (-1, 5),
            )
            expected = np.reshape(boxes, (-1, 6))
            np.testing.assert_allclose(actual[:, :4], expected[:, :4], atol=0.1)
            np.testing.assert_allclose(actual[:, 4], expected[:, 4], atol=1e-3)


def test_the_teacher_accepts_a_yolo_detector(model_cache, pen_images):
    detector = create_detector(
        Runtime().open_session(model_cache.get_detector(str(get_pen_weights())))
    )
    best = [(image, detection[0]) for image in pen_images if (detection := detector.detect(image))]
    assert best
    for image, cow in best[:3]:
        boxes = [
            detection.box for detection in TeacherDetector(detector).detect_with_fallback(image)
        ]
        assert compute_iou([cow.box], boxes).max() > 0.9


def test_detr_finds_each_cow_and_only_the_classes_asked_for(model_cache, cow_images):
    pair = np.hstack([cow_images["first"][0], cow_images["second"][0]])
    detector = create_detector(Runtime().open_session(model_cache.get_detector("detr")))
    assert sorted(detection.box[0] > 500 for detection in detector.detect(pair)) == [False, True]
    assert detector.detect(np.full_like(pair, 128)) == []
    assert (
        create_detector(Runtime().open_session(model_cache.get_detector("detr")), ["Zebra"]).detect(
            pair
        )
        == []
    )


def test_classes_default_to_cattle_or_to_a_lone_class():
    assert resolve_class_ids({0: "person", 1: "Cow", 2: "dog"}, None) == [1]
    assert resolve_class_ids({0: "Kuh"}, None) == [0]
    with pytest.raises(ModelError, match="no class yak"):
        resolve_class_ids({0: "person", 1: "cow"}, ["yak"])


@given(st.integers(0, 2**32), st.integers(0, 40))
def test_suppression_keeps_the_best_and_leaves_no_overlap(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 50, (count, 2))
    boxes, scores = (
        np.hstack([corners, corners + rng.uniform(5, 50, (count, 2))]),
        rng.random(count),
    )
    kept = apply_nms(boxes, scores, np.zeros((100, 100, 3)), 0.5)
    assert [detection.score for detection in kept[:1]] == sorted(scores)[-1:]
    overlaps = compute_iou(
        [detection.box for detection in kept], [detection.box for detection in kept]
    )
    assert (np.triu(overlaps, 1) <= 0.5).all()


def test_the_pipeline_protocol_scores_boxes_and_names_together(data_directory, tmp_path):
    settings = Settings(detector=str(get_pen_weights()))
    summary = run_evaluation(
        settings,
        "pipeline",
        write_metadata(tmp_path, load_samples("pen")[::3]),
        ["starter"],
        [],
        1,
        tmp_path,
    )
    figures = summary.results[0].figures
    assert figures["AP50"].mean > 0.6
    assert figures["recall"].mean <= figures["recall, always naming"].mean > 0.3
