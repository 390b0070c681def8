"""Which files have been ingested for a stream, so that a repeat is told from different footage."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pydantic_core import to_jsonable_python
from sqlalchemy import select
from sqlalchemy.orm import undefer

from herdsight_gallery.activity.uptime import Span
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import ImportRow


@dataclass(frozen=True)
class Recording:
    """One video, or a series of photos.

    Attributes:
        fingerprint: Of the content of all its files.
        file_keys: For each file, its fingerprint with its start time.
    """

    name: str
    span: Span
    time_source: str
    fingerprint: str
    file_keys: Collection[str]
    id: int = 0


class RecordingLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find_related(self, stream_id: int, recording: Recording) -> list[Recording]:
        """Return the logged recordings that overlap `recording`, or have its name and content."""
        overlaps = (ImportRow.started_at <= recording.span[1]) & (
            ImportRow.ended_at >= recording.span[0]
        )
        is_same_file = (ImportRow.fingerprint == recording.fingerprint) & (
            ImportRow.name == recording.name
        )
        query = (
            select(ImportRow)
            .filter_by(kind="recording", stream_id=stream_id)
            .where(overlaps | is_same_file)
        )
        with self._database.begin_read() as session:
            rows = session.scalars(query.options(undefer(ImportRow.details)))
            return [_to_recording(row) for row in rows]

    def add_recording(self, stream_id: int, recording: Recording, new_spans: Sequence[Span]) -> int:
        """Log `recording` as an import. Deleting that deletes the footage in `new_spans`."""
        row = ImportRow(
            kind="recording",
            name=recording.name,
            stream_id=stream_id,
            started_at=recording.span[0],
            ended_at=recording.span[1],
            row_count=len(recording.file_keys),
            fingerprint=recording.fingerprint,
            time_source=recording.time_source,
            details=to_jsonable_python({"files": sorted(recording.file_keys), "spans": new_spans}),
        )
        with self._database.begin_write() as session:
            session.add(row)
        return row.id


def _to_recording(row: ImportRow) -> Recording:
    assert row.name and row.started_at and row.ended_at and row.time_source and row.fingerprint
    span, file_keys = (row.started_at, row.ended_at), set(row.details["files"])
    return Recording(row.name, span, row.time_source, row.fingerprint, file_keys, row.id)
