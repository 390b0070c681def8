"""Summarizes a backup's contents, to decide whether it may replace another."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

_SEQUENCE_TABLES = ("animals", "photos", "sightings", "decisions")


class Manifest(BaseModel):
    format: int = 1
    sha256: dict[str, str]
    # Damage that the data directory already had:
    missing: list[str]
    damaged: list[str] = []  # photos whose digest has changed
    database_fault: str | None = None

    def list_errors(self) -> list[str]:
        messages = [
            f"{names[0]} was already {state}" + f", with {len(names) - 1} more" * (len(names) > 1)
            for state, names in (("lost", self.missing), ("damaged", self.damaged))
            if names
        ]
        if self.database_fault:
            messages.append(f"the database was already damaged ({self.database_fault})")
        return messages


@dataclass(frozen=True)
class BackupContents:
    farm_id: str
    animals: int
    last_ids: Mapping[str, int]  # ids are never reused, so these only ever grow
    intact_files: frozenset[str]
    damaged_files: frozenset[str]
    is_database_intact: bool

    @classmethod
    def from_database(cls, database: Path, manifest: Manifest) -> BackupContents:
        """Use plain SQL, so that any release's registry is read without a migration."""
        with closing(sqlite3.connect(database)) as connection:
            execute = connection.execute
            (farm_id,) = execute(
                "SELECT max(value) FROM preferences WHERE key = 'farm_id'"
            ).fetchone()
            (animals,) = execute("SELECT count(*) FROM animals").fetchone()
            last_ids = dict(execute("SELECT name, seq FROM sqlite_sequence"))
            photos = dict(execute("SELECT 'photos/' || file, sha256 FROM photos"))
        intact = frozenset(
            name for name, digest in manifest.sha256.items() if photos.get(name, digest) == digest
        )
        damaged = frozenset(photos).union(manifest.missing) - intact
        return cls(farm_id, animals, last_ids, intact, damaged, not manifest.database_fault)

    @property
    def is_intact(self) -> bool:
        return self.is_database_intact and not self.damaged_files

    def get_keep_reason(self, new: BackupContents) -> str | None:
        """Return why `new` must not replace this backup, or None."""
        if self.farm_id != new.farm_id:
            return "it is of another farm"
        if self.animals and not new.animals:
            return "it holds a herd, and the data folder holds none"
        if any(self.last_ids.get(name, 0) > new.last_ids.get(name, 0) for name in _SEQUENCE_TABLES):
            return "it holds newer records than the data folder does"
        if self.is_intact and not new.is_intact:
            return "it is whole, and the new backup is not"
        if (
            self.intact_files & new.damaged_files
            or self.is_database_intact > new.is_database_intact
        ):
            return "it is less damaged than the new backup"
        return None
