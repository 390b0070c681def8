"""The generated barn, as video files through `ingest`, with tag reads and no photo by hand.

Boxes come from a background subtraction, so this measures everything after the detector. Each night
a simulated farmer confirms Review's offers of a cow's other side, once for each cow.
"""

from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from scipy.optimize import linear_sum_assignment
from sqlalchemy import select

from benchmarks.self_enrollment.generated_barn import (
    COWS,
    DELAYS,
    FPS,
    WALK_SECONDS,
    ForegroundDetector,
    GeneratedBarn,
    Milking,
    Walk,
)
from benchmarks.tables import print_table
from herdsight.app.container import AppContext
from herdsight.app.settings import Settings
from herdsight.jobs.self_enrollment import SelfEnrollment
from herdsight.photos import review
from herdsight.video.recordings.clips import TimeOptions, build_clips
from herdsight.video.recordings.ingestion import find_or_add_camera, ingest_clips
from herdsight_gallery.activity.sightings import IdentitySource
from herdsight_gallery.db.tables import SightingRow, SnapshotRow
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from herdsight_gallery.identity.sources import topology
from tests.support.sightings import START_TIME, format_eid, get_time_at

TUNING_SEED, REPORTED_SEED = 20_001, 20_002
HEADER = ["day", "camera", "walks", "right", "wrong", "right by a link", "likely by a link", "IDF1"]


class Barn:
    """The product in that barn, with the truth about what it has been shown."""

    def __init__(self, context: AppContext) -> None:
        self.context = context
        self.streams = {
            name: find_or_add_camera(context.registry.streams, f"generated {name}")
            for name in DELAYS
        }
        self.walks: dict[int, list[Walk]] = {stream: [] for stream in self.streams.values()}
        context.detectors.default = ForegroundDetector()  # type: ignore[assignment]
        context.registry.reads.add_animals([format_eid(cow) for cow in range(COWS)])
        self.cow_by_animal_id = {
            key: int(label.tag[3:]) for key, label in context.registry.animals.get_labels().items()
        }

    def ingest_milking(self, milking: Milking) -> None:
        preferences = self.context.registry.preferences.get_preferences()
        for name, stream in self.streams.items():
            self.walks[stream] += milking.walks[name]
            clips, _ = build_clips([milking.videos[name]], preferences.zone, TimeOptions())
            ingest_clips(self.context, f"generated {name}", clips, FPS)
        self.context.registry.reads.add_reads(self.streams["exit"], None, milking.reads)

    def match_true_walks(self) -> dict[int, Walk]:
        """By sighting: the walk that the box of its best crop lies on."""
        crop = (
            SnapshotRow.sighting_id,
            SightingRow.stream_id,
            SnapshotRow.taken_at,
            SnapshotRow.box,
        )
        with self.context.registry.database.begin_read() as session:
            rows = session.execute(
                select(*crop).join(SightingRow).where(SnapshotRow.rank == 0)
            ).all()

        def compute_distance(walk: Walk, time: float, box: Sequence[float]) -> float:
            x, bottom = walk.get_position(time, 0, 0)
            return abs(x - box[0]) + abs(bottom - box[3])

        return {
            sighting: min(
                self.walks[stream],
                key=lambda walk: compute_distance(
                    walk, (taken_at - START_TIME).total_seconds(), box
                ),
            )
            for sighting, stream, taken_at, box in rows
        }


def confirm_offers(barn: Barn, answered: set[int]) -> None:
    """One tap for each cow whose other side is offered under her right name."""
    true_walks, other_side = barn.match_true_walks(), barn.streams["other side"]
    for group in review.list_review_groups(barn.context, 0, 1000).items:
        offered = group.candidates[0] if group.candidates else None
        if offered and offered.probability > 0.5 and offered.id not in answered:
            matching = [
                item
                for item in group.sightings
                if true_walks[item.id].cow == barn.cow_by_animal_id[offered.id]
            ]
            if any(sighting.stream.id == other_side for sighting in matching):
                review.name_sightings(
                    barn.context,
                    [sighting.id for sighting in matching],
                    AnimalSelector(id=offered.id),
                )
                answered.add(offered.id)


