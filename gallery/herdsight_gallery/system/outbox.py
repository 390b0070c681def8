"""The transactional outbox: each event is stored with its cause, until it is delivered."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, get_args

from pydantic_core import to_json
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import AlertRow, AnimalRow, DestinationRow, OutboxRow, get_utc_now
from herdsight_gallery.errors import ConflictError, NotFoundError
from herdsight_gallery.herd.animals import AnimalLabel

EventType = Literal[
    "cow_seen",
    "unknown_cow",
    "sighting_updated",
    "zone_entered",
    "zone_left",
    "cow_missing",
    "cow_attention",
    "camera_down",
    "camera_up",
]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)
MAX_PENDING_EVENTS = 1_000_000
_MAX_DESTINATIONS = 20


@dataclass(frozen=True)
class Event:
    type: EventType
    data: Mapping[str, object] = field(default_factory=dict)
    time: datetime = field(default_factory=get_utc_now)


@dataclass(frozen=True)
class Destination:
    id: int
    url: str = field(repr=False)
    username: str | None
    secret: str | None = field(repr=False)  # a broker's password or a webhook's signing key
    events: tuple[str, ...]

    @property
    def is_broker(self) -> bool:
        return self.url.startswith("mqtt")


def enqueue_events(session: Session, events: Sequence[Event]) -> None:
    """Store `events` for each destination that takes them, and add the eid of each animal."""
    destinations = session.scalars(select(DestinationRow)).all() if events else []
    if not destinations:
        return
    animal_ids = {
        value.id
        for event in events
        for value in event.data.values()
        if isinstance(value, AnimalLabel)
    }
    query = select(AnimalRow.id, AnimalRow.eid).where(AnimalRow.id.in_(animal_ids))
    eids = dict(session.execute(query).all())
    for event in events:
        body: dict[str, object] = {
            "id": str(uuid.uuid4()),
            "event_type": event.type,
            "time": event.time,
        }
        for key, value in event.data.items():
            body[key] = (
                {**vars(value), "eid": eids.get(value.id)}
                if isinstance(value, AnimalLabel)
                else value
            )
        text = to_json(body).decode()
        session.add_all(
            OutboxRow(destination_id=destination.id, body=text)
            for destination in destinations
            if event.type in destination.events
        )


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_destinations(self) -> list[Destination]:
        with self._database.begin_read() as session:
            rows = session.scalars(select(DestinationRow).order_by(DestinationRow.id))
            return [_to_destination(row) for row in rows]

    def add_destination(
        self, url: str, username: str | None, secret: str | None, events: Collection[str]
    ) -> Destination:
        row = DestinationRow(url=url, username=username, secret=secret, events=sorted(events))
        with self._database.begin_write() as session:
            if session.scalars(select(func.count(DestinationRow.id))).one() >= _MAX_DESTINATIONS:
                raise ConflictError(
                    f"there are {_MAX_DESTINATIONS} destinations: that is the limit"
                )
            session.add(row)
        return _to_destination(row)

    def get_destination(self, destination_id: int) -> Destination:
        with self._database.begin_read() as session:
            return _to_destination(_require_destination(session, destination_id))

    def update_destination(self, destination_id: int, **values: object) -> None:
        with self._database.begin_write() as session:
            row = _require_destination(session, destination_id)
            session.execute(
                update(DestinationRow).where(DestinationRow.id == row.id).values(values)
            )

    def remove_destination(self, destination_id: int) -> None:
        with self._database.begin_write() as session:
            session.delete(_require_destination(session, destination_id))

    def get_delivery_state(self, destination_id: int) -> tuple[int, str | None]:
        """Return the number of pending events, and the last delivery error."""
        count_query = select(func.count()).where(OutboxRow.destination_id == destination_id)
        with self._database.begin_read() as session:
            return session.scalars(count_query).one(), _require_destination(
                session, destination_id
            ).last_error

    def list_pending(self, destination_id: int, limit: int, after: int = 0) -> dict[int, str]:
        """Return the bodies by event id, oldest first."""
        query = select(OutboxRow).where(OutboxRow.destination_id == destination_id)
        with self._database.begin_read() as session:
            rows = session.scalars(
                query.where(OutboxRow.id > after).order_by(OutboxRow.id).limit(limit)
            )
            return {row.id: row.body for row in rows}

    def mark_delivered(self, ids: Collection[int]) -> None:
        with self._database.begin_write() as session:
            session.execute(delete(OutboxRow).where(OutboxRow.id.in_(ids)))

    def list_alerts(self, kind: EventType) -> set[int]:
        with self._database.begin_read() as session:
            return set(session.scalars(select(AlertRow.subject_id).where(AlertRow.kind == kind)))

    def set_alert(
        self, kind: EventType, subject_id: int, is_active: bool, event: Event | None
    ) -> None:
        """Enqueue `event` only if the alert changes, so that a restart does not repeat it."""
        with self._database.begin_write() as session:
            if bool(row := session.get(AlertRow, (kind, subject_id))) != is_active:
                if row:
                    session.delete(row)
                else:
                    session.add(AlertRow(kind=kind, subject_id=subject_id))
                enqueue_events(session, [event] if event else [])

    def trim_pending(self) -> None:
        """Keep `MAX_PENDING_EVENTS` per destination, so that a dead one cannot fill the disk."""
        for destination in self.list_destinations():
            is_for_destination = OutboxRow.destination_id == destination.id
            newest_first = (
                select(OutboxRow.id).where(is_for_destination).order_by(OutboxRow.id.desc())
            )
            with self._database.begin_write() as session:
                if cutoff_id := session.scalar(newest_first.offset(MAX_PENDING_EVENTS).limit(1)):
                    session.execute(
                        delete(OutboxRow).where(is_for_destination, OutboxRow.id <= cutoff_id)
                    )


def _require_destination(session: Session, destination_id: int) -> DestinationRow:
    if row := session.get(DestinationRow, destination_id):
        return row
    raise NotFoundError(f"there is no destination {destination_id}")


def _to_destination(row: DestinationRow) -> Destination:
    return Destination(row.id, row.url, row.username, row.secret, tuple(row.events))
