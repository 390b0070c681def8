"""Reads video files on their own clock, and tracks the cows in them."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from fractions import Fraction
from functools import partial
from pathlib import Path

import av

from herdsight.app.container import AppContext
from herdsight.photos.annotation import annotate_image
from herdsight.tracking.decoder_feedback import DecoderFeedback
from herdsight.tracking.frame import Frame, TrackedDetection
from herdsight.tracking.pipeline_runner import PipelineRunner
from herdsight.tracking.report_collector import ReportCollector
from herdsight.tracking.tracklet import TrackletReport
from herdsight.video.decoding import (
    PIXEL_LIMIT_OPTIONS,
    DecodedFrame,
    create_hwaccel,
    decode_intact_frames,
    describe_oversized_frames,
    to_photo,
)
from herdsight.video.frame_sampler import FrameSampler
from herdsight_gallery.herd.animals import AnimalLabel
from herdsight_models.arrays import ImageArray
from herdsight_models.imaging.decoding import PhotoError

# Files are recognized by content. A suffix only tells a damaged video from another kind of file.
SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg",
     ".wmv", ".asf", ".flv", ".3gp", ".dav", ".h264", ".264", ".h265", ".265", ".hevc"}
)  # fmt: skip
# Playlists would make the decoder open other files and hosts, and text would decode as video.
_PLAYLIST_FORMATS = {
    "hls",
    "dash",
    "concat",
    "imf",
    "sdp",
    "vobsub",
    "image2",
    "avisynth",
    "vapoursynth",
}
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
_FORMATS = ",".join(sorted(av.formats_available - _PLAYLIST_FORMATS - _TEXT_FORMATS))
_BRIEF_PROBE_OPTIONS = {
    "analyzeduration": "100000",
    "fpsprobesize": "0",
    "skip_estimate_duration_from_pts": "1",
}
_CLOCK_STEP_SECONDS = 10  # in a transport stream, a longer step is a discontinuity
_MAX_REORDERED_FRAMES = 17  # with B-frames
_MAX_UNDECODED_TAIL_SECONDS = 1
_UNREADABLE_MESSAGE = "the video has no readable frame"
_MIN_VALID_YEAR = 2001  # a recorder whose clock was never set writes 1904, 1970 or 2000


class IncompleteVideoError(PhotoError):
    """Only a first part of the video can be decoded. `track_video` sets that part's `reports`."""

    def __init__(self, decoded_seconds: float, duration: float | None = None) -> None:
        total = f" of its {duration:.0f}" if duration else ""
        super().__init__(
            f"only the first {decoded_seconds:.0f}{total} seconds can be read: "
            "the video is cut short or damaged, or its codec changes there"
        )
        self.reports: list[TrackletReport] = []


@dataclass(frozen=True)
class VideoSighting:
    animal: AnimalLabel | None
    similarity: float | None
    start: float  # seconds into the video
    end: float


def identify_video(
    context: AppContext, path: Path, fps: float, annotated_path: Path | None
) -> tuple[list[VideoSighting], str | None]:
    """Return the sightings and, if the video could not be read to its end, the cause."""
    try:
        reports, problem = track_video(context, path, fps, annotated_path), None
    except IncompleteVideoError as error:
        reports, problem = error.reports, str(error)
    labels = context.registry.animals.get_labels({report.animal_id or 0 for report in reports})
    return [
        VideoSighting(
            labels.get(report.animal_id or 0),
            round(report.match.similarity, 4) if report.match and report.animal_id else None,
            round(report.start, 2),
            round(report.end, 2),
        )
        for report in reports
    ], problem


