"""Finds a recording's start time in the names of its file and directories."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from pathlib import PurePath

from herdsight.records.timestamps import (
    AmbiguousTimeError,
    DateOrder,
    infer_date_order,
    list_utc_readings,
    parse_timestamp,
)

_DATE = r"(?<!\d)(?P<year>20\d\d)[-_./]?(?P<month>[01]\d)[-_./]?(?P<day>[0-3]\d)"
_YEAR_LAST_DATE = r"(?<!\d)(?P<year_last>\d\d?[-_.]\d\d?[-_.]20\d\d)"
_SEPARATOR = r"(?:[-_ T,]{0,3}| (?:at|um|om|à|a las) )"
_TIME = (
    r"(?P<hour>[0-2]?\d(?=[-_.:h])|[0-2]\d)[-_.:h]?(?P<minute>[0-5]\d)"
    r"(?:[-_.:m]?(?P<second>[0-5]\d)(?:(?:\.?|-(?=\d+Z))(?P<fraction>\d{3}(?:\d{3})?))?)?(?!\d)"
    r"(?:[-_ ]?(?P<meridiem>[AP])\.? ?M(?![a-z])\.?)?"
    r"(?:[-_ ]?(?P<zone>(?:UTC|GMT)(?:[-+]\d\d?(?:[:._]?[034][05])?(?!\d))?(?![a-z])"
    r"|(?-i:Z|[CEW]ES?T|MES?Z|[ECMP][SD]T|(?:AE|NZ)[SD]T|BST|MSK)(?![a-z\d]))"
    r"|(?P<offset>(?:\+(?:0\d|1[0-4]):?(?:[03]0|45)|-(?:0\d|1[0-2]):?[03]0)(?![\d])))?"
)
_NAME_PATTERNS = [
    re.compile(rf"{date}{_SEPARATOR}{_TIME}", re.IGNORECASE) for date in (_DATE, _YEAR_LAST_DATE)
]
_HOUR_MINUTE_SECOND = r"(?P<hour>\d\d)/{}(?P<minute>\d\d)[./](?P<second>\d\d)"
_PATH_PATTERNS = [
    # Frigate, in UTC: 2026-03-14/06/camera/30.00.mp4
    _FRIGATE := re.compile(rf"{_DATE}/{_HOUR_MINUTE_SECOND.format('[^/]+/')}\.mp4$"),
    # Dahua videos: 2026-03-14/001/dav/06/06.30.00-06.45.00[R].dav
    re.compile(rf"{_DATE}/(?:[^/]+/){{0,3}}(?=\d\d[-_.]\d\d[-_.]\d\d){_TIME}[^/]*$", re.IGNORECASE),
    # Dahua photos: 2026-03-14/001/jpg/06/30/05[M][0@0][0].jpg
    re.compile(rf"{_DATE}/(?:[^/]+/)?jpg/{_HOUR_MINUTE_SECOND.format('')}\[[^/]*$"),
]
_UNIX_TIME = re.compile(r"(?<!\d)(1[5-9]\d{8})(?:\.?(\d{3})\d{0,3})?(?!\d)")
_PIXEL_PHONE = re.compile(r"PXL_\d{8}_")  # it names files in UTC
_REOLINK = re.compile(r"Rec[MS]\d\d_(DST)?\d{8}_")


def iterate_timestamp_texts(path: PurePath) -> Iterator[str]:
    """Yield each candidate in `path`, the most specific first, as text for `parse_timestamp`."""
    name = unicodedata.normalize("NFKC", path.name)
    searches = [(pattern, name) for pattern in _NAME_PATTERNS]
    for pattern, text in searches + [(pattern, path.as_posix()) for pattern in _PATH_PATTERNS]:
        for match in pattern.finditer(text):
            parts = match.groupdict()
            if not parts["second"] and match.start("minute") == match.end("hour"):
                continue  # in 2026-03-14_0012, the four digits may be a counter
            day = re.sub(
                "[_.]", "-", parts.get("year_last") or "{year}-{month}-{day}".format(**parts)
            )
            second = f"{parts['second'] or '00'}.{parts.get('fraction') or 0}"
            clock = f"{parts['hour']}:{parts['minute']}:{second}"
            meridiem = f" {parts['meridiem']}M" if parts.get("meridiem") else ""
            is_utc = pattern is _FRIGATE or _PIXEL_PHONE.match(name)
            # After a time without seconds, as in 06.30-0700, a number is the end of a range.
            offset = parts.get("offset") if parts["second"] else None
            zone = re.sub("[._]", ":", parts.get("zone") or offset or ("UTC" if is_utc else ""))
            yield f"{day} {clock}{meridiem} {zone}".strip()
    if unix_time := _UNIX_TIME.search(name):
        yield f"{unix_time[1]}.{unix_time[2] or 0}"


def parse_filename_timestamp(
    path: PurePath, order: DateOrder | None = None, local_zone: tzinfo = UTC
) -> datetime | None:
    """Return the first time in `path`. It is naive unless the name states or implies a zone.

    Raises:
        AmbiguousTimeError: If the day and the month can be swapped, and `order` is None.
    """
    for text in iterate_timestamp_texts(path):
        try:
            time = parse_timestamp(text, order or infer_date_order([text]), local_zone)
        except AmbiguousTimeError:
            raise
        except ValueError:  # the digits are no date
            continue
        # In the hour that the clocks repeat, Reolink marks the first pass with DST.
        if (reolink := _REOLINK.match(path.name)) and len(
            readings := list_utc_readings(time, local_zone)
        ) == 2:
            return readings[0 if reolink[1] else 1]
        return time
    return None
