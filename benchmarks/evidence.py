"""The CPU time of identity resolution, on a farm of 200 cows with 20,000 sightings a day.

Every sighting has appearance evidence, and those of one camera in four a paired read. A fifth of
the reads have an eid that no cow has. The argument is the number of sightings.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import insert, update

from benchmarks.tables import print_table
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.tables import EvidenceRow, RfidReadRow, SightingRow
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from herdsight_gallery.identity import backlog
from herdsight_gallery.registry import Registry
from tests.support.sightings import format_eid, get_time_at

COW_COUNT, CAMERA_COUNT, DAILY_SIGHTINGS = 200, 4, 20_000


def fill_registry(registry: Registry, sighting_count: int) -> None:
    """Insert the evidence with the identity that it resolves to, except for the last day."""
    rng = np.random.default_rng(0)
    streams = [registry.streams.save_camera(Camera(f"camera {n}")) for n in range(CAMERA_COUNT)]
    registry.reads.add_animals([format_eid(cow) for cow in range(1, COW_COUNT + 1)])
    for batch in batched(range(1, sighting_count + 1), DAILY_SIGHTINGS, strict=False):
        sightings, votes, reads, pairings = [], [], [], []
        is_resolved = batch[-1] < sighting_count
        for key, cow in zip(
            batch, rng.integers(1, COW_COUNT * 5 // 4 + 1, len(batch)).tolist(), strict=True
        ):
            start, stream = get_time_at(key * 86_400 / DAILY_SIGHTINGS), streams[key % CAMERA_COUNT]
            animal_id, has_read = cow if cow <= COW_COUNT else None, stream == streams[0]
            source = "rfid" if has_read else "appearance"
            identity = {
                "animal_id": animal_id,
                "basis": animal_id and source,
                "similarity": animal_id and 0.5,
                "probability": animal_id and 0.99,
            }
            times = {
                "started_at": start,
                "ended_at": get_time_at(key * 86_400 / DAILY_SIGHTINGS + 30),
            }
            sightings.append(
                {
                    "id": key,
                    "stream_id": stream,
                    "ongoing": False,
                    "studied": True,
                    **times,
                    **(identity if is_resolved else dict.fromkeys(identity)),
                }
            )
            claim = {"sighting_id": key, "kind": "accepted", "probability": 0.99}
            if animal_id:
                votes.append({**claim, "source": "appearance", "animal_id": cow, "similarity": 0.5})
            if has_read:
                read = {
                    "id": key,
                    "stream_id": stream,
                    "zone_id": 0,
                    "eid": format_eid(cow),
                    "read_at": start,
                }
                reads.append(
                    {**read, "sighting_id": key, "state": "named" if animal_id else "paired"}
                )
                pairings.append({**claim, "source": "rfid", "eid": format_eid(cow), "read_id": key})
        with registry.database.begin_write() as session:
            for table, rows in (
                (SightingRow, sightings),
                (RfidReadRow, reads),
                (EvidenceRow, votes),
                (EvidenceRow, pairings),
            ):
                session.connection().execute(insert(table), rows)


def measure_cpu_seconds(action: Callable[[], object], repetitions: int = 1) -> str:
    start_time = time.process_time()
    for _ in range(repetitions):
        action()
    return f"{(time.process_time() - start_time) / repetitions:.4f}"


def measure(registry: Registry, sighting_count: int) -> Iterator[list[str]]:
    database, decisions = registry.database, registry.decisions

    def resolve_last_day() -> None:
        with database.begin_write() as session:
            get_pending_changes(session).sighting_ids.update(
                range(sighting_count - DAILY_SIGHTINGS + 1, sighting_count + 1)
            )
        while registry.identity_writer.resolve_queued_sightings():
            pass

    def undo_latest() -> None:
        decisions.undo_decision(decisions.get_page(limit=1).items[0].id)

    yield ["resolving a day", measure_cpu_seconds(resolve_last_day)]
    group = range(sighting_count - 100 * 997, sighting_count, 997)
    for title, sighting_ids, selector in (
        ("naming one sighting", [sighting_count // 2], AnimalSelector(id=1)),
        ("naming 100 sightings", group, AnimalSelector(id=2)),
        (
            "giving an unknown eid to a new cow",
            [sighting_count],
            AnimalSelector("new", eid=format_eid(COW_COUNT + 1)),
        ),
    ):
        yield [
            title,
            measure_cpu_seconds(
                partial(
                    decisions.name_sightings, [key for key in sighting_ids if key > 0], selector, []
                )
            ),
        ]
        yield ["undoing that", measure_cpu_seconds(undo_latest)]
    yield [
        "merging two cows",
        measure_cpu_seconds(
            lambda: (
                registry.animals.update_animal(3, {"eid": None}),
                decisions.merge_animals(3, 4),
            )
        ),
    ]
    with database.begin_write() as session:
        session.execute(
            update(SightingRow).where(SightingRow.needs_photos).values(needs_photos=False)
        )
    yield [
        "the idle check",
        measure_cpu_seconds(lambda: backlog.has_pending_evidence(database), 100),
    ]
    yield ["listing the unknown eids", measure_cpu_seconds(registry.reads.list_unknown_eids)]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with TemporaryDirectory() as directory, closing((farm := Registry(Path(directory))).database):
        fill_registry(farm, count)
        print_table(f"{count} sightings", ["", "CPU seconds"], measure(farm, count))
