"""`kill -9` while enrolling, merging and switching models. An argument says how often."""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from benchmarks.tables import print_table
from herdsight.app.container import AppContext
from herdsight.app.settings import load_settings
from tests.support.adapted import activate_copied_model
from tests.support.data import load_samples
from tests.support.service import Service, run_command

PHOTOS_PER_CALL = 3
SWITCHING, ROLLING_BACK = "embedding the gallery for a new model", "rolling back"
PhotoCounts = dict[str, int]  # by tag


class Workload:
    """Makes calls, and tracks the acknowledged state and the state after the pending call."""

    def __init__(self, service: Service) -> None:
        self.service, self.completed = service, Counter[str]()
        self.acknowledged: PhotoCounts = {}
        self.pending: PhotoCounts = {}
        self.models, self.operation = {"starter"}, "nothing"
        self._numbers, self._photos = count(), load_samples("opencows2020", "train")

    def run_operations(self, rng: np.random.Generator, switch: str | None) -> None:
        with suppress(httpx.TransportError):
            if switch:
                self.operation = switch
                self._roll_back() if switch == ROLLING_BACK else self.service.get("/model")
                self.completed[switch] += 1
            while True:
                self._merge() if len(
                    self.acknowledged
                ) > 4 and rng.random() < 0.6 else self._enroll()
                self.acknowledged = self.pending
                self.completed[self.operation] += 1

    def check_consistency(self) -> None:
        cows = self.service.list_items("/gallery")
        stored = {cow["tag"]: cow["photo_count"] for cow in cows}
        assert stored in (self.acknowledged, self.pending), (
            stored,
            self.acknowledged,
            self.pending,
        )
        model = self.service.get("/model")["name"]
        assert model in self.models
        self.acknowledged, self.pending, self.models = stored, stored, {model}
        for cow in cows:
            photo = self.service.http.get(f"/gallery/{cow['id']}/photos/{cow['newest_photo']}")
            nearest = self.service.identify(photo.content, cropped=True)[0]["candidates"][0]
            assert (nearest["id"], nearest["photo_id"]) == (cow["id"], cow["newest_photo"])

    def _roll_back(self) -> None:
        self.models |= {"starter"}
        self.service.post("/model/rollback")
        self.models = {"starter"}

    def _enroll(self) -> None:
        first = (number := next(self._numbers)) * PHOTOS_PER_CALL
        self.operation, self.pending = (
            "enrolling",
            self.acknowledged | {str(number): PHOTOS_PER_CALL},
        )
        photos = (s.path.read_bytes() for s in self._photos[first : first + PHOTOS_PER_CALL])
        if self.service.try_enroll(str(number), *photos, cropped=True).is_client_error:
            self.pending = self.acknowledged

    def _merge(self) -> None:
        merged, kept = self.service.list_items("/gallery")[-2:]
        after = {tag: photos for tag, photos in self.acknowledged.items() if tag != merged["tag"]}
        after[kept["tag"]] += merged["photo_count"]
        self.operation, self.pending = "merging", after
        self.service.post("/review/merge", animal=merged["id"], into=kept["id"])


def run_kills(data_directory: Path, kill_count: int) -> list[tuple[str, object]]:
    rng, interrupted = np.random.default_rng(0), Counter[str]()
    with Service(data_directory) as service, ThreadPoolExecutor(1) as pool:
        workload = Workload(service)
        for index in range(kill_count):
            switch = (
                (SWITCHING if workload.models == {"starter"} else ROLLING_BACK)
                if index % 3 == 1
                else None
            )
            if switch == SWITCHING:
                with closing(AppContext(load_settings(data=data_directory))) as context:
                    workload.models = {activate_copied_model(context)}
            future = pool.submit(workload.run_operations, rng, switch)
            time.sleep(rng.uniform(0, 2.5 if switch else 0.5))
            service.kill()
            future.result()
            interrupted[workload.operation] += 1
            service.start()
            workload.check_consistency()
    (photos,) = (
        line
        for line in run_command("doctor", "--data", data_directory).stdout.splitlines()
        if "photos" in line
    )
    return [
        ("kills, by what was under way", dict(interrupted)),
        ("calls acknowledged", dict(workload.completed)),
        ("doctor", photos),
    ]


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        rows = run_kills(Path(directory, "data"), int(sys.argv[1]) if sys.argv[1:] else 100)
    print_table("Nothing acknowledged was lost, and nothing was half done", ["", ""], rows)
