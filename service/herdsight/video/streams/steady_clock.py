"""Wall-clock time for frames that is robust to clock steps, which barn PCs often have."""

import re
import time

_MIN_STEP_SECONDS = 5


def split_timestamp(message: bytes) -> tuple[float | None, bytes]:
    """Split off a pushed frame's optional first line, its time in Unix seconds."""
    if timestamp := re.match(rb"(\d{9,10}(\.\d{1,9})?)\n", message):
        return float(timestamp[1]), message[timestamp.end() :]
    return None, message


class SteadyClock:
    """A monotonic clock with an offset that only `apply_clock_step` changes."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self._sender_offset: float | None = None  # if the sender timestamps its frames

    def to_epoch_seconds(self, monotonic: float) -> float:
        return monotonic + self._offset

    def set_sender_time(self, timestamp: float | None) -> None:
        """Use the `timestamp` of the frame that just arrived in place of the system clock."""
        self._sender_offset = None if timestamp is None else timestamp - time.monotonic()

    def apply_clock_step(self) -> float:
        """Follow a step of the reference clock, and return it in seconds, or 0."""
        sender_offset = self._sender_offset
        step = (
            time.time() - self.to_epoch_seconds(time.monotonic())
            if sender_offset is None
            else sender_offset - self._offset
        )
        if abs(step) < _MIN_STEP_SECONDS:
            self._offset = self._offset if sender_offset is None else sender_offset
            return 0
        self._offset += step
        return step
