"""Model directories that machines share. Each machine runs a copy in its data directory."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp

from herdsight.app.settings import Settings, SettingsError

_COMPLETION_MARKERS = ("model.json", "detector.onnx")  # a directory is complete once it has one


def get_shared_root(settings: Settings) -> Path:
    """For a bucket, this is a `UPath`."""
    if not settings.storage:
        return settings.data
    if not _is_bucket(settings):
        return Path(settings.storage).expanduser()
    try:
        from upath import UPath

        root = UPath(settings.storage, use_listings_cache=False)
        root.fs  # noqa: B018
    except (ImportError, ValueError) as error:
        raise SettingsError(f"storage in a bucket needs herdsight[s3]: {error}") from error
    return root  # type: ignore[return-value]


def create_shared_root(settings: Settings) -> Path:
    root = get_shared_root(settings)
    if not _is_bucket(settings):
        # An existing directory keeps its permissions, which other machines' accounts may need.
        root.mkdir(0o700, parents=True, exist_ok=True)
    return root


def get_bucket_error_types(settings: Settings) -> tuple[type[Exception], ...]:
    """Return the exceptions of an unreachable bucket, other than `OSError`."""
    if not (_is_bucket(settings) and find_spec("botocore")):
        return ()
    from botocore.exceptions import BotoCoreError, ClientError

    return BotoCoreError, ClientError


def _is_bucket(settings: Settings) -> bool:
    return "://" in (settings.storage or "")


class ModelStore:
    """`kind` is `models` or `detectors`. Without `storage`, only the data directory is used."""

    def __init__(self, settings: Settings, kind: str) -> None:
        self._settings = settings
        self.local_directory, self._shared_directory = (
            settings.data / kind,
            get_shared_root(settings) / kind,
        )

    def list_names(self) -> list[str]:
        marker_files = (
            file
            for marker in _COMPLETION_MARKERS
            for file in self._shared_directory.glob(f"*/{marker}")
        )
        return sorted(
            file.parent.name for file in marker_files if not file.parent.name.startswith(".")
        )

    def fetch_model(self, name: str) -> Path:
        if not (directory := self.local_directory / name).exists() and name in self.list_names():
            self.local_directory.mkdir(parents=True, exist_ok=True)
            _copy_directory(
                self._shared_directory / name,
                temporary := Path(mkdtemp(prefix=".fetching-", dir=self.local_directory)),
            )
            with suppress(OSError):  # another process renamed its copy first
                temporary.rename(directory)
            shutil.rmtree(temporary, ignore_errors=True)
        return directory

    def publish_model(self, name: str) -> None:
        if self._shared_directory != self.local_directory:
            create_shared_root(self._settings)
            _copy_directory(self.local_directory / name, self._shared_directory / name)

    def remove_model(self, name: str) -> None:
        shutil.rmtree(self.local_directory / name, ignore_errors=True)
        if (self._shared_directory / name).exists():
            for file in list(list_files(self._shared_directory / name)):
                file.unlink()


def list_files(directory: Path) -> Iterator[Path]:
    """List recursively, including engine plans, which an identical machine can reuse."""
    for path in directory.iterdir():
        if not path.suffix.startswith((".lock", ".partial")):
            yield from list_files(path) if path.is_dir() else [path]


def _copy_directory(source: Path, target: Path) -> None:
    for file in sorted(list_files(source), key=lambda file: file.name in _COMPLETION_MARKERS):
        destination = target.joinpath(*file.parts[len(source.parts) :])
        if isinstance(destination, Path):
            destination.parent.mkdir(parents=True, exist_ok=True)
        destination.write_bytes(file.read_bytes())
