import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdsight_models.synthetic.coat_maps import render_coat_maps
from herdsight_models.synthetic.coats import BREEDS, Coat
from herdsight_models.synthetic.portraits import UP, render_portrait
from herdsight_models.synthetic.raycast import PinholeCamera
from herdsight_models.synthetic.viewpoints import View


@given(st.integers(0, 2**32), st.sampled_from(View), st.sampled_from(list(BREEDS)))
def test_a_seed_gives_one_image_and_the_next_draw_another(seed, view, breed):
    def render_two_portraits():
        rng = np.random.default_rng(seed)
        coat = Coat.sample(rng, breed)
        return [render_portrait(rng, coat, view, 48) for _ in range(2)]

    first, second = render_two_portraits()
    assert (first.shape, first.dtype) == ((48, 48, 3), np.uint8)
    assert np.array_equal(first, render_two_portraits()[0])
    assert not np.array_equal(first, second)


def test_a_near_twin_differs_but_far_less_than_an_impostor():
    rng = np.random.default_rng(0)
    coats = [Coat.sample(rng, "holstein") for _ in range(20)]
    maps = np.array([render_coat_maps(coat) for coat in coats])
    twins = np.abs(maps - [render_coat_maps(coat.create_near_twin(rng)) for coat in coats]).mean(
        axis=(0, 2)
    )
    unrelated = np.abs(maps - maps[::-1]).mean(axis=(0, 2))
    assert (twins > 0.005).all()
    assert (twins < unrelated / 3).all()


@given(st.floats(0, 360), st.floats(-180, 180))
def test_no_camera_mirrors(bearing, roll):
    direction = np.array([np.cos(bearing), np.sin(bearing), 0.3])
    assert np.linalg.det(
        PinholeCamera.look_at(np.zeros(3), direction, UP, 5, roll).axes
    ) == pytest.approx(1)
