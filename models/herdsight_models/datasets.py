"""Labeled photos on disk."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from herdsight_models.arrays import Box, ImageArray
from herdsight_models.imaging import decoding


class DatasetError(Exception):
    """The dataset's directory or metadata table cannot be read."""


@dataclass(frozen=True)
class Sample:
    identity: str
    path: Path
    box: Box | None = None
    taken_at: datetime | None = None  # naive if the table states no time zone
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)

    def get_column(self, column: str) -> str:
        return self.columns.get(column, "").casefold()

    def load_image(self) -> ImageArray:
        try:
            photo = decoding.load_photo(self.path)
        except decoding.PhotoError as error:
            raise decoding.PhotoError(f"{self.path}: {error}") from error
        return photo.crop(self.box or photo.full_box)


@dataclass(frozen=True)
class SkippedSample:
    source: str
    reason: str


@dataclass(frozen=True)
class Dataset:
    samples: list[Sample]
    skipped: list[SkippedSample]
