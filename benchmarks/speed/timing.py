"""CPU time, in a process that has one core to itself."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

import numpy as np


def create_single_core_executor() -> ProcessPoolExecutor:
    """On one core no library's threads can busy-wait, which would add CPU time. Linux only."""
    core = {max(os.sched_getaffinity(0))}
    spawn = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, spawn, os.sched_setaffinity, (0, core))


def measure_median_milliseconds[Item](
    function: Callable[[Item], object],
    items: Sequence[Item],
    clock: Callable[[], float] = time.process_time,
) -> float:
    durations = []
    for item in items:
        start = clock()
        function(item)
        durations.append(clock() - start)
    return 1000 * float(np.median(durations))


class CpuMeter:
    """Sums the CPU time that an iterator spends on producing its items."""

    seconds = 0.0

    def measure_iteration[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        start = time.thread_time()
        for item in items:
            self.seconds += time.thread_time() - start
            yield item
            start = time.thread_time()
        self.seconds += time.thread_time() - start
