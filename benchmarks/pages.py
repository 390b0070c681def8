"""Each page's requests, and the other calls and commands, on a small farm and on a large one.

The small one has 50 cows, 500 photos and 10,000 sightings in 100 days. The large one has 1000
cows, 10,000 photos and a million sightings. Arguments choose among the two.
"""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import insert

from benchmarks.galleries import populate_gallery
from benchmarks.stopwatch import Stopwatch
from benchmarks.tables import print_table
from herdsight.app.container import AppContext
from herdsight.app.settings import load_settings
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db import tables
from herdsight_gallery.reid.embedding import Embedding
from tests.support.data import DATA, load_samples
from tests.support.service import Service, run_command

FARMS = {"small": (50, 10_000), "large": (1000, 1_000_000)}  # cows and sightings
DAYS, CAMERAS = 100, 8
COMMON_PATHS = ["/session", "/farm", "/summary"]
PAGES = {
    "Live": ["/streams", "/sightings?limit=12", "/streams/1/view"],
    "Herd": ["/gallery?left=false&limit=60", "/gallery?search=99&left=false&limit=60"],
    "A cow": [
        *(f"/gallery/25{part}" for part in ("", "/coverage", "/photos?limit=24", "/days")),
        "/sightings?animal=25&limit=15",
    ],
    "Review": ["/review/groups?limit=1", "/review/decisions?limit=20"],
    "Today, for a whole day": [f"/reports/daily?date={tables.get_utc_now() - timedelta(1):%F}"],
    "Today, 90 days back": [f"/reports/daily?date={tables.get_utc_now() - timedelta(90):%F}"],
    "Model": ["/model", "/gallery/health?misfiled=false", "/jobs?limit=1"],
    "Settings": ["/keys", "/destinations", "/sightings/snapshots"],
}


