"""Gives video files and time-lapse photos their start times, and orders them."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from herdsight.records.timestamps import (
    AmbiguousTimeError,
    DateOrder,
    describe_clock_change,
    infer_date_order,
    list_utc_readings,
    localize_series,
)
from herdsight.tracking.decoder_feedback import DecoderFeedback
from herdsight.video.decoding import to_photo
from herdsight.video.recordings import video_files
from herdsight.video.recordings.filename_timestamps import (
    iterate_timestamp_texts,
    parse_filename_timestamp,
)
from herdsight.video.recordings.media import format_path, is_photo
from herdsight_gallery.db.tables import get_utc_now, to_datetime
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.identity.reads import MAX_CLOCK_LEAD
from herdsight_models.datasets import SkippedSample
from herdsight_models.imaging import decoding

TimeSource = Literal["name", "start", "metadata"]

_NO_TIME_MESSAGE = (
    "neither its name nor its metadata holds a time: give the time at which it starts"
)
_NO_INTERVAL_MESSAGE = "it holds no time: give the time of the first photo, and the interval"
_GOPRO_CHAPTER = re.compile(r"G[HXPO]\w\w(\d{4})\.\w+", re.IGNORECASE)
_MAX_METADATA_DEVIATION = timedelta(minutes=20)  # for metadata to settle a repeated hour
_FINGERPRINT_BYTES = 2**16


@dataclass(frozen=True)
class TimeOptions:
    """What a person states about the files' times.

    Attributes:
        start: Of the first file that needs one. The others follow it in the order of their names.
        interval: The seconds between photos that have no time.
        time_source: The only source to use. By default a name outranks `start`, and that metadata.
    """

    start: datetime | None = None
    interval: float | None = None
    time_source: TimeSource | None = None
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class Clip:
    """A video, or one photo of a time-lapse."""

    path: Path
    start: float
    seconds: float | None  # None: a photo
    time_source: TimeSource = "start"

    @property
    def end(self) -> float:
        return self.start + (self.seconds or 0)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the file's size, and of its first, middle and last bytes."""
        size = self.path.stat().st_size
        digest = hashlib.blake2b(str(size).encode(), digest_size=8)
        with self.path.open("rb") as file:
            for position in (0, size // 2, max(size - _FINGERPRINT_BYTES, 0)):
                file.seek(position)
                digest.update(file.read(_FINGERPRINT_BYTES))
        return digest.hexdigest()

    def iterate_frames(
        self, fps: float, get_feedback: Callable[[], DecoderFeedback], device: str | None
    ) -> Iterator[tuple[float, Callable[[], decoding.Photo]]]:
        if self.seconds is None:
            yield self.start, partial(decoding.load_photo, self.path)
            return
        for time, frame, _ in video_files.sample_frames(self.path, fps, get_feedback, device):
            yield self.start + time, partial(to_photo, frame)


@dataclass(frozen=True)
class _TimedFile:
    path: Path
    seconds: float | None
    time: datetime | None  # None: it takes its turn after `start`
    source: TimeSource


def build_clips(
    files: Sequence[Path], zone: ZoneInfo, options: TimeOptions
) -> tuple[list[Clip], list[SkippedSample]]:
    """Return the clips in order of time, and the files that have no certain time."""
    if options.time_source == "start" and not options.start:
        raise InvalidValueError("the time source is start, so give the start")
    order = options.date_order or infer_date_order(
        text for file in files for text in iterate_timestamp_texts(file)
    )
    timed_files, clips, skipped = [], list[Clip](), []
    for file in sorted(files, key=_get_natural_sort_key):
        try:
            timed_files.append(_read_time(file, zone, replace(options, date_order=order)))
        except (decoding.PhotoError, ValueError) as error:
            skipped.append(SkippedSample(format_path(file), str(error)))
    utc_times = iter(localize_series([file.time for file in timed_files if file.time], zone))
    next_start = _localize_start(options.start, zone) if options.start else None
    for item in timed_files:
        step = options.interval if item.seconds is None else item.seconds
        if item.time:
            utc_time = next(utc_times)
            start = utc_time and utc_time.timestamp()
            reason = (
                ""
                if utc_time
                else f"{describe_clock_change(item.time, zone)}, in a start that overrules it"
            )
        elif next_start is not None and step is not None:
            start, next_start = next_start, next_start + step
        else:
            start, reason = None, _NO_INTERVAL_MESSAGE if item.seconds is None else _NO_TIME_MESSAGE
        if start and (time := to_datetime(start).astimezone(zone)) > get_utc_now() + MAX_CLOCK_LEAD:
            start, reason = None, f"its time, {time:%Y-%m-%d %H:%M}, is in the future"
        if start:
            clips.append(Clip(item.path, start, item.seconds, item.source))
        else:
            skipped.append(SkippedSample(format_path(item.path), reason))
    # Of two videos with one start, the larger is analyzed: the other can be a preview of it.
    clips = list(_spread_shared_starts(clips))
    return sorted(clips, key=lambda clip: (clip.start, -clip.path.stat().st_size)), skipped


def _read_time(file: Path, zone: ZoneInfo, options: TimeOptions) -> _TimedFile:
    seconds = None if is_photo(file) else video_files.read_duration(file)
    source = options.time_source
    if source in (None, "name"):
        try:
            time = parse_filename_timestamp(file, options.date_order, zone)
        except AmbiguousTimeError:
            if not options.start:
                raise
            time = None
        if time:
            return _TimedFile(
                file, seconds, _settle_repeated_hour(file, seconds, time, zone), "name"
            )
    # A video's metadata often holds the export time, so `start` outranks it.
    is_default = source is None and (seconds is None or not options.start)
    if (source == "metadata" or is_default) and (time := _read_metadata_time(file, seconds)):
        return _TimedFile(file, seconds, time, "metadata")
    if source in ("name", "metadata"):
        raise ValueError(f"its {source} holds no time")
    return _TimedFile(file, seconds, None, "start")


def _read_metadata_time(file: Path, seconds: float | None) -> datetime | None:
    time = (
        decoding.load_photo(file).taken_at
        if seconds is None
        else video_files.read_creation_time(file)
    )
    return time if time and 1970 < time.year < 9999 else None


def _settle_repeated_hour(
    file: Path, seconds: float | None, time: datetime, zone: ZoneInfo
) -> datetime:
    """Where `time` came twice, return the reading that the file's metadata agrees with."""
    readings = list_utc_readings(time, zone)
    metadata_time = _read_metadata_time(file, seconds) if len(readings) == 2 else None
    if not (metadata_time and metadata_time.tzinfo):
        return time
    return next(
        (item for item in readings if abs(item - metadata_time) < _MAX_METADATA_DEVIATION), time
    )


def _localize_start(start: datetime, zone: ZoneInfo) -> float:
    if len(readings := list_utc_readings(start, zone)) != 1:
        raise InvalidValueError(f"the start {describe_clock_change(start, zone)}")
    return readings[0].timestamp()


def _spread_shared_starts(clips: Sequence[Clip]) -> Iterator[Clip]:
    """Spread a burst of photos over its second, and put GoPro's chapters one after another."""

    def get_series_key(clip: Clip) -> tuple[float, str, str]:
        chapter = _GOPRO_CHAPTER.fullmatch(clip.path.name)
        series = "" if clip.seconds is None else chapter[1] if chapter else clip.path.name
        return clip.start, str(clip.path.parent), series

    for _, group in groupby(sorted(clips, key=get_series_key), key=get_series_key):
        series = list(group)
        start = series[0].start
        for clip in series:
            yield replace(clip, start=start)
            start += 1 / len(series) if clip.seconds is None else clip.seconds


def _get_natural_sort_key(file: Path) -> list[str]:
    """Sort `clip 2` before `clip 10`."""
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), part) for part in file.parts]
