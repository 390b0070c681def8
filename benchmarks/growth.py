"""What a page of sightings costs as the records grow, and how far back the snapshots reach."""

import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import insert

from benchmarks.tables import print_table
from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import SightingRow, SnapshotRow
from herdsight_gallery.registry import Registry

START_TIME, SIGHTINGS_PER_DAY, ANIMAL_COUNT, CROP_BYTES = (
    datetime(2026, 1, 1, tzinfo=UTC),
    5000,
    200,
    45_000,
)


def get_start_time(number: int) -> datetime:
    return START_TIME + timedelta(number / SIGHTINGS_PER_DAY)


def add_sightings(registry: Registry, first: int, last: int) -> None:
    """A fifth are unknown."""
    rng, rows = np.random.default_rng(first), []
    for number in range(first, last + 1):
        start, animal_id = get_start_time(number), int(rng.integers(1, ANIMAL_COUNT * 5 // 4 + 1))
        span = {"started_at": start, "ended_at": start + timedelta(seconds=rng.uniform(2, 60))}
        identity = {"animal_id": animal_id if animal_id <= ANIMAL_COUNT else None, "stream_id": 1}
        rows.append({"id": number, "ongoing": False, **span, **identity})
    with registry.database.begin_write() as session:
        session.connection().execute(insert(SightingRow), rows)


def measure_page_milliseconds(registry: Registry, count: int) -> list[str]:
    early, middle = get_start_time(1000), get_start_time(count // 2)
    medians = []
    for sighting_filter in (
        SightingFilter(until=early),
        SightingFilter(until=middle),
        SightingFilter(since=middle - timedelta(minutes=10), until=middle),
        SightingFilter(stream=1, until=middle),
    ):
        times = []
        for _ in range(15):
            started_at = time.process_time()
            registry.sightings.get_page(sighting_filter)
            times.append(time.process_time() - started_at)
        medians.append(f"{1000 * np.median(times):.1f}")
    return medians


def measure_snapshot_retention(registry: Registry, count: int) -> list[str]:
    """Of 30 days' visits with three crops each, under the default cap. Only sizes are stored."""
    crop = {"size": CROP_BYTES, "fingerprint": "", "vector": b"", "jpeg": b""}
    for first in range(count - 30 * SIGHTINGS_PER_DAY + 1, count, SIGHTINGS_PER_DAY):
        sighting_ids = range(first, first + SIGHTINGS_PER_DAY)
        rows = [
            {"sighting_id": sighting_id, "rank": rank, **crop}
            for sighting_id in sighting_ids
            for rank in range(3)
        ]
        with registry.database.begin_write() as session:
            session.connection().execute(insert(SnapshotRow), rows)
        started_at = time.process_time()
        registry.retention.expire_snapshots(timedelta(30), 2000 * 10**6)
        cpu_seconds = time.process_time() - started_at
    usage = registry.retention.get_snapshot_usage()
    days = (
        (get_start_time(count) - oldest) / timedelta(1)
        for oldest in (usage.oldest, usage.oldest_unknown)
    )
    return [*(f"{number:.1f}" for number in days), f"{cpu_seconds:.1f}"]


if __name__ == "__main__":
    with (
        TemporaryDirectory() as directory,
        closing((registry := Registry(Path(directory))).database),
    ):
        registry.streams.save_camera(Camera("lane"))
        for tag in range(ANIMAL_COUNT):
            registry.photos.enroll_photos(str(tag), [])
        rows = []
        for first, last in ((1, 30_000), (30_001, 300_000)):
            add_sightings(registry, first, last)
            rows.append([last, *measure_page_milliseconds(registry, last)])
        header = ["sightings", "until early", "until halfway", "ten minutes", "a stream, halfway"]
        print_table("CPU time for a page of 100, in ms", header, rows)
        print("Bytes a sighting:", Path(directory, "herdsight.db").stat().st_size // last)
        header = ["days back", "for unknown cows", "CPU seconds to expire a day's"]
        print_table("Snapshots", header, [measure_snapshot_retention(registry, last)])