def add_sightings(
    context: AppContext, embeddings: list[bytes], animal_count: int, count: int
) -> None:
    """A fifth are unknown, half have a stay in a zone, and the newest have three crops."""
    rng, registry, first = (
        np.random.default_rng(0),
        context.registry,
        tables.get_utc_now() - timedelta(DAYS),
    )
    for number in range(1, CAMERAS + 1):
        registry.streams.save_camera(Camera(f"camera {number}"))
        for day in range(DAYS):
            registry.uptime.save_span(
                None, number, (first + timedelta(day), first + timedelta(day + 0.98))
            )
    area = {
        "name": "feed",
        "ignore": False,
        "points": [[0, 0], [0, 1], [1, 1]],
        "created_at": first,
    }
    crop = {"size": 1, "jpeg": _load_jpeg()}
    crop["fingerprint"] = context.get_recognizer().fingerprint
    with registry.database.begin_write() as session:
        write = session.connection().execute
        write(
            insert(tables.ZoneRow), [{"stream_id": index + 1, **area} for index in range(CAMERAS)]
        )
        for ids in np.split(np.arange(1, count + 1), 100):
            sighting_rows, interval_rows = [], []
            for record, cow, camera in zip(
                ids.tolist(),
                *rng.integers(
                    1, [animal_count * 5 // 4 + 1, CAMERAS + 1], (len(ids), 2)
                ).T.tolist(),
                strict=True,
            ):
                start = first + timedelta(DAYS * record / count)
                span = {"started_at": start, "ended_at": start + timedelta(seconds=5)}
                animal_id = cow if cow <= animal_count else None
                sighting_rows.append(
                    {
                        "id": record,
                        "stream_id": camera,
                        "animal_id": animal_id,
                        "ongoing": False,
                        **span,
                    }
                )
                interval_rows += [{"sighting_id": record, "zone_id": camera, **span}] * (record % 2)
            write(insert(tables.SightingRow), sighting_rows)
            write(insert(tables.ZoneIntervalRow), interval_rows)
        crops = [
            {
                "sighting_id": record,
                "rank": rank,
                "vector": _to_impostor_embedding(embedding),
                **crop,
            }
            for record, embedding in zip(ids.tolist(), embeddings, strict=False)
            for rank in range(3)
        ]
        write(insert(tables.SnapshotRow), crops)


def add_files(context: AppContext) -> None:
    """For the made-up photos, so that a backup has something to copy."""
    jpeg = _load_jpeg()
    context.registry.photo_store.get_path("made").mkdir(parents=True)
    with context.registry.database.begin_write() as session:
        for record in session.query(tables.PhotoRow):
            content = jpeg + record.id.to_bytes(4)
            record.file, record.sha256 = f"made/{record.id}", hashlib.sha256(content).hexdigest()
            context.registry.photo_store.get_path(record.file).write_bytes(content)


def _to_impostor_embedding(serialized: bytes) -> bytes:
    """Otherwise a later vote would name every sighting, and leave Review empty."""
    embedding = Embedding.from_bytes(serialized)
    return replace(
        embedding,
        features=embedding.features[:, ::-1],
        descriptors=embedding.descriptors[..., ::-1],
    ).to_bytes()


def _load_jpeg() -> bytes:
    return load_samples("holstein-faces", "enroll")[0].path.read_bytes()


def measure_pages(service: Service) -> Iterator[tuple[str, float]]:
    """The median of seven visits."""
    for page, paths in PAGES.items():
        stopwatch = Stopwatch()
        for _ in range(7):
            with stopwatch(page):
                for path in COMMON_PATHS + paths:
                    service.http.get(path).raise_for_status()
        yield page, stopwatch.compute_medians()[page]


def measure_calls(service: Service, animal_count: int, stopwatch: Stopwatch) -> None:
    group = service.get("/review/groups", limit=1)["items"][0]["sightings"]
    with stopwatch("name a group in Review"):
        decision = service.post("/review/name", sightings=[s["id"] for s in group], tag="new")
    with stopwatch("the refit after it"):
        service.wait_until_indexed(600)
    with stopwatch("undo that"):
        service.post(f"/review/decisions/{decision['id']}/undo")
    service.wait_until_indexed(600)
    eids = [f"9820000000{cow:05}" for cow in range(1, animal_count + 1)]
    table = "tag,eid,name\n" + "".join(
        f"{index},{eid},Cow {index}\n" for index, eid in enumerate(eids, 1)
    )
    with stopwatch("import the herd list"):
        files = {"file": ("herd.csv", table)}
        service.http.post("/gallery/import", files=files, data={"apply": True}).raise_for_status()
    times = (
        tables.get_utc_now() - timedelta(1 - index / (5 * animal_count))
        for index in range(5 * animal_count)
    )
    reads = [
        {"eid": eid, "time": time.isoformat()} for eid, time in zip(eids * 5, times, strict=True)
    ]
    with stopwatch("send five tag reads a cow"):
        service.post("/streams/1/reads", reads=reads)
    week = f"since={tables.get_utc_now() - timedelta(7):%FT%T}"
    for title, path in {
        "export the herd, Excel": "/gallery?format=xlsx",
        "export a day's report, Excel": f"{PAGES['Today, for a whole day'][0]}&format=xlsx",
        "export a week's sightings, CSV": f"/sightings?format=csv&{week}",
        "export a week's sightings, Excel": f"/sightings?format=xlsx&{week}",
        "export the gallery": "/gallery/export",
        "check every photo": "/gallery/health",
    }.items():
        with stopwatch(title):
            service.http.get(path).raise_for_status()


def measure_farm(directory: Path, animal_count: int, sightings: int) -> dict[str, float]:
    data, stopwatch = directory / "data", Stopwatch()
    with closing(AppContext(load_settings(data=data))) as context:
        add_sightings(context, populate_gallery(context, animal_count, 10), animal_count, sightings)
        add_files(context)
    with ExitStack() as stack:
        with stopwatch("start the service"):
            service = stack.enter_context(Service(data))
        service.wait_until_indexed(600)
        times = dict(measure_pages(service))
        measure_calls(service, animal_count, stopwatch)
    faces = DATA / "holstein-faces", "--split", "stranger", "--cropped"
    for title, *command in (
        ("backup", "backup", directory / "farm.zip", "--data", data),
        ("restore", "restore", directory / "farm.zip", "--data", directory / "restored"),
        (
            f"enroll {len(load_samples('holstein-faces', 'stranger'))} crops",
            "enroll",
            *faces,
            "--data",
            data,
        ),
    ):
        with stopwatch(title):
            run_command(*command)
    return times | stopwatch.compute_medians()


if __name__ == "__main__":
    names, columns = sys.argv[1:] or list(FARMS), []
    for name in names:
        with TemporaryDirectory() as directory:
            columns.append(measure_farm(Path(directory), *FARMS[name]))
    rows = ([title, *(f"{item[title]:.0f}" for item in columns)] for title in columns[0])
    print_table("Milliseconds on the clock", ["", *names], rows)
