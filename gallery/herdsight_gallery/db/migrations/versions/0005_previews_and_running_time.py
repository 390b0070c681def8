"""Previews of photos, the service's running time, and sightings in the order of their starts."""

from alembic import op
from sqlalchemy import JSON, Column, Double, ForeignKey, Integer, LargeBinary, text

revision = "0005"
down_revision = "0004"

_LENGTH = {
    "sqlite": "(julianday(ended_at) - julianday(started_at))",
    "postgresql": "(ended_at - started_at)",
}


def upgrade() -> None:
    op.create_table(
        "previews",
        Column("photo_id", Integer, ForeignKey("photos.id", ondelete="CASCADE"), primary_key=True),
        Column("box", JSON, nullable=False),
        Column("jpeg", LargeBinary, nullable=False),
    )
    op.create_table(
        "running_time",
        Column("hour", Integer, primary_key=True, autoincrement=False),
        Column("seconds", Double, nullable=False),
        Column("newest_sighting", Integer, nullable=False),
    )
    for table in ("sightings", "stays"):  # left by a clock that stepped back during a visit
        op.execute(f"UPDATE {table} SET ended_at = started_at WHERE ended_at < started_at")
    op.drop_index("ix_sightings_stream_id_id", "sightings")
    for first in ([], ["animal_id"], ["stream_id"]):
        columns = [*first, "started_at", "id"]
        op.create_index(f"ix_sightings_{'_'.join(columns)}", "sightings", columns)
    dialect = op.get_bind().dialect.name
    op.create_index("ix_sightings_length", "sightings", [text(_LENGTH[dialect])])
