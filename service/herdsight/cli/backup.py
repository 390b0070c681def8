from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from herdsight.app.settings import SettingsError, load_settings
from herdsight.cli import options
from herdsight.cli.terminal import print_message


def backup(
    file: Annotated[Path, Argument(dir_okay=False, help="The zip file to write.")],
    data: options.Data = None,
    config: options.Config = None,
) -> None:
    """Back up the whole farm, also while it is being served."""
    from herdsight.app.data_directory import require_gallery

    require_gallery(settings := load_settings(config, data=data))
    from herdsight.operations.backup import create_backup

    saved = create_backup(settings, file.resolve())
    print(
        f"Wrote {len(saved.manifest.sha256)} files to {saved.file if saved.keep_reason else file}."
    )
    if saved.omitted_upload_count:
        print_message(
            f"Warning: {saved.omitted_upload_count} uploaded files that are not yet analysed "
            "are not in the backup. Keep their originals."
        )
    if errors := saved.manifest.list_errors():
        print_message(f"Error: {'; '.join(errors)}. `herdsight doctor` tells more.")
    if saved.keep_reason:
        print_message(
            f"Error: {file} was not replaced, since {saved.keep_reason}. "
            "Restore from it, or move it away if it is no longer wanted."
        )
    if errors or saved.keep_reason:
        raise Exit(1)


def restore(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="A backup.")],
    data: options.Data = None,
) -> None:
    """Verify a backup and unpack it into a data folder that holds no herd."""
    settings = load_settings(data=data)
    if settings.database or settings.storage:
        raise SettingsError("a backup restores to SQLite: unset database and storage, then move it")
    from herdsight.operations import backup

    manifest = backup.restore_backup(file, settings.data)
    print(f"Restored {len(manifest.sha256)} files to {settings.data}.")
    for error in manifest.list_errors():
        print_message(f"When this backup was made, {error}.")


def move_to_postgres(
    url: Annotated[str, Argument(help="postgresql://user:password@host/name, an empty database.")],
    storage: Annotated[
        str | None, Option(help="A shared folder or s3://bucket/prefix for photos and models.")
    ] = None,
    data: options.Data = None,
) -> None:
    """Move a stopped farm from SQLite to PostgreSQL."""
    from herdsight.app.data_directory import require_gallery

    require_gallery(settings := load_settings(data=data))
    from herdsight.operations.postgres_migration import migrate_to_postgres

    row_count = migrate_to_postgres(settings, url, storage)
    print(f"Moved {row_count} rows. {settings.data / 'herdsight.toml'} now names the database.")
