"""Runs recordings through the frame pipeline and stores the result as if the camera had been live.

Sightings are stored in one transaction with the time span that was analyzed for them, and a stored
span is never analyzed again. A run can therefore be killed and repeated without duplicates.
"""

import hashlib
import math
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median

from herdsight.app.container import AppContext
from herdsight.tracking.decoder_feedback import DecoderFeedback
from herdsight.tracking.frame import Frame, FrameResult
from herdsight.tracking.pipeline_runner import PipelineRunner
from herdsight.tracking.report_collector import ReportCollector
from herdsight.tracking.stitching import score_stored_link
from herdsight.video.decoding import rotate_photo
from herdsight.video.recordings.clips import Clip
from herdsight.video.recordings.media import format_path
from herdsight.video.streams.training_frame_sampler import TrainingFrameSampler
from herdsight_gallery.activity.recording_log import Recording
from herdsight_gallery.activity.streams import Camera, StreamRepository
from herdsight_gallery.activity.uptime import Span, Uptime
from herdsight_gallery.db.tables import to_datetime
from herdsight_gallery.errors import ConflictError, InvalidValueError, NotFoundError
from herdsight_gallery.herd.identifiers import clean_text
from herdsight_models.datasets import SkippedSample
from herdsight_models.imaging.decoding import Photo, PhotoError

DEFAULT_FPS = 3
_MAX_FRAME_GAP_SECONDS = 30  # a longer pause between frames is a gap in the uptime
_MAX_TIME_LAPSE_SECONDS = 3600
# A segment is stored after the first duration if no cow is in view, and always after the second.
_SEGMENT_SECONDS = (60, 900)
_REPEAT_FRAME_SECONDS = 0.02
_MAX_SILENT_OVERLAP_SECONDS = 10  # consecutive files of one recorder share so much


@dataclass(frozen=True)
class IngestedRecording:
    """A video or a series of photos, the start that was used for it, and where that came from."""

    source: str
    start: datetime
    end: datetime
    time_source: str
    import_id: int


@dataclass
class Tally:
    files: int = 0
    already_there: int = 0  # files that had been analyzed before, or whose time was watched live
    seconds: float = 0
    sightings: int = 0
    skipped: list[SkippedSample] = field(default_factory=list)
    recordings: list[IngestedRecording] = field(default_factory=list)


def find_or_add_camera(streams: StreamRepository, name: str) -> int:
    """A new camera is disabled, so that one with only recordings is never reported down."""
    name = clean_text(name, "camera's name")
    matching_ids = [
        stream_id
        for stream_id, camera in streams.list_cameras().items()
        if camera.name.casefold() == name.casefold()
    ]
    if len(matching_ids) > 1:
        raise InvalidValueError(f"{len(matching_ids)} cameras are called {name}: rename one")
    return matching_ids[0] if matching_ids else streams.save_camera(Camera(name, enabled=False))


def ingest_clips(
    context: AppContext,
    camera_name: str,
    clips: Sequence[Clip],
    fps: float = DEFAULT_FPS,
    on_progress: Callable[[float], object] = lambda progress: None,
    replace_existing: bool = False,
) -> Tally:
    """Wait until the gallery is indexed, and ingest `clips`. Without any, no camera is added."""
    if not clips:
        return Tally()
    context.wait_until_indexed()
    ingestion = Ingestion(context, find_or_add_camera(context.registry.streams, camera_name), fps)
    for progress in ingestion.run(clips, replace_existing):
        on_progress(progress)
    return ingestion.tally


