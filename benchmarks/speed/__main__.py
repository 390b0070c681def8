"""Compares herdsight with a baseline pipeline, on the same footage and the same core.

Arguments choose among the parts: `cameras`, `calls` and `capacity`.
"""

import sys
from concurrent.futures import Executor

from benchmarks.speed import baselines, fixtures, footage, in_process, service_load
from benchmarks.speed.scoring import score_visits
from benchmarks.speed.timing import create_single_core_executor
from benchmarks.tables import print_table
from herdsight.video.recordings.ingestion import DEFAULT_FPS
from herdsight_gallery.activity.streams import Camera

BUSY, MIX, QUIET = (
    scene(footage.TEST_SEED)
    for scene in (
        footage.create_busy_footage,
        footage.create_mixed_footage,
        footage.create_quiet_footage,
    )
)
SIZES = (320, 640)


def compare_cameras(own_executor: Executor, baseline_executor: Executor) -> None:
    """The baseline's stride gives it as many frames a second as herdsight analyzes at most."""
    live_cases = [
        (f"{f.name} at {size}", in_process.measure_camera, f, size, Camera("").fps)
        for f in (BUSY, MIX)
        for size in SIZES
    ]
    rows: list[list[object]] = []
    for title, measure, scene, size, fps in (
        *live_cases,
        ("ingest of mix at 640", in_process.measure_ingestion, MIX, 640, DEFAULT_FPS),
    ):
        result = own_executor.submit(measure, scene, size).result()
        baseline_result = baseline_executor.submit(
            baselines.measure_camera, scene, size, round(footage.FPS / fps)
        ).result()
        decoding_fraction = f"{result.decoding_fraction:.0%}" if result.decoding_fraction else ""
        scores = score_visits(scene, result.visits), score_visits(scene, baseline_result.visits)
        rows.append(
            [
                title,
                *_format_comparison(result.milliseconds, baseline_result.milliseconds),
                decoding_fraction,
                *scores,
            ]
        )
    result = own_executor.submit(in_process.measure_camera, QUIET, 640).result()
    decoding_result = baseline_executor.submit(baselines.measure_decoding, QUIET).result()
    cells = (
        *_format_comparison(result.milliseconds, decoding_result.milliseconds),
        f"{result.decoding_fraction:.0%}",
    )
    rows.append(["quiet, against plain decoding", *cells, f"{len(result.visits)} visits", ""])
    header = ["", "herdsight", "rival", "ratio", "decoding", "herdsight's visits", "the rival's"]
    print_table("CPU milliseconds for a second of footage", header, rows)


def compare_calls(own_executor: Executor, baseline_executor: Executor) -> None:
    keyframes, rows = BUSY.read_keyframes(fixtures.DIRECTORY), list[list[object]]()
    for size in SIZES:
        result = own_executor.submit(in_process.measure_detection, BUSY, size, keyframes).result()
        baseline_result = baseline_executor.submit(
            baselines.measure_detection, size, keyframes
        ).result()
        rows.append([f"detection at {size}, CPU", *_format_comparison(result, baseline_result)])
    cpu_milliseconds, wall_milliseconds = service_load.measure_identify(BUSY)
    eager_milliseconds = baseline_executor.submit(baselines.measure_eager_resnet50, 1).result()
    rows.append(
        ["/identify on a crop, CPU", *_format_comparison(cpu_milliseconds, eager_milliseconds)]
    )
    rows.append(
        [
            "the same on the clock, with two threads",
            *_format_comparison(wall_milliseconds, baselines.measure_eager_resnet50(2)),
        ]
    )
    print_table("Milliseconds for a call", ["", "herdsight", "rival", "ratio"], rows)


def measure_capacity() -> None:
    rows = []
    for scene in (BUSY, MIX):
        load = service_load.measure_capacity(scene, always_busy=scene is BUSY)
        rows.append([scene.name, *(f"{value:.3g}" for value in vars(load).values())])
    header = [
        "",
        "cameras",
        "cores",
        "MB",
        "frames a second",
        "oldest frame, s",
        "slowest /identify, ms",
    ]
    print_table("RTSP cameras that the service holds at 640 pixels", header, rows)


def _format_comparison(result: float, baseline_result: float) -> tuple[str, str, str]:
    return f"{result:.1f}", f"{baseline_result:.1f}", f"{baseline_result / result:.2f}×"


def main(parts: list[str]) -> None:
    for scene in (BUSY, MIX, QUIET):
        scene.build_video(fixtures.DIRECTORY)
    with (
        create_single_core_executor() as own_executor,
        create_single_core_executor() as baseline_executor,
    ):
        own_executor.submit(fixtures.prepare_fixtures, footage.TEST_SEED).result()
        for name, compare in (("cameras", compare_cameras), ("calls", compare_calls)):
            if name in parts:
                compare(own_executor, baseline_executor)
    if "capacity" in parts:
        measure_capacity()


if __name__ == "__main__":
    main(sys.argv[1:] or ["cameras", "calls", "capacity"])
