"""Alembic's entry point. `Database` passes the connection, inside its own transaction."""

from alembic import context

from herdsight_gallery.db.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
context.run_migrations()
