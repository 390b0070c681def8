"""Reads labeled photos from a directory per animal or from a `metadata.csv`."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from herdsight.records.tables.cells import clean_cell
from herdsight.records.tables.errors import TableError
from herdsight.records.tables.reader import read_table
from herdsight.records.timestamps import (
    AmbiguousTimeError,
    DateOrder,
    infer_date_order,
    parse_timestamp,
)
from herdsight_models.arrays import Box
from herdsight_models.datasets import Dataset, DatasetError, Sample, SkippedSample
from herdsight_models.imaging import decoding
from herdsight_models.photo_directories import DirectoryLayout, list_visible_files

_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_SYNONYMS = {"tag": "identity", "taken_at": "date"}
_OPTIONAL_COLUMNS = ("date", "box", "bbox", "name", "eid")


def read_dataset(source: Path, split: str | None = None) -> Dataset:
    if not source.exists():
        raise DatasetError(f"{source} does not exist")
    table = source if source.is_file() else None
    table = table or next(
        (path for path in source.iterdir() if path.name.lower() == "metadata.csv"), None
    )
    entries = list(_read_table_entries(table) if table else _read_directory_entries(source))
    samples = [entry for entry in entries if isinstance(entry, Sample)]
    skipped = [entry for entry in entries if isinstance(entry, SkippedSample)]
    if not samples:
        cause = f" ({skipped[0].source}: {skipped[0].reason})" if skipped else ""
        raise DatasetError(
            f"{source} has no labelled photos in a folder per animal or a metadata.csv{cause}"
        )
    return Dataset(filter_split(samples, split) if split else samples, skipped)


def filter_split(samples: list[Sample], split: str) -> list[Sample]:
    if selected := [sample for sample in samples if sample.get_column("split") == split.casefold()]:
        return selected
    present = ", ".join(sorted({sample.get_column("split") for sample in samples} - {""})) or "none"
    raise DatasetError(f"no row has the split '{split}'; the splits are: {present}")


def _read_directory_entries(directory: Path) -> Iterator[Sample | SkippedSample]:
    files = [path.relative_to(directory) for path in list_visible_files(directory)]
    layout = DirectoryLayout([path for path in files if path.suffix.lower() in decoding.SUFFIXES])
    for path in files:
        if path.suffix.lower() not in decoding.SUFFIXES:
            yield SkippedSample(str(directory / path), "it is not a photo")
            continue
        try:
            yield Sample(layout.get_animal_label(path), directory / path)
        except ValueError as error:
            yield SkippedSample(str(directory / path), str(error))


def _read_table_entries(table: Path) -> Iterator[Sample | SkippedSample]:
    rows = list(_read_rows(table))
    order = infer_date_order(row.get("date", "") for _, row in rows)
    for line, row in rows:
        try:
            yield _parse_sample(table.parent, row, order)
        except ValueError as error:
            yield SkippedSample(f"{table} line {line}", str(error))


def _read_rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        table = read_table(file.read_bytes(), _match_columns)
    except TableError as error:
        raise DatasetError(f"{file}: {error}") from error
    if not table:
        raise DatasetError(f"{file} has no header row with the columns 'identity' and 'path'")
    names = _normalize_header(table.header)
    if duplicates := [name for name in names if name and names.count(name) > 1]:
        raise DatasetError(f"{file} has two columns named '{duplicates[0]}'")
    for line, cells in table.rows:
        row = table.get_fields(cells)
        if any(row.values()) and row.get("path", "").casefold() != "path":
            yield line, row


def _match_columns(cells: Sequence[str]) -> dict[str, int]:
    columns = {name: index for index, name in enumerate(_normalize_header(cells))}
    return columns if {"identity", "path"} <= columns.keys() else {}


def _normalize_header(header: Sequence[str]) -> list[str]:
    names = [title.casefold() for title in header]
    return [name if _SYNONYMS.get(name) in names else _SYNONYMS.get(name, name) for name in names]


def _parse_sample(directory: Path, row: dict[str, str], order: DateOrder | None) -> Sample:
    row = row | {column: clean_cell(row[column]) for column in _OPTIONAL_COLUMNS if column in row}
    for column in ("identity", "path"):
        if not row.get(column):
            raise ValueError(f"its {column} is empty")
    if _ROUNDED_NUMBER.fullmatch(row["identity"]):
        raise ValueError(
            f"a spreadsheet rounded the identity to {row['identity']}: format the column as text"
        )
    path = directory / row["path"].replace("\\", "/")
    box = parse_box(row["box"]) if row.get("box") else None
    box = box or (_parse_bbox(row["bbox"]) if row.get("bbox", "").strip("[]") else None)
    taken_at = _parse_date(row["date"], order) if row.get("date") else None
    return Sample(row["identity"], path, box, taken_at, row)


def parse_box(text: str) -> Box:
    try:
        x1, y1, x2, y2 = map(float, re.split(r"[,;\s]+", text.strip("[]() ")))
    except ValueError:
        raise ValueError("box must be four numbers, [x1, y1, x2, y2]") from None
    if not (-1e6 < x1 < x2 < 1e6 and -1e6 < y1 < y2 < 1e6):
        raise ValueError("box must be [x1, y1, x2, y2] in pixels, with x1 < x2 and y1 < y2")
    return (x1, y1, x2, y2)


def _parse_bbox(text: str) -> Box:
    """wildlife-datasets' column, which has a width and a height where `box` has a corner."""
    try:
        x, y, width, height = map(float, re.split(r"[,;\s]+", text.strip("[]() ")))
        return parse_box(f"{x} {y} {x + width} {y + height}")
    except ValueError:
        raise ValueError("bbox must be four numbers, [x, y, width, height]") from None


def _parse_date(text: str, order: DateOrder | None) -> datetime:
    try:
        time = parse_timestamp(text, order)
    except AmbiguousTimeError:
        raise ValueError(f"the date '{text}' is ambiguous: write it as YYYY-MM-DD") from None
    return time.astimezone(UTC) if time.tzinfo else time
