import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from herdsight_models.detection.detector import Detection
from herdsight_models.detection.metrics import compute_ap50, match_detections

BOXES = [(left, 0, left + 50, 50) for left in range(0, 500, 100)]


def test_ap50_takes_the_envelope_of_precision():
    true_boxes, false_positive = BOXES[:4], BOXES[4]
    boxes = [true_boxes[0], false_positive, true_boxes[1], true_boxes[2]]
    detections = [Detection(box, 0.9 - rank / 10) for rank, box in enumerate(boxes)]
    assert compute_ap50([(detections, true_boxes)]) == pytest.approx((1 + 0.75 * 2) / 4, abs=0.01)


def test_frames_without_cows_or_without_detections_count_too():
    hit, false_positive = ([Detection(BOXES[0], 0.5)], BOXES[:1]), ([Detection(BOXES[0], 0.9)], [])
    assert compute_ap50([hit]) == pytest.approx(1)
    assert compute_ap50([hit, false_positive]) == pytest.approx(0.5, abs=0.01)
    assert compute_ap50([hit, ([], BOXES[:1])]) == pytest.approx(0.5, abs=0.01)
    assert compute_ap50([false_positive]) == compute_ap50([]) == 0


def test_a_true_box_is_found_only_once():
    detections = [Detection(box, 0.9) for box in (BOXES[1], BOXES[1], BOXES[4])]
    assert match_detections(detections, BOXES[:2]) == [1, None, None]
    assert (match_detections(detections, []), match_detections([], BOXES)) == ([None] * 3, [])


@given(st.integers(0, 2**32))
@settings(max_examples=15)
def test_ap50_equals_pycocotools(seed):
    def to_annotation(image_id, box, **fields):
        bbox = [*box[:2], *np.subtract(box[2:], box[:2])]
        return {"image_id": image_id, "category_id": 1, "bbox": bbox, "iscrowd": 0, **fields}

    rng = np.random.default_rng(seed)
    frames = [
        (
            [Detection(tuple(box + rng.normal(0, 7, 4)), rng.random()) for box in BOXES * 2],
            BOXES[:n],
        )
        for n in (0, 2, 4)
    ]
    truth, true_boxes = COCO(), [(n, box) for n, frame in enumerate(frames) for box in frame[1]]
    truth.dataset = {
        "images": [{"id": n} for n in range(3)],
        "categories": [{"id": 1}],
        "annotations": [to_annotation(*pair, id=n, area=1) for n, pair in enumerate(true_boxes, 1)],
    }
    truth.createIndex()
    found = [to_annotation(n, d.box, score=d.score) for n, (ds, _) in enumerate(frames) for d in ds]
    evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    assert compute_ap50(frames) == pytest.approx(
        evaluation.eval["precision"][0, :, 0, 0, -1].mean()
    )
