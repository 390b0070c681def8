"""Finds the table in a text file or a workbook, however a spreadsheet saved it."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from bs4 import UnicodeDammit

from herdsight.records.tables.cells import strip_text_guard
from herdsight.records.tables.errors import TableError
from herdsight.records.tables.trimming import MAX_COLUMNS, TOO_WIDE_MESSAGE
from herdsight.records.tables.workbooks import Row, Rows, is_workbook, read_sheets

_MAX_TITLE_ROWS = 30
_NUMBER = re.compile(r"\d+(?:(?P<zeros>[.,]0{1,2})|[.,]\d+)?")
# Read as Windows-1252, Polish letters are symbols in a word, and Cyrillic ones are all accented.
_GARBLED_WORD = re.compile(
    r"\w{0,20}?(?:[£¥¯¿³¹Ÿ\x81-\x9f][a-zà-ÿ]|[A-Za-z][¿¹Ÿ]|[a-zà-ÿ]{2}³|[Œœ][a-hj-tv-z]|[À-ÿ]{4})\w{0,20}"
)
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|head|meta|body|style|div|table)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    header: list[str]
    header_line: int
    columns: dict[str, int]  # each field's index in a row
    rows: list[Row]  # without empty ones, and without repeats of the header
    titles: list[Row]  # the rows above the header
    repeats: list[Row]  # of the header

    def get_fields(self, cells: Sequence[str]) -> dict[str, str]:
        return {name: cells[index] for name, index in self.columns.items() if index < len(cells)}


def read_table(
    data: bytes,
    match_columns: Callable[[Sequence[str]], dict[str, int]],
    sheet: str | None = None,
    max_rows: int | None = None,
    code_page: str | None = None,
) -> Table | None:
    """Read the table whose header is the top row in which `match_columns` finds the most fields.

    Text that is not Unicode is read in `code_page`, by default Windows-1252.
    """
    is_text, candidates = not is_workbook(data), []
    for name, rows in (
        _read_text_file(data, max_rows, code_page) if is_text else _read_workbook(data, max_rows)
    ):
        if sheet not in (None, name):
            continue
        top_rows: list[Row] = []
        parse_error = None
        try:
            top_rows.extend(islice(rows, _MAX_TITLE_ROWS))
        except TableError as error:  # the file may only have another separator
            parse_error = error
        matches = [
            (index, columns)
            for index, row in enumerate(top_rows)
            if (columns := match_columns(row[1]))
        ]
        if matches:
            index, columns = max(matches, key=lambda match: len(match[1]))
            candidates.append(
                (name, columns, top_rows[:index], chain(top_rows[index:], rows), parse_error)
            )
    if not candidates:
        return None
    if len(sheets := [name for name, *_ in candidates if name]) > 1:
        raise TableError(f"several sheets hold such a table: choose one of {', '.join(sheets)}")
    _, columns, titles, rest, parse_error = max(candidates, key=lambda candidate: len(candidate[1]))
    if parse_error:
        raise parse_error
    (header_line, header), *body = rest
    if is_text:
        _restore_integer_columns([header, *(cells for _, cells in body)])
    repeats = [row for row in body if row[1] == header]
    return Table(
        header, header_line, columns, [row for row in body if row[1] != header], titles, repeats
    )


def _restore_integer_columns(rows: Sequence[list[str]]) -> None:
    """Strip `.0` in each column whose numbers all have it, as when integers are saved as floats."""
    float_cells, other_columns = defaultdict[int, list[list[str]]](list), set()
    for cells in rows:
        for index, cell in enumerate(cells):
            if number := _NUMBER.fullmatch(cell):
                if number["zeros"]:
                    float_cells[index].append(cells)
                else:
                    other_columns.add(index)
    for index in float_cells.keys() - other_columns:
        for cells in float_cells[index]:
            cells[index] = cells[index].rstrip("0")[:-1]


def _read_text_file(
    data: bytes, max_rows: int | None, code_page: str | None
) -> Iterator[tuple[str | None, Rows]]:
    """Yield the rows as each separator would divide them."""
    if not data:
        return
    decoded = UnicodeDammit(data, user_encodings=["utf-8", code_page or "windows-1252"])
    text = decoded.unicode_markup or ""
    if _MARKUP.match(text):
        raise TableError(
            "the file is a web page or XML, whatever its name says: "
            "open it in a spreadsheet, and save it as xlsx"
        )
    is_unicode = (decoded.original_encoding or "").startswith("utf")
    if not (is_unicode or code_page) and (garbled := _GARBLED_WORD.search(text)):
        raise TableError(
            f"the file is in another code page than Windows-1252, "
            f"in which it reads '{garbled[0]}': "
            "save it as xlsx or as CSV UTF-8, or give its encoding, such as windows-1250"
        )
    for separator in ",;\t|":
        yield None, _limit_rows(_read_csv_rows(text, separator), max_rows)


def _read_csv_rows(text: str, separator: str) -> Rows:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                raise TableError(f"in line {reader.line_num}, {TOO_WIDE_MESSAGE}")
            yield reader.line_num, [strip_text_guard(cell.strip("\0").strip()) for cell in cells]
    except csv.Error as error:
        raise TableError(
            f"by line {reader.line_num}, a quotation mark is misplaced or never closed ({error})"
        ) from None


def _read_workbook(data: bytes, max_rows: int | None) -> Iterator[tuple[str | None, Rows]]:
    try:
        for name, rows in read_sheets(data):
            yield name, iter(list(_limit_rows(rows, max_rows)))
    except TableError:
        raise
    except Exception as error:  # the parsers have no common class of error
        raise TableError(
            f"the workbook is damaged, locked by a password, or not xlsx, xls or ods ({error})"
        ) from error


def _limit_rows(rows: Rows, max_rows: int | None) -> Rows:
    nonempty_rows = (row for row in rows if any(row[1]))
    yield from islice(nonempty_rows, max_rows)
    if next(nonempty_rows, None):
        raise TableError(f"the file has over {max_rows} rows, which is the limit")
