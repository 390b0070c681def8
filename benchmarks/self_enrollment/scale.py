"""The time to group and pair days of 120 cows and 20,000 sightings. Arguments: numbers of days.

The embeddings are made up, in the starter's size. Of four cameras one has a reader, which reads
every visit. No cow is known, so every sighting is grouped and none is enrolled.
"""

import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import insert, select

from benchmarks.tables import print_table
from herdsight.app.container import AppContext
from herdsight.app.settings import Settings
from herdsight.jobs.self_enrollment import SelfEnrollment
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import RfidReadRow, SightingRow, SnapshotRow
from herdsight_gallery.reid.embedding import Embedding
from tests.support.sightings import format_eid, get_time_at

COWS, CAMERAS, SIGHTINGS_PER_DAY, CROPS = 120, 4, 20_000, 3


def populate_sightings(context: AppContext, days: int) -> list[int]:
    """Return the true cow of each sighting."""
    rng, recognizer, registry = np.random.default_rng(0), context.get_recognizer(), context.registry
    assert recognizer.traits.background is not None
    centroids = rng.standard_normal((COWS, recognizer.traits.background.shape[-1]), np.float32)
    noise = 2 * rng.standard_normal((20_000, centroids.shape[1]), np.float32)
    streams = [registry.streams.save_camera(Camera(f"camera {index}")) for index in range(CAMERAS)]
    cows, per_camera_count = (
        rng.integers(COWS, size=days * SIGHTINGS_PER_DAY).tolist(),
        days * SIGHTINGS_PER_DAY // CAMERAS,
    )
    starts = (
        (6 + rng.exponential(days * 86_400 / per_camera_count - 6, (per_camera_count, CAMERAS)))
        .cumsum(axis=0)
        .ravel()
    )
    common_fields = {
        "size": 0,
        "fingerprint": recognizer.fingerprint,
        "jpeg": b"",
    }
    for first in range(0, len(cows), 5000):
        sighting_rows, crops = [], []
        for index in range(first, first + 5000):
            span = {
                "started_at": get_time_at(starts[index]),
                "ended_at": get_time_at(starts[index] + 5),
                "ongoing": False,
            }
            sighting_rows.append({"id": index + 1, "stream_id": streams[index % CAMERAS], **span})
            for rank, sample in enumerate(noise[rng.integers(len(noise), size=CROPS)]):
                vector = Embedding.from_features(centroids[cows[index]] + sample).to_bytes()
                crops.append(
                    {"sighting_id": index + 1, "rank": rank, "vector": vector, **common_fields}
                )
        with registry.database.begin_write() as session:
            session.connection().execute(insert(SightingRow), sighting_rows)
            session.connection().execute(insert(SnapshotRow), crops)
    reads = [
        (format_eid(cows[index]), get_time_at(starts[index] + 92))
        for index in range(0, len(cows), CAMERAS)
    ]
    registry.reads.add_reads(streams[0], None, reads)
    return cows


def measure_days(days: int, directory: Path) -> list[object]:
    with closing(AppContext(Settings(data=directory))) as context:
        cows = populate_sightings(context, days)
        context.wait_until_indexed()
        started_at = time.process_time()
        SelfEnrollment(context).process_backlog()
        seconds = time.process_time() - started_at
        with context.registry.database.begin_read() as session:
            pairs = session.execute(select(RfidReadRow.sighting_id, RfidReadRow.eid)).all()
            cluster_ids = session.scalars(select(SightingRow.cluster_id).order_by("id")).all()
    paired = sum(
        bool(sighting_id) and eid == format_eid(cows[sighting_id - 1]) for sighting_id, eid in pairs
    )
    largest = sum(
        size for _, size in Counter(zip(cluster_ids, cows, strict=True)).most_common(COWS)
    )
    fractions = (f"{paired / len(pairs):.1%}", f"{largest / len(cows):.1%}")
    return [len(cows), f"{seconds:.1f}", len(set(cluster_ids)), *fractions]


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        rows = (
            measure_days(int(days), Path(temporary, days)) for days in sys.argv[1:] or ("1", "10")
        )
        header = ["sightings", "CPU seconds", "groups", "paired right", "in her largest group"]
        print_table("grouping and pairing", header, rows)
