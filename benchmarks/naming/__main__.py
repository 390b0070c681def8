"""Arguments select parts from `PARTS`. Those on Holstein faces share one enrollment."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from scipy.stats import binomtest

from benchmarks.naming import protocols
from benchmarks.naming.client import (
    FIGURES,
    compute_figures,
    enroll_samples,
    identify_samples,
    identify_votes,
)
from benchmarks.tables import print_table
from herdsight_gallery.reid.metrics import Outcome, compute_balanced_accuracies
from herdsight_models.imaging.preprocessing import is_infrared
from herdsight_models.synthetic.viewpoints import View
from tests.support.service import Service

DRAW_COUNT = 10
type Rows = Iterator[list[object]]


def format_row(name: str, *draws: Sequence[Outcome]) -> list[object]:
    """Average over `draws`. The 95% interval treats the first draw's queries as independent."""
    figures = [compute_figures(outcomes) for outcomes in draws]
    cells = [
        f"{np.mean([draw[key] for draw in figures]):.1f}" if key in figures[0] else ""
        for key in FIGURES
    ]
    known = [outcome for outcome in draws[0] if not outcome.is_impostor]
    named_count = sum(outcome.is_accepted and outcome.is_correct for outcome in known)
    low, high = binomtest(named_count, len(known)).proportion_ci(method="wilson")
    balanced = np.mean([list(compute_balanced_accuracies(draw).values()) for draw in draws], axis=0)
    return [
        name,
        f"{len(known)} + {len(draws[0]) - len(known)}",
        *cells,
        ", ".join(f"{100 * value:.1f}" for value in balanced),
        f"{100 * low:.0f} to {100 * high:.0f}" if len(draws) == 1 else "",
    ]


def print_draws(name: str, draws: Sequence[Sequence[Outcome]]) -> None:
    for key in ("named_right", "named_wrong", "strangers_named"):
        print(name, key, sorted(round(compute_figures(draw)[key], 1) for draw in draws))


def run_adaptation(service: Service) -> None:
    job, start_time, peak_bytes = service.post("/jobs", kind="adapt"), time.monotonic(), 0
    while (job := service.get(f"/jobs/{job['id']}"))["state"] not in ("done", "failed"):
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(service.process.pid).children(recursive=True)
            peak_bytes = max(peak_bytes, sum(child.memory_info().rss for child in children))
        time.sleep(1)
    service.wait_until_indexed(600)
    minutes = (time.monotonic() - start_time) / 60
    print(f"{minutes:.1f} minutes, {peak_bytes / 1e9:.1f} GB: {job}", flush=True)


def measure_side_views(service: Service, _: Path) -> Rows:
    enroll_samples(service, (protocol := protocols.load_side_views()).gallery)
    outcomes = identify_samples(service, protocol.queries)
    yield format_row("all", outcomes)
    validation_cows = protocols.get_side_view_validation_cows()
    yield format_row("test half", [item for item in outcomes if item.animal not in validation_cows])
    cameras = {(sample.identity, sample.get_column("camera")) for sample in protocol.gallery}
    is_new = [(s.identity, s.get_column("camera")) not in cameras for s in protocol.queries]
    yield format_row("camera not in her gallery", list(compress(outcomes, is_new)))


def measure_wall_crops(service: Service, _: Path) -> Rows:
    draws = []
    for impostors in batched(range(16, 0, -1), 4, strict=True):
        service.clear()
        enroll_samples(service, (protocol := protocols.load_wall_crops(impostors)).gallery)
        draws.append(identify_samples(service, protocol.queries))
    yield format_row("cows 1 to 12", draws[0])
    yield format_row("impostors rotated", *draws)
    service.clear()
    enroll_samples(service, (protocol := protocols.load_wall_crops(())).gallery)
    lying = [sample for sample in protocol.queries if sample.get_column("behaviour") == "lying"]
    yield format_row("lying, all 16 enrolled", identify_samples(service, lying))


