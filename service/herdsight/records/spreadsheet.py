"""Tables that are safe to open in a spreadsheet, as CSV and as xlsx."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from functools import partial
from itertools import islice
from tempfile import TemporaryDirectory, TemporaryFile

from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

Cells = Sequence[object]
_MAX_SHEET_ROWS = 1_048_575  # below its header
_FORMATS = {str: "@", date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss"}


def generate_csv(header: Sequence[str], rows: Iterable[Cells]) -> Iterator[str]:
    yield "\ufeff" + _format_csv_rows([header])  # without the BOM, Excel misreads non-ASCII text
    remaining = iter(rows)
    while chunk := _format_csv_rows(islice(remaining, 1000)):
        yield chunk


def generate_xlsx(header: Sequence[str], rows: Iterable[Cells]) -> Iterator[bytes]:
    """Text cells keep the zeros of 007. Rows that do not fit on a sheet go on to the next."""
    with TemporaryDirectory() as temporary, TemporaryFile() as file:
        with Workbook(file, {"constant_memory": True, "tmpdir": temporary}) as workbook:
            formats = {
                cell_type: workbook.add_format({"num_format": pattern})
                for cell_type, pattern in _FORMATS.items()
            }
            sheet = _add_sheet(workbook, header)
            for index, row in enumerate(rows):
                if index and not index % _MAX_SHEET_ROWS:
                    sheet = _add_sheet(workbook, header)
                for column, cell in enumerate(row):
                    write = sheet.write_string if isinstance(cell, str) else sheet.write
                    write(index % _MAX_SHEET_ROWS + 1, column, cell, formats.get(type(cell)))
        file.seek(0)
        yield from iter(partial(file.read, 2**20), b"")


def _add_sheet(workbook: Workbook, header: Sequence[str]) -> Worksheet:
    sheet = workbook.add_worksheet()
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(header) - 1, 20)
    sheet.write_row(0, 0, header, workbook.add_format({"bold": True}))
    return sheet


def _format_csv_rows(rows: Iterable[Cells]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        map(_escape_formula, row) for row in rows
    )
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
