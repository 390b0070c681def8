"""The whole frames that each camera keeps for detector training."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import delete, select, update

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import CameraFrameRow as Row
from herdsight_gallery.db.tables import StreamRow
from herdsight_gallery.errors import NotFoundError


@dataclass(frozen=True)
class CameraFrame:
    id: int
    taken_at: datetime
    infrared: bool
    boxes: list[list[float]] | None  # normalized; None until a person has labeled it
    audited_detector: str | None
    teacher_found: int | None
    detector_missed: int | None
    thumbnail: bytes


class CameraFrameRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_frames(self, stream_id: int) -> list[CameraFrame]:
        """Oldest first."""
        query = select(*(getattr(Row, field.name) for field in fields(CameraFrame)))
        with self._database.begin_read() as session:
            rows = session.execute(query.where(Row.stream_id == stream_id).order_by(Row.id))
            return [CameraFrame(*row) for row in rows]

    def get_jpeg(self, stream_id: int, frame_id: int) -> bytes:
        query = select(Row.jpeg).where(Row.stream_id == stream_id, Row.id == frame_id)
        with self._database.begin_read() as session:
            if jpeg := session.scalar(query):
                return jpeg
        raise _build_not_found_error(stream_id, frame_id)

    def add_frame(
        self, stream_id: int, taken_at: datetime, infrared: bool, thumbnail: bytes, jpeg: bytes
    ) -> None:
        row = Row(taken_at=taken_at, infrared=infrared, thumbnail=thumbnail, jpeg=jpeg)
        with self._database.begin_write() as session:
            if not session.get_one(StreamRow, stream_id).removed:
                row.stream_id = stream_id
                session.add(row)

    def discard_frames(self, frame_ids: Collection[int]) -> None:
        """Keep any that have been labeled in the meantime."""
        with self._database.begin_write() as session:
            session.execute(delete(Row).where(Row.id.in_(frame_ids), Row.boxes.is_(None)))

    def remove_frame(self, stream_id: int, frame_id: int) -> None:
        statement = delete(Row).where(Row.stream_id == stream_id, Row.id == frame_id)
        with self._database.begin_write() as session:
            if not session.scalar(statement.returning(Row.id)):
                raise _build_not_found_error(stream_id, frame_id)

    def set_boxes(
        self, stream_id: int, frame_id: int, boxes: Sequence[Sequence[float]] | None
    ) -> None:
        statement = update(Row).where(Row.stream_id == stream_id, Row.id == frame_id)
        with self._database.begin_write() as session:
            if not session.scalar(statement.values(boxes=boxes).returning(Row.id)):
                raise _build_not_found_error(stream_id, frame_id)

    def save_audit(self, frame_id: int, detector: str, found_count: int, missed_count: int) -> None:
        audit = {
            "audited_detector": detector,
            "teacher_found": found_count,
            "detector_missed": missed_count,
        }
        with self._database.begin_write() as session:
            session.execute(update(Row).where(Row.id == frame_id).values(audit))


def _build_not_found_error(stream_id: int, frame_id: int) -> NotFoundError:
    return NotFoundError(f"stream {stream_id} keeps no frame {frame_id}")
