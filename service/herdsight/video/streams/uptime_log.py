"""Records the time spans in which one stream was analyzed."""

from datetime import UTC, datetime

from herdsight_gallery.activity.uptime import UptimeRepository

_SAVE_INTERVAL_SECONDS = 10


class UptimeLog:
    def __init__(self, uptime: UptimeRepository, stream_id: int) -> None:
        self._uptime, self._stream_id = uptime, stream_id
        self._span_id: int | None = None
        self._start = self._end = self._saved_until = 0.0

    def record_frame(self, time: float, max_gap_seconds: float) -> None:
        if not 0 <= time - self._end <= max_gap_seconds:
            self.save_span()
            self._span_id, self._start, self._saved_until = None, time, time
        self._end = time
        if time - self._saved_until >= (_SAVE_INTERVAL_SECONDS if self._span_id else 1):
            self.save_span()

    def save_span(self) -> None:
        if self._end > self._saved_until:
            start, end = (datetime.fromtimestamp(time, UTC) for time in (self._start, self._end))
            self._span_id = self._uptime.save_span(self._span_id, self._stream_id, (start, end))
            self._saved_until = self._end
