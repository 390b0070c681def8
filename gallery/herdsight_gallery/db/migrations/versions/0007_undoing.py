"""The photo that a camera's name rests on, and removed photos that an undo may bring back."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, ForeignKey, Integer, LargeBinary, String

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("sightings", Column("photo_id", Integer))
    op.create_index("ix_sightings_photo_id", "sightings", ["photo_id"])
    op.create_table(
        "removed_photos",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("turn", Integer, nullable=False),
        Column("animal_id", Integer, ForeignKey("animals.id", ondelete="CASCADE"), nullable=False),
        Column("file", String, nullable=False),
        Column("media_type", String, nullable=False),
        Column("sha256", String, nullable=False),
        Column("box", JSON, nullable=False),
        Column("origin", String, nullable=False),
        Column("infrared", Boolean, nullable=False),
        Column("thumbnail", LargeBinary, nullable=False),
        Column("taken_at", DateTime),
        Column("created_at", DateTime, nullable=False),
    )
    for column in ("animal_id", "sha256"):
        op.create_index(f"ix_removed_photos_{column}", "removed_photos", [column])