def track_video(
    context: AppContext, path: Path, fps: float, annotated_path: Path | None = None
) -> list[TrackletReport]:
    """Return whole tracks, and store nothing. `annotated_path` gets a copy with boxes and names."""
    pipeline, collector = PipelineRunner.from_context(context), ReportCollector()
    detections: list[TrackedDetection] = []
    frames = sample_frames(path, fps, lambda: pipeline.feedback, context.settings.video_device)
    try:
        with ExitStack() as stack:
            writer = _VideoWriter(stack, annotated_path) if annotated_path else None
            for time, decoded, is_due in decode_all_frames(path, fps) if writer else frames:
                photo = to_photo(decoded)
                if is_due:
                    result = pipeline.process_frame(
                        partial(Frame, photo, time, context.detectors.default)
                    )
                    detections = result.detections
                    collector.add_reports(
                        replace(report, snapshots=()) for report in result.tracklets
                    )
                if writer:
                    writer.write_frame(annotate_image(photo, detections), time)
    except IncompleteVideoError as error:
        collector.add_reports(pipeline.finish_tracklets())
        error.reports = collector.pop_reports()
        raise
    collector.add_reports(pipeline.finish_tracklets())
    return collector.pop_reports()


def sample_frames(
    path: Path, fps: float, get_feedback: Callable[[], DecoderFeedback], device: str | None = None
) -> Iterator[tuple[float, DecodedFrame, bool]]:
    """Like `decode_all_frames`, but only the frames to analyze, and fewer without motion."""
    has_frames = False
    with _open_video(path, device) as container:
        video, clock = container.streams.video[0], _VideoClock(container)
        sampler = FrameSampler(video, lambda _, time: _compute_next_due(time, fps), get_feedback)
        packets = ((packet, clock.get_packet_time(packet)) for packet in container.demux(video))
        decoded_until = 0.0
        try:
            for sample in sampler.sample_frames(packets):
                has_frames, decoded_until = True, max(sample.time, decoded_until)
                if sample.is_due:
                    yield max(sample.time, 0), DecodedFrame.from_stream(sample.frame, video), True
        except av.FFmpegError as error:
            if not has_frames:
                raise
            raise IncompleteVideoError(decoded_until) from error
        if not has_frames:
            raise PhotoError(_UNREADABLE_MESSAGE)
        duration = max(
            clock.latest_time,
            0 if clock.allows_discontinuities else _get_declared_duration(container),
        )
        if duration - decoded_until > _MAX_UNDECODED_TAIL_SECONDS + 2 * clock.longest_step:
            raise IncompleteVideoError(decoded_until, duration)


def _get_declared_duration(container: av.container.InputContainer) -> float:
    """Prefer the video stream's own, because the audio can be longer."""
    video = container.streams.video[0]
    if video.duration and video.time_base:
        return float(video.duration * video.time_base)
    return (container.duration or 0) / av.time_base


def decode_all_frames(path: Path, fps: float) -> Iterator[tuple[float, DecodedFrame, bool]]:
    """Yield every frame with its time, and whether it is due at `fps`."""
    due = None
    with _open_video(path) as container:
        video, clock = container.streams.video[0], _VideoClock(container)
        for frame in decode_intact_frames(container.demux(video)):
            time = clock.advance_to(frame.time)
            if is_due := due is None or time >= due:
                due = _compute_next_due(time, fps)
            yield time, DecodedFrame.from_stream(frame, video), is_due
    if due is None:
        raise PhotoError(_UNREADABLE_MESSAGE)


def _compute_next_due(time: float, fps: float) -> float:
    return time + 1 / fps - 1e-3


def read_duration(path: Path) -> float:
    """In seconds, without decoding. Raw and concatenated streams need a scan of all packets."""
    with _open_video(path) as container:
        clock = _VideoClock(container)
        if container.duration and not clock.allows_discontinuities:
            return _get_declared_duration(container)
        for packet in container.demux(container.streams.video[0]):
            clock.get_packet_time(packet)
        return clock.latest_time + clock.frame_seconds


def read_frame_rate(path: Path) -> float:
    with _open_video(path) as container:
        return 1 / _VideoClock(container).frame_seconds


def read_creation_time(path: Path) -> datetime | None:
    """Read it from the container's metadata."""
    with _open_video(path) as container:
        tags = {key.lower(): text for key, text in container.metadata.items()}
    for key in ("com.apple.quicktime.creationdate", "creation_time"):
        with suppress(KeyError, ValueError):
            if (timestamp := datetime.fromisoformat(tags[key])).year >= _MIN_VALID_YEAR:
                return timestamp
    return None


def is_video(path: Path) -> bool:
    try:
        with _open_video(path):
            return True
    except PhotoError:
        return False


