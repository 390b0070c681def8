"""Workbooks from a sheet's XML, for shapes that a library would take minutes to write."""

import io
import zipfile

from openpyxl import Workbook

SHEET = "xl/worksheets/sheet1.xml"
NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"


def build_herd_rows(count, first=2):
    """A header, and tags from 001, which only their cells' format pads."""
    header = '<row r="1"><c r="A1" t="inlineStr"><is><t>tag</t></is></c></row>' * (first == 2)
    return header + "".join(
        f'<row r="{n}"><c r="A{n}" s="1"><v>{n - 1}</v></c></row>'
        for n in range(first, first + count)
    )


def build_formatted_rows(first, last):
    row = '<row r="#">' + "".join(f'<c r="{column}#" s="1"/>' for column in "ABCDE") + "</row>"
    return "".join(row.replace("#", str(n)) for n in range(first, last + 1))


def build_sheet(rows):
    return f'<worksheet xmlns="{NAMESPACE}"><sheetData>{rows}</sheetData></worksheet>'


def build_workbook(rows, other_parts=None):
    book = Workbook()
    book.active["A1"].number_format = "000"
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    parts |= {SHEET: build_sheet(rows), **(other_parts or {})}
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target:
        for name, content in parts.items():
            target.writestr(name, content)
    return file.getvalue()
