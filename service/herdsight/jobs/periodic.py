"""Runs the service's periodic tasks.

Intervals are measured on the monotonic clock, because a barn PC's wall clock can step by years.
"""

import logging
import threading
import time
from collections.abc import Callable
from typing import Self

import tenacity

_STOP_TIMEOUT_SECONDS = 15
_MAX_RETRY_DELAY_SECONDS = 10

log = logging.getLogger(__name__)


class PeriodicScheduler:
    """Each task has its own thread, so a slow or failing one delays no other."""

    def __init__(self) -> None:
        self.stopped = threading.Event()
        self._threads: list[threading.Thread] = []

    def add_task(
        self,
        name: str,
        function: Callable[[], object],
        interval_seconds: float,
        condition: Callable[[], bool] = lambda: True,
    ) -> None:
        """Call `function` while `condition` holds, `interval_seconds` after its last call ended."""
        arguments = name, function, interval_seconds, condition
        self._threads.append(
            threading.Thread(target=self._run_task, args=arguments, name=name, daemon=True)
        )

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Every task works in transactions, so one that outlasts the timeout may be abandoned."""
        self.stopped.set()
        deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _run_task(
        self,
        name: str,
        function: Callable[[], object],
        interval_seconds: float,
        condition: Callable[[], bool],
    ) -> None:
        def log_first_failure(state: tenacity.RetryCallState) -> None:
            if state.attempt_number == 1 and state.outcome and not self.stopped.is_set():
                log.error(
                    "The task '%s' failed, and will be retried: %r", name, state.outcome.exception()
                )

        def run_once() -> float:
            if self.stopped.is_set() or not condition():
                return min(interval_seconds, 1)
            function()
            return interval_seconds

        max_delay = max(interval_seconds, _MAX_RETRY_DELAY_SECONDS)
        retrying = tenacity.Retrying(
            sleep=self.stopped.wait,  # type: ignore[arg-type]
            wait=tenacity.wait_exponential(multiplier=interval_seconds, max=max_delay),
            before_sleep=log_first_failure,
        )
        while not self.stopped.wait(retrying(run_once)):
            pass
