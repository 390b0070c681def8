"""Selects between low-latency inference on all cores and concurrent inference on one each."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_MAX_CONCURRENT_RUNS = 8  # each run has its own buffers, and the GIL limits the gain

sharing_cores = ContextVar("sharing_cores", default=False)


def count_concurrent_runs(threads: int) -> int:
    """`threads` is the setting; 0 means all cores. Large machines give each run several."""
    return min(threads or os.process_cpu_count() or 1, _MAX_CONCURRENT_RUNS)


@contextmanager
def share_cores(shared: bool = True) -> Iterator[None]:
    """Trade latency for CPU time in this thread. Suits inputs whose shape recurs."""
    token = sharing_cores.set(shared)
    try:
        yield
    finally:
        sharing_cores.reset(token)
