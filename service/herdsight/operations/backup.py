"""Backs up a whole farm into one zip file, and restores it."""

import hashlib
import io
import re
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from pydantic import ValidationError
from sqlalchemy.exc import DatabaseError

from herdsight.app.data_directory import (
    MOVED_FILE,
    DataDirectory,
    fsync_paths,
    get_adapted_model_name,
    open_registry,
)
from herdsight.app.disk import get_free_bytes
from herdsight.app.settings import SETTINGS_FILE, Settings, SettingsError
from herdsight.app.storage import ModelStore, list_files
from herdsight.operations.backup_contents import BackupContents, Manifest
from herdsight_gallery.db.copying import copy_registry
from herdsight_gallery.db.locks import LockFile
from herdsight_gallery.registry import DATABASE_FILE, Registry

_MANIFEST = "herdsight-backup.json"
_ATTEMPTS = 5
_WORK_LOCK, _MOVING_MARKER = "lock", "moving"
_FILE_DIRECTORIES = ("photos", "models", "detectors")
_USER_TABLES = ("animals", "streams", "keys", "destinations")
_EXTERNAL_LOCATION_SETTING = re.compile(
    rb"""(?m)^[ \t]*["']?(database|storage|data)["']?[ \t]*=.*\n?"""
)
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, KeyError, EOFError, ValidationError)


@dataclass(frozen=True)
class BackupResult:
    file: Path
    manifest: Manifest
    keep_reason: str | None  # why the existing file at the target was not replaced
    omitted_upload_count: int  # files of uploaded recordings that are not analyzed yet


def create_backup(settings: Settings, target: Path) -> BackupResult:
    """Write beside `target` if that is a backup which the new one must not replace."""
    if target.exists() and not _is_backup(target):
        raise SettingsError(f"{target} exists and is no herdsight backup: choose another name")
    registry = open_registry(settings)
    with (
        closing(registry.database),
        _create_work_directory(target.parent) as temporary,
    ):
        (partial := Path(temporary, "partial.zip")).touch(mode=0o600)
        try:
            with zipfile.ZipFile(partial, "w", compresslevel=1) as archive:
                manifest = _write_archive(archive, settings, registry, Path(temporary))
                archive.writestr(_MANIFEST, manifest.model_dump_json())
            contents = BackupContents.from_database(
                database_copy := Path(temporary, DATABASE_FILE), manifest
            )
        except (sqlite3.Error, DatabaseError) as error:
            cause = getattr(error, "orig", error)
            raise SettingsError(
                f"{registry.database} cannot be copied, so no backup was written or replaced: "
                f"{cause}"
            ) from error
        database_copy.unlink()
        fsync_paths(partial)
        destination, keep_reason = target, _get_keep_reason(target, contents)
        if keep_reason:
            alternatives = (
                target.with_stem(f"{target.stem}.aside-{number}") for number in count(1)
            )
            destination = next(
                file for file in alternatives if not _get_keep_reason(file, contents)
            )
        partial.replace(destination)
    fsync_paths(target.parent)
    upload_count = sum(path.is_file() for path in settings.data.glob("recordings/job-*/**/*"))
    return BackupResult(destination, manifest, keep_reason, upload_count)


def restore_backup(source: Path, directory: Path) -> Manifest:
    """Verify everything before any file is moved into `directory`."""
    if _has_user_data(directory):
        raise SettingsError(f"{directory} already holds a herd: restore into another folder")
    with DataDirectory(directory).lock_for_serving():
        _revert_killed_restores(directory)
        with TemporaryDirectory(prefix=".restore-", dir=directory) as temporary:
            manifest = _extract_archive(source, extracted := Path(temporary))
            Registry(extracted).database.close()  # rejects a registry from a newer release
            paths = sorted(extracted.iterdir(), key=lambda path: path.name == DATABASE_FILE)
            (extracted / _MOVING_MARKER).touch()
            fsync_paths(*extracted.rglob("*"))
            for suffix in ("-wal", "-shm"):
                (directory / f"{DATABASE_FILE}{suffix}").unlink(missing_ok=True)
            for path in paths:
                if path.name != SETTINGS_FILE or not (directory / path.name).exists():
                    path.replace(directory / path.name)
    directory.chmod(0o700)
    fsync_paths(directory)
    return manifest


