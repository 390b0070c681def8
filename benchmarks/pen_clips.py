"""Tracks, postures and identities on `pen-clips`: `python -m benchmarks.pen_clips [DETECTOR]`.

The labels below are model-labelled: boxes were read off enlarged frames at the listed seconds, and
are interpolated in between. A cow has the same id in both clips.
"""

import math
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from herdsight.app.container import AppContext
from herdsight.app.settings import Settings
from herdsight.evaluation.tracking import MotLabels, score_tracks
from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.uploads import PhotoUpload
from herdsight.tracking.tracklet import TrackletReport
from herdsight.video.recordings.ingestion import DEFAULT_FPS
from herdsight.video.recordings.video_files import track_video
from herdsight_gallery.activity.intervals import compute_zone_spans
from herdsight_gallery.activity.track_points import LYING_CODE, STANDING_CODE, to_array
from herdsight_gallery.db.tables import ZoneRow
from herdsight_models.arrays import Box
from tests.support.data import DATA

FRAME_RATE, FRAME_COUNT, LABEL_STEP = 30, 1080, 10
KEYFRAMES = {
    "pen-1333": {
        1: {0: (123, 104, 307, 218), 28: (123, 104, 307, 218), 35: (129, 106, 322, 219)},
        2: {
            0: (315, 80, 513, 212),
            14: (316, 80, 506, 213),
            21: (315, 81, 494, 213),
            28: (318, 81, 480, 213),
            35: (326, 80, 488, 213),
        },
        3: {7: (256, 30, 333, 60), 12: (266, 30, 333, 60), 14: (273, 32, 333, 60)},
        4: {
            4: (152, 32, 231, 95),
            8: (170, 31, 246, 95),
            10: (170, 30, 262, 94),
            14: (186, 30, 278, 96),
            21: (193, 32, 275, 95),
            25: (176, 32, 278, 95),
            32: (177, 31, 275, 97),
            35: (192, 30, 276, 96),
        },
        5: {
            0: (110, 53, 208, 123),
            4: (124, 53, 200, 123),
            8: (132, 52, 182, 123),
            12: (130, 50, 170, 123),
            21: (124, 47, 172, 118),
            35: (122, 45, 172, 117),
        },
    },
    "pen-1340": {
        1: {7: (153, 176, 303, 290), 14: (158, 180, 303, 290)},
        2: {
            0: (323, 101, 515, 244),
            7: (330, 100, 530, 240),
            14: (324, 99, 524, 243),
            21: (322, 98, 545, 239),
            28: (324, 97, 524, 238),
        },
        3: {0: (260, 30, 333, 60)},
        4: {
            0: (113, 43, 194, 127),
            2: (108, 45, 186, 142),
            5: (113, 44, 183, 130),
            9: (119, 52, 185, 127),
            10: (119, 70, 192, 125),
            12: (117, 83, 207, 132),
            28: (110, 85, 208, 133),
        },
        5: {
            0: (135, 25, 214, 76),
            9: (143, 27, 229, 72),
            12: (148, 27, 233, 79),
            17: (125, 27, 226, 84),
            21: (124, 30, 202, 90),
        },
        6: {0: (331, 39, 455, 112), 14: (333, 39, 470, 112), 35: (336, 39, 478, 112)},
    },
}
LYING_FROM = {"pen-1333": {3: 0}, "pen-1340": {1: 0, 3: 0, 4: 9.6}}  # seconds
FEED_BUNK = [(0.63, 0.1), (0.72, 0.1), (0.97, 0.8), (0.78, 0.8)]  # cows 2 and 6 eat from it


def build_labels(clip: str) -> MotLabels:
    def interpolate_box(keyframes: dict, time: float) -> Box:
        return tuple(
            float(np.interp(time, list(keyframes), side))
            for side in zip(*keyframes.values(), strict=True)
        )

    return {
        index + 1: {
            cow: interpolate_box(keyframes, index / FRAME_RATE)
            for cow, keyframes in KEYFRAMES[clip].items()
        }
        for index in range(0, FRAME_COUNT, LABEL_STEP)
    }


def measure_clip(context: AppContext, clip: str) -> dict[int, TrackletReport]:
    """Print the clip's scores, and return each cow's best track."""
    reports = track_video(context, DATA / "pen-clips" / f"{clip}.mp4", DEFAULT_FPS)
    scores = score_tracks(reports, build_labels(clip), FRAME_RATE)
    print(
        f"{clip}: {len(reports)} sightings, IDF1 {scores.idf1:.3f}, "
        f"HOTA {scores.hota:.3f}, {scores.identity_switches} switches"
    )
    labels, best = context.registry.animals.get_labels(), {}
    zone = ZoneRow(points=FEED_BUNK, kind="feed")
    for cow in scores.cows:
        if cow.track is None:
            print(f"  cow {cow.label}: not tracked")
            continue
        report = best[cow.label] = reports[cow.track]
        points = to_array(report.points)
        durations, postures = np.diff(points["time"]), points["posture"][:-1]
        lying_from = min(points["time"][points["posture"] == LYING_CODE], default=math.nan)
        true_start = LYING_FROM[clip].get(cow.label, math.nan)
        feeding = sum(
            (end - start).total_seconds() for start, end in compute_zone_spans(zone, points)
        )
        print(
            f"  cow {cow.label}: named {labels.get(report.animal_id)}, "
            f"tracked {report.start:.1f} to {report.end:.1f} s, "
            f"standing {durations[postures == STANDING_CODE].sum():.1f} s, "
            f"lying {durations[postures == LYING_CODE].sum():.1f} s "
            f"from {lying_from:.1f} s (labelled from {true_start} s), "
            f"feeding {feeding:.1f} s"
        )
    return best


def main() -> None:
    with TemporaryDirectory() as directory:
        settings = Settings(data=Path(directory), detector=next(iter(sys.argv[1:]), None))
        with closing(AppContext(settings)) as context:
            # As a person would in Review: the first clip's snapshots are each cow's photos.
            for cow, report in measure_clip(context, "pen-1333").items():
                uploads = [
                    PhotoUpload(f"cow {cow}", partial(bytes, snapshot.jpeg), cropped=True)
                    for snapshot in report.snapshots
                ]
                enroll_uploads(context, str(cow), uploads)
            context.wait_until_indexed()
            measure_clip(context, "pen-1340")


if __name__ == "__main__":
    main()
