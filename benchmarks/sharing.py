"""Two API processes on one PostgreSQL and one folder: how soon does one see the other's change?"""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.naming.client import enroll_samples
from benchmarks.tables import print_table
from herdsight.app.container import AppContext
from herdsight.app.settings import load_settings
from tests.support.adapted import activate_copied_model
from tests.support.data import load_samples
from tests.support.servers import Postgres
from tests.support.service import Service
from tests.support.waiting import wait_until

ROUNDS = 5


def measure_propagation(directory: Path, database: str) -> dict[str, list[float]]:
    shared, seconds = (
        {"database": database, "storage": str(directory / "shared")},
        defaultdict(list),
    )
    photo = load_samples("holstein-faces", "stranger")[0].path.read_bytes()
    with (
        Service(directory / "one", **shared) as writer,
        Service(directory / "two", **shared) as reader,
        closing(AppContext(load_settings(data=directory / "adapting", **shared))) as context,
    ):

        def get_nearest_tag() -> str:
            return reader.identify(photo, cropped=True)[0]["candidates"][0]["tag"]

        def create_model_check(model: str) -> Callable[[], object]:
            return lambda: reader.get("/model")["name"] == model and get_nearest_tag()

        def time_change(change: str, condition: Callable[[], object]) -> None:
            started_at = time.monotonic()
            wait_until(condition, interval=0.01)
            seconds[change].append(time.monotonic() - started_at)

        enroll_samples(writer, load_samples("holstein-faces", "enroll"))
        get_nearest_tag()
        for _ in range(ROUNDS):
            cow = writer.enroll("new", photo, cropped=True)
            time_change("an enrolment", lambda: get_nearest_tag() == "new")
            writer.http.delete(f"/gallery/{cow['id']}").raise_for_status()
            time_change("a deletion", lambda: get_nearest_tag() != "new")
            time_change(
                "a new model", create_model_check(activate_copied_model(context, embedded=True))
            )
            writer.post("/model/rollback")
            time_change("a roll-back", create_model_check("starter"))
    return seconds


if __name__ == "__main__":
    with TemporaryDirectory() as temporary, Postgres() as server:
        measured = measure_propagation(Path(temporary), server.create_database())
    rows = [
        [change, f"{np.median(seconds):.2f}", f"{max(seconds):.2f}"]
        for change, seconds in measured.items()
    ]
    print_table("Seconds until /identify on the other shows it", ["", "median", "slowest"], rows)
