"""The service's total running time. Retention uses it, because the wall clock may be years off."""

from datetime import timedelta

from sqlalchemy import func, select

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import RunningTimeRow, SightingRow

_TOTAL = select(func.coalesce(func.max(RunningTimeRow.seconds), 0))


class RunningTimeRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_seconds(self, seconds: float) -> None:
        """`seconds` must come from a monotonic clock."""
        with self._database.begin_write() as session:
            total = session.scalars(_TOTAL).one() + seconds
            newest = session.scalar(select(func.max(SightingRow.id))) or 0
            session.merge(
                RunningTimeRow(hour=int(total // 3600), seconds=total, newest_sighting=newest)
            )

    def get_newest_sighting_id_older_than(self, age: timedelta) -> int:
        """Every sighting up to this id has been stored for at least that long."""
        with self._database.begin_read() as session:
            cutoff = session.scalars(_TOTAL).one() - age.total_seconds()
            newest = select(func.max(RunningTimeRow.newest_sighting))
            return session.scalar(newest.where(RunningTimeRow.seconds <= cutoff)) or 0
