"""Times refits and searches as the gallery grows, on synthetic embeddings of real size."""

import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import insert

from benchmarks.memory import read_peak_megabytes
from benchmarks.stopwatch import Stopwatch
from benchmarks.tables import print_table
from herdsight.app.container import AppContext
from herdsight.app.settings import load_settings
from herdsight_gallery.db.tables import AnimalRow, PhotoRow, VectorRow
from herdsight_gallery.reid.embedding import Embedding, normalize_rows
from tests.support.data import load_samples
from tests.support.service import Service

_CELL_COUNT = 49


def populate_gallery(context: AppContext, animal_count: int, photos_per_animal: int) -> list[bytes]:
    """Return each photo's embedding, serialized as a camera's crop would be."""
    recognizer, rng = context.get_recognizer(), np.random.default_rng(0)
    spec, background = recognizer.embedder.spec, recognizer.traits.background
    assert background is not None
    shape, query_embeddings = (_CELL_COUNT, spec.architecture.descriptors), list[bytes]()
    common_fields = {
        "media_type": "image/jpeg",
        "box": [0, 0, 1, 1],
        "origin": "",
        "infrared": False,
    }
    with context.registry.database.begin_write() as session:
        for animal_id in range(1, animal_count + 1):
            session.execute(
                insert(AnimalRow),
                [{"id": animal_id, "tag": str(animal_id), "tag_key": str(animal_id)}],
            )
            centroid, descriptors = rng.normal(size=background.shape[2]), rng.normal(size=shape)
            photos, vectors = [], []
            for photo_id in range(
                len(query_embeddings) + 1, len(query_embeddings) + photos_per_animal + 1
            ):
                cells = normalize_rows(descriptors + rng.normal(size=shape))
                embedding = Embedding.from_features(
                    centroid + rng.normal(size=(spec.whitening_views, len(centroid))),
                    np.pad(cells, [(0, 0), (0, 1)], constant_values=1 / _CELL_COUNT)[None],
                )
                taken_at = datetime(2026, 1, photo_id % 9 + 1, tzinfo=UTC)
                photo_fields = {
                    "file": str(photo_id),
                    "sha256": str(photo_id),
                    "thumbnail": rng.bytes(144),
                }
                photos.append(
                    {
                        "id": photo_id,
                        "animal_id": animal_id,
                        "taken_at": taken_at,
                        **photo_fields,
                        **common_fields,
                    }
                )
                vectors.append({"photo_id": photo_id, "data": embedding.to_bytes()})
                query_embeddings.append(embedding.as_query().to_bytes())
            session.execute(insert(PhotoRow), photos)
            session.execute(insert(VectorRow).values(fingerprint=recognizer.fingerprint), vectors)
    return query_embeddings


def measure_gallery(data: Path, animal_count: int, photos_per_animal: int) -> list[object]:
    with closing(AppContext(load_settings(data=data))) as context:
        populate_gallery(context, animal_count, photos_per_animal)
    stopwatch, faces, started_at = (
        Stopwatch(),
        load_samples("holstein-faces", "enroll"),
        time.monotonic(),
    )
    with Service(data) as service:
        startup_seconds = time.monotonic() - started_at
        service.wait_until_indexed(900)
        for sample in faces[:60]:
            with stopwatch("identify"):
                service.identify(sample.path.read_bytes(), cropped=True)
        for _ in range(3):
            with stopwatch("health"):
                service.get("/gallery/health")
        with stopwatch("refit"):
            service.try_enroll("new", faces[0].path.read_bytes(), cropped=True)
            while not service.get("/model")["up_to_date"]:
                with stopwatch("identify during it"):
                    service.identify(faces[1].path.read_bytes(), cropped=True)
                time.sleep(0.5)
        times = (f"{milliseconds:.0f}" for milliseconds in stopwatch.compute_medians().values())
        return [
            animal_count * photos_per_animal,
            f"{startup_seconds:.1f}",
            *times,
            f"{read_peak_megabytes(service.process.pid):.0f}",
        ]


if __name__ == "__main__":
    rows = []
    for size in ((100, 20), (1000, 20)):
        with TemporaryDirectory() as directory:
            rows.append(measure_gallery(Path(directory, "data"), *size))
    timed = ["/identify", "/gallery/health", "/identify during a refit", "until up to date"]
    print_table("galleries", ["photos", "start, s", *(f"{t}, ms" for t in timed), "peak MB"], rows)
