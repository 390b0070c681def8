"""Real faces as visits of five, over HTTP. Arguments choose among `reads`, `by_hand`, `answers`."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.naming import protocols
from benchmarks.naming.client import compute_figures, enroll_samples, identify_samples
from benchmarks.tables import print_table
from herdsight_models.datasets import Sample
from tests.support.data import load_samples
from tests.support.service import Service, get_tag

CLOCK_OFFSET_SECONDS, MISS_RATE, SWAP_RATE = 90, 0.1, 0.03
ANSWERS_PER_COW, ANSWERS_PER_REFIT = 1.5, 15
Metrics = Iterator[tuple[str, object]]


@dataclass(frozen=True)
class Visit:
    id: int
    cow: str  # her eid
    start: datetime
    seconds: float


def split_into_visits(photos: Sequence[Sample], rng: np.random.Generator) -> list[list[Sample]]:
    """Each cow's photos of one day, in fives. What is left over is a shorter visit."""
    days = defaultdict(list)
    for index in rng.permutation(len(photos)):
        days[photos[index].identity, photos[index].taken_at].append(photos[index])
    return [day[first : first + 5] for day in days.values() for first in range(0, len(day), 5)]


def post_visits(
    service: Service, stream: int, sets: Sequence[Sequence[Sample]], rng: np.random.Generator
) -> list[Visit]:
    """Each day's visits in a random order, 4 to 12 seconds long and 12 apart on average."""
    visits, next_starts = [], dict[datetime, datetime]()
    for index in sorted(rng.permutation(len(sets)), key=lambda index: str(sets[index][0].taken_at)):
        day = (sets[index][0].taken_at or datetime.min).replace(hour=6, tzinfo=UTC)  # noqa: DTZ901
        start, seconds = next_starts.get(day, day), rng.uniform(4, 12)
        next_starts[day] = start + timedelta(seconds=seconds + 1 + rng.exponential(11))
        time_fields = {
            "start": start.isoformat(),
            "end": (start + timedelta(seconds=seconds)).isoformat(),
        }
        files = [("images", sample.path.read_bytes()) for sample in sets[index]]
        reply = service.http.post("/sightings", data={"stream": stream, **time_fields}, files=files)
        if reply.is_success:
            visits.append(Visit(reply.json()["id"], sets[index][0].identity, start, seconds))
    print(f"{len(visits)} of {len(sets)} visits were taken", flush=True)
    return visits


def score_later_day(service: Service) -> Metrics:
    metrics = compute_figures(identify_samples(service, protocols.load_later_day().queries))
    for name in ("top_1", "named_right", "named_wrong", "strangers_named"):
        yield f"later day, {name}", f"{metrics[name]:.1f}%"


def measure_reads(service: Service) -> Metrics:
    rng, stream = np.random.default_rng(0), service.post("/streams", name="exit")["id"]
    visits = post_visits(
        service, stream, split_into_visits(protocols.load_later_day().gallery, rng), rng
    )
    eids = [visit.cow for visit in visits]
    for index in np.flatnonzero(rng.random(len(eids) - 1) < SWAP_RATE):
        eids[index : index + 2] = eids[index + 1], eids[index]
    sent = [
        {
            "eid": eid,
            "time": str(
                visit.start + timedelta(seconds=CLOCK_OFFSET_SECONDS + visit.seconds * rng.random())
            ),
        }
        for eid, visit in zip(eids, visits, strict=True)
        if rng.random() >= MISS_RATE
    ]
    unknown = service.post(f"/streams/{stream}/reads", reads=sent)["unknown_eids"]
    service.post("/reads/unknown", eids=unknown)
    service.wait_until_indexed(1800)
    cows, stored = (
        {visit.id: visit.cow for visit in visits},
        service.list_items(f"/streams/{stream}/reads"),
    )
    pairs = [read["eid"] == cows[read["sighting"]] for read in stored if read["sighting"]]
    is_correctly_filed = [
        cows[int(photo["origin"].split()[-1])] == cow["eid"]
        for cow in service.list_items("/gallery")
        for photo in service.list_items(f"/gallery/{cow['id']}/photos")
    ]
    yield "visits, and reads", f"{len(visits)}, {len(sent)}"
    yield "visits paired", f"{len(pairs) / len(visits):.1%}, {pairs.count(False)} of them wrongly"
    yield from _score_names(service, cows)
    yield "photos misfiled", f"{is_correctly_filed.count(False)} of {len(is_correctly_filed)}"
    yield from score_later_day(service)


def measure_by_hand(service: Service) -> Metrics:
    enroll_samples(service, protocols.load_later_day().gallery)
    yield from score_later_day(service)


def measure_answers(service: Service) -> Metrics:
    """The simulated farmer names each group whole, after the cow that most of it shows."""
    rng, stream = np.random.default_rng(0), service.post("/streams", name="lane")["id"]
    visits = post_visits(
        service, stream, protocols.group_votes(load_samples("holstein-faces")), rng
    )
    cows = {visit.id: visit.cow for visit in visits}
    animal_count, answer_count = len(set(cows.values())), 0
    while answer_count < int(ANSWERS_PER_COW * animal_count) and (
        groups := service.get("/review/groups", limit=1)["items"]
    ):
        ids = [sighting["id"] for sighting in groups[0]["sightings"]]
        tag = Counter(cows[sighting] for sighting in ids).most_common(1)[0][0]
        service.post("/review/name", sightings=ids, tag=tag)
        if (answer_count := answer_count + 1) % ANSWERS_PER_REFIT == 0:
            service.wait_until_indexed(1800)
            print(answer_count, *_score_names(service, cows), flush=True)
    service.wait_until_indexed(1800)
    yield "visits, cows and answers", f"{len(visits)}, {animal_count}, {answer_count}"
    yield from _score_names(service, cows)


def _score_names(service: Service, cows: dict[int, str]) -> Metrics:
    names = [
        (get_tag(sighting), cows[sighting["id"]]) for sighting in service.list_items("/sightings")
    ]
    is_correct = [name == cow for name, cow in names if name]
    yield "visits named right", f"{is_correct.count(True) / len(names):.1%}"
    yield "visits named wrong", f"{is_correct.count(False) / len(names):.1%}"


if __name__ == "__main__":
    for part in (measure_reads, measure_answers, measure_by_hand):
        if (name := part.__name__.removeprefix("measure_")) in sys.argv[1:] or len(sys.argv) == 1:
            with TemporaryDirectory() as directory, Service(Path(directory, "data")) as service:
                print_table(name, ["", ""], part(service))
