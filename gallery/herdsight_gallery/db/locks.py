"""Inter-process locks that are released when the holding process dies."""

import zlib
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout
from sqlalchemy import Connection, Engine, func, select
from sqlalchemy.exc import DBAPIError


class Lock(Protocol):
    def try_acquire(self) -> bool:
        """Acquire the lock without blocking. Return whether this object holds it."""

    def release(self) -> None: ...


class LockFile:
    def __init__(self, path: Path) -> None:
        self._lock = FileLock(path, thread_local=False)

    def try_acquire(self) -> bool:
        try:
            return self._lock.is_locked or bool(self._lock.acquire(timeout=0))
        except Timeout:
            return False

    def release(self) -> None:
        self._lock.release()


class AdvisoryLock:
    """A PostgreSQL advisory lock.

    A server restart releases it, so call `try_acquire` periodically.
    """

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine, self._key = engine, zlib.crc32(name.encode())
        self._connection: Connection | None = None

    def try_acquire(self) -> bool:
        if self._connection:
            try:
                with self._connection.begin():
                    return True
            except DBAPIError:
                self.release()
        connection = self._engine.connect()
        try:
            if connection.scalar(select(func.pg_try_advisory_lock(self._key))):
                connection.commit()
                self._connection = connection
        finally:
            if not self._connection:
                connection.close()
        return self._connection is not None

    def release(self) -> None:
        if self._connection:
            self._connection.invalidate()  # back in the pool, it would keep the lock
            self._connection.close()
        self._connection = None