def measure_wall_adapted(service: Service, _: Path) -> Rows:
    enroll_samples(service, (protocol := protocols.load_wall_crops()).gallery)
    run_adaptation(service)
    yield format_row(service.get("/model")["name"], identify_samples(service, protocol.queries))


def measure_later_day(service: Service, _: Path) -> Rows:
    queries = protocols.load_later_day().queries
    outcomes = identify_samples(service, queries)
    yield format_row("one photo", outcomes)
    is_night = (is_infrared(sample.load_image()) for sample in queries)
    yield format_row("infrared", list(compress(outcomes, is_night)))
    yield format_row("vote of five", identify_votes(service, protocols.group_votes(queries)))
    enroll_samples(service, (newcomers := protocols.load_newcomers()).gallery)
    yield format_row("newcomers", identify_samples(service, newcomers.queries))


def measure_small_herds(service: Service, _: Path) -> Rows:
    """The other cows are marked as having left, which removes them from the index."""
    cows = service.list_items("/gallery")
    for size in (5, 12, 20):
        draws = []
        for seed in range(DRAW_COUNT):
            rng = np.random.default_rng([size, seed])
            tags = set(rng.permutation(sorted(cow["tag"] for cow in cows))[:size])
            for cow in cows:
                change = {"left_on": None if cow["tag"] in tags else "2020-01-01"}
                service.http.patch(f"/gallery/{cow['id']}", json=change).raise_for_status()
            service.wait_until_indexed()
            draws.append(identify_samples(service, protocols.sample_small_herd_queries(tags, rng)))
        print_draws(f"{size} cows", draws)
        yield format_row(f"{size} cows", *draws)


def measure_adapted(service: Service, work_directory: Path) -> Rows:
    run_adaptation(service)
    yield from measure_later_day(service, work_directory)


def measure_five_photo(service: Service, work_directory: Path) -> Rows:
    upright, rotated = [], []
    for seed in range(DRAW_COUNT):
        service.clear()
        enroll_samples(service, (protocol := protocols.sample_five_photo(seed)).gallery)
        upright.append(identify_samples(service, protocol.queries))
        queries = protocols.rotate_samples(protocol.queries, seed, work_directory)
        rotated.append(identify_samples(service, queries))
    for name, draws in (("five-photo", upright), ("turned", rotated)):
        print_draws(name, draws)
        yield format_row(name, *draws)


def measure_nyala(service: Service, _: Path) -> Rows:
    enroll_samples(service, (protocol := protocols.load_nyala()).gallery)
    yield format_row("nyala", identify_samples(service, protocol.queries))


def measure_generated(service: Service, work_directory: Path) -> Rows:
    for view in (View.LEFT, View.OBLIQUE):
        service.clear()
        protocol = protocols.generate_protocol(view, work_directory)
        enroll_samples(service, protocol.gallery)
        yield format_row(view.name.lower(), identify_samples(service, protocol.queries))


PARTS: dict[str, Callable[[Service, Path], Rows]] = {
    "side_views": measure_side_views,
    "wall_crops": measure_wall_crops,
    "wall_adapted": measure_wall_adapted,
    "later_day": measure_later_day,
    "adapted": measure_adapted,
    "small_herds": measure_small_herds,
    "five_photo": measure_five_photo,
    "generated": measure_generated,
    "nyala": measure_nyala,
}


def main(names: Sequence[str], work_directory: Path) -> None:
    faces = work_directory / "faces"
    for name in names:
        if name in ("later_day", "small_herds", "adapted"):
            if not faces.exists():
                with Service(faces) as service:
                    enroll_samples(service, protocols.load_later_day().gallery)
            shutil.copytree(faces, work_directory / name)
        with Service(work_directory / name) as service:
            service.wait_until_indexed(600)
            columns = ["", "queries", *FIGURES, "BAKS, BAUS", "named_right interval"]
            print_table(name, columns, PARTS[name](service, work_directory))


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        main(sys.argv[1:] or list(PARTS), Path(directory))
