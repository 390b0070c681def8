"""The gallery, what is learned from it, streams and sightings."""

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

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_gallery()
    _create_learning()
    _create_cameras()


def _create_gallery() -> None:
    op.create_table(
        "animals",
        Column("id", Integer, primary_key=True),
        Column("tag", String, nullable=False),
        Column("tag_key", String, nullable=False, unique=True),
        Column("name", String),
        Column("eid", String, unique=True),
        Column("created_at", DateTime, nullable=False),
        sqlite_autoincrement=True,
    )
    animal = ForeignKey("animals.id", ondelete="CASCADE")
    op.create_table(
        "photos",
        Column("id", Integer, primary_key=True),
        Column("animal_id", Integer, animal, nullable=False, index=True),
        Column("file", String, nullable=False),
        Column("media_type", String, nullable=False),
        Column("sha256", String, nullable=False, index=True),
        Column("box", JSON, nullable=False),
        Column("origin", String, nullable=False),
        Column("infrared", Boolean, nullable=False),
        Column("thumbnail", LargeBinary, nullable=False),
        Column("taken_at", DateTime),
        Column("created_at", DateTime, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "vectors",
        Column("photo_id", Integer, ForeignKey("photos.id", ondelete="CASCADE"), primary_key=True),
        Column("fingerprint", String, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    counter = op.create_table(
        "gallery_revision",
        Column("id", Integer, primary_key=True),
        Column("revision", Integer, nullable=False),
        Column("moves", Integer, nullable=False),
    )
    op.bulk_insert(counter, [{"id": 1, "revision": 0, "moves": 0}])
    op.create_table(
        "loose_files",
        Column("file", String, primary_key=True),
        Column("since", DateTime, nullable=False),
    )


def _create_learning() -> None:
    op.create_table(
        "decisions",
        Column("id", Integer, primary_key=True),
        Column("kind", String, nullable=False),
        Column("summary", String, nullable=False),
        Column("animal_id", Integer),
        Column("undo", JSON, nullable=False),
        Column("undone", Boolean, nullable=False),
        Column("created_at", DateTime, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "jobs",
        Column("id", Integer, primary_key=True),
        Column("kind", String, nullable=False),
        Column("state", String, nullable=False),
        Column("progress", Double, nullable=False),
        Column("stage", String, nullable=False),
        Column("error", String),
        Column("result", JSON),
        Column("created_at", DateTime, nullable=False),
        Column("ended_at", DateTime),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "adaptations",
        Column("id", Integer, ForeignKey("jobs.id"), primary_key=True),
        Column("fingerprint", String, nullable=False),
        Column("lessons", JSON, nullable=False),
        Column("rehearsal", JSON, nullable=False),
        Column("report", JSON, nullable=False),
    )


def _create_cameras() -> None:
    op.create_table(
        "streams",
        Column("id", Integer, primary_key=True),
        Column("name", String, nullable=False),
        Column("url", String),
        Column("username", String),
        Column("password", String),
        Column("fps", Double, nullable=False),
        Column("enabled", Boolean, nullable=False),
        Column("removed", Boolean, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "sightings",
        Column("id", Integer, primary_key=True),
        Column("stream_id", Integer, ForeignKey("streams.id"), nullable=False),
        Column("animal_id", Integer, ForeignKey("animals.id", ondelete="SET NULL")),
        Column("similarity", Double),
        Column("started_at", DateTime, nullable=False),
        Column("ended_at", DateTime, nullable=False, index=True),
        Column("ongoing", Boolean, nullable=False, index=True),
        Column("decision_id", Integer, ForeignKey("decisions.id")),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_sightings_animal_id_id", "sightings", ["animal_id", "id"])
    op.create_index("ix_sightings_stream_id_id", "sightings", ["stream_id", "id"])
    sighting = ForeignKey("sightings.id", ondelete="CASCADE")
    op.create_table(
        "snapshots",
        Column("sighting_id", Integer, sighting, primary_key=True),
        Column("rank", Integer, primary_key=True),
        Column("size", Integer, nullable=False),
        Column("saved_at", DateTime, nullable=False, index=True),
        Column("fingerprint", String, nullable=False),
        Column("vector", LargeBinary, nullable=False),
        Column("jpeg", LargeBinary, nullable=False),
    )
