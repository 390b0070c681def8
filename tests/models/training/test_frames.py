import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdsight_models.datasets import DatasetError
from herdsight_models.training.frames import LabeledFrame, split_frames
from herdsight_models.training.labels.reading import read_frames

BOX, ROW, OTHER = (0.25, 0.25, 0.75, 0.75), ".5 .5 .5 .5", ".1 .1 .1 .1"


def build_coco_json(file_name="a.jpg", **overrides):
    image = {"id": 7, "file_name": file_name, "width": 200, "height": 100}
    cow = {"image_id": 7, "category_id": 3, "bbox": [50, 25, 100, 50], **overrides}
    person = {"image_id": 7, "category_id": 1, "bbox": [0, 0, 9, 9]}
    names = [{"id": 1, "name": "person"}, {"id": 3, "name": "Dairy cow"}]
    return json.dumps({"images": [image], "annotations": [cow, person], "categories": names})


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root


@pytest.mark.parametrize(
    "files",
    [
        {"a.jpg": "", "a.txt": "0 .5 .5 .5 .5"},
        {"Images/x/A.JPG": "", "Labels/x/a.TXT": "\ufeff\r\n0\t0.5 0.5 0.5 0.5 \r\n\r\n"},
        {"train/images/a.png": "", "train/labels/a.txt": "3 .25 .25 .75 .25 .75 .75 .3 .7"},
        {"a.jpg": "", "a.txt": "1 .5 .5 .5 .5 .9\n0 .1 .1 .1 .1", "classes.txt": "person\nCow\n"},
        {"a.jpg": "", "a.txt": "1 .5 .5 .5 .5\n0 .1 .1 .1 .1", "data.yaml": "names: [dog, calf]"},
        {
            "d/a.PNG": "",
            "d/a.txt": f"0 {ROW}\n1 {OTHER}",
            "obj.names": "cow\nperson",
            "t.txt": "d/a",
        },
        {"a.jpg": "", "a.txt": f"1 {ROW}\n2 {OTHER}", "x.yml": "names: [cow, cow_lying, cow_head]"},
        {"a.jpg": "", "a.txt": f"0 {ROW} .4 .4 .6 .6", "data.yaml": "kpt_shape: [2, 2]"},
        {"a.jpg": "", "a.txt": f"0 {ROW} .4 .4 2 .6 .6 2", "data.yaml": "kpt_shape: [2, 3]"},
        {"images/train/a.jpg": "", "labels/train_labels/a.txt": f"0 {ROW}"},
        {"train/a.jpg": "", "train/_annotations.coco.json": build_coco_json(), "notes.json": "{}"},
        {
            "x/a.jpg": "",
            "y/a.jpg": "",
            "all.json": "\ufeff" + build_coco_json("C:\\export\\x\\A.jpg"),
        },
        {"train/a.jpg": "", "val/a.jpg": "", "annotations/instances_val.json": build_coco_json()},
    ],
)
def test_boxes_read_alike_however_a_tool_saved_them(tmp_path, files):
    assert [frame.boxes for frame in read_frames(write_files(tmp_path, files))] == [(BOX,)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 .5 .5 .5 .5\n0 320 240 100 80", "line 2 is no YOLO box"),
        ("0 0,5 0,5 0,5 0,5", "decimal points"),
        ("0 nan .5 .5 .5", "line 1"),
        ("0 .5 .5 .5 .5\n1 .5 .5 .5 .5", "name them in a classes.txt"),
    ],
)
def test_unclear_boxes_are_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(DatasetError, match=cause):
        read_frames(write_files(tmp_path, {"a.jpg": "", "a.txt": text}))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.txt": f"0 {ROW}\n1 {ROW}", "data.yaml": "names: [lie, stand]"}, "give --class"),
        ({"a.txt": f"1 {ROW}", "classes.txt": "cow\nperson"}, r"person \(1\)"),
        ({"b.txt": f"0 {ROW}"}, "match no picture"),
        ({"a.xml": "<annotation><bndbox>"}, "Pascal VOC"),
        ({"a.json": build_coco_json("b.jpg")}, "pictures that are not there"),
        ({"a.json": build_coco_json(bbox=[0.1, 0.1, 0.5, 0.5])}, "in pixels"),
        ({"a.json": build_coco_json(bbox=[1, 2])}, "annotations.0.bbox"),
        ({"a.json": build_coco_json(image_id=8)}, "lists none such"),
        ({"a.json": build_coco_json()[:-30]}, "no COCO JSON"),
        ({"a.json": build_coco_json(), "a.txt": f"0 {ROW}"}, "keep one"),
    ],
)
def test_labels_never_pass_for_none(tmp_path, files, cause):
    with pytest.raises(DatasetError, match=cause):
        read_frames(write_files(tmp_path, {"a.jpg": "", **files}))


def test_what_is_left_out_is_logged_and_a_crowd_is_neither_cow_nor_floor(tmp_path, caplog):
    (frame,) = read_frames(
        write_files(tmp_path, {"a.jpg": "", "b.jpg": "", "c.json": build_coco_json(iscrowd=1)})
    )
    assert (frame.boxes, frame.uncertain_boxes) == ((), (BOX,))
    assert "person (1)" in caplog.text
    assert "b.jpg" in caplog.text


def test_frames_come_in_the_order_of_their_numbers(tmp_path):
    files = {"f10.jpg": "", "f9.jpg": "", "f9.txt": "0 .5 .5 .5 .5"}
    assert [f.path.stem for f in read_frames(write_files(tmp_path, files))] == ["f9", "f10"]


@given(st.integers(20, 500))
def test_no_training_frame_is_next_to_a_test_frame(count):
    training_set, tests = split_frames(
        [LabeledFrame(Path(str(index)), (BOX,), "") for index in range(count)]
    )
    training_indices, test_indices = (
        np.array([int(f.path.name) for f in part]) for part in (training_set, tests)
    )
    assert np.abs(training_indices[:, None] - test_indices).min() == 2
    assert 0.15 < len(tests) / count < 0.25


def test_a_val_directory_is_the_test():
    frames = [
        LabeledFrame(Path(str(n)), (BOX,), "images/val" if n < 3 else "train") for n in range(15)
    ]
    assert split_frames(frames) == (frames[3:], frames[:3])
