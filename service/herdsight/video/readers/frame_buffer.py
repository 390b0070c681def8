"""The buffer between a reader and the analysis. A newer frame replaces the waiting one.

Backfilled frames arrive in a burst, so they are queued ahead of it.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from herdsight_models.imaging.decoding import Photo

_MAX_BACKFILL_FRAMES, _MAX_AGE_SECONDS = 16, 6


@dataclass(frozen=True)
class BufferedFrame:
    load: Callable[[], Photo]  # conversion is lazy, since most frames are dropped
    arrived_at: float  # by `time.monotonic`
    is_backfill: bool = False


class FrameBuffer:
    def __init__(self) -> None:
        self.received = 0
        self.dropped = 0
        self.last_arrival = -math.inf
        self._frames: deque[BufferedFrame] = deque()
        self._condition = threading.Condition()

    def put(
        self, load: Callable[[], Photo], arrived_at: float | None = None, is_backfill: bool = False
    ) -> None:
        with self._condition:
            self._count_arrival()
            if self._frames and not self._frames[-1].is_backfill:
                self._drop_frame(-1)
            self._frames.append(BufferedFrame(load, arrived_at or self.last_arrival, is_backfill))
            while len(self._frames) > _MAX_BACKFILL_FRAMES:
                self._drop_frame(0)
            self._condition.notify_all()

    def skip_frame(self) -> None:
        """Count a frame that is not due for analysis."""
        with self._condition:
            self._count_arrival()
            self.dropped += 1

    def wait(self, timeout: float) -> bool:
        with self._condition:
            return bool(self._condition.wait_for(lambda: self._frames, timeout))

    def take_frame(self) -> BufferedFrame | None:
        with self._condition:
            cutoff = time.monotonic() - _MAX_AGE_SECONDS
            while len(self._frames) > 1 and self._frames[0].arrived_at < cutoff:
                self._drop_frame(0)
            return self._frames.popleft() if self._frames else None

    def _count_arrival(self) -> None:
        self.received += 1
        self.last_arrival = time.monotonic()

    def _drop_frame(self, index: int) -> None:
        del self._frames[index]
        self.dropped += 1
