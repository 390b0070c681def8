"""Cuts a workbook down to the rows that hold values, at the speed of unzipping it.

Parsing every cell of a sheet that is formatted to its last row takes most of a minute, and one
wide row takes gigabytes. The readers that are fast enough drop number formats, and with them the
zeros of the tag 007.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO

from herdsight.records.tables.errors import TableError

MAX_COLUMNS = 16_384  # as in Excel
TOO_WIDE_MESSAGE = f"a row is too wide: the limit is {MAX_COLUMNS} cells"
_MAX_UNPACKED_MEGABYTES, MAX_KEPT_MEGABYTES = 500, 200
_BLOCK_BYTES, _MAX_ROW_BYTES = 2**16, 4 * 10**6
_MAX_TEXT_TAGS, _MAX_OTHER_TAGS = 4_000_000, 500_000  # these parts are parsed whole
_SHEET = re.compile(rb"<(\w+:|)worksheet\b")
_IGNORED_PARTS = re.compile(r"/(embeddings|externalLinks|pivotCache)/|calcChain|comments|\.vml$")


def trim_workbook(data: bytes) -> io.BytesIO:
    """Return the workbook without its empty rows. Row numbers are preserved."""
    with (
        zipfile.ZipFile(io.BytesIO(data)) as source,
        zipfile.ZipFile(file := io.BytesIO(), "w") as target,
    ):
        parts = [part for part in source.infolist() if not _IGNORED_PARTS.search(part.filename)]
        if sum(part.file_size for part in parts) > _MAX_UNPACKED_MEGABYTES * 10**6:
            raise TableError(f"the workbook unpacks to over {_MAX_UNPACKED_MEGABYTES} MB")
        for part in parts:
            with source.open(part) as content, target.open(part.filename, "w") as copy:
                for block in _trim_part(part.filename, content):
                    copy.write(block)
                    if file.tell() > MAX_KEPT_MEGABYTES * 10**6:
                        raise TableError(
                            f"the workbook holds over {MAX_KEPT_MEGABYTES} MB of cells"
                        )
    return file


def _trim_part(name: str, content: IO[bytes]) -> Iterator[bytes]:
    block = content.read(_BLOCK_BYTES)
    if sheet := _SHEET.search(block):
        yield from _iterate_nonempty_rows(block, content, prefix=sheet[1])
        return
    remaining_tags = _MAX_TEXT_TAGS if "sharedstrings" in name.lower() else _MAX_OTHER_TAGS
    while block:
        if (remaining_tags := remaining_tags - block.count(b"<")) < 0:
            raise TableError(f"the workbook's part {name} is too large: save the sheet as CSV")
        yield block
        block = content.read(_BLOCK_BYTES)


def _iterate_nonempty_rows(buffer: bytes, content: IO[bytes], prefix: bytes) -> Iterator[bytes]:
    """Yield blocks of whole rows. XML text has no `<`, so tags are found without parsing."""
    row_tag, cell_tag = b"<%brow" % prefix, b"<%bc" % prefix
    # A formula that is filled down to the last row mostly gives an empty value.
    value_pattern = re.compile(rb"<%b(?:v\b[^>]*(?<!/)>(?!</)|is\b|sheetData)" % prefix)
    last_tag = re.compile(rb"</%bsheetData\s*>|<%bsheetData\s*/>" % (prefix, prefix))
    while buffer:
        if b"sheetData" in buffer and (end := last_tag.search(buffer)):
            # What follows is merged cells, links and rules, which say nothing of the values.
            block, buffer = buffer[: end.end()] + b"</%bworksheet>" % prefix, b""
        elif chunk := content.read(_BLOCK_BYTES):
            split_index = max(buffer.rfind(row_tag), 0)
            block, buffer = buffer[:split_index], buffer[split_index:] + chunk
        else:
            raise ValueError("a sheet is cut off")
        if len(buffer) > _MAX_ROW_BYTES:
            raise TableError(TOO_WIDE_MESSAGE)
        if not buffer or value_pattern.search(block):
            if any(cells.count(cell_tag) > MAX_COLUMNS for cells in block.split(row_tag)[1:]):
                raise TableError(TOO_WIDE_MESSAGE)
            yield block
