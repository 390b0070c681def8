"""Assigns each stream to one process by a lease, through which others also read its state."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from sqlalchemy import Select, or_, select, update
from sqlalchemy.orm import Session, defer

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import LeaseRow, StreamRow, get_utc_now
from herdsight_gallery.errors import ConflictError

LEASE_DURATION = timedelta(seconds=10)  # without a heartbeat for this long, the lease expires
_VIEWER_TIMEOUT = timedelta(seconds=5)


class LeaseRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim_streams(self, owner: str, limit: int, running: Collection[int]) -> list[int]:
        """Take the leases that are free or expired. The caller closes their ongoing sightings."""
        is_expired = or_(LeaseRow.owner.is_(None), LeaseRow.beat < get_utc_now() - LEASE_DURATION)
        claimable = select(StreamRow.id).outerjoin(LeaseRow).where(~StreamRow.removed, is_expired)
        claimable = (
            claimable.where(StreamRow.id.not_in(running)).order_by(StreamRow.id).limit(limit)
        )
        with self._database.begin_read() as session:
            if not session.scalar(claimable):
                return []
        with self._database.begin_write() as session:
            claimed = list(session.scalars(claimable))
            for stream_id in claimed:
                session.merge(
                    LeaseRow(stream_id=stream_id, owner=owner, beat=get_utc_now(), status=None)
                )
        return claimed

    def publish_state(self, stream_id: int, owner: str, **state: Any) -> LeaseRow | None:
        """Renew the lease and return its row, or None if `owner` has lost it."""
        with self._database.begin_write(single_stream=True) as session:
            statement = update(LeaseRow).where(
                LeaseRow.stream_id == stream_id, LeaseRow.owner == owner
            )
            return session.scalar(statement.values(beat=get_utc_now(), **state).returning(LeaseRow))

    def release_streams(self, owner: str, stream_ids: Collection[int]) -> None:
        statement = update(LeaseRow).where(
            LeaseRow.owner == owner, LeaseRow.stream_id.in_(stream_ids)
        )
        with self._database.begin_write(single_stream=True) as session:
            session.execute(statement.values(owner=None, status=None, view=None, pushed=None))

    def get_statuses(self) -> dict[int, dict[str, Any]]:
        """Return the status of each stream whose lease has not expired."""
        query = select(LeaseRow.stream_id, LeaseRow.status).where(
            LeaseRow.beat > get_utc_now() - LEASE_DURATION
        )
        with self._database.begin_read() as session:
            return {stream_id: status for stream_id, status in session.execute(query) if status}

    def watch_stream(self, stream_id: int) -> LeaseRow | None:
        """Ask the owner to keep publishing frames and events, and return the latest."""
        self._update_lease(stream_id, watched_until=get_utc_now() + _VIEWER_TIMEOUT)
        with self._database.begin_read() as session:
            return session.get(LeaseRow, stream_id, options=[defer(LeaseRow.pushed)])

    def push_frame(self, stream_id: int, jpeg: bytes) -> None:
        self._update_lease(stream_id, pushed=jpeg, pushed_at=get_utc_now())

    def _update_lease(self, stream_id: int, **values: object) -> None:
        with self._database.begin_write(single_stream=True) as session:
            session.execute(update(LeaseRow).where(LeaseRow.stream_id == stream_id).values(values))


def select_expired_leases() -> Select[int]:
    return select(LeaseRow.stream_id).where(LeaseRow.beat < get_utc_now() - LEASE_DURATION)


def require_owner(session: Session, stream_id: int, owner: str) -> None:
    """Raise if `owner` has lost the lease, so that no sighting is recorded twice."""
    if session.scalar(select(LeaseRow.owner).where(LeaseRow.stream_id == stream_id)) != owner:
        raise ConflictError(f"stream {stream_id} has passed to another process")