def score_day(barn: Barn, day: int) -> Iterator[list[object]]:
    """A walk is right if it has her name and no other. IDF1 is over seconds in view, by name."""
    true_walks = barn.match_true_walks()
    with barn.context.registry.database.begin_read() as session:
        today = SightingRow.started_at.between(
            get_time_at(86_400 * day - 60), get_time_at(86_400 * (day + 1) - 60)
        )
        rows = session.scalars(select(SightingRow).where(today)).all()
    for name, streams in {
        **{key: [item] for key, item in barn.streams.items()},
        "all": barn.walks,
    }.items():
        walks = [
            walk for item in streams for walk in barn.walks[item] if walk.start // 86_400 == day
        ]
        stream_rows = [row for row in rows if row.stream_id in streams and row.id in true_walks]
        named = [
            (true_walks[record.id], barn.cow_by_animal_id[record.animal_id], record)
            for record in stream_rows
            if record.animal_id
        ]
        incorrect = {walk for walk, cow, _ in named if cow != walk.cow}
        correct = {walk for walk, cow, _ in named if cow == walk.cow} - incorrect
        linked = correct - {
            walk for walk, _, row in named if row.identity_source != IdentitySource.CROSS_CAMERA
        }
        likely = {
            true_walks[record.id]
            for record in stream_rows
            if record.identity_source == IdentitySource.CROSS_CAMERA
            and barn.cow_by_animal_id.get(record.tentative_animal_id or 0)
            == true_walks[record.id].cow
        }
        fractions = (
            f"{len(subset) / len(walks):.1%}"
            for subset in (correct, incorrect, linked, likely - correct)
        )
        yield [
            day + 1,
            name,
            len(walks),
            *fractions,
            f"{_compute_idf1(stream_rows, true_walks, len(walks)):.3f}",
        ]


def _compute_idf1(rows: Sequence[SightingRow], true_walks: dict[int, Walk], walks: int) -> float:
    overlap_seconds, predicted_seconds = Counter[tuple[int, int]](), 0.0
    for row in rows:
        walk, times = true_walks[row.id], (row.started_at, row.ended_at)
        start, end = ((time - START_TIME).total_seconds() for time in times)
        predicted_seconds += end + 1 / FPS - start
        seconds = min(end + 1 / FPS, walk.start + WALK_SECONDS) - max(start, walk.start)
        overlap_seconds[walk.cow, row.animal_id or -abs(row.cluster_id or row.id)] += max(
            seconds, 0
        )  # type: ignore[assignment]
    labels = sorted({label for _, label in overlap_seconds})
    table = np.array([[overlap_seconds[cow, label] for label in labels] for cow in range(COWS)])
    matched = table[linear_sum_assignment(table, maximize=True)].sum()
    return float(2 * matched / (predicted_seconds + walks * WALK_SECONDS))


def simulate_days(count: int, generated: GeneratedBarn, data: Path) -> Iterator[list[object]]:
    """Each day is scored that night, before the farmer answers."""
    with closing(AppContext(Settings(data=data))) as context:
        barn, self_enrollment, answered = Barn(context), SelfEnrollment(context), set[int]()
        for day in range(count):
            for _ in range(2):
                barn.ingest_milking(generated.generate_milking())
                self_enrollment.process_backlog()
            yield from score_day(barn, day)
            if day + 1 < count:
                confirm_offers(barn, answered)
                self_enrollment.process_backlog()
            print(
                f"{len(answered)} answers so far; {context.registry.locations.list_links()}",
                flush=True,
            )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=4)
    parser.add_argument("--seed", type=int, default=REPORTED_SEED, help=f"tune on {TUNING_SEED}")
    parser.add_argument(
        "--videos", type=Path, help="a directory that keeps the videos for another run"
    )
    parser.add_argument("--unlinked", action="store_true", help="learn no links between cameras")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        if arguments.unlinked:
            stack.enter_context(patch.object(topology, "learn_links", return_value=[]))
        generated = GeneratedBarn(arguments.seed, arguments.videos or directory)
        print_table(
            "generated barn", HEADER, simulate_days(arguments.days, generated, directory / "data")
        )
