"""The one parser of timestamps in tables and file names. It never guesses at an ambiguous one."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from itertools import groupby, pairwise
from typing import Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

DateOrder = Literal["day first", "month first", "year first"]

_MIN_YEAR, _MAX_YEAR = 1950, 2100
_NUMERIC_DATE = re.compile(r"(\d\d?)([-./ ]+)(\d\d?)[-./ ]+(\d\d|\d{4})(?![\d:])")
_SPREADSHEET_EPOCH = datetime.fromisoformat("1899-12-30")
# Parsing with two defaults shows whether the text omits a part of the date.
_DEFAULTS = datetime.fromisoformat("2001-01-01"), datetime.fromisoformat("2003-03-03")
_MERIDIEM = re.compile(r"(?<=\d) ?([ap])\.? ?m\b\.?", re.IGNORECASE)
_OFFSET = r"(?P<sign>[-+−])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?"
_ZONE = re.compile(
    rf"(?:UTC|GMT)? ?{_OFFSET}|(?P<name>[A-Z][A-Za-z]+/[\w/+-]+|[A-Z]+)", re.IGNORECASE
)
_TIME_THEN_ZONE = re.compile(
    r"(?P<time>.*?(?:\d:\d\d(?::\d\d(?:[.,]\d+)?)?|\d{8}T?\d{6})(?: [AP]M)?+)"
    r" ?(?P<zone>[^\d:.,].*?)?(?: \(.*\))?"
)
# CST, IST and BST each name several zones, so they only count as the farm's own abbreviation.
_ABBREVIATION_HOURS = {
    **dict.fromkeys(("Z", "UTC", "GMT", "WET"), 0),
    **dict.fromkeys(("CET", "MEZ", "WEST"), 1),
    **dict.fromkeys(("CEST", "MESZ", "EET"), 2),
    **{"EEST": 3, "MSK": 3, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
    **{"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}


class AmbiguousTimeError(ValueError):
    """The text has several readings, and nothing selects one."""


def infer_date_order(texts: Iterable[str], max_age_years: int = 100) -> DateOrder | None:
    """Return the only order in which all the numeric dates of `texts` are plausible.

    A two-digit year is plausible from `max_age_years` ago until next year. It is only taken to
    come first with dashes, or where no other order fits.
    """
    this_year, orders, has_dashes = datetime.now(UTC).year, set(get_args(DateOrder)), False
    for parts in {match.groups() for text in texts if (match := _NUMERIC_DATE.match(text))}:
        readings = {order: _read_numeric_date(parts, order) for order in get_args(DateOrder)}
        plausible = {
            order
            for order, day in readings.items()
            if day
            and (len(parts[3]) == 4 or this_year - max_age_years <= day.year <= this_year + 1)
        }
        orders &= plausible or orders  # a date that fits no order is an error of its own row
        has_dashes |= "-" in parts[1]
    if len(orders) > 1 and not has_dashes:
        orders.discard("year first")
    return orders.pop() if len(orders) == 1 else None


def parse_timestamp(text: str, order: DateOrder | None, local_zone: tzinfo = UTC) -> datetime:
    """Parse a date, with or without a time. The result is naive unless `text` states a zone.

    Args:
        order: Of the parts of a numeric date that does not start with a four-digit year.
        local_zone: The zone whose own abbreviations, such as `CST`, are understood.

    Raises:
        ValueError: With the cause, as `AmbiguousTimeError` if there are several readings.
    """
    normalized = _MERIDIEM.sub(
        lambda match: f" {match[1].upper()}M", unicodedata.normalize("NFKC", text)
    )
    if re.fullmatch(r"[2-6]\d{4}([.,]\d*)?", normalized):
        seconds = round(float(normalized.replace(",", ".")) * 86_400)
        return _SPREADSHEET_EPOCH + timedelta(seconds=seconds)
    if re.fullmatch(r"1\d{9}(\.\d+|\d{3})?", normalized):
        is_milliseconds = normalized.isdigit() and len(normalized) == 13
        return datetime.fromtimestamp(float(normalized) / (1000 if is_milliseconds else 1), UTC)
    # dateutil inverts the sign of `GMT+1` and ignores unknown zones, so it gets no zone.
    zone_text = None
    if (match := _TIME_THEN_ZONE.fullmatch(normalized)) and not re.search(r" \d{4}$", normalized):
        normalized, zone_text = match["time"], match["zone"]
    if numeric := _NUMERIC_DATE.match(normalized):
        normalized = (
            f"{_resolve_numeric_date(text, numeric.groups(), order)}{normalized[numeric.end() :]}"
        )
    with suppress(ValueError, OverflowError):
        first, second = (
            parser.parse(normalized, default=default, tzinfos=_reject_zone) for default in _DEFAULTS
        )
        if first != second or not _MIN_YEAR <= first.year <= _MAX_YEAR:
            raise ValueError
        if not zone_text:
            return first
        if zone := parse_zone(zone_text, first, local_zone):
            return first.replace(tzinfo=zone)
    if zone_text and re.fullmatch(r"[A-Z]{2,5}", zone_text):
        raise ValueError(
            f"'{text}' or its zone cannot be read: write it as 2026-03-14T06:30:05+01:00"
        )
    raise ValueError(f"the date '{text}' cannot be read: write it as YYYY-MM-DD")


def parse_zone(text: str, time: datetime | None = None, local_zone: tzinfo = UTC) -> tzinfo | None:
    """Return the zone that an offset, an abbreviation or an IANA name states, or else None."""
    if not (match := _ZONE.fullmatch(text.strip())):
        return None
    if not (name := match["name"]):
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        return timezone(offset if match["sign"] == "+" else -offset)
    for fold in (0, 1) if time else ():
        assert time
        local_time = time.replace(tzinfo=local_zone, fold=fold)
        if local_time.tzname() == name.upper():
            return timezone(local_time.utcoffset() or timedelta())
    if (hours := _ABBREVIATION_HOURS.get(name.upper())) is not None:
        return timezone(timedelta(hours=hours))
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name) if "/" in name else None
    return None


def list_utc_readings(time: datetime, zone: tzinfo) -> list[datetime]:
    """Return `time` in UTC: twice in the hour that `zone` repeats, and never in the one it
    skips.
    """
    if time.tzinfo:
        return [time.astimezone(UTC)]
    first, second = (time.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    return [first] if first == second else [first, second] if first < second else []


def localize_series(times: Sequence[datetime], zone: tzinfo) -> list[datetime | None]:
    """Convert `times`, in the order of their recording, to UTC. Naive ones are in `zone`.

    The one step back within a repeated hour shows where the clock was set back. Without it those
    times are None, as are the times in a skipped hour.
    """
    readings = [list_utc_readings(time, zone) for time in times]
    results = [options[0] if len(options) == 1 else None for options in readings]
    repeated = [index for index, options in enumerate(readings) if len(options) == 2]
    for _, group in groupby(repeated, key=lambda index: times[index].date()):
        indices = list(group)
        steps_back = [
            later for earlier, later in pairwise(indices) if times[later] < times[earlier]
        ]
        if len(steps_back) == 1:
            for index in indices:
                results[index] = readings[index][index >= steps_back[0]]
    return results


def describe_clock_change(time: datetime, zone: tzinfo) -> str:
    """Explain why `localize_series` returned None for `time`."""
    problem = "came twice" if list_utc_readings(time, zone) else "did not exist"
    return f"{time:%Y-%m-%d %H:%M} {problem} in {zone}, as the clocks changed: state its UTC offset"


def _read_numeric_date(parts: Sequence[str], order: DateOrder) -> date | None:
    first, _, second, third = parts
    year, month, day = {
        "day first": (third, second, first),
        "month first": (third, first, second),
        "year first": (first, second, third),
    }[order]
    if len(year) == 1:
        return None
    try:
        return date(
            parser.parserinfo().convertyear(int(year), len(year) == 4), int(month), int(day)
        )
    except ValueError:
        return None


def _resolve_numeric_date(text: str, parts: Sequence[str], order: DateOrder | None) -> date:
    orders = (
        [order] if order else ["day first", "month first", "year first"][: 2 + ("-" in parts[1])]
    )
    days = {day for candidate in orders if (day := _read_numeric_date(parts, candidate))}  # type: ignore[arg-type]
    if not days:
        raise ValueError(f"the date '{text}' cannot be read: write it as YYYY-MM-DD")
    if not order and (len(days) > 1 or int(parts[0]) != int(parts[2])):
        raise AmbiguousTimeError(
            f"the date '{text}' reads two ways: "
            "say whether the day, the month or the year comes first"
        )
    return days.pop()


def _reject_zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Accept only UTC from dateutil, for a zone that stands before the year."""
    if offset or name not in (None, "UTC", "GMT", "Z"):
        raise ValueError(name)
    return UTC if name else None
