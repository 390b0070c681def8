"""The attention list on generated fortnights: `python -m benchmarks.attention [FIRST_SEED]`.

Each of 100 cows' bouts is one visit to a feed, cubicle or alley camera. Visits are missed or
unnamed at random, some cows are seldom named for a day, and cameras fail for hours. The list is
refreshed every hour of the second week, in which 20 cows fall ill.
"""

import sys
import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.random import Generator
from sqlalchemy import insert

from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.analytics.attention import sum_hourly_uptime
from herdsight_gallery.analytics.baselines import WINDOW_DAYS, find_deviations
from herdsight_gallery.analytics.behavior_times import sum_behavior_times
from herdsight_gallery.db.tables import (
    PostureBoutRow,
    SightingRow,
    UptimeRow,
    ZoneIntervalRow,
    to_datetime,
)
from herdsight_gallery.herd.herd_list import HerdListEntry, import_herd_list
from herdsight_gallery.registry import Registry
from herdsight_models.synthetic.behavior import DAY_SECONDS, generate_bouts

COW_COUNT, DAY_COUNT, SEED_COUNT = 100, 14, 5
LOSS_RATES = [(0, 0), (0.02, 0.03), (0.05, 0.1)]  # of missed and of unnamed visits
SELDOM_NAMED_DAY_RATE, SELDOM_NAMED_RATE = 0.02, 0.7
OUTAGE_RATE, OUTAGE_HOURS = 0.15, (1, 8)  # for each camera and day
ILLNESSES = [("feeding", 0.5)] * 10 + [("lying", 4 / 3)] * 10
STREAMS = {"feeding": 1, "lying": 2, "standing": 3, "drinking": 3}
START = datetime(2026, 3, 2, tzinfo=UTC).timestamp()


