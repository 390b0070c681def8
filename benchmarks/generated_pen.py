"""Identities through an hour in a generated pen: `python -m benchmarks.generated_pen --help`.

Each cow is enrolled from six upright crops under another light. With `--detector` the hour is
uploaded to the service as a video. Without it, the pipeline runs in this process on the true boxes
with noise, which measures tracking and identification apart from detection.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from herdsight.app.container import AppContext
from herdsight.app.settings import Settings
from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.uploads import PhotoUpload
from herdsight.tracking.frame import Frame
from herdsight.tracking.pipeline_runner import PipelineRunner
from herdsight.tracking.report_collector import ReportCollector
from herdsight_gallery.activity.track_points import (
    POSTURES,
    TrackPoint,
    TrackPoints,
    append_simplified,
    encode_points,
    resample_points,
    to_array,
)
from herdsight_models.detection.detector import Detection, compute_intersections, compute_iou
from herdsight_models.imaging.decoding import Photo, encode_jpeg
from herdsight_models.imaging.preprocessing import crop_image
from herdsight_models.synthetic.behavior import generate_bouts
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.pen import CowState, Pen
from tests.support.service import Service, get_tag
from tests.support.waiting import wait_until

COW_COUNT, PHOTO_COUNT, FPS, SCORE_STEP_SECONDS = 30, 6, 2, 5
FIRST_SECOND = 40_000  # into the schedule, by when the cows are out of step
START = datetime(2026, 3, 2, 6, tzinfo=UTC)

type NamedTrack = tuple[str | None, TrackPoints]  # boxes in pixels, and times from `START`


class NoisyTruthDetector:
    """Misses a cow who is over half hidden. Sides are off by 2%, and 3% of postures are wrong."""

    min_score = 0.5

    def __init__(self) -> None:
        self.states: list[CowState] = []
        self._rng = np.random.default_rng(0)

    def detect_batch(self, images: list, min_score: float) -> list[list[Detection]]:
        boxes, detections = np.array([state.box for state in self.states], float), []
        hidden = compute_intersections(boxes, boxes) * (boxes[:, 3] > boxes[:, 3:])
        for state, box, hidden_area in zip(self.states, boxes, hidden.max(axis=1), strict=True):
            size = box[2:] - box[:2]
            if hidden_area <= size.prod() / 2:
                noisy = (box + self._rng.normal(0, 0.02, 4) * np.tile(size, 2)).clip(
                    0, images[0].shape[1::-1] * 2
                )
                is_lying = (state.posture == "lying") != (self._rng.random() < 0.03)
                detections.append(
                    Detection(
                        tuple(noisy.tolist()), 0.9, posture="lying" if is_lying else "standing"
                    )
                )
        return [detections]


def create_pen(coats: list[Coat], seed: int) -> Pen:
    rng = np.random.default_rng(seed)
    return Pen(coats, [generate_bouts(rng, [{}]) for _ in coats], seed)


def iterate_photos(pen: Pen) -> Iterator[tuple[str, list[bytes]]]:
    """Yield each cow's tag, with crops in which she stands in the clear."""
    for index, route in enumerate(pen.waypoints):
        photos = []
        for waypoint in (waypoint for waypoint in route if waypoint.behavior != "lying"):
            image, states = pen.render_frame((waypoint.time + waypoint.until) / 2)
            if (
                np.sort(compute_iou([states[index].box], [state.box for state in states])[0])[-2]
                < 0.15
            ):
                photos.append(encode_jpeg(crop_image(image, states[index].box), 640))
            if len(photos) == PHOTO_COUNT:
                break
        yield str(index), photos


def track_in_process(directory: Path, gallery: Pen, pen: Pen, seconds: int) -> list[NamedTrack]:
    with closing(AppContext(Settings(data=directory, detector="detr"))) as context:
        context.warm_up()
        tags = {}
        for tag, photos in iterate_photos(gallery):
            uploads = [PhotoUpload(tag, partial(bytes, photo), cropped=True) for photo in photos]
            tags[enroll_uploads(context, tag, uploads).animal.id] = tag
        context.wait_until_indexed()
        pipeline, collector, detector = (
            PipelineRunner.from_context(context),
            ReportCollector(),
            NoisyTruthDetector(),
        )
        for moment in np.arange(0, seconds, 1 / FPS).tolist():
            image, detector.states = pen.render_frame(FIRST_SECOND + moment)
            collector.add_reports(
                pipeline.process_frame(
                    partial(Frame, Photo.from_image(image), moment, detector)
                ).tracklets
            )
        collector.add_reports(pipeline.finish_tracklets())
    tracks = [
        (tags.get(report.animal_id), to_array(report.points)) for report in collector.pop_reports()
    ]
    for _, points in tracks:
        points["box"] *= (pen.width, pen.height) * 2
    return tracks


