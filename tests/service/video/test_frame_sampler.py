from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from herdsight.tracking.decoder_feedback import DecoderFeedback, TransitTimer
from herdsight.video.frame_sampler import FrameSampler
from herdsight_models.imaging.motion import GRID

RATE = 10
RESTING_COW = np.zeros(GRID[::-1], bool)
RESTING_COW[-1, -1] = True
CODECS = {
    "h264": ("libx264", "bframes=0"),
    "b frames": ("libx264", "bframes=2:b-adapt=0"),
    "open groups": ("libx265", "bframes=2:open-gop=1:log-level=none"),
}


def write_video(path, seconds, get_position, codec="h264", group=20, more=""):
    """A ticking clock, and a white square at `place(time)` unless that is None."""
    name, layout = CODECS[codec]
    layout = f"keyint={group}:min-keyint={group}:scenecut=0:{layout}{more}"
    with av.open(path, "w") as container:
        options = {"preset": "ultrafast", f"{name[3:]}-params": layout}
        stream = container.add_stream(name, RATE, options, width=320, height=176)
        for time in np.arange(seconds * RATE) / RATE:
            image = np.full((176, 320, 3), 90, np.uint8)
            cv2.putText(image, f"{int(time):02}", (8, 14), 0, 0.5, (255,) * 3, 2)
            if (left := get_position(time)) is not None:
                image[80:130, int(left) : int(left) + 50] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    return path


def sample_video(path, hints=None, padded=False):
    """`padded` gives all packets one size, as a constant bit rate does."""
    damage, samples = [], []
    with av.open(path) as container:
        video = container.streams.video[0]
        whole = [frame.to_ndarray() for frame in container.decode(video)]
    with av.open(path) as container:
        video = container.streams.video[0]
        sampler = FrameSampler(
            video,
            lambda _, time: time + 0.19,
            lambda: hints or DecoderFeedback(),
            lambda: damage.append(1),
        )
        if padded:
            is_spike = sampler._bitrate.is_bitrate_spike
            sampler._bitrate.is_bitrate_spike = lambda packet, time: is_spike(
                SimpleNamespace(size=1000, is_keyframe=packet.is_keyframe), time
            )
        packets = ((p, float((p.pts or 0) * video.time_base)) for p in container.demux(video))
        samples = list(sampler.sample_frames(packets))
    assert not damage
    assert all((s.frame.to_ndarray() == whole[round(s.time * RATE)]).all() for s in samples)
    times = [round(sample.time, 1) for sample in samples if sample.is_due]
    assert times == sorted(set(times))
    return times


def select_between(times, start, end):
    return [time for time in times if start <= time < end]


def render_crossing(start, seconds):
    return lambda time: 270 * (time - start) / seconds if 0 <= time - start < seconds else None


@pytest.mark.parametrize("codec", CODECS)
def test_a_static_scene_decodes_only_keyframes_and_motion_is_decoded_from_its_start(
    tmp_path, codec
):
    path = write_video(tmp_path / "a.mp4", 20, render_crossing(13, 3), codec)
    times = sample_video(path, DecoderFeedback(RESTING_COW), padded=True)
    assert select_between(times, 6, 12) == [6, 8, 10]
    assert len(select_between(times, 13, 16)) >= 14
    assert times[-1] >= 19.6


def test_growing_packets_reveal_a_cow_who_fits_between_key_frames(tmp_path):
    times = sample_video(write_video(tmp_path / "a.mp4", 14, render_crossing(10.4, 1)))
    assert len(select_between(times, 10.4, 11.4)) == 5


def test_at_a_constant_bit_rate_the_first_quick_cow_is_seen(tmp_path):
    path = write_video(tmp_path / "a.mp4", 14, render_crossing(10.4, 1))
    assert len(select_between(sample_video(path, padded=True), 10.4, 11.4)) == 5


def test_fast_past_tracks_prevent_keyframe_only_gaps(tmp_path):
    passages = TransitTimer()
    for time in (0, 0.2, 0.4):
        passages.record_occupancy(time < 0.4, time)
    path = write_video(tmp_path / "a.mp4", 14, render_crossing(10.4, 1))
    times = sample_video(path, DecoderFeedback(RESTING_COW, passages.min_seconds), padded=True)
    assert len(select_between(times, 10.4, 11.4)) == 5


@pytest.mark.parametrize(("group", "more"), [(200, ""), (20, ":intra-refresh=1")])
def test_without_frequent_key_frames_nothing_is_passed_over(tmp_path, group, more):
    path = write_video(tmp_path / "a.mp4", 14, render_crossing(10.4, 1), group=group, more=more)
    assert len(sample_video(path, padded=True)) == 70


def test_a_resting_cow_may_fidget_but_a_viewer_gets_every_frame(tmp_path):
    path = write_video(tmp_path / "a.mp4", 12, lambda time: 100 + 5 * time % 9)
    resting = np.zeros(GRID[::-1], bool)
    resting[20:45, 25:55] = True
    assert select_between(sample_video(path, DecoderFeedback(resting), padded=True), 6, 10) == [
        6,
        8,
    ]
    assert (
        len(select_between(sample_video(path, DecoderFeedback(resting, has_viewers=True)), 6, 10))
        == 20
    )