class _VideoClock:
    """Seconds into a video, continuous across timestamp resets in concatenated files."""

    def __init__(self, container: av.container.InputContainer) -> None:
        self.frame_seconds = 1 / float(container.streams.video[0].guessed_rate or 25)
        self.allows_discontinuities = av.format.Flags.ts_discont in av.format.Flags(
            container.format.flags
        )
        # A Dahua recorder stamps frames with the wall clock, so a pause in its file is real time.
        has_joins = self.allows_discontinuities and container.format.name != "dhav"
        self._max_step = max(_CLOCK_STEP_SECONDS, 3 * self.frame_seconds) if has_joins else math.inf
        self._timestamp: float | None = None
        self._first_delay: float | None = None
        self._time = -self.frame_seconds
        self.latest_time = self.longest_step = 0.0

    def get_packet_time(self, packet: av.Packet) -> float:
        """Follow the decoding order, which B-frames leave monotonic, and add the packet's delay."""
        if not packet.size:
            return self.latest_time
        decoding_time, presentation_time = (
            None if timestamp is None else float(timestamp * packet.time_base)
            for timestamp in (packet.dts, packet.pts)
        )
        if not self.allows_discontinuities and presentation_time is not None:
            time = self.advance_to(
                presentation_time,
                _MAX_REORDERED_FRAMES * max(self.frame_seconds, self.longest_step),
            )
        elif decoding_time is None or presentation_time is None:
            time = self.advance_to(presentation_time if decoding_time is None else decoding_time)
        else:
            delay = presentation_time - decoding_time
            self._first_delay = delay if self._first_delay is None else self._first_delay
            time = self.advance_to(decoding_time) + delay - self._first_delay
        self.latest_time = max(self.latest_time, time)
        return time

    def advance_to(self, timestamp: float | None, max_backstep: float = 0) -> float:
        step = (
            -math.inf
            if timestamp is None or self._timestamp is None
            else timestamp - self._timestamp
        )
        if not -max_backstep <= step <= self._max_step:
            step = self.frame_seconds
        self._timestamp, self._time = timestamp, self._time + step
        self.longest_step = max(self.longest_step, min(step, _CLOCK_STEP_SECONDS))
        return self._time


@contextmanager
def _open_video(path: Path, device: str | None = None) -> Iterator[av.container.InputContainer]:
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file", **PIXEL_LIMIT_OPTIONS}
    open_container = partial(av.open, path.resolve(), "r", hwaccel=create_hwaccel(device))
    try:
        with ExitStack() as stack:
            container = stack.enter_context(open_container(options=options))
            if container.format.name == "mpegts":
                # If the codec changes within the probed part, FFmpeg reports the later one.
                brief = stack.enter_context(open_container(options=options | _BRIEF_PROBE_OPTIONS))
                if _get_codec_name(brief) not in (None, _get_codec_name(container)):
                    container = brief
            if not (container.streams.video and container.streams.video[0].codec_context):
                raise PhotoError("the file holds no video")
            if problem := describe_oversized_frames(container.streams.video[0]):
                raise PhotoError(problem)
            yield container
    except av.FFmpegError as error:
        raise PhotoError(f"the video cannot be read: {error.strerror}") from error


def _get_codec_name(container: av.container.InputContainer) -> str | None:
    videos = container.streams.video
    return videos[0].codec_context.name if videos and videos[0].codec_context else None


class _VideoWriter:
    def __init__(self, stack: ExitStack, path: Path) -> None:
        self._container = stack.enter_context(av.open(path.resolve(), "w"))
        self._video = self._container.add_stream("libx264", options={"preset": "veryfast"})
        self._video.codec_context.time_base = Fraction(1, 1000)
        self._last_pts = -1
        stack.callback(self._flush)

    def write_frame(self, image: ImageArray, time: float) -> None:
        if self._last_pts < 0:  # H.264 needs even sides
            self._video.height, self._video.width = (side // 2 * 2 for side in image.shape[:2])
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        self._last_pts = frame.pts = max(round(time * 1000), self._last_pts + 1)
        frame.time_base = Fraction(1, 1000)
        self._container.mux(self._video.encode(frame))

    def _flush(self) -> None:
        if self._last_pts >= 0:
            self._container.mux(self._video.encode())
