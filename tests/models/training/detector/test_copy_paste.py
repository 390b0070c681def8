import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdsight_models.detection.detector import compute_areas, compute_intersections
from herdsight_models.imaging.preprocessing import is_infrared
from herdsight_models.training.detector.copy_paste import paste_synthetic_cattle

COW = (0.1, 0.2, 0.3, 0.6)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([[], [COW]]), st.booleans())
def test_a_pasted_cow_is_boxed_and_hides_little_of_a_real_one(seed, real, is_night):
    floor = np.full((90, 160, 3), (120, 120, 120) if is_night else (160, 120, 80), np.uint8)
    image, boxes = paste_synthetic_cattle(np.random.default_rng(seed), floor, real, [COW])
    pasted = boxes[len(real) :]
    assert np.ravel(boxes[: len(real)]) == pytest.approx(np.ravel(real))
    assert (compute_intersections(pasted, real) <= 0.251 * compute_areas(real)).all()
    assert is_infrared(image) == is_night

    outside = np.ones((90, 160), bool)
    for x1, y1, x2, y2 in (np.reshape(pasted, (-1, 4)) * (160, 90, 160, 90)).round().astype(int):
        assert (image != floor)[y1:y2, x1:x2].any()
        outside[y1:y2, x1:x2] = False
    # Only shadows fall outside the boxes: they darken all channels by one factor.
    gain = image[outside] / floor[outside]
    assert ((gain > 0.4) & (gain <= 1)).all()
    assert (np.ptp(gain, axis=1) < 0.02).all()
