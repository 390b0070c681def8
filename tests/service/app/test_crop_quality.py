import cv2
import numpy as np

from herdsight.app.inference.crop_quality import score_clarity, score_framing
from herdsight_models.imaging.decoding import Photo
from herdsight_models.imaging.preprocessing import resize_image
from tests.support.data import load_samples

FRAME = Photo.from_image(np.zeros((400, 600, 3), np.uint8))


def test_real_crops_count_and_smeared_or_tiny_ones_count_for_less(data_directory):
    for name, split in (("holstein-faces", "enroll"), ("opencows2020", "train")):
        crops = [sample.load_image() for sample in load_samples(name, split)[::40]]
        smeared = [cv2.GaussianBlur(crop, (0, 0), len(crop) / 10) for crop in crops]
        assert np.median([score_clarity(crop) for crop in crops]) == 1
        assert min(score_clarity(crop) for crop in crops) > 0
        assert np.median([score_clarity(crop) for crop in smeared]) < 0.5
        assert max(score_clarity(resize_image(crop, 30, 30)) for crop in crops) < 0.5
        assert max(score_clarity(resize_image(crop, 12, 12)) for crop in crops) == 0


def test_cut_off_and_overlapped_boxes_count_for_less():
    box = (100, 100, 300, 300)
    assert score_framing(box, [(400, 100, 500, 300)], FRAME) == 1
    assert 0 < score_framing((0, 100, 200, 300), [], FRAME) < 1
    assert 0 < score_framing(box, [(200, 100, 400, 300)], FRAME) < 1
    assert score_framing(box, [(110, 90, 400, 310)], FRAME) == 0