def track_over_http(
    directory: Path, gallery: Pen, pen: Pen, seconds: int, detector: str
) -> list[NamedTrack]:
    with av.open(video := directory / f"{START:%Y%m%dT%H%M%SZ}.mp4", "w") as container:
        options = {"preset": "ultrafast", "g": str(2 * FPS)}
        encoder = container.add_stream("libx264", FPS, options, width=pen.width, height=pen.height)
        for moment in np.arange(0, seconds, 1 / FPS):
            container.mux(
                encoder.encode(
                    av.VideoFrame.from_ndarray(pen.render_frame(FIRST_SECOND + moment)[0], "rgb24")
                )
            )
        container.mux(encoder.encode())
    with Service(directory / "data", detector=detector) as service, video.open("rb") as file:
        for tag, photos in iterate_photos(gallery):
            service.try_enroll(tag, *photos, cropped=True).raise_for_status()
        service.wait_until_indexed()
        stream = service.post("/streams", name="pen", enabled=False)
        upload = service.http.post(
            "/recordings", data={"stream": stream["id"]}, files={"files": file}
        ).json()
        wait_until(
            lambda: service.get(f"/recordings/{upload['id']}")["result"], 4 * seconds, interval=2
        )
        records, cursor = [], 0
        while cursor is not None:
            page = service.get(f"/streams/{stream['id']}/tracks", cursor=cursor, limit=1000)
            records, cursor = records + page["items"], page["next"]
    return [
        (
            get_tag(record),
            to_array(
                TrackPoint(
                    (datetime.fromisoformat(point["time"]) - START).total_seconds(),
                    point["box"],
                    point["posture"],
                )
                for point in record["points"]
            ),
        )
        for record in records
    ]


def print_scores(tracks: list[NamedTrack], pen: Pen, seconds: int) -> None:
    times, counts = np.arange(1, seconds - 1, SCORE_STEP_SECONDS), Counter()
    samples = [
        (tag, points["time"][[0, -1]], resample_points(points, times)) for tag, points in tracks
    ]
    for index, moment in enumerate(times):
        states = [pen.get_state(cow, FIRST_SECOND + moment) for cow in range(COW_COUNT)]
        present = [
            (tag, points[index]) for tag, (start, end), points in samples if start <= moment <= end
        ]
        overlaps = compute_iou(
            [point["box"] for _, point in present], [state.box for state in states]
        )
        outcomes = set()
        for (tag, point), row in zip(present, overlaps, strict=True):
            cow = int(tag) if tag and row[int(tag)] >= 0.5 else int(row.argmax())
            if row[cow] >= 0.5:
                outcomes |= {
                    ("tracked", cow),
                    ("right posture" * (POSTURES[point["posture"]] == states[cow].posture), cow),
                }
                outcomes.add(
                    ("named right" if tag == str(cow) else "named wrong" if tag else "", cow)
                )
        counts.update(outcome for outcome, _ in outcomes)
    print(f"{len(tracks)} sightings of {COW_COUNT} cows")
    for outcome in ("tracked", "right posture", "named right", "named wrong"):
        print(f"{outcome}: {counts[outcome] / COW_COUNT / len(times):.1%} of cow-time")
    size = sum(len(encode_points(append_simplified(points[:0], points), 0)) for _, points in tracks)
    print(f"track points: {size * 20 / COW_COUNT * 86400 / seconds / 1e6:.1f} MB a day for 20 cows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detector")
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    rng, seconds = np.random.default_rng(options.seed), 60 * options.minutes
    coats = [Coat.sample(rng, "holstein") for _ in range(COW_COUNT)]
    gallery, pen = create_pen(coats, options.seed + 1), create_pen(coats, options.seed)
    with TemporaryDirectory() as directory:
        track = (
            partial(track_over_http, detector=options.detector)
            if options.detector
            else track_in_process
        )
        print_scores(track(Path(directory), gallery, pen, seconds), pen, seconds)


if __name__ == "__main__":
    main()
