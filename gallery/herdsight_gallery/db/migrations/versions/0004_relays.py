"""Which process runs each camera, where there are several."""

from alembic import op
from sqlalchemy import JSON, Column, DateTime, ForeignKey, Integer, LargeBinary, String

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "relays",
        Column("stream_id", Integer, ForeignKey("streams.id"), primary_key=True),
        Column("owner", String),
        Column("beat", DateTime, nullable=False),
        Column("status", JSON),
        Column("view", JSON),
        Column("events", JSON),
        Column("watched_until", DateTime),
        Column("pushed", LargeBinary),
        Column("pushed_at", DateTime),
    )
