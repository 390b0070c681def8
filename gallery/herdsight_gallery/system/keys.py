"""Named API keys and browser sign-ins. Only their hashes are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import delete, func, select

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import KeyRow, SignInRow, get_utc_now
from herdsight_gallery.errors import ConflictError, NotFoundError
from herdsight_gallery.herd.identifiers import clean_text

SIGN_IN_LIFETIME = timedelta(days=30)
_MAX_KEYS = 200


@dataclass(frozen=True)
class ApiKey:
    id: int
    name: str
    read_only: bool
    created_at: datetime


@dataclass(frozen=True)
class NewApiKey(ApiKey):
    key: str


def compute_digest(secret: str) -> str:
    """Keys are long and random, so a fast hash is as safe as a slow one."""
    return hashlib.sha256(secret.encode()).hexdigest()


class ApiKeyRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_keys(self) -> list[ApiKey]:
        with self._database.begin_read() as session:
            return [_to_api_key(row) for row in session.scalars(select(KeyRow).order_by(KeyRow.id))]

    def add_key(self, name: str, read_only: bool) -> NewApiKey:
        secret = f"hs_{secrets.token_urlsafe(32)}"
        row = KeyRow(
            name=clean_text(name, "name"), digest=compute_digest(secret), read_only=read_only
        )
        with self._database.begin_write() as session:
            if session.scalars(select(func.count(KeyRow.id))).one() >= _MAX_KEYS:
                raise ConflictError(f"there are already {_MAX_KEYS} keys, which is the limit")
            session.add(row)
        return NewApiKey(**vars(_to_api_key(row)), key=secret)

    def revoke_key(self, key_id: int) -> None:
        with self._database.begin_write() as session:
            if not (row := session.get(KeyRow, key_id)):
                raise NotFoundError(f"there is no key {key_id}")
            session.delete(row)

    def find_by_digest(self, key_digest: str) -> ApiKey | None:
        with self._database.begin_read() as session:
            row = session.scalar(select(KeyRow).where(KeyRow.digest == key_digest))
            return _to_api_key(row) if row else None

    def sign_in(self, key_digest: str) -> str:
        """Return a session token for the key. It is invalid once the key is revoked."""
        token = secrets.token_urlsafe(32)
        with self._database.begin_write() as session:
            session.execute(
                delete(SignInRow).where(SignInRow.created_at < get_utc_now() - SIGN_IN_LIFETIME)
            )
            session.add(SignInRow(digest=compute_digest(token), key_digest=key_digest))
        return token

    def get_key_digest(self, token: str) -> str | None:
        """Return the digest of the key behind `token`, unless the token has expired."""
        with self._database.begin_read() as session:
            row = session.get(SignInRow, compute_digest(token))
            return (
                row.key_digest
                if row and row.created_at > get_utc_now() - SIGN_IN_LIFETIME
                else None
            )

    def sign_out(self, token: str) -> None:
        with self._database.begin_write() as session:
            session.execute(delete(SignInRow).where(SignInRow.digest == compute_digest(token)))


def _to_api_key(row: KeyRow) -> ApiKey:
    return ApiKey(row.id, row.name, row.read_only, row.created_at)
