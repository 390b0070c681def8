"""Enrolled photos on disk, byte for byte as they were sent."""

import os
import re
import uuid
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from herdsight_gallery.db.changes import get_commit_callbacks
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import OrphanedFileRow, PhotoRow, RemovedPhotoRow, get_utc_now

_ORPHAN_GRACE_PERIOD = timedelta(hours=6)
_FILE_NAME = re.compile(r"[0-9a-f]{32}\.\w+")


class PhotoStore:
    """Marks a file as orphaned in SQL before writing it, and again when its photo is deleted.

    A crash therefore leaves no file that `sweep_orphaned_files` cannot find.
    """

    def __init__(self, directory: Path, database: Database) -> None:
        self._directory, self._database = directory, database
        self._expired_files: set[str] = set()

    def get_path(self, file: str) -> Path:
        return self._directory / file

    def reserve_files(self, media_types: Sequence[str]) -> list[str]:
        names = (
            f"{uuid.uuid4().hex}.{media_type.removeprefix('image/')}" for media_type in media_types
        )
        files = [f"{name[:2]}/{name}" for name in names]
        with self._database.begin_write() as session:
            self.mark_orphaned(session, files)
        return files

    def write_file(self, file: str, data: bytes) -> None:
        path = self.get_path(file)
        if not isinstance(path, Path):  # object storage writes are atomic
            path.write_bytes(data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as target:
            target.write(data)
            target.flush()
            os.fsync(target.fileno())
        if os.name == "posix":  # sync the directory entries too
            for directory in (path.parent, self._directory):
                descriptor = os.open(directory, os.O_RDONLY)
                os.fsync(descriptor)
                os.close(descriptor)

    def mark_orphaned(self, session: Session, files: Sequence[str]) -> None:
        session.add_all(OrphanedFileRow(file=file) for file in files)

    def unmark_orphaned(self, session: Session, file: str) -> None:
        session.execute(delete(OrphanedFileRow).where(OrphanedFileRow.file == file))

    def delete_after_commit(self, session: Session, file: str) -> None:
        """Mark `file` as orphaned, and delete it once the transaction has committed."""
        self.mark_orphaned(session, [file])
        if not (files := session.info.setdefault("deleted_files", [])):
            get_commit_callbacks(session).append(lambda: self.delete_orphaned(files))
        files.append(file)

    def delete_orphaned(self, files: Sequence[str]) -> None:
        """Delete those of `files` that are marked as orphaned."""
        with self._database.begin_read() as session:
            orphaned_files = [file for file in files if session.get(OrphanedFileRow, file)]
        for (
            file
        ) in orphaned_files:  # outside the transaction, as a slow bucket would hold up every writer
            self.get_path(file).unlink(missing_ok=True)
        if orphaned_files:
            with self._database.begin_write() as session:
                for file in orphaned_files:
                    self.unmark_orphaned(session, file)

    def find_untracked_files(self) -> set[str]:
        """Return the files that no row refers to.

        Their origin is unknown, so they are never deleted.
        """
        files = _list_files(self._directory)
        with self._database.begin_read() as session:
            return files.difference(
                *(
                    session.scalars(select(table.file))
                    for table in (PhotoRow, RemovedPhotoRow, OrphanedFileRow)
                )
            )

    def has_only_untracked_photos(self) -> bool:
        """Whether photo files exist but no photo rows do, as when the database has been lost."""
        with self._database.begin_read() as session:
            if session.scalar(select(PhotoRow.id).limit(1)):
                return False
        # Listed again afterwards, since another process may be discarding a file of its own.
        return bool(self.find_untracked_files() & list_photo_files(self._directory))

    def sweep_orphaned_files(self) -> None:
        """Delete the orphans that two consecutive sweeps find expired, in case the clock has
        jumped.
        """
        recent = OrphanedFileRow.since.between(
            get_utc_now() - _ORPHAN_GRACE_PERIOD, get_utc_now() + _ORPHAN_GRACE_PERIOD
        )
        with self._database.begin_read() as session:
            expired_files = set(session.scalars(select(OrphanedFileRow.file).where(~recent)))
        self.delete_orphaned(sorted(expired_files & self._expired_files))
        self._expired_files = expired_files


def list_photo_files(directory: Path) -> set[str]:
    """Return the photo files in `directory`, without those that a file manager or NAS added."""
    return {file for file in _list_files(directory) if _FILE_NAME.fullmatch(file.partition("/")[2])}


def _list_files(directory: Path) -> set[str]:
    return {f"{path.parent.name}/{path.name}" for path in directory.glob("*/*")}
