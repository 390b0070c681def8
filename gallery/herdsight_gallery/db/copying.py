"""Copies a whole registry into an empty one, of either kind."""

from sqlalchemy import delete, func, insert, select, text

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import AnimalRow, Base, StreamRow
from herdsight_gallery.errors import ConflictError

_SEQUENCE_TABLES = [
    t.name for t in Base.metadata.sorted_tables if t.dialect_options["sqlite"]["autoincrement"]
]


def copy_registry(source: Database, target: Database) -> int:
    """Copy a consistent snapshot of `source` to `target` in one transaction.

    Return the row count.
    """
    row_count = 0
    with source.begin_read() as source_session, target.begin_write() as target_session:
        if any(
            target_session.scalar(select(func.count(table.id))) for table in (AnimalRow, StreamRow)
        ):
            raise ConflictError(f"{target} already holds a herd")
        for table in reversed(Base.metadata.sorted_tables):
            target_session.execute(delete(table))
        for table in Base.metadata.sorted_tables:
            rows = source_session.execute(select(table).execution_options(yield_per=1000))
            for batch in rows.mappings().partitions():
                target_session.execute(insert(table), [dict(row) for row in batch])
                row_count += len(batch)

        # Copy the sequences too: ids are never reused, so a sequence can be past the highest id.
        for name in (*_SEQUENCE_TABLES, "watches"):
            sequence = f"pg_get_serial_sequence('{name}', 'id')"
            last_id = source_session.scalar(
                text(
                    f"SELECT pg_sequence_last_value({sequence})"
                    if source.is_shared
                    else f"SELECT seq FROM sqlite_sequence WHERE name = '{name}'"
                )
            )
            last_id = last_id or source_session.scalar(text(f"SELECT max(id) FROM {name}"))
            if last_id and target.is_shared:
                target_session.execute(text(f"SELECT setval({sequence}, {last_id})"))
            elif last_id and name in _SEQUENCE_TABLES:
                target_session.execute(text(f"DELETE FROM sqlite_sequence WHERE name = '{name}'"))
                target_session.execute(
                    text(f"INSERT INTO sqlite_sequence VALUES ('{name}', {last_id})")
                )
    return row_count
