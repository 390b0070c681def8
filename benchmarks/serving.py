"""The running service with default settings and DETR: photos, and clips over RTSP."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.tables import print_table
from tests.support.cameras import RtspServer, transcode_video
from tests.support.data import encode_side_by_side, get_clip_path, load_samples, read_clip_frames
from tests.support.service import Service, build_offline_environment, get_tag

ENROLLED_CLIPS, ALL_CLIPS = range(1, 7), range(1, 9)
ENROLLMENT_SECONDS = (0, 0.5, 1, 1.5, 2)
Metrics = Iterator[tuple[str, object]]


def measure_pen(service: Service, directory: Path) -> Metrics:
    """A frame's answer is its largest box. A frame with no box counts as a miss."""
    frames, queries = load_samples("pen", "enroll"), load_samples("pen", "query")
    enrolled_count = sum(
        service.try_enroll(frame.identity, frame.path.read_bytes()).is_success for frame in frames
    )
    service.wait_until_indexed()
    top_1_count = correct_count = incorrect_count = 0
    for query in queries:
        if detections := service.identify(query.path.read_bytes()):
            cow = max(detections, key=_compute_area)
            top_1_count += cow["candidates"][0]["tag"] == query.identity
            correct_count += get_tag(cow) == query.identity
            incorrect_count += any(
                get_tag(detection) not in (None, query.identity) for detection in detections
            )
    yield "frames enrolled", f"{enrolled_count} of {len(frames)}"
    for name, count in (
        ("top-1", top_1_count),
        ("named right", correct_count),
        ("named wrong", incorrect_count),
    ):
        yield name, f"{count / len(queries):.1%} ({count} of {len(queries)})"


def measure_clips(service: Service, directory: Path) -> Metrics:
    """A name counts from the moment that it shows in any frame, even if it is taken back."""
    for cow in ENROLLED_CLIPS:
        for image in read_clip_frames(cow, ENROLLMENT_SECONDS):
            service.try_enroll(str(cow), encode_side_by_side(image))
    service.wait_until_indexed()
    names = {}
    with RtspServer(directory) as rtsp:
        for cow in ALL_CLIPS:
            # Black at first, while the service connects.
            trim_options = (ENROLLMENT_SECONDS[-1] + 0.1, "fps=25,tpad=start_duration=3")
            video = transcode_video(
                get_clip_path(cow), directory / f"{cow}.mp4", "h264", *trim_options
            )
            with rtsp.publish_video(video, f"open-{cow}", loop=False):
                time.sleep(1)
                stream = service.post("/streams", name="lane", url=rtsp.get_url(f"open-{cow}"))
                names[cow] = set(_iterate_shown_tags(service, stream))
            service.http.delete(f"/streams/{stream['id']}")
    yield "enrolled cows named", sum(str(cow) in names[cow] for cow in ENROLLED_CLIPS)
    yield "wrong names", sum(len(names[cow] - {str(cow)}) for cow in ALL_CLIPS)
    yield "names by clip", {cow: sorted(tags) for cow, tags in names.items()}


def _compute_area(detection: dict) -> float:
    x1, y1, x2, y2 = detection["box"]
    return (x2 - x1) * (y2 - y1)


def _iterate_shown_tags(service: Service, stream: dict) -> Iterator[str]:
    with service.open_events(stream) as events:
        for kind, event in events:
            if kind == "state" and event["state"] == "reconnecting" and event["frames_received"]:
                return
            for item in {"detections": event.get("detections"), "sighting": [event]}.get(
                kind
            ) or []:
                if tag := get_tag(item):
                    yield tag


if __name__ == "__main__":
    for part in (measure_pen, measure_clips):
        if (name := part.__name__.removeprefix("measure_")) in sys.argv[1:] or len(sys.argv) == 1:
            with TemporaryDirectory() as directory:
                with Service(Path(directory, "data")):
                    pass  # prepares the models, so that the run itself can be cut off the network
                with Service(
                    Path(directory, "data"), variables=build_offline_environment()
                ) as service:
                    print_table(name, ["", ""], list(part(service, Path(directory))))
