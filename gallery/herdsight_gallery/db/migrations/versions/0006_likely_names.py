"""The cow whom an unnamed sighting probably shows."""

from alembic import op
from sqlalchemy import Column, Double, Integer

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("sightings", Column("likely_id", Integer))
    op.add_column("sightings", Column("likely_probability", Double))
