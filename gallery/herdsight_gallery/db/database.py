"""Opens and migrates the registry, on SQLite or PostgreSQL, and provides its transactions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Insert, Row, Select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from herdsight_gallery.db.changes import get_commit_callbacks
from herdsight_gallery.db.connections import create_postgresql_engine, create_sqlite_engine
from herdsight_gallery.db.locks import AdvisoryLock, Lock, LockFile
from herdsight_gallery.db.tables import Base
from herdsight_gallery.errors import GalleryError


@dataclass(frozen=True)
class Page[Item]:
    items: list[Item]
    next: int | None

    @classmethod
    def from_items(
        cls, items: Sequence[Item], limit: int, get_cursor: Callable[[Item], int]
    ) -> Page[Item]:
        """Build a page from up to `limit + 1` items.

        The extra item shows that a next page exists.
        """
        return cls(
            list(items[:limit]), get_cursor(items[limit - 1]) if len(items) > limit else None
        )


class Database:
    def __init__(self, location: Path | str) -> None:
        """Open `location`, which is a SQLite file or a PostgreSQL URL."""
        self.file = location if isinstance(location, Path) else None
        self.engine = (
            create_sqlite_engine(location)
            if isinstance(location, Path)
            else create_postgresql_engine(location)
        )
        # Runs before each commit. `Registry` sets it to `IdentityWriter.apply_changes`.
        self.resolve_changes: Callable[[Session], None] = lambda session: None
        self._single_reads = self.engine.execution_options(single_read=True)
        try:
            self._run_migrations()
        except DatabaseError as error:
            self.close()
            raise GalleryError(f"{self} cannot be opened: {error.orig}") from error

    def __str__(self) -> str:
        return str(self.file or f"PostgreSQL on {self.engine.url.host}")

    @property
    def is_shared(self) -> bool:
        """Whether other machines may be serving from it too."""
        return self.file is None

    @contextmanager
    def begin_read(self) -> Iterator[Session]:
        with Session(self.engine) as session:
            yield session

    def fetch_rows(self, query: Select, **parameters: object) -> Sequence[Row]:
        """Run one prebuilt `query` outside a session, at a third of the cost, for per-frame use."""
        with self._single_reads.connect() as connection:
            return connection.execute(query, parameters).all()

    @contextmanager
    def begin_write(self, single_stream: bool = False) -> Iterator[Session]:
        """Open a write transaction. Writers are serialized, so checks stay valid until the commit.

        With `single_stream`, it changes only one camera's rows, and can run beside others that do.
        """
        engine = self.engine.execution_options(writes="own rows" if single_stream else "any")
        with Session(engine, expire_on_commit=False) as session, session.begin():
            yield session
            self.resolve_changes(session)
        for callback in get_commit_callbacks(session):
            callback()

    def create_lock(self, name: str) -> Lock:
        """Return a lock that is shared by all processes of this registry, and freed if its holder
        dies.
        """
        if self.file:
            return LockFile(self.file.with_name(f"{name}.lock"))
        return AdvisoryLock(self.engine, name)

    def check_integrity(self) -> str | None:
        """Return the first corruption in a SQLite file, or None.

        PostgreSQL checks its own pages.
        """
        if self.is_shared:
            return None
        try:
            with self.begin_read() as session:
                result = session.scalars(text("PRAGMA integrity_check(1)")).one()
        except DatabaseError as error:
            return str(error.orig)
        return None if result == "ok" else " ".join(result.split())

    def close(self) -> None:
        self.engine.dispose()

    def _run_migrations(self) -> None:
        config = Config()
        config.set_main_option("script_location", "herdsight_gallery.db:migrations")
        known_revisions = {
            script.revision for script in ScriptDirectory.from_config(config).walk_revisions()
        }
        with self.begin_write() as session:
            config.attributes["connection"] = connection = session.connection()
            stored_revision = MigrationContext.configure(connection).get_current_revision()
            if is_readable := stored_revision is None or stored_revision in known_revisions:
                command.upgrade(config, "head")
        if not is_readable:
            self.close()
            raise GalleryError("this data folder is from a newer herdsight: upgrade to open it")


def insert_if_absent(session: Session, table: type[Base]) -> Insert:
    """Return an INSERT that skips the rows which would violate a unique constraint."""
    dialect = sqlite if session.get_bind().dialect.name == "sqlite" else postgresql
    return dialect.insert(table).on_conflict_do_nothing()