def store_fortnight(
    registry: Registry, rng: Generator, missed_rate: float, unnamed_rate: float
) -> dict[int, tuple[str, int]]:
    """Return each ill cow's behavior, and the day on which it changes."""
    import_herd_list(
        registry.database, [HerdListEntry(cow, str(cow)) for cow in range(COW_COUNT)], True
    )
    for name in ("feed", "cubicles", "alley"):
        registry.streams.save_camera(Camera(name))
    zones = {
        behavior: registry.zones.add_zone(
            STREAMS[behavior], kind, False, [(0, 0), (1, 0), (1, 1)], kind
        ).id
        for behavior, kind in (("feeding", "feed"), ("drinking", "water"))
    }
    uptimes = {stream: _sample_uptime(rng) for stream in (1, 2, 3)}
    herd_factors = rng.lognormal(0, 0.04, (DAY_COUNT, 2))  # weather and feed affect every cow
    onsets, rows = {}, defaultdict(list)
    for cow in range(1, COW_COUNT + 1):
        factors = [{"feeding": feeding, "lying": lying} for feeding, lying in herd_factors]
        if cow <= len(ILLNESSES):
            (behavior, factor), onset = ILLNESSES[cow - 1], int(rng.integers(7, DAY_COUNT))
            onsets[cow] = behavior, onset
            for day in factors[onset:]:
                day[behavior] *= factor
        unnamed_rates = np.where(
            rng.random(DAY_COUNT) < SELDOM_NAMED_DAY_RATE, SELDOM_NAMED_RATE, unnamed_rate
        )
        for bout in generate_bouts(rng, factors):
            stream, is_missed = STREAMS[bout.behavior], rng.random() < missed_rate
            animal = None if rng.random() < unnamed_rates[int(bout.start // DAY_SECONDS)] else cow
            for up, down in [] if is_missed else uptimes[stream]:
                if (start := max(bout.start, up)) < (end := min(bout.end, down)):
                    span, number = _to_columns(start, end), len(rows[SightingRow]) + 1
                    rows[SightingRow].append(
                        {
                            "id": number,
                            "stream_id": stream,
                            "animal_id": animal,
                            "ongoing": False,
                            **span,
                        }
                    )
                    rows[PostureBoutRow].append(
                        {"sighting_id": number, "lying": bout.behavior == "lying", **span}
                    )
                    if bout.behavior in zones:
                        rows[ZoneIntervalRow].append(
                            {"sighting_id": number, "zone_id": zones[bout.behavior], **span}
                        )
    rows[UptimeRow] = [
        {"stream_id": stream, **_to_columns(*span)}
        for stream, spans in uptimes.items()
        for span in spans
    ]
    with registry.database.begin_write() as session:
        for table, values in rows.items():
            session.connection().execute(insert(table), values)
    return onsets


def _sample_uptime(rng: Generator) -> list[tuple[float, float]]:
    edges = [0.0]
    for day in np.flatnonzero(rng.random(DAY_COUNT) < OUTAGE_RATE):
        seconds = 3600 * rng.uniform(*OUTAGE_HOURS)
        start = day * DAY_SECONDS + rng.uniform(0, DAY_SECONDS - seconds)
        edges += [start, start + seconds]
    return list(batched([*edges, DAY_COUNT * DAY_SECONDS], 2, strict=True))


def _to_columns(start: float, end: float) -> dict[str, datetime]:
    return {"started_at": to_datetime(START + start), "ended_at": to_datetime(START + end)}


def replay_week(registry: Registry) -> dict[int, tuple[int, str, int]]:
    """Return each item's cow, behavior and hour. The hourly sums are loaded once, for speed."""
    first_hour, ids = 24 * (7 - WINDOW_DAYS), list(range(1, COW_COUNT + 1))
    edges = START + 3600 * np.arange(first_hour, 24 * DAY_COUNT + 1)
    times = sum_behavior_times(registry.database, edges, ids, [1, 2, 3], include_tentative=True)
    uptime, items = sum_hourly_uptime(registry.database, edges, [1, 2, 3]), {}
    for hour in range(24 * 7 + 1, 24 * DAY_COUNT + 1):
        window = slice(hour - first_hour - 24 * WINDOW_DAYS, hour - first_hour)
        deviations = find_deviations(
            times.animals[:, window], times.unidentified[:, window].sum(axis=0), uptime[:, window]
        )
        keyed = {(ids[deviation.index], deviation.behavior): deviation for deviation in deviations}
        registry.attention.update_items(keyed, to_datetime(START + 3600 * hour))
        for item in registry.attention.list_items():
            items.setdefault(item.id, (item.animal.id, item.behavior, hour))
    return items


def measure_flags(first_seed: int, loss_rates: tuple[float, float]) -> None:
    print("missed {:.0%}, unnamed {:.0%}".format(*loss_rates))
    flagged, false_count = defaultdict(list), 0
    for seed in range(first_seed, first_seed + SEED_COUNT):
        with (
            TemporaryDirectory() as directory,
            closing((registry := Registry(Path(directory))).database),
        ):
            onsets = store_fortnight(registry, np.random.default_rng(seed), *loss_rates)
            items = replay_week(registry).values()
            started = time.process_time()
            registry.attention.refresh_items()
            refresh_seconds = time.process_time() - started
        false_count += sum(cow not in onsets for cow, _, _ in items)
        for cow, (behavior, day) in onsets.items():
            flagged[behavior].append(
                any(item[0] == cow and 0 < item[2] - 24 * day <= 24 for item in items)
            )
    for behavior, outcomes in flagged.items():
        print(f"{behavior}: {sum(outcomes)} of {len(outcomes)} flagged within a day")
    healthy_cow_days = SEED_COUNT * 7 * (COW_COUNT - len(ILLNESSES))
    print(f"false flags: {100 * false_count / healthy_cow_days:.2f} a day for 100 cows")
    print(f"one refresh: {refresh_seconds:.1f} CPU seconds")


if __name__ == "__main__":
    for rates in LOSS_RATES:
        measure_flags(int(next(iter(sys.argv[1:]), 100)), rates)