@contextmanager
def _create_work_directory(parent: Path) -> Iterator[str]:
    """First delete those of killed backups, which are the ones whose lock is free."""
    for lock_file in parent.glob(f".backup-*/{_WORK_LOCK}"):
        with suppress(OSError, NotImplementedError):  # such as another user's
            if (lock := LockFile(lock_file)).try_acquire():
                lock.release()
                shutil.rmtree(lock_file.parent)
    with TemporaryDirectory(prefix=".backup-", dir=parent) as temporary:
        with suppress(NotImplementedError):  # the file system has no locks
            (lock := LockFile(Path(temporary, _WORK_LOCK))).try_acquire()
        try:
            yield temporary
        finally:
            lock.release()


def _has_partial_restore(directory: Path) -> bool:
    """Whether a restore was killed after it had moved some files, but not the database."""
    markers = directory.glob(f".restore-*/{_MOVING_MARKER}")
    return any(marker.with_name(DATABASE_FILE).exists() for marker in markers)


def _revert_killed_restores(directory: Path) -> None:
    if _has_partial_restore(directory):
        for name in _FILE_DIRECTORIES:
            shutil.rmtree(directory / name, ignore_errors=True)
    for stale in directory.glob(".restore-*"):
        shutil.rmtree(stale)


def _get_keep_reason(file: Path, contents: BackupContents) -> str | None:
    if not file.exists():
        return None
    with _create_work_directory(file.parent) as temporary:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = Manifest.model_validate_json(archive.read(_MANIFEST))
                if manifest.format != 1:
                    return "it is from a newer herdsight"
                database = Path(archive.extract(DATABASE_FILE, temporary))
            return BackupContents.from_database(database, manifest).get_keep_reason(contents)
        except (*_ARCHIVE_ERRORS, sqlite3.Error, OSError) as error:
            return f"it cannot be read, so there is no telling what it holds ({error})"


def _has_user_data(directory: Path) -> bool:
    """False for a data directory that has only been started, as on a new PC."""
    has_files = any(any(directory.glob(f"{name}/*")) for name in _FILE_DIRECTORIES)
    if (directory / MOVED_FILE).exists() or (has_files and not _has_partial_restore(directory)):
        return True
    if not any(directory.glob(f"{DATABASE_FILE}*")):
        return False
    query = " UNION ALL ".join(f"SELECT 1 FROM {table}" for table in _USER_TABLES)
    uri = f"{(directory / DATABASE_FILE).resolve().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            return connection.execute(query).fetchone() is not None
    except sqlite3.Error:  # an unreadable database may still be recoverable
        return True


def _write_archive(
    archive: zipfile.ZipFile, settings: Settings, registry: Registry, temporary: Path
) -> Manifest:
    """Copy the registry again if one of its files is deleted during the backup."""
    digests: dict[str, str] = {}

    def add_file(name: str, source: BinaryIO) -> None:
        digest = hashlib.sha256()
        archive.compression = zipfile.ZIP_DEFLATED if name == DATABASE_FILE else zipfile.ZIP_STORED
        with source, archive.open(name, "w", force_zip64=True) as copy:
            while chunk := source.read(2**20):
                digest.update(chunk)
                copy.write(chunk)
        digests[name] = digest.hexdigest()

    missing: set[str] = set()
    for _ in range(_ATTEMPTS):
        (files, photo_digests), previously_missing = (
            _snapshot_registry(settings, registry, temporary),
            missing,
        )
        missing = set()
        for name in files.keys() - digests.keys():
            try:  # read first, so that a bad sector fails only this file
                source = io.BytesIO(files[name].read_bytes())
            except OSError:
                missing.add(name)
            else:
                add_file(name, source)
        if missing <= previously_missing:
            break
    else:
        raise SettingsError("photos kept being deleted during the backup: try again")
    add_file(DATABASE_FILE, (temporary / DATABASE_FILE).open("rb"))
    stored_digests = {name: digests[name] for name in (*files, DATABASE_FILE) if name in digests}
    damaged = sorted(
        name for name, digest in photo_digests.items() if stored_digests.get(name, digest) != digest
    )
    # Check the live database, because the copy is rebuilt and can hide lost rows.
    database_error = registry.database.check_integrity()
    return Manifest(
        sha256=stored_digests,
        missing=sorted(missing),
        damaged=damaged,
        database_fault=database_error,
    )


