"""The visible sheets of xlsx, xls and ods workbooks, as rows of text."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from herdsight.records.tables.cells import format_cell
from herdsight.records.tables.errors import TableError
from herdsight.records.tables.trimming import MAX_KEPT_MEGABYTES, trim_workbook

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

Row = tuple[int, list[str]]  # its line in the file, and its cells
Rows = Iterator[Row]
Sheets = Iterator[tuple[str, Rows]]  # a sheet's rows must be read before the next sheet

_ZIP, _COMPOUND_FILE = b"PK\3\4", b"\xd0\xcf\x11\xe0"
_MAX_READ_COLUMNS, _MAX_ROW_NUMBER = 500, 1_048_576
_ROW_NUMBER_MESSAGE = f"a row's number is past {_MAX_ROW_NUMBER}, which is a sheet's last"
_MAX_OPEN_TAGS = 200_000  # of an ods file, in one row or before the first
_TABLE, _OFFICE, _TEXT, _STYLE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{part}:1.0}}"
    for part in ("table", "office", "text", "style")
)


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _COMPOUND_FILE))


def read_sheets(data: bytes) -> Sheets:
    """Errors of `zipfile` and the parsers propagate."""
    if data.startswith(_COMPOUND_FILE):
        return _read_xls(data)
    archive = zipfile.ZipFile(io.BytesIO(data))
    return _read_ods(archive) if "content.xml" in archive.namelist() else _read_xlsx(data)


def _read_xlsx(data: bytes) -> Sheets:
    from openpyxl import load_workbook  # slow to import, and most tables are CSV

    with warnings.catch_warnings(action="ignore"):
        workbook = load_workbook(
            trim_workbook(data), read_only=True, data_only=True, keep_links=False
        )
        for sheet in workbook.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # many programs write them wrongly
                yield sheet.title, _read_xlsx_rows(sheet)


def _read_xlsx_rows(sheet: Worksheet) -> Rows:
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _MAX_ROW_NUMBER:
            raise TableError(_ROW_NUMBER_MESSAGE)
        if row:
            yield (
                number,
                [
                    format_cell(cell.value, cell.number_format or "")
                    for cell in row[:_MAX_READ_COLUMNS]
                ],
            )


def _read_xls(data: bytes) -> Sheets:
    import xlrd

    workbook = xlrd.open_workbook(
        file_contents=data,
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
        logfile=io.StringIO(),
    )

    def read_cell_text(cell: xlrd.sheet.Cell) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            timestamp = xlrd.xldate_as_datetime(cell.value, workbook.datemode)
            return format_cell(timestamp.time() if cell.value < 1 else timestamp)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        number_format = workbook.format_map[workbook.xf_list[cell.xf_index].format_key]
        return format_cell(cell.value, number_format.format_str or "")

    for sheet in workbook:
        if not sheet.visibility:
            yield (
                sheet.name,
                (
                    (number, [*map(read_cell_text, row)])
                    for number, row in enumerate(sheet.get_rows(), 1)
                ),
            )
        workbook.unload_sheet(sheet.name)


def _read_ods(archive: zipfile.ZipFile) -> Sheets:
    """The libraries either drop the zeros of the tag 007, or hold the whole file as objects."""
    if archive.getinfo("content.xml").file_size > MAX_KEPT_MEGABYTES * 10**6:
        raise TableError(f"the workbook holds over {MAX_KEPT_MEGABYTES} MB of cells")
    events, hidden = _iterate_ods_events(archive), set()
    for event, element in events:
        if event == "end" and element.find(f"*[@{_TABLE}display='false']") is not None:
            hidden.add(element.get(f"{_STYLE}name", ""))
        starts_sheet = event == "start" and element.tag == f"{_TABLE}table"
        if starts_sheet and element.get(f"{_TABLE}style-name") not in hidden:
            yield element.get(f"{_TABLE}name", ""), _read_ods_rows(events)


def _iterate_ods_events(archive: zipfile.ZipFile) -> Iterator[tuple[str, ElementTree.Element]]:
    retained_count = 0
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
        yield event, element
        retained_count += event == "start"
        if event == "end" and element.tag == f"{_TABLE}table-row":
            element.clear()
            retained_count = 0
        if retained_count > _MAX_OPEN_TAGS:
            raise TableError("a part of the workbook is too large: save the sheet as CSV")


def _read_ods_rows(events: Iterator[tuple[str, ElementTree.Element]]) -> Rows:
    line = 1
    for event, element in events:
        if event == "end" and element.tag == f"{_TABLE}table":
            return
        if event == "end" and element.tag == f"{_TABLE}table-row":
            cells: list[str] = []
            for cell in element:
                repeat_count = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                cells += [_read_ods_text(cell)] * min(repeat_count, _MAX_READ_COLUMNS - len(cells))
            while cells and not cells[-1]:
                cells.pop()
            repeat_count = int(element.get(f"{_TABLE}number-rows-repeated", 1))
            if cells and line + repeat_count - 1 > _MAX_ROW_NUMBER:
                raise TableError(_ROW_NUMBER_MESSAGE)
            if cells:
                yield from ((number, cells) for number in range(line, line + repeat_count))
            line += repeat_count


def _read_ods_text(cell: ElementTree.Element) -> str:
    text = " ".join("".join(line.itertext()) for line in cell.findall(f"{_TEXT}p")).strip()
    if timestamp := cell.get(f"{_OFFICE}date-value"):
        return format_cell(datetime.fromisoformat(timestamp))
    if number := cell.get(f"{_OFFICE}value"):
        return format_cell(float(number), re.sub(r"\d", "0", text) if text.startswith("0") else "")
    return text