class Ingestion:
    def __init__(self, context: AppContext, stream_id: int, fps: float = DEFAULT_FPS) -> None:
        self.tally = Tally()
        self._registry, self._settings, self._disk = (
            context.registry,
            context.settings,
            context.disk,
        )
        self._stream_id, self._fps, self._get_recognizer = stream_id, fps, context.get_recognizer
        if (camera := self._registry.streams.list_cameras().get(stream_id)) is None:
            raise NotFoundError(f"there is no stream {stream_id}")
        self._camera, self._pipeline = camera, PipelineRunner.from_context(context)
        self._create_frame = partial(
            Frame,
            detector=context.detectors.get_camera_detector(camera),
            zones=self._registry.zones.list_zones(stream_id),
            excluded_ids=self._registry.streams.find_excluded_animals(camera),
        )
        self._frame_sampler = TrainingFrameSampler(
            self._registry.camera_frames, self._disk, stream_id, self._settings.frames_per_camera
        )
        self._start: float | None = None  # of the segment that is not yet stored
        self._end = -math.inf
        self._reports = ReportCollector()
        self._clips: list[Clip] = []  # those analyzed so far
        self._is_logged = False  # whether the current recording is

    def run(self, clips: Sequence[Clip], replace_existing: bool = False) -> Generator[float]:
        """Yield the progress from 0 to 1. Closing the generator loses only the current segment.

        With `replace_existing`, what is stored of these files and their times is deleted first.
        """
        lock = self._registry.database.create_lock(f"ingest-{self._stream_id}")
        if not lock.try_acquire():
            raise ConflictError(f"recordings of {self._camera.name} are already being ingested")
        try:
            interval, groups = _estimate_time_lapse_interval(clips), _group_clips(clips)
            total_seconds, done_seconds = sum(clip.seconds or 1 for clip in clips), 0.0
            for group in groups if replace_existing else ():
                self._delete_previous(_describe_recording(group))
            for group in groups:
                recording = _describe_recording(group)
                related = self._registry.recording_log.find_related(self._stream_id, recording)
                self._is_logged = False
                for clip in group:
                    try:
                        for time in self._ingest_clip(clip, recording, related, interval):
                            yield min((done_seconds + time - clip.start) / total_seconds, 1)
                    except PhotoError as error:
                        self._skip_clip(clip, str(error))
                    done_seconds += clip.seconds or 1
                    yield done_seconds / total_seconds
            self._store_segment()
        finally:
            lock.release()

    def _delete_previous(self, recording: Recording) -> None:
        for other in self._registry.recording_log.find_related(self._stream_id, recording):
            if (other.name, other.fingerprint) == (recording.name, recording.fingerprint):
                self._registry.imports.delete_import(other.id)
        self._registry.imports.delete_footage(self._stream_id, recording.span)

    def _ingest_clip(
        self, clip: Clip, recording: Recording, related: Sequence[Recording], interval: float
    ) -> Iterator[float]:
        """Analyze the part of `clip` that no stored footage covers, and yield each frame's time."""
        for other in related:
            is_same_file = (other.name, other.fingerprint) == (
                recording.name,
                recording.fingerprint,
            )
            if is_same_file and other.span != recording.span:
                start = other.span[0].astimezone(self._registry.preferences.get_preferences().zone)
                raise PhotoError(
                    f"it was taken in before as starting at {start:%Y-%m-%d %H:%M:%S}: "
                    "replace that to move it"
                )
        step, span = 1 / self._fps, (to_datetime(clip.start), to_datetime(clip.end))
        analyzed = self._load_analyzed_time(span)
        is_repeat = any(_get_file_key(clip) in other.file_keys for other in related)
        overlap = None if is_repeat else _describe_overlap(clip, analyzed, related)
        if overlap:
            self._skip_clip(clip, overlap)
        has_new_frames = False
        if not analyzed.spans or clip.end - clip.start - analyzed.count_seconds(*span) > step + 0.1:
            self._clips.append(clip)
            frames = clip.iterate_frames(self._fps, self._get_feedback, self._settings.video_device)
            for time, load_photo in frames:
                if time > self._end and not analyzed.covers(to_datetime(time)):
                    photo = rotate_photo(load_photo(), self._camera.rotation)
                    if not has_new_frames:
                        self._log_recording(recording, related)
                        self.tally.files, has_new_frames = self.tally.files + 1, True
                    photo_interval = interval if clip.seconds is None else 0
                    self._analyze_frame(photo, time, photo_interval, min(time + step, clip.end))
                    yield time
        self.tally.already_there += not (has_new_frames or overlap)

    def _load_analyzed_time(self, span: Span) -> Uptime:
        """Return the stream's uptime around `span`, with the segment that is not stored yet."""
        stored = self._registry.uptime.get_uptime_by_stream(*span)[self._stream_id].spans
        if self._start is not None and self._end > span[0].timestamp():
            stored.append((to_datetime(self._start), to_datetime(self._end)))
        return Uptime(stored)

    def _log_recording(self, recording: Recording, related: Sequence[Recording]) -> None:
        if self._is_logged:
            return
        same = (
            other.id
            for other in related
            if (other.fingerprint, other.span) == (recording.fingerprint, recording.span)
        )
        new_spans = self._load_analyzed_time(recording.span).find_gaps(*recording.span)
        import_id = next(same, None) or self._registry.recording_log.add_recording(
            self._stream_id, recording, new_spans
        )
        self.tally.recordings.append(
            IngestedRecording(recording.name, *recording.span, recording.time_source, import_id)
        )
        self._is_logged = True

    def _skip_clip(self, clip: Clip, reason: str) -> None:
        self.tally.skipped.append(SkippedSample(format_path(clip.path), reason))

    def _get_feedback(self) -> DecoderFeedback:
        return self._pipeline.feedback.undo_rotation(self._camera.rotation)

    def _analyze_frame(self, photo: Photo, time: float, interval: float, until: float) -> None:
        """`interval` is that of a time-lapse, or 0. The frame counts as observed up to `until`."""
        if time - self._end > max(_MAX_FRAME_GAP_SECONDS, 2 * interval, 2 / self._fps):
            self._store_segment()
        self._start = time if self._start is None else self._start
        result = self._process_frame(photo, time)
        if interval:  # a box becomes a track in its second frame, which a cow may not get
            result = self._process_frame(photo, time + _REPEAT_FRAME_SECONDS)
        self._frame_sampler.offer_frame(photo.image, time)
        time, elapsed = result.frame.time, time - self._start
        is_empty = not result.detections and all(report.finished for report in result.tracklets)
        if elapsed >= (_SEGMENT_SECONDS[0] if is_empty else _SEGMENT_SECONDS[1] + 10 * interval):
            self._end = time + 1e-3
            self._store_segment()
            # Both segments have this frame, so their tracks can be stitched by position.
            self._start = self._end
            for offset in (2e-3, 3e-3):
                self._process_frame(photo, time + offset)
        self._end = max(time + 4e-3, until - 2e-3)  # just before the next frame

    def _process_frame(self, photo: Photo, time: float) -> FrameResult:
        result = self._pipeline.process_frame(partial(self._create_frame, photo, time))
        self._reports.add_reports(result.tracklets)
        return result

    def _store_segment(self) -> None:
        self._reports.add_reports(self._pipeline.finish_tracklets())
        has_space = not self._disk.is_nearly_full()
        reports = [
            replace(
                report,
                snapshots=report.snapshots if has_space else (),
                recording=self._locate(report.start),
            )
            for report in self._reports.pop_reports()
        ]
        if self._start is not None and self._end > self._start:
            self.tally.sightings += self._registry.sighting_reports.add_recording(
                self._stream_id,
                (to_datetime(self._start), to_datetime(self._end)),
                reports,
                self._settings.visit_gap_seconds,
                partial(score_stored_link, self._get_recognizer()),
            )
            self.tally.seconds += self._end - self._start
        self._start = None

    def _locate(self, time: float) -> tuple[str, float]:
        """Return the name of the file that shows `time`, and the offset into it in seconds."""
        clip = self._clips[max(bisect_right(self._clips, time, key=lambda clip: clip.start) - 1, 0)]
        return format_path(Path(clip.path.name)), round(time - clip.start, 2)