def _snapshot_registry(
    settings: Settings, registry: Registry, temporary: Path
) -> tuple[dict[str, Path], dict[str, str]]:
    """Copy the registry into `temporary`. Return its files, and the photos' digests."""
    for file in temporary.glob(f"{DATABASE_FILE}*"):
        file.unlink()
    if registry.database.file:
        with closing(sqlite3.connect(registry.database.file, timeout=30)) as connection:
            connection.execute("VACUUM INTO ?", [str(temporary / DATABASE_FILE)])
    copy = Registry(temporary)
    with closing(copy.database):
        if registry.database.is_shared:
            copy_registry(registry.database, copy.database)
        digests = copy.photos.get_digests()
        files = {f"photos/{name}": registry.photo_store.get_path(name) for name in digests}
        model_names = [
            get_adapted_model_name(adaptation.id)
            for adaptation in copy.adaptations.list_adaptations()
        ]
    # Frames can show people, and a camera keeps new ones. Only those that were labeled are saved.
    with closing(sqlite3.connect(temporary / DATABASE_FILE, autocommit=True)) as connection:
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("DELETE FROM camera_frames WHERE boxes IS NULL")
    models, detectors = (ModelStore(settings, kind) for kind in ("models", "detectors"))
    for directory in [
        *map(models.fetch_model, model_names),
        *map(detectors.fetch_model, detectors.list_names()),
    ]:
        files |= {
            file.relative_to(settings.data).as_posix(): file for file in list_files(directory)
        }
    files |= {
        name: file for name in ("api-key", "detector") if (file := settings.data / name).exists()
    }
    if (file := settings.data / SETTINGS_FILE).exists():
        # A restored farm must not use the original's database or storage.
        files[SETTINGS_FILE] = temporary / SETTINGS_FILE
        files[SETTINGS_FILE].write_bytes(_EXTERNAL_LOCATION_SETTING.sub(b"", file.read_bytes()))
    return files, {f"photos/{name}": digest for name, digest in digests.items()}


def _extract_archive(source: Path, directory: Path) -> Manifest:
    try:
        with zipfile.ZipFile(source) as archive:
            manifest = Manifest.model_validate_json(archive.read(_MANIFEST))
            if manifest.format != 1:
                raise SettingsError(f"{source} is from a newer herdsight: upgrade to restore it")
            size = sum(
                archive.getinfo(name).file_size for name in (*manifest.sha256, DATABASE_FILE)
            )
            if size > get_free_bytes(directory):
                raise SettingsError(f"restoring needs {size / 1e6:.0f} MB, and the disk has less")
            for name, digest in manifest.sha256.items():
                (path := Path(archive.extract(name, directory))).chmod(0o600)
                with path.open("rb") as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                        raise zipfile.BadZipFile(f"{name} is not what was backed up")
    except _ARCHIVE_ERRORS as error:
        raise SettingsError(f"{source} is damaged, or is no herdsight backup: {error}") from error
    return manifest


def _is_backup(file: Path) -> bool:
    if not zipfile.is_zipfile(file):
        return False
    with zipfile.ZipFile(file) as archive:
        return _MANIFEST in archive.namelist()
