"""Stored tracks, posture bouts, zone kinds, groups, the attention list and the job queue."""

from alembic import op
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    String,
)

revision = "0010"
down_revision = "0009"


def _reference_sighting() -> Column:
    return Column(
        "sighting_id", Integer, ForeignKey("sightings.id", ondelete="CASCADE"), primary_key=True
    )


def upgrade() -> None:
    op.create_table(
        "track_segments",
        _reference_sighting(),
        Column("started_at", DateTime, primary_key=True),
        Column("width", Integer, nullable=False),
        Column("height", Integer, nullable=False),
        Column("rotation", Integer, nullable=False),
        Column("recording", String),
        Column("recording_offset", Double),
        Column("points", LargeBinary, nullable=False),
    )
    op.create_table(
        "posture_bouts",
        _reference_sighting(),
        Column("started_at", DateTime, primary_key=True),
        Column("ended_at", DateTime, nullable=False),
        Column("lying", Boolean, nullable=False),
    )
    op.add_column("stays", Column("announced", Integer, nullable=False, server_default="2"))
    op.add_column("zones", Column("kind", String, nullable=False, server_default="other"))
    op.add_column("zones", Column("backfill_before", Integer))
    op.add_column("snapshots", Column("frame", LargeBinary))

    op.add_column("animals", Column("group", String))
    op.add_column("animals", Column("notes", String))
    op.add_column("streams", Column("groups", JSON, nullable=False, server_default="[]"))
    op.create_table(
        "attention_items",
        Column("id", Integer, primary_key=True),
        Column("animal_id", Integer, ForeignKey("animals.id", ondelete="CASCADE"), nullable=False),
        Column("behavior", String, nullable=False),
        Column("created_at", DateTime, nullable=False),
        Column("acknowledged_at", DateTime),
        Column("urgency", Double),
        Column("details", JSON, nullable=False),
        sqlite_autoincrement=True,
    )

    op.add_column("jobs", Column("parameters", JSON))
    op.add_column("jobs", Column("attempts", Integer, nullable=False, server_default="0"))

    op.drop_column("adaptations", "rehearsal")
    op.drop_index("ix_snapshots_saved_at", "snapshots")
    op.drop_column("snapshots", "saved_at")
