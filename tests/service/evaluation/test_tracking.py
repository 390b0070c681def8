import pytest

from herdsight.evaluation.tracking import read_mot_labels, score_tracks
from herdsight_gallery.activity.sighting_reports import SightingReport
from herdsight_gallery.activity.track_points import TrackPoint
from herdsight_models.datasets import DatasetError
from tests.support.tracks import IN_ALLEY

ROWS = "1,7,10,20,30.5,40,1,1,1\n2,7,10,20,30.5,40,1,1,1\n2,8,1,1,5,5,0,1,1\n"


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeffMy pen\nframe,id,x,y,w,h\n" + ROWS.replace("\n", "\r\n\r\n"),
        ROWS.replace(",", " "),
        ROWS.replace(",", ";").replace(".", ",") + ";;;\n",
    ],
)
def test_labels_read_alike_however_they_were_saved(tmp_path, text):
    (file := tmp_path / "gt.txt").write_text(text, "utf-8")
    assert read_mot_labels(file) == {frame: {7: (10, 20, 40.5, 60)} for frame in (1, 2)}


@pytest.mark.parametrize(
    ("text", "cause"), [("", "no MOT rows"), ("0,1,1,1,5,5", "from 1"), (ROWS * 2, "repeats id 7")]
)
def test_invalid_labels_are_refused_with_the_cause(tmp_path, text, cause):
    (file := tmp_path / "gt.txt").write_text(text)
    with pytest.raises(DatasetError, match=cause):
        read_mot_labels(file)


def test_a_split_track_counts_one_switch_and_half_the_duration():
    reports = [
        SightingReport(
            start,
            end,
            points=(TrackPoint(start, IN_ALLEY), TrackPoint(end, IN_ALLEY)),
            frame_size=(100, 100),
        )
        for start, end in ((0, 59.5), (60, 120))
    ]
    scores = score_tracks(
        reports, {frame: {7: (40, 25, 60, 45)} for frame in range(1, 1200, 10)}, 10
    )
    assert (scores.idf1, scores.identity_switches, scores.cows[0].error_minutes) == (0.5, 1, -1)