def _estimate_time_lapse_interval(clips: Sequence[Clip]) -> float:
    times = [clip.start for clip in clips if clip.seconds is None]
    gaps = [later - earlier for earlier, later in pairwise(times) if later > earlier]
    return min(median(gaps), _MAX_TIME_LAPSE_SECONDS) if gaps else _MAX_FRAME_GAP_SECONDS / 2


def _group_clips(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Return each video alone, and consecutive photos with one time source together."""
    groups = groupby(
        clips, key=lambda clip: clip.time_source if clip.seconds is None else clip.path
    )
    return [list(group) for _, group in groups]


def _describe_recording(clips: Sequence[Clip]) -> Recording:
    first, last = clips[0], clips[-1]
    end = last.end if last.seconds else last.start + 2 * _REPEAT_FRAME_SECONDS
    return Recording(
        name=format_path(Path(first.path.name))
        + (f" and {len(clips) - 1} more" if clips[1:] else ""),
        span=(to_datetime(first.start), to_datetime(end)),
        time_source=first.time_source,
        fingerprint=hashlib.sha256(
            "".join(clip.fingerprint for clip in clips).encode()
        ).hexdigest(),
        file_keys={_get_file_key(clip) for clip in clips},
    )


def _get_file_key(clip: Clip) -> str:
    return f"{clip.fingerprint}@{clip.start:.0f}"


def _describe_overlap(clip: Clip, analyzed: Uptime, others: Sequence[Recording]) -> str | None:
    """Name the different recording that has taken the time of `clip`, if one has."""
    start, end = to_datetime(clip.start), to_datetime(clip.end)
    for other in others:
        seconds = analyzed.count_seconds(max(start, other.span[0]), min(end, other.span[1]))
        if clip.seconds is None:
            is_taken, subject = (
                other.span[0] <= start <= other.span[1] and analyzed.covers(start),
                "its time is",
            )
        else:
            is_taken = seconds > min(_MAX_SILENT_OVERLAP_SECONDS, clip.seconds / 2)
            subject = f"{seconds:.0f} of its {clip.seconds:.0f} seconds are"
        if is_taken:
            return (
                f"{subject} taken by {other.name}, which it overlaps: "
                "give it to another camera, or replace that"
            )
    return None
