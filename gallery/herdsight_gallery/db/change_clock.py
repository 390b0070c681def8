"""Strictly increasing timestamps, which order the changes of sightings for `updated_since`."""

import threading
import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class ChangeClock:
    """Unix microseconds that never repeat or decrease, even if the system clock is set back."""

    def __init__(self) -> None:
        self._last_timestamp = 0
        self._lock = threading.Lock()

    def advance_to(self, timestamp: int) -> None:
        with self._lock:
            self._last_timestamp = max(self._last_timestamp, timestamp)

    def get_next_timestamp(self) -> int:
        with self._lock:
            self._last_timestamp = max(self._last_timestamp + 1, time.time_ns() // 1000)
            return self._last_timestamp


change_clock = ChangeClock()


def to_microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def from_microseconds(timestamp: int) -> datetime:
    return _EPOCH + timestamp * _MICROSECOND
