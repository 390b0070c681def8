"""Imports RFID reads, from JSON or from the tables of parlor software and stick readers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from itertools import pairwise
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field
from pydantic_core import from_json

from herdsight.records.columns import (
    ColumnReport,
    SkippedLine,
    TableOptions,
    TableSchema,
    list_header_lines,
    locate_table,
)
from herdsight.records.tables.cells import clean_cell, restore_eid
from herdsight.records.tables.reader import Table
from herdsight.records.timestamps import (
    DateOrder,
    describe_clock_change,
    infer_date_order,
    list_utc_readings,
    localize_series,
    parse_timestamp,
    parse_zone,
)
from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.herd.identifiers import NonAnimalTagError, clean_eid, compact_identifier
from herdsight_gallery.identity.reads import MAX_CLOCK_LEAD, ReadImportResult
from herdsight_gallery.registry import Registry

MAX_READS = 200_000  # in one request
_MAX_AGE_YEARS = 5  # of a read whose year has two digits
_PREVIEW_COUNT = 10
_MAX_COLONS_PER_READ = 6  # two keys, a time with an offset, and one more key
_HEADINGS = {
    "eid": "eid electronicid eidnumber eidno eidtag rfid rfidtag rfidnumber isonumber iso "
    "transponder transponderid transpondernumber transponderno transpondernr transpondernummer "
    "responder respondernummer chip chipnumber cowtag animaltag",
    "time": "identificationtime idtime readtime scantime timestamp datetime dateandtime time "
    "starttime begintime visittime feedtime milkingstart start datumtijd tijd tijdstip zeitpunkt "
    "uhrzeit zeit heure hora milkingtime",
    "date": "date readdate scandate milkingdate sessiondate day datum fecha",
}
_CLOCK = re.compile(r"\d\d?:\d\d")
_DOTTED_CLOCK = re.compile(r"^(\d\d?)\.(\d\d)(?:\.(\d\d))?(?!\d)")
_TIME_ONLY = re.compile(r"\d\d?[:.]\d\d([:.]\d\d([.,]\d+)?)?(\s?[^\d\s.:][^/]*)?")
_DATE = re.compile(r"\d{1,4}([-./])\d\d?\1\d{1,4}")
_COMPACT_TIMESTAMP = re.compile(r"\d{5}[.,]\d+|\d{8}T?\d{6}.*|1\d{9}(\.\d+|\d{3})?")
_HEADING_ZONE = re.compile(r"[(\[](.*?)[)\]]|(?<![a-z])((?:UTC|GMT)\S*)", re.IGNORECASE)

type Read = tuple[str, datetime]


class ReadInput(BaseModel):
    eid: str = Field(coerce_numbers_to_str=True, examples=["982 000190869343"])
    time: datetime = Field(description="By the reader's clock. Without a zone, in the farm's")


class ReadBatchInput(BaseModel, extra="forbid"):
    reads: list[ReadInput] = Field(max_length=MAX_READS, fail_fast=True)
    zone: int | str | None = Field(None, description="The id or name of the reader's zone")


@dataclass(frozen=True)
class ParsedRead:
    line: int
    eid: str
    time: datetime


@dataclass(frozen=True)
class ReadTableReport(ReadImportResult, ColumnReport):
    applied: bool = False
    rows: Sequence[ParsedRead] = ()  # the first few, to check the times by
    skipped: Sequence[SkippedLine] = ()
    warnings: Sequence[str] = ()


def _detect_columns(cells: Sequence[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, cell in enumerate(cells):
        if _CLOCK.search(cell):
            columns.setdefault("time", index)
        elif _DATE.fullmatch(cell):
            columns.setdefault("date", index)
        with suppress(InvalidValueError):
            if clean_eid(cell) and not _DATE.match(cell):
                columns.setdefault("eid", index)
    return columns


READ_SCHEMA = TableSchema(
    _HEADINGS,
    lambda columns: columns if "eid" in columns and len(columns) > 1 else {},
    "no row has headings for an eid and a time, such as EID and Time: choose their columns",
    MAX_READS,
    _detect_columns,
)


def parse_read_batch(body: bytes) -> ReadBatchInput:
    """Validate JSON. Unknown keys are rejected first, because pydantic builds an error for each."""
    if body.count(b":") > _MAX_COLONS_PER_READ * MAX_READS:
        raise InvalidValueError(f"the JSON has more values than {MAX_READS} reads have")
    try:
        content = from_json(body)
    except ValueError as error:
        raise InvalidValueError(f"the body is not JSON: {error}") from error
    if isinstance(content, dict) and (
        unknown := content.keys() - ReadBatchInput.model_fields.keys()
    ):
        raise InvalidValueError(
            f"'{min(unknown)[:50]}' is no field here: send reads, and optionally zone"
        )
    return ReadBatchInput.model_validate(content)


def clean_read_batch(batch: ReadBatchInput, zone: ZoneInfo) -> list[Read]:
    """Validate the reads of a JSON batch, and convert their times to UTC."""
    for index, read in enumerate(batch.reads):
        if not 1971 <= read.time.year <= 2200:
            raise InvalidValueError(f"reads.{index}: the year {read.time.year} is out of range")
    reads, now = [], get_utc_now()
    times = localize_series([read.time for read in batch.reads], zone)
    for index, (read, time) in enumerate(zip(batch.reads, times, strict=True)):
        # In the hour that the clocks repeat, a live read is of now.
        live = (
            option
            for option in list_utc_readings(read.time, zone)
            if abs(option - now) < MAX_CLOCK_LEAD
        )
        try:
            if not (eid := clean_eid(read.eid)):
                raise InvalidValueError("the eid is empty")
            if not (time := time or next(live, None)):
                raise InvalidValueError(describe_clock_change(read.time, zone))
            reads.append((eid, _reject_future(time, now)))
        except InvalidValueError as error:
            raise InvalidValueError(f"reads.{index}: {error}") from error
    return reads


def import_read_table(
    registry: Registry,
    stream_id: int,
    zone: str | None,
    data: bytes,
    options: TableOptions,
    apply: bool = True,
    name: str = "table",
) -> ReadTableReport:
    """Import a table of reads or, without `apply`, report what that would do."""
    table, choice = locate_table(data, READ_SCHEMA, options, registry.preferences)
    if "time" not in choice and _has_duration_column(table):
        table = replace(table, columns={key: table.columns[key] for key in ("eid", "date")})
    reads, skipped = _parse_reads(table, options, registry.preferences.get_preferences().zone)
    if not reads:
        cause = f": line {skipped[-1].line} is skipped, as {skipped[-1].reason}" if skipped else ""
        raise InvalidValueError(f"the table holds no read{cause}")
    result = registry.reads.add_reads(
        stream_id, zone, [(read.eid, read.time) for read in reads], name, apply
    )
    columns = ColumnReport.from_table(table)
    if apply and options.columns and choice:
        registry.preferences.save_column_choice(columns.headings, choice)
    warnings = []
    if len(reads) > 1 and not any(read.time.second or read.time.microsecond for read in reads):
        warnings.append(
            "the times have no seconds, so the reads are paired by order and coat: fewer will pair"
        )
    return ReadTableReport(
        **vars(columns),
        **vars(result),
        applied=apply,
        rows=reads[:_PREVIEW_COUNT],
        skipped=skipped,
        warnings=warnings,
    )


def _has_duration_column(table: Table) -> bool:
    """Whether the date column has the times of day, so that a bare time beside it is a duration."""
    rows = [table.get_fields(cells) for _, cells in table.rows[:100]]
    has_clock = any(
        re.search(r"[ T](?!0?0:00(:00)?$|12:00(:00)? AM)\d\d?:\d\d", row.get("date", ""))
        for row in rows
    )
    return has_clock and any(_TIME_ONLY.fullmatch(row.get("time", "")) for row in rows)


def _parse_reads(
    table: Table, options: TableOptions, farm_zone: ZoneInfo
) -> tuple[list[ParsedRead], list[SkippedLine]]:
    """Return the reads, oldest first if the file is sorted, and the lines that hold none."""
    skipped, rows = list_header_lines(table), []
    for row in table.rows:
        fields = table.get_fields(row[1])
        try:
            if options.lines.get(row[0]) is False:
                skipped.append(SkippedLine.from_row(row, "it is left out by choice"))
            elif eid := _parse_eid(fields):
                rows.append((row, eid, _join_timestamp(fields)))
            else:
                skipped.append(SkippedLine.from_row(row, "it has no eid"))
        except NonAnimalTagError:
            skipped.append(SkippedLine.from_row(row, "it is not an animal's tag"))
        except InvalidValueError as error:
            raise InvalidValueError(f"line {row[0]}: {error}") from error
    order = options.date_order or infer_date_order((text for *_, text in rows), _MAX_AGE_YEARS)
    zone = _find_heading_zone(table) or farm_zone
    times = [_parse_time(row[0], text, order, farm_zone) for row, _, text in rows]
    steps = [
        (b.replace(tzinfo=None) - a.replace(tzinfo=None)).total_seconds()
        for a, b in pairwise(times)
    ]
    if sum(step < 0 for step in steps) > sum(step > 0 for step in steps):
        rows, times = rows[::-1], times[::-1]
    reads, now = [], get_utc_now()
    for (row, eid, _), time, utc_time in zip(
        rows, times, localize_series(times, zone), strict=True
    ):
        if utc_time is None:
            skipped.append(SkippedLine.from_row(row, describe_clock_change(time, zone)))
            continue
        try:
            reads.append(ParsedRead(row[0], eid, _reject_future(utc_time, now)))
        except InvalidValueError as error:
            raise InvalidValueError(f"line {row[0]}: {error}") from error
    return reads, sorted(skipped, key=lambda line: line.line)


def _parse_eid(fields: dict[str, str]) -> str | None:
    """Return None for a row that is no read: an animal that was not read, or a summary."""
    text = clean_cell(fields.get("eid", ""))
    has_time = any(clean_cell(fields.get(name, "")) for name in ("date", "time"))
    is_summary = re.search(r"[^\W\d_]{3}", text) and not re.search(r"\d{6}", text)
    if (
        is_summary
        or not re.search("[1-9]", compact_identifier(text))
        or not (has_time or len(text) > 12)
    ):
        return None
    return clean_eid(restore_eid(text))


def _join_timestamp(fields: dict[str, str]) -> str:
    day, time = fields.get("date", ""), fields.get("time", "")
    if day and _TIME_ONLY.fullmatch(time):
        day = re.sub(r"[ T]\d\d?:\d\d.*", "", day)
        if re.fullmatch(r"\d{5}", day):
            day = str(parse_timestamp(day, None).date())
        return (
            f"{day} {_DOTTED_CLOCK.sub(lambda match: ':'.join(filter(None, match.groups())), time)}"
        )
    return time or day


def _find_heading_zone(table: Table) -> tzinfo | None:
    """Return the zone that the time's or the date's heading states, as in `Time (UTC+1)`."""
    for name in ("time", "date"):
        heading = table.header[table.columns[name]] if name in table.columns else ""
        for match in _HEADING_ZONE.finditer(heading):
            if zone := parse_zone(text := match[1] or match[2]):
                return zone
            if re.fullmatch(r"[A-Z]{1,3}[SD]T|(UTC|GMT).+", text):
                raise InvalidValueError(
                    f"the zone in the heading '{heading}' is ambiguous: write it as UTC+1"
                )
    return None


def _parse_time(line: int, text: str, order: DateOrder | None, farm_zone: ZoneInfo) -> datetime:
    try:
        if not (_CLOCK.search(text) or _COMPACT_TIMESTAMP.fullmatch(text)):
            raise ValueError(f"'{text}' holds no time of day")
        return parse_timestamp(text, order, farm_zone)
    except ValueError as error:
        raise InvalidValueError(f"line {line}: {error}") from error


def _reject_future(time: datetime, now: datetime) -> datetime:
    if time > now + MAX_CLOCK_LEAD:
        raise InvalidValueError(
            f"{time:%Y-%m-%d %H:%M} UTC is in the future: check the reader's clock, "
            "the order of its dates and the farm's time zone"
        )
    return time
