import time
from datetime import timedelta

import pytest

from herdsight.video.streams.runner import StreamRunner
from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import get_utc_now
from tests.support.data import encode_side_by_side
from tests.support.waiting import wait_until


@pytest.mark.parametrize("step", [timedelta(hours=-2), timedelta(days=31)])
def test_no_sighting_spans_a_step_of_the_clock(context, cow_images, monkeypatch, step):
    registry, camera, frame = (
        context.registry,
        Camera("lane"),
        encode_side_by_side(cow_images["first"][0]),
    )
    began, clock = get_utc_now(), time.time
    runner = StreamRunner(context, registry.streams.save_camera(camera), camera)

    def sightings():
        return sorted(
            registry.sightings.iterate_sightings(SightingFilter()), key=lambda seen: seen.id
        )

    def push_until(condition):
        wait_until(lambda: runner.push_frame(frame) or condition())

    try:
        push_until(sightings)
        monkeypatch.setattr(time, "time", lambda: clock() + step.total_seconds())
        analysed = runner.get_activity().frames_analysed
        push_until(lambda: runner.get_activity().frames_analysed > analysed + 2 and sightings()[1:])
        assert runner.get_activity().state == "running"
    finally:
        runner.stop()
        runner.join()
    before, after = sightings()
    earliest, latest = began - timedelta(seconds=1), get_utc_now() + timedelta(seconds=1)
    assert earliest <= before.start <= before.end <= latest
    assert earliest <= after.start - step <= after.end - step <= latest
