"""Herd records, zones, camera hours, keys, preferences and the outbox."""

import uuid

from alembic import op
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Date,
    DateTime,
    ForeignKey,
    Integer,
    String,
    column,
    table,
)

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for added in (
        Column("national_id", String),
        Column("birth_date", Date),
        Column("sex", String),
        Column("left_on", Date),
    ):
        op.add_column("animals", added)
    op.create_index("ix_animals_national_id", "animals", ["national_id"])
    op.drop_index("ix_sightings_ended_at", "sightings")
    op.create_index("ix_sightings_days", "sightings", _DAYS)
    op.create_index("ix_sightings_animal_id_ended_at", "sightings", ["animal_id", "ended_at"])
    _restate_merges()
    _create_places()
    _create_access()
    _create_outbox()
    preferences = op.create_table(
        "preferences",
        Column("key", String, primary_key=True),
        Column("value", JSON, nullable=False),
    )
    op.bulk_insert(preferences, [{"key": "farm_id", "value": uuid.uuid4().hex[:8]}])


_DAYS = ["ended_at", "started_at", "animal_id", "stream_id"]


def _restate_merges() -> None:
    """A merge now lists the fields that the kept animal lacked, in place of her name."""
    decisions = table("decisions", column("id"), column("kind"), column("undo", JSON))
    for row in op.get_bind().execute(decisions.select().where(decisions.c.kind == "merge")).all():
        undo = dict(row.undo)
        undo["blanks"] = ["eid"] if undo.pop("kept_name") else ["eid", "name"]
        op.execute(decisions.update().where(decisions.c.id == row.id).values(undo=undo))


def _create_places() -> None:
    op.create_table(
        "zones",
        Column("id", Integer, primary_key=True),
        Column("stream_id", Integer, ForeignKey("streams.id"), nullable=False, index=True),
        Column("name", String, nullable=False),
        Column("ignore", Boolean, nullable=False),
        Column("points", JSON, nullable=False),
        Column("created_at", DateTime, nullable=False),
        Column("removed_at", DateTime),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "stays",
        Column("sighting_id", Integer, _gone_with("sightings"), primary_key=True),
        Column("zone_id", Integer, ForeignKey("zones.id"), primary_key=True),
        Column("started_at", DateTime, primary_key=True),
        Column("ended_at", DateTime, nullable=False),
    )
    op.create_table(
        "watches",
        Column("id", Integer, primary_key=True),
        Column("stream_id", Integer, ForeignKey("streams.id"), nullable=False),
        Column("started_at", DateTime, nullable=False),
        Column("ended_at", DateTime, nullable=False, index=True),
    )


def _create_access() -> None:
    op.create_table(
        "keys",
        Column("id", Integer, primary_key=True),
        Column("name", String, nullable=False),
        Column("digest", String, nullable=False, unique=True),
        Column("read_only", Boolean, nullable=False),
        Column("created_at", DateTime, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "sign_ins",
        Column("digest", String, primary_key=True),
        Column("key_digest", String, nullable=False),
        Column("created_at", DateTime, nullable=False),
    )


def _create_outbox() -> None:
    op.create_table(
        "destinations",
        Column("id", Integer, primary_key=True),
        Column("url", String, nullable=False),
        Column("username", String),
        Column("secret", String),
        Column("events", JSON, nullable=False),
        Column("last_error", String),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "outbox",
        Column("id", Integer, primary_key=True),
        Column("destination_id", Integer, _gone_with("destinations"), nullable=False, index=True),
        Column("body", String, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "alerts",
        Column("kind", String, primary_key=True),
        Column("subject_id", Integer, primary_key=True),
    )


def _gone_with(table: str) -> ForeignKey:
    return ForeignKey(f"{table}.id", ondelete="CASCADE")
