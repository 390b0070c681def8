"""A camera may be turned, keeps some of its frames, and has jobs that learn from them."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, ForeignKey, Integer, LargeBinary, String

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("streams", Column("rotation", Integer, nullable=False, server_default="0"))
    op.add_column("jobs", Column("stream", Integer))
    op.create_table(
        "camera_frames",
        Column("id", Integer, primary_key=True),
        Column("stream_id", Integer, ForeignKey("streams.id"), nullable=False, index=True),
        Column("taken_at", DateTime, nullable=False),
        Column("infrared", Boolean, nullable=False),
        Column("boxes", JSON),
        Column("audited_detector", String),
        Column("teacher_found", Integer),
        Column("detector_missed", Integer),
        Column("thumbnail", LargeBinary, nullable=False),
        Column("jpeg", LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
