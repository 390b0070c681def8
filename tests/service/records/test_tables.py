import re
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdsight.records.tables import trimming
from herdsight.records.tables.errors import TableError
from herdsight.records.tables.reader import read_table
from tests.support.workbooks import (
    SHEET,
    build_formatted_rows,
    build_herd_rows,
    build_sheet,
    build_workbook,
)


def read_tags(data):
    table = read_table(data, lambda cells: {"tag": 0} if cells[0] == "tag" else {})
    return [(line, cells[0]) for line, cells in table.rows]


def test_rows_that_are_only_formatted_are_never_parsed():
    data = build_workbook(
        build_herd_rows(2) + build_formatted_rows(4, 50_000) + build_herd_rows(1, 50_001)
    )
    assert zipfile.ZipFile(trimming.trim_workbook(data)).read(SHEET).count(b"<row") < 2000
    assert read_tags(data) == [(2, "001"), (3, "002"), (50_001, "50000")]


@settings(max_examples=20)
@given(st.lists(st.booleans(), max_size=30), st.integers(90, 400), st.booleans())
def test_no_value_is_lost_wherever_the_blocks_end(monkeypatch, filled, block, prefixed):
    monkeypatch.setattr(trimming, "_BLOCK_BYTES", block)
    rows = (
        build_herd_rows(1, n) if full else build_formatted_rows(n, n)
        for n, full in enumerate(filled, 3)
    )
    sheet = build_sheet(build_herd_rows(0) + "".join(rows))
    sheet = sheet.replace("</worksheet>", '<rowBreaks count="0"/></worksheet>')
    if prefixed:  # as .NET programs write it
        sheet = re.sub(r"<(/?)", r"<\1x:", sheet).replace("xmlns=", "xmlns:x=")
    expected = [(n, f"{n - 1:03d}") for n, full in enumerate(filled, 3) if full]
    assert read_tags(build_workbook("", {SHEET: sheet})) == expected


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: build_workbook(f"<row>{'<c><v>1</v></c>' * 17_000}</row>"), "too wide"),
        (lambda: build_workbook(f"<row>{'<c/>' * 1_100_000}</row>"), "too wide"),
        (lambda: b"tag\n1" + b"," * 17_000, "line 2, a row is too wide"),
        (lambda: build_workbook(build_herd_rows(0) + build_herd_rows(1, 10**12)), "a sheet's last"),
        (
            lambda: build_workbook("", {"xl/styles.xml": "<xf/>" * 600_000}),
            "styles.xml is too large",
        ),
        (lambda: build_workbook("", {SHEET: build_sheet(build_herd_rows(9))[:-40]}), "cut off"),
    ],
)
def test_an_oversized_table_is_rejected(make, cause):
    with pytest.raises(TableError, match=cause):
        read_tags(make())
