"""The data directory: the registry, the API key, the recorded detector and the locks."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from herdsight.app.settings import Settings, SettingsError
from herdsight.app.storage import create_shared_root
from herdsight_gallery.db.locks import LockFile
from herdsight_gallery.herd.photo_store import list_photo_files
from herdsight_gallery.registry import DATABASE_FILE, Registry
from herdsight_models.runtime.model_cache import ModelCache

MOVED_FILE = f"{DATABASE_FILE}.moved"

log = logging.getLogger(__name__)


class DataDirectory:
    def __init__(self, path: Path) -> None:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = path
        self.key_file = path / "api-key"

    def get_api_key(self) -> str:
        return _read_value(self.key_file) or _write_value(self.key_file, secrets.token_urlsafe(32))

    def get_detector_name(self, model_cache: ModelCache) -> str:
        """Return the recorded detector, or record the first one that is available."""
        path = self.path / "detector"
        if not (name := _read_value(path)):
            name = _write_value(path, model_cache.get_first_available_detector())
            log.info("Chose the detector %s, and recorded that in %s", name, path)
        return name

    def save_detector_name(self, name: str) -> None:
        _write_value(self.path / "detector", name)

    @contextmanager
    def lock_for_serving(self) -> Iterator[None]:
        """Two services on one SQLite file would each store every sighting."""
        if not (lock := LockFile(self.path / "serve.lock")).try_acquire():
            raise SettingsError(f"another herdsight is already serving {self.path}")
        try:
            yield
        finally:
            lock.release()


def open_registry(settings: Settings) -> Registry:
    directory = DataDirectory(settings.data).path
    if not settings.database and (directory / MOVED_FILE).exists():
        raise SettingsError(f"{directory} has moved to PostgreSQL, but no database is set")
    url = settings.database.get_secret_value() if settings.database else None
    root, file = create_shared_root(settings), directory / DATABASE_FILE
    # Checked before opening, which would create the tables and discard the journal.
    if not (url or (file.exists() and file.stat().st_size)) and list_photo_files(root / "photos"):
        raise _build_missing_database_error(file, root)
    registry = Registry(directory, url, root)
    if registry.photo_store.has_only_untracked_photos():
        registry.database.close()
        raise _build_missing_database_error(registry.database, root)
    with suppress(PermissionError):  # last, so that a rejected directory stays unchanged
        directory.chmod(0o700)
    return registry


def has_gallery(settings: Settings) -> bool:
    patterns = (f"{DATABASE_FILE}*", "photos")  # with only photos, `open_registry` gives the remedy
    return bool(settings.database) or any(any(settings.data.glob(sign)) for sign in patterns)


def require_gallery(settings: Settings) -> None:
    """Reject a mistyped data directory, which would otherwise look like an empty herd."""
    if not has_gallery(settings):
        raise SettingsError(f"{settings.data} holds no gallery: enroll cows first, or give --data")


def get_adapted_model_name(job_id: int) -> str:
    return f"adapted-{job_id}"


def fsync_paths(*paths: Path) -> None:
    """Flush files and directories to disk, so that they survive a power cut."""
    for path in paths:
        if path.is_file() or os.name == "posix":
            descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
            os.fsync(descriptor)
            os.close(descriptor)


def _build_missing_database_error(database: object, root: Path) -> SettingsError:
    return SettingsError(
        f"{root / 'photos'} holds enrolled photos, but {database} is missing or lists none. "
        "Put the database back, or restore a backup with `herdsight restore --data NEW_DIR FILE`. "
        "To begin an empty herd instead, move the photos folder away"
    )


def _read_value(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig").strip() if path.exists() else ""


def _write_value(path: Path, text: str) -> str:
    path.touch(mode=0o600)
    path.write_text(text + "\n", encoding="utf-8")
    fsync_paths(path)
    return text
