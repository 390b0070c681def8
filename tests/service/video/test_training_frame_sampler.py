import numpy as np
import pytest

from herdsight.video.streams.training_frame_sampler import TrainingFrameSampler
from herdsight_gallery.activity.streams import Camera

DAY, NIGHT = (150, 110, 70), (60, 60, 60)


def render_scene(floor, position):
    image = np.full((90, 160, 3), floor, np.uint8)
    image[20:50, position : position + 30] = 255
    return image


@pytest.fixture
def camera(open_context):
    context = open_context(tune=False)
    stream = context.registry.streams.save_camera(Camera("pen"))
    sampler, clock = (
        TrainingFrameSampler(context.registry.camera_frames, context.disk, stream, 8),
        [1.7e9],
    )

    def offer_frames(*images, pause=60):
        for image in images:
            clock[0] += pause
            sampler.offer_frame(image, clock[0])
        return context.registry.camera_frames.list_frames(stream)

    offer_frames.registry, offer_frames.stream = context.registry, stream
    return offer_frames


def test_repeats_and_a_change_of_light_are_not_kept(camera):
    same = [
        render_scene(DAY, 0),
        render_scene(DAY, 60),
        render_scene(DAY, 0),
        render_scene(DAY, 60) - np.uint8(30),
    ]
    assert len(camera(*same)) == 2


def test_a_long_day_crowds_out_neither_the_night_nor_a_rare_scene(camera):
    night, rare = camera(render_scene(NIGHT, 0), render_scene(DAY, 130))
    kept = camera(*(render_scene(DAY, position) for position in range(0, 70, 5)))
    assert kept[:2] == [night, rare]
    assert [frame.infrared for frame in kept] == [True] + [False] * 4


def test_old_frames_give_way_but_not_one_that_a_person_boxed(camera):
    boxed, *old = camera(*(render_scene(DAY, position) for position in (0, 40, 80, 120)))
    camera.registry.camera_frames.set_boxes(camera.stream, boxed.id, [])
    kept = camera(*(render_scene(DAY, position) for position in (10, 20, 50, 60)), pause=40 * 86400)
    assert {frame.id for frame in kept} & {frame.id for frame in (boxed, *old)} == {boxed.id}
    camera.registry.streams.remove_camera(camera.stream)
    assert camera(render_scene(DAY, 100)) == []
