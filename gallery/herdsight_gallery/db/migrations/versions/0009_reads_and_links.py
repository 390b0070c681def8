"""Tag reads, nameless animals, links between cameras, and what is known of each crop."""

from alembic import op
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Integer,
    String,
    UniqueConstraint,
    false,
)

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("sightings", Column("basis", String))
    op.add_column("sightings", Column("nameless_id", Integer))
    op.add_column("sightings", Column("studied", Boolean, nullable=False, server_default=false()))
    # Nothing is to be learned from a visit that has no crops left.
    op.execute(
        "UPDATE sightings SET studied = true WHERE id NOT IN (SELECT sighting_id FROM snapshots)"
    )
    for column in ("nameless_id", "studied"):
        op.create_index(f"ix_sightings_{column}", "sightings", [column])
    op.add_column("gallery_revision", Column("applied", Integer))
    op.add_column("snapshots", Column("box", JSON))
    op.add_column("snapshots", Column("taken_at", DateTime))
    op.add_column("snapshots", Column("quality", Double))
    op.add_column("snapshots", Column("infrared", Boolean))
    op.create_table(
        "reads",
        Column("id", Integer, primary_key=True),
        Column("stream_id", Integer, ForeignKey("streams.id"), nullable=False),
        Column("zone_id", Integer, nullable=False),
        Column("eid", String, nullable=False),
        Column("read_at", DateTime, nullable=False),
        Column("state", String, nullable=False),
        Column("sighting_id", Integer, ForeignKey("sightings.id", ondelete="SET NULL")),
        Column("offset", Double),
        Column("outcome", String),
        UniqueConstraint("stream_id", "zone_id", "read_at", "eid"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_reads_state_read_at", "reads", ["state", "read_at"])
    op.create_index("ix_reads_sighting_id", "reads", ["sighting_id"])
    op.create_table(
        "camera_links",
        Column("from_id", Integer, ForeignKey("streams.id"), primary_key=True),
        Column("to_id", Integer, ForeignKey("streams.id"), primary_key=True),
        Column("kind", String, nullable=False),
        Column("seconds", Double),
        Column("spread", Double),
        Column("share", Double),
    )
