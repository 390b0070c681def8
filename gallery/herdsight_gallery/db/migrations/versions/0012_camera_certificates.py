"""A stream trusts one TLS certificate."""

from alembic import op
from sqlalchemy import Column, String

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("streams", Column("certificate", String))
