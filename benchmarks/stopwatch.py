import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


class Stopwatch:
    """Milliseconds on the clock, for each stage that it is wrapped around."""

    def __init__(self) -> None:
        self.times: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started_at = time.perf_counter()
        yield
        self.times[stage].append(1000 * (time.perf_counter() - started_at))

    def compute_medians(self) -> dict[str, float]:
        return {stage: float(np.median(times)) for stage, times in self.times.items()}
