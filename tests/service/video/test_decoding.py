import av
import pytest

from herdsight.video.decoding import decode_intact_frames
from tests.support.cameras import corrupt_video, transcode_video, write_pattern_video
from tests.support.data import get_clip_path


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_frames_that_lack_their_key_frame_are_no_evidence(data_directory, tmp_path, codec):
    with av.open(transcode_video(get_clip_path(8), tmp_path / "clip.mp4", codec)) as container:
        packets = list(container.demux(video=0))
        frames = list(decode_intact_frames(packets[1:]))
    assert frames[0].key_frame
    assert min(frame.to_ndarray(format="gray").std() for frame in frames) > 20


def test_no_corrupt_h264_frame_passes_for_an_intact_one(data_directory, tmp_path):
    def decode_images(video):
        with av.open(video) as container:
            return {f.pts: f.to_ndarray() for f in decode_intact_frames(container.demux(video=0))}

    whole = decode_images(source := transcode_video(get_clip_path(8), tmp_path / "clip.mp4"))
    passed = decode_images(corrupt_video(source, tmp_path / "damaged.mp4"))
    assert 0 < len(passed) < len(whole)
    assert all((image == whole[moment]).all() for moment, image in passed.items())


@pytest.mark.slow
def test_intra_refresh_gives_whole_images_without_a_key_frame(tmp_path):
    source = write_pattern_video(tmp_path / "a.mp4", "-g", 3, "-x264-params", "intra-refresh=1")
    with av.open(source) as container:
        whole = {frame.pts: frame.to_ndarray() for frame in container.decode(video=0)}
    with av.open(source) as container:
        packets = list(container.demux(video=0))
        packets[20].is_corrupt = True  # as after a loss
        passed = {f.pts: f.to_ndarray() for f in decode_intact_frames(packets[2:19] + packets[20:])}
    assert {packets[16].pts, packets[35].pts} <= passed.keys()
    assert all((image == whole[moment]).all() for moment, image in passed.items())
