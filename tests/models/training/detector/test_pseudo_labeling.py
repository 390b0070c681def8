from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from herdsight_models.detection.detector import Detection, compute_iou
from herdsight_models.detection.teacher import CONFIDENT_SCORE
from herdsight_models.training.detector.fitting import mask_uncertain_boxes
from herdsight_models.training.detector.pseudo_labeling import (
    PseudoLabeler,
    merge_student_detections,
    rescore_along_tracks,
)
from herdsight_models.training.frames import LabeledFrame
from tests.support.blobs import draw_blobs

GATE, BOX = (0, 0, 60, 60), (0.1, 0.1, 0.4, 0.4)


@pytest.fixture
def label_frames(tmp_path):
    """Takes each frame's bright boxes with what the teacher makes of it, and gives their labels."""

    def run(script, manual_boxes=()):
        paths = [tmp_path / f"{index}.png" for index in range(len(script))]
        for path, (drawn, _) in zip(paths, script, strict=True):
            Image.fromarray(draw_blobs(*drawn)).save(path)
        responses = (
            responses for n, (_, responses) in enumerate(script) if n not in dict(manual_boxes)
        )
        teacher = SimpleNamespace(
            detect_all_views=lambda _: [Detection(*one) for one in next(responses)]
        )
        drawn = {paths[index]: boxes for index, boxes in manual_boxes}
        labeler = PseudoLabeler(teacher, paths, drawn, tmp_path / "seen")
        labeler.run_teacher(lambda _: None)
        return [np.reshape(f.boxes, (-1, 4)) * (300, 200, 300, 200) for f in labeler.label_frames()]

    return run


def test_a_gate_is_no_cow_and_is_cut_from_the_box_of_one(label_frames):
    beside = (60, 0, 120, 60)
    script = [([GATE], [(GATE, 0.2)])] * 10 + [([GATE], [(GATE, 0.6)])]
    *empty, with_cow = label_frames([*script, ([GATE, beside], [((0, 0, 120, 60), 0.8)])])
    assert not any(len(boxes) for boxes in empty)
    assert compute_iou(with_cow, [beside]) > 0.85


def test_a_cow_who_lies_still_in_every_frame_stays_one(label_frames):
    assert [len(boxes) for boxes in label_frames([([GATE], [(GATE, 0.6)])] * 12)] == [1] * 12


def test_a_detection_propagates_while_the_animal_is_stationary(label_frames):
    cow, box = (100, 100, 160, 150), (95, 95, 165, 155)
    empty, missed = [([], [])] * 6, [([cow], [])] * 3
    labels = label_frames([*empty, *missed, ([cow], [(box, 0.5)]), *missed, *empty])
    assert [len(boxes) for boxes in labels] == [0] * 6 + [1] * 7 + [0] * 6


def test_edge_fragments_are_excluded_from_pseudo_labels_but_distant_cows_are_kept(label_frames):
    cow, fragment, far = (100, 50, 220, 150), (0, 160, 30, 190), (250, 20, 280, 50)
    frames = [[cow], [cow], [cow], [cow, fragment], [cow, far]]
    labels = label_frames([(drawn, [(box, 0.9) for box in drawn]) for drawn in frames])
    assert [len(boxes) for boxes in labels] == [1, 1, 1, 1, 2]


def test_manual_boxes_take_precedence_and_teacher_results_are_cached(label_frames):
    label_frames([([GATE], [(GATE, 0.9)])] * 3)
    again = label_frames([([GATE], [])] * 3, manual_boxes=[(1, ())])
    assert [len(boxes) for boxes in again] == [1, 0, 1]


def test_an_uncertain_box_is_confirmed_by_both_neighbors_or_by_the_student():
    confident, uncertain = [Detection(BOX, 0.8)], [Detection(BOX, 0.2)]
    assert rescore_along_tracks([confident, uncertain, confident])[1][0].score > CONFIDENT_SCORE
    assert rescore_along_tracks([confident, uncertain, []])[1][0].score < CONFIDENT_SCORE
    assert 0 < rescore_along_tracks([confident, [], confident])[1][0].score < CONFIDENT_SCORE
    assert (
        merge_student_detections(uncertain, confident)[0].score
        > CONFIDENT_SCORE
        > merge_student_detections([], confident)[0].score
    )


def test_an_uncertain_box_is_grayed_out_but_not_the_cow_that_it_touches(tmp_path):
    Image.fromarray(draw_blobs()).save(path := tmp_path / "a.png")
    masked = mask_uncertain_boxes(
        LabeledFrame(path, (BOX,), "", uncertain_boxes=((0.3, 0.3, 0.6, 0.6),))
    )
    assert (masked[70, 100, 0], masked[100, 150, 0], masked[150, 250, 0]) == (0, 114, 0)
