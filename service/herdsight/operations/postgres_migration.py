"""Migrates a farm from SQLite to PostgreSQL, and optionally its files to shared storage."""

import json
from contextlib import closing

from herdsight.app.data_directory import MOVED_FILE, DataDirectory, fsync_paths, open_registry
from herdsight.app.settings import SETTINGS_FILE, Settings, SettingsError
from herdsight.app.storage import ModelStore, create_shared_root
from herdsight_gallery.db.copying import copy_registry
from herdsight_gallery.db.database import Database
from herdsight_gallery.herd.photo_store import PhotoStore
from herdsight_gallery.registry import DATABASE_FILE


def migrate_to_postgres(settings: Settings, url: str, storage: str | None) -> int:
    """Return the number of rows. SQLite stays in use until the last step."""
    if settings.database:
        raise SettingsError("this farm is already set to use PostgreSQL")
    if storage and settings.storage:
        raise SettingsError("this farm already has a storage")
    new_values = {"database": url} | ({"storage": storage} if storage else {})
    with DataDirectory(settings.data).lock_for_serving(), closing(Database(url)) as target:
        source = open_registry(settings)
        with closing(source.database):
            if storage:
                new_settings = settings.model_copy(update={"storage": storage})
                shared_store = PhotoStore(create_shared_root(new_settings) / "photos", target)
                for name in source.photos.get_digests():
                    if (
                        file := source.photo_store.get_path(name)
                    ).exists() and not shared_store.get_path(name).exists():
                        shared_store.write_file(name, file.read_bytes())
                for kind in ("models", "detectors"):
                    for name in ModelStore(settings, kind).list_names():
                        ModelStore(new_settings, kind).publish_model(name)
            row_count = copy_registry(source.database, target)
        file, partial = settings.data / SETTINGS_FILE, settings.data / f"{SETTINGS_FILE}.partial"
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in new_values.items())
        partial.touch(mode=0o600)
        partial.write_text(lines + (file.read_text("utf-8-sig") if file.exists() else ""), "utf-8")
        fsync_paths(partial)
        partial.replace(file)
        (settings.data / DATABASE_FILE).replace(settings.data / MOVED_FILE)
    return row_count
