"""Finds a table's header and maps its columns to fields, by known headings or a person's choice."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from herdsight.records.tables.errors import TableError
from herdsight.records.tables.reader import Table, read_table
from herdsight.records.tables.workbooks import Row
from herdsight.records.timestamps import DateOrder
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.system.preferences import PreferenceRepository

type ColumnChoice = Mapping[str, str | None]  # a field's heading, or None to read no column

_DATA_CELL = re.compile(r"\D{0,3}\d[\d\s.,:/_-]*")  # a number, an id, a date or a time
# The Windows code page that a spreadsheet saves CSV in, by the farm's time zone.
_CODE_PAGES = {
    "windows-1250": "Warsaw Prague Bratislava Budapest Ljubljana Zagreb Sarajevo Bucharest Tirane",
    "windows-1251": "Moscow Kaliningrad Samara Volgograd Yekaterinburg Omsk Novosibirsk "
    "Krasnoyarsk Irkutsk Vladivostok Minsk Kyiv Kiev Sofia Skopje Almaty",
    "windows-1257": "Vilnius Riga Tallinn",
}


class UnclearColumnsError(InvalidValueError):
    def __init__(self, message: str, headings: Sequence[str]) -> None:
        super().__init__(message)
        self.headings = [heading for heading in headings if heading]


@dataclass(frozen=True)
class TableSchema:
    """The kind of table to read.

    Attributes:
        headings: Each field's known headings, normalized and in order of preference.
        complete_columns: Adds defaults to matched columns. Returns {} if one is missing.
        missing_message: The error for a file in which no row has the needed headings.
        detect_columns: Finds fields by the cells of one row, for a file without a header.
    """

    headings: Mapping[str, str]
    complete_columns: Callable[[dict[str, int]], dict[str, int]]
    missing_message: str
    max_rows: int
    detect_columns: Callable[[Sequence[str]], dict[str, int]] = lambda cells: {}


@dataclass(frozen=True)
class TableOptions:
    """What a person states about a file. `lines` overrules whether a line is read or skipped."""

    date_order: DateOrder | None = None
    sheet: str | None = None
    columns: ColumnChoice = field(default_factory=dict)
    encoding: str | None = None
    lines: Mapping[int, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class SkippedLine:
    line: int
    text: str
    reason: str

    @classmethod
    def from_row(cls, row: Row, reason: str) -> SkippedLine:
        return cls(row[0], ", ".join(filter(None, row[1]))[:200], reason)


@dataclass(frozen=True)
class ColumnReport:
    headings: list[str]
    columns: dict[str, str]  # the heading that each field was read from
    ignored_columns: list[str]

    @classmethod
    def from_table(cls, table: Table) -> ColumnReport:
        headings = [heading for heading in table.header if heading]
        columns = {name: table.header[index] for name, index in table.columns.items()}
        return cls(headings, columns, [item for item in headings if item not in columns.values()])


def normalize_heading(text: str) -> str:
    """Strip case, accents, punctuation and bracketed units."""
    without_units = re.sub(r"[(\[].*?[)\]]", "", unicodedata.normalize("NFKD", text))
    return re.sub(
        r"[\W_]|\b(?:utc|gmt)\b.*",
        "",
        without_units.casefold().replace("#", "no").replace("_", " "),
    )


def match_columns(
    schema: TableSchema, header: Sequence[str], choice: ColumnChoice
) -> dict[str, int]:
    """Return each field's column index, or {} if `header` lacks a chosen or a needed heading."""
    indices = {heading.casefold(): index for index, heading in enumerate(header)}
    chosen = {name: heading.strip().casefold() for name, heading in choice.items() if heading}
    if not indices.keys() >= set(chosen.values()):
        return {}
    columns = {name: indices[heading] for name, heading in chosen.items()}
    unused = {
        normalize_heading(heading): index
        for index, heading in enumerate(header)
        if index not in columns.values()
    }
    for name, known in schema.headings.items():
        if name not in choice and (key := next(filter(unused.__contains__, known.split()), None)):
            columns[name] = unused.pop(key)
    return schema.complete_columns(columns)


