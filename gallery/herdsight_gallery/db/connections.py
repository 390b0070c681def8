"""Creates the SQLite and PostgreSQL engines, and serializes write transactions on both."""

import sqlite3
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, OperationalError

from herdsight_gallery.errors import GalleryError

# Without keepalives, a machine that lost power would hold its locks for hours.
_KEEPALIVE = {"keepalives_idle": 5, "keepalives_interval": 2, "keepalives_count": 3}
_TCP_TIMEOUT_MILLISECONDS = 11_000  # keepalives only probe idle connections
IDLE_TRANSACTION_TIMEOUT_SECONDS = 15  # a frozen process still acknowledges TCP


def create_sqlite_engine(path: Path) -> Engine:
    if not path.exists():
        path.touch(mode=0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 30},
        hide_parameters=True,  # errors would otherwise quote camera passwords
        pool_size=10,
        pool_use_lifo=True,  # with FIFO, every connection would fill its own page cache
        max_overflow=-1,
    )

    @event.listens_for(engine, "connect")
    def configure_connection(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # `begin` starts transactions, not the driver
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
        ):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin_transaction(connection: Connection) -> None:
        if connection.get_execution_options().get("single_read"):
            return
        # A deferred transaction that starts writing fails at once with "database is locked".
        write_scope = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write_scope else "BEGIN")

    return engine


def create_postgresql_engine(database_url: str) -> Engine:
    try:
        url = make_url(database_url)
    except ArgumentError, ValueError:
        url = None
    if not url or url.get_backend_name() not in ("postgresql", "postgres"):
        raise GalleryError(
            "the database must be a URL such as postgresql://user:password@host/name"
        )
    server_options = {**_KEEPALIVE, "user_timeout": _TCP_TIMEOUT_MILLISECONDS}
    client_options = {
        **_KEEPALIVE,
        "tcp_user_timeout": _TCP_TIMEOUT_MILLISECONDS,
        "connect_timeout": 5,
    }
    options = " ".join(f"-c tcp_{name}={value}" for name, value in server_options.items())
    try:
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"options": options, **client_options},
            hide_parameters=True,
            pool_pre_ping=True,
            pool_size=3,
            max_overflow=-1,
        )
    except ImportError as error:
        raise GalleryError("PostgreSQL needs its driver: install herdsight[postgres]") from error

    @event.listens_for(engine, "begin")
    def begin_transaction(connection: Connection) -> None:
        write_scope = connection.get_execution_options().get("writes")
        lock_suffix = "_shared" if write_scope == "own rows" else ""
        timeout_setting = (
            f"'idle_in_transaction_session_timeout', '{IDLE_TRANSACTION_TIMEOUT_SECONDS}s', true"
        )
        connection.exec_driver_sql(
            f"SELECT set_config({timeout_setting}), pg_advisory_xact_lock{lock_suffix}(0)"
            if write_scope
            else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        )

    @event.listens_for(engine, "handle_error")
    def convert_disconnect_error(context: ExceptionContext) -> None:
        """Raise `OperationalError` if the server drops a stalled writer, not `InternalError`."""
        if context.is_disconnect and not context.is_pre_ping:
            raise OperationalError(None, None, context.original_exception)

    return engine
