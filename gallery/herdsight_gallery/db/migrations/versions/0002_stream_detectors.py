"""A stream may have its own detector and input size."""

from alembic import op
from sqlalchemy import Column, Integer, String

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("streams", Column("detector", String))
    op.add_column("streams", Column("detector_size", Integer))
