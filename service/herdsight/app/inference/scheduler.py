"""The inference threads: one for photos, and one per core for camera frames."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from herdsight_models.inference_session import MAX_BATCH
from herdsight_models.runtime.cores import count_concurrent_runs, share_cores
from herdsight_models.runtime.runtime import Runtime

Item = TypeVar("Item")
Result = TypeVar("Result")
BatchFunction = Callable[[Sequence[Item]], Sequence[Result | Exception]]

_SLOW_FRAME_SECONDS = 0.15  # above this, a frame may use any idle cores
_SHUTDOWN_MESSAGE = "the service is stopping"


class InferenceScheduler:
    """Photos and frames have separate first-in, first-out queues."""

    def __init__(self, runtime: Runtime) -> None:
        on_gpu = runtime.device == "cuda"
        self._batch_size = MAX_BATCH if on_gpu else 1
        # A single thread bounds their memory use.
        self._photo_executor = ThreadPoolExecutor(1, "photos")
        self._frame_executor = ThreadPoolExecutor(
            1 if on_gpu else count_concurrent_runs(runtime.threads), "frames"
        )
        self._queue: deque[tuple[BatchFunction, Any, Future]] = deque()
        self._lock, self._closed = threading.Lock(), False
        self._running_count, self._mean_frame_seconds = 0, 0.0

    def submit(self, function: Callable[[], Result]) -> Result:
        with self._lock:
            if self._closed:
                raise RuntimeError(_SHUTDOWN_MESSAGE)
            future = self._photo_executor.submit(function)
        return future.result()

    def submit_batched(self, function: BatchFunction[Item, Result], item: Item) -> Result:
        """On a GPU, queued items with an equal `function` are processed as one batch."""
        future: Future[Result] = Future()
        with self._lock:
            if self._closed:
                raise RuntimeError(_SHUTDOWN_MESSAGE)
            self._queue.append((function, item, future))
            self._frame_executor.submit(self._run_next_batch)
        return future.result()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._photo_executor.shutdown()
        self._frame_executor.shutdown()

    def _run_next_batch(self) -> None:
        with self._lock:
            if not (queue := self._queue):  # an earlier batch included this item
                return
            batch = [queue.popleft()]
            while len(batch) < self._batch_size and queue and queue[0][0] == batch[0][0]:
                batch.append(queue.popleft())
            is_alone = not (self._running_count or queue)
            self._running_count += 1
        functions, items, futures = zip(*batch, strict=True)
        started = time.monotonic()
        with share_cores(not is_alone or self._mean_frame_seconds < _SLOW_FRAME_SECONDS):
            try:
                results = functions[0](items)
            except Exception as error:  # re-raised in the waiting threads
                results = [error] * len(items)
        with self._lock:
            self._running_count -= 1
            self._mean_frame_seconds += 0.05 * (
                time.monotonic() - started - self._mean_frame_seconds
            )
        for future, result in zip(futures, results, strict=True):
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
