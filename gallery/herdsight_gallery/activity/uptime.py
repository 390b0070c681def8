"""When each camera was being analysed. Outside these spans, nothing is known about any cow."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

import numpy as np
from sqlalchemy import select

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import UptimeRow

Span = tuple[datetime, datetime]


class Uptime:
    """Spans of time, with overlaps joined."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.spans: list[Span] = []
        for start, end in sorted(spans):
            if self.spans and start <= self.spans[-1][1]:
                start, earlier_end = self.spans.pop()
                end = max(end, earlier_end)
            self.spans.append((start, end))
        self._edges = np.array([time.timestamp() for span in self.spans for time in span] or [0])
        lengths = np.diff(self._edges, prepend=0) * (np.arange(len(self._edges)) % 2)
        self._totals = lengths.cumsum()

    def count_seconds(self, start: datetime, end: datetime) -> float:
        before, after = np.interp([start.timestamp(), end.timestamp()], self._edges, self._totals)
        return max(float(after - before), 0)

    def covers(self, time: datetime) -> bool:
        index = bisect_right(self.spans, time, key=lambda span: span[0])
        return index > 0 and time <= self.spans[index - 1][1]

    def find_gaps(self, start: datetime, end: datetime) -> Sequence[Span]:
        edges = [start, *(min(max(time, start), end) for span in self.spans for time in span), end]
        return [gap for gap in zip(edges[::2], edges[1::2], strict=True) if gap[0] < gap[1]]


class UptimeRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save_span(self, span_id: int | None, stream_id: int, span: Span) -> int:
        row = UptimeRow(id=span_id, stream_id=stream_id, started_at=span[0], ended_at=span[1])
        with self._database.begin_write(single_stream=True) as session:
            row = session.merge(row)
        return row.id

    def has_uptime(self, stream_id: int) -> bool:
        query = select(UptimeRow.id).filter_by(stream_id=stream_id).limit(1)
        return bool(self._database.fetch_rows(query))

    def get_uptime_by_stream(self, start: datetime, end: datetime) -> defaultdict[int, Uptime]:
        query = select(UptimeRow.stream_id, UptimeRow.started_at, UptimeRow.ended_at)
        query = query.where(UptimeRow.ended_at >= start, UptimeRow.started_at <= end)
        spans: dict[int, list[Span]] = {}
        with self._database.begin_read() as session:
            for stream_id, span_start, span_end in session.execute(query):
                spans.setdefault(stream_id, []).append((span_start, span_end))
        return defaultdict(
            Uptime, {stream_id: Uptime(stream_spans) for stream_id, stream_spans in spans.items()}
        )
