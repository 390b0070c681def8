"""The few crops kept of each visit, best first. They expire; enrolled photos do not."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import delete, select, tuple_, update
from sqlalchemy.orm import Session

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import SnapshotRow
from herdsight_gallery.errors import NotFoundError

SnapshotKey = tuple[int, int]  # the sighting, and the crop's rank in it
_KEY = tuple_(SnapshotRow.sighting_id, SnapshotRow.rank)


@dataclass(frozen=True, eq=False)
class Snapshot:
    jpeg: bytes
    embedding: bytes
    fingerprint: str
    box: Sequence[float] | None = None
    taken_at: datetime | None = None
    quality: float | None = None
    infrared: bool | None = None
    frame: bytes | None = None  # a JPEG of the whole frame, with the box drawn on it


class SnapshotRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_jpeg(self, sighting_id: int, rank: int = 0) -> bytes:
        with self._database.begin_read() as session:
            if row := session.get(SnapshotRow, (sighting_id, rank)):
                return row.jpeg
        raise NotFoundError(f"sighting {sighting_id} has no such snapshot, or it has expired")

    def get_frame(self, sighting_id: int) -> bytes:
        query = select(SnapshotRow.frame).filter_by(sighting_id=sighting_id)
        if rows := self._database.fetch_rows(query.where(SnapshotRow.frame.is_not(None)).limit(1)):
            return rows[0].frame
        raise NotFoundError(f"sighting {sighting_id} has no frame, or it has expired")

    def update_embedding(self, key: SnapshotKey, snapshot: Snapshot) -> None:
        """Stores another model's embedding, unless the crop has been replaced meanwhile."""
        same = update(SnapshotRow).where(_KEY.in_([key]), SnapshotRow.jpeg == snapshot.jpeg)
        with self._database.begin_write() as session:
            session.execute(
                same.values(fingerprint=snapshot.fingerprint, vector=snapshot.embedding)
            )


def load_snapshots(session: Session, sighting_id: int) -> list[Snapshot]:
    rows = session.scalars(select(SnapshotRow).where(SnapshotRow.sighting_id == sighting_id))
    return [
        Snapshot(r.jpeg, r.vector, r.fingerprint, r.box, r.taken_at, r.quality, r.infrared)
        for r in sorted(rows, key=lambda row: row.rank)
    ]


def replace_snapshots(session: Session, sighting_id: int, snapshots: Sequence[Snapshot]) -> None:
    session.execute(delete(SnapshotRow).where(SnapshotRow.sighting_id == sighting_id))
    for rank, snapshot in enumerate(snapshots):
        session.add(
            SnapshotRow(
                sighting_id=sighting_id,
                rank=rank,
                size=len(snapshot.jpeg) + len(snapshot.embedding) + len(snapshot.frame or b""),
                fingerprint=snapshot.fingerprint,
                vector=snapshot.embedding,
                jpeg=snapshot.jpeg,
                box=snapshot.box and list(snapshot.box),
                taken_at=snapshot.taken_at,
                quality=snapshot.quality,
                infrared=snapshot.infrared,
                frame=snapshot.frame,
            )
        )