def locate_table(
    data: bytes, schema: TableSchema, options: TableOptions, preferences: PreferenceRepository
) -> tuple[Table, ColumnChoice]:
    """Return the table in `data`, and the column choice that applies: given, or remembered."""
    remembered = [
        entry
        for entry in preferences.get_column_choices()
        if entry[1].keys() <= schema.headings.keys()
    ]
    city = preferences.get_preferences().timezone.rpartition("/")[2]
    local_page = next(
        (page for page, cities in _CODE_PAGES.items() if city in cities.split()), None
    )
    read = partial(
        read_table,
        data,
        sheet=options.sheet,
        max_rows=schema.max_rows,
        code_page=options.encoding or local_page,
    )

    def get_choice(header: Sequence[str]) -> ColumnChoice:
        earlier = (choice for headings, choice in remembered if set(headings) <= set(header))
        return {**next(earlier, {}), **options.columns}

    try:
        table = read(
            lambda cells: (
                {}
                if _is_data_row(schema, cells)
                else match_columns(schema, cells, get_choice(cells))
            )
        )
        if table is None:
            return _read_without_header(
                schema, read(lambda cells: {cell: 0 for cell in cells if cell}), options
            ), {}
    except TableError as error:
        raise InvalidValueError(str(error)) from error
    choice = get_choice(table.header)
    chosen = {heading.casefold() for heading in choice.values() if heading}
    for heading in (table.header[index] for index in table.columns.values()):
        key = str.casefold if heading.casefold() in chosen else normalize_heading
        if [*map(key, table.header)].count(key(heading)) > 1:
            raise UnclearColumnsError(f"two columns have the heading '{heading}'", table.header)
    return table, choice


def list_header_lines(table: Table) -> list[SkippedLine]:
    return [
        *(SkippedLine.from_row(row, "above the headings") for row in table.titles),
        *(SkippedLine.from_row(row, "the headings again") for row in table.repeats),
    ]


def _is_data_row(schema: TableSchema, cells: Sequence[str]) -> bool:
    """Whether `cells` hold a value and no known heading. A header may name a column `2026`."""
    known = {heading for headings in schema.headings.values() for heading in headings.split()}
    has_value = any(map(_DATA_CELL.fullmatch, cells))
    return has_value and known.isdisjoint(map(normalize_heading, cells))


def _read_without_header(schema: TableSchema, widest: Table | None, options: TableOptions) -> Table:
    """Number the columns of `widest`, if the row that it took as its header is data."""
    header, choice, message = (
        widest.header if widest else [],
        options.columns,
        schema.missing_message,
    )
    if widest and _is_data_row(schema, first_row := widest.header):
        rows = sorted(
            [*widest.titles, (widest.header_line, first_row), *widest.repeats, *widest.rows]
        )
        header = [f"Column {number}" for number in range(1, max(len(row[1]) for row in rows) + 1)]
        # A column is chosen by its number, or by its cell in that row.
        aliases = dict(zip(first_row, header, strict=False))
        detected = {name: header[index] for name, index in schema.detect_columns(first_row).items()}
        choice = detected | {
            name: heading and aliases.get(heading, heading) for name, heading in choice.items()
        }
        if columns := match_columns(schema, header, choice):
            return replace(widest, header=header, columns=columns, rows=rows, titles=[], repeats=[])
        sample = ", ".join(first_row)[:100]
        message = f"the file has no header, and a row is '{sample}': choose its columns"
    present = {heading.casefold() for heading in header}
    if missing := [
        item for item in choice.values() if item and item.strip().casefold() not in present
    ]:
        raise UnclearColumnsError(f"no column has the heading '{missing[0]}'", header)
    sheet_hint = f"the sheet {options.sheet} is missing, or in it " if options.sheet else ""
    raise UnclearColumnsError(sheet_hint + message, header)
