"""One running stream: its reader, its analysis thread, and its broadcasts."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy.exc import OperationalError

from herdsight.app.container import AppContext
from herdsight.photos.annotation import annotate_image, encode_data_url
from herdsight.tracking.decoder_feedback import DecoderFeedback
from herdsight.tracking.frame import Frame, FrameResult
from herdsight.tracking.pipeline_runner import PipelineRunner
from herdsight.tracking.sighting_writer import SightingWriter
from herdsight.tracking.tracklet import TrackletReport
from herdsight.video.decoding import rotate_photo
from herdsight.video.frame_sampler import MAX_UNDECODED_SECONDS
from herdsight.video.readers.frame_buffer import FrameBuffer
from herdsight.video.readers.reader import CameraReader
from herdsight.video.readers.tls import CertificatePin
from herdsight.video.streams.broadcast import Broadcast
from herdsight.video.streams.status import (
    FrameEvent,
    LatestView,
    StreamActivity,
    StreamStatus,
    load_recorded_view,
)
from herdsight.video.streams.steady_clock import SteadyClock, split_timestamp
from herdsight.video.streams.training_frame_sampler import TrainingFrameSampler
from herdsight.video.streams.uptime_log import UptimeLog
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.activity.zones import Zone
from herdsight_gallery.db.tables import to_datetime
from herdsight_gallery.errors import ConflictError
from herdsight_models.detection.detector import Detector
from herdsight_models.errors import ModelError
from herdsight_models.imaging.decoding import Photo, PhotoError, decode_photo, encode_jpeg

_RATE_WINDOW_SECONDS = 10
_LIVE_VIEW_SIDE = 1280
_MAX_FRAME_GAP_SECONDS = 30  # a longer pause between frames is a gap in the uptime
_POLL_SECONDS, _CONFIG_REFRESH_SECONDS = 0.25, 1

log = logging.getLogger(__name__)


class StreamRunner:
    def __init__(
        self, context: AppContext, stream_id: int, camera: Camera, owner: str | None = None
    ) -> None:
        self.id, self.camera = stream_id, camera
        self.frames = FrameBuffer()
        self.events: Broadcast[tuple[str, object]] = Broadcast(backlog=1000)
        self.live: Broadcast[bytes] = Broadcast(backlog=1)
        self._settings, self._detectors = context.settings, context.detectors
        self._registry = registry = context.registry
        self._pipeline, self._clock = PipelineRunner.from_context(context), SteadyClock()
        self._writer = SightingWriter(registry.sighting_reports, context.disk, stream_id, owner)
        self._uptime_log = UptimeLog(registry.uptime, stream_id)
        self._frame_sampler = TrainingFrameSampler(
            registry.camera_frames, context.disk, stream_id, context.settings.frames_per_camera
        )
        self._zones: Sequence[Zone] = ()
        self._excluded_ids: Collection[int] = ()
        self._config_loaded_at = -math.inf
        self._latest: tuple[Photo, FrameEvent] | None = None
        self._reader: CameraReader | None = None
        self._analyzed_count = 0
        self._analyzed_times: deque[float] = deque(maxlen=60 * _RATE_WINDOW_SECONDS)
        self._last_error: str | None = None
        self._failing_since = math.inf  # every frame since then has failed
        self._stopped = threading.Event()
        self._connect()
        self._thread = threading.Thread(target=self._run, name=f"stream {stream_id}", daemon=True)
        self._thread.start()

    def update_camera(self, camera: Camera) -> None:
        """Reconnect only if needed. Tracklets and listeners continue."""
        previous, self.camera = self.camera, camera
        connection_fields = ("url", "username", "password", "enabled")
        has_changed = any(
            getattr(previous, name) != getattr(camera, name) for name in connection_fields
        )
        if self._reader and previous.certificate != camera.certificate:
            has_changed |= camera.certificate != self._reader.pin.trusted
        if has_changed or (self._reader and self._reader.login_refused and previous != camera):
            self._connect()
        elif self._reader:
            self._reader.camera = camera

    def retry_refused_login(self) -> None:
        if self._reader and self._reader.login_refused:
            self._connect()

    def stop(self) -> None:
        if self._reader:
            self._reader.stop()
        self._stopped.set()

    def join(self) -> None:
        self._thread.join()

    def push_frame(self, jpeg: bytes) -> None:
        timestamp, jpeg = split_timestamp(jpeg)
        self._clock.set_sender_time(timestamp)
        self.frames.put(partial(decode_photo, jpeg))

    def get_status(self) -> StreamStatus:
        return StreamStatus.from_camera(self.id, self.camera, self.get_activity())

    def get_activity(self) -> StreamActivity:
        now, reader = time.monotonic(), self._reader
        recent = [
            moment for moment in list(self._analyzed_times) if moment > now - _RATE_WINDOW_SECONDS
        ]
        frame_rate = (len(recent) - 0.5) / (now - recent[0]) if len(recent) > 1 else 0.0
        frame_time = self._latest[1].time.timestamp() if self._latest else None
        return StreamActivity(
            self._get_state(),
            round(frame_rate, 2),
            round(self._clock.to_epoch_seconds(now) - frame_time, 2) if frame_time else None,
            self.frames.received,
            self._analyzed_count,
            self.frames.dropped,
            reader.reconnects if reader else 0,
            (reader.last_error if reader else None) or self._last_error,
            bool(reader and reader.keyframes_only and reader.state == "running"),
            reader.pin.rejected if reader else None,
        )

    def get_latest_view(self, side: int) -> LatestView | None:
        if not (self.camera.enabled or self.camera.url):
            return load_recorded_view(self._registry.camera_frames, self.id, side)
        if not (latest := self._latest) or self._get_state() != "running":
            return None
        return LatestView(**vars(latest[1]), picture=encode_data_url(latest[0].image, side))

    def _get_state(self) -> str:
        if not self.camera.enabled:
            return "disabled"
        cutoff = time.monotonic() - self._settings.camera_timeout_seconds
        state = "running" if self.frames.last_arrival > cutoff else "waiting"
        state = reader.state if (reader := self._reader) else state
        return "failing" if state == "running" and self._failing_since < cutoff else state

    def _connect(self) -> None:
        if self._reader:
            self._reader.stop()
        self._reader = None
        if self.camera.enabled and self.camera.url:
            timeout, device = self._settings.camera_timeout_seconds, self._settings.video_device
            pin = CertificatePin(self.camera, partial(self._pin_certificate, self.camera.url))
            self._reader = CameraReader(
                f"stream {self.id}",
                self.camera,
                self.frames,
                timeout,
                self._get_feedback,
                device,
                pin,
            )
            self._reader.start()

    def _pin_certificate(self, url: str, fingerprint: str) -> None:
        self._registry.streams.pin_certificate(self.id, url, fingerprint)
        if self.camera.url == url:
            self.camera = replace(self.camera, certificate=fingerprint)

    def _get_feedback(self) -> DecoderFeedback:
        feedback = self._pipeline.feedback.undo_rotation(self.camera.rotation)
        return replace(feedback, has_viewers=True) if self.live.listener_count else feedback

    def _run(self) -> None:
        state, slot_start = self._get_state(), -math.inf
        while not self._stopped.is_set():
            if self._get_state() != state:
                state = self._get_state()
                self.events.send(("state", self.get_status()))
            try:
                self._apply_clock_step()
                period, is_paced = (
                    1 / self.camera.fps,
                    bool((reader := self._reader) and reader.is_paced),
                )
                if not is_paced and (delay := slot_start + period - time.monotonic()) > 0:
                    self._stopped.wait(min(delay, _POLL_SECONDS))
                elif self.frames.wait(_POLL_SECONDS):
                    # Fixed slots, so that waiting for a frame does not lower the rate.
                    slot_start = max(slot_start + period, time.monotonic() - period / 2)
                    self._apply_clock_step()  # the frame may have a timestamp of its own
                    self._analyze_frame()
                else:  # packets that are not yet decoded may still show the cow
                    decoded_until = time.monotonic() - is_paced * MAX_UNDECODED_SECONDS
                    self._write_reports(
                        self._pipeline.advance_time(self._clock.to_epoch_seconds(decoded_until))
                    )
            except Exception as error:  # a bad frame or a full disk must not end the stream
                self._report_error(error)
        try:
            self._write_reports(self._pipeline.finish_tracklets())
            self._uptime_log.save_span()
        except (OperationalError, ConflictError) as error:  # the next owner closes the sightings
            self._report_error(error)
        finally:
            self.events.close()
            self.live.close()

    def _apply_clock_step(self) -> None:
        """Finish the tracklets at a clock step, which would give them a false duration."""
        if step := self._clock.apply_clock_step():
            log.warning("stream %d: the clock stepped by %+d s: sightings restart", self.id, step)
            self._latest = None
            self._write_reports(self._pipeline.finish_tracklets())

    def _analyze_frame(self) -> None:
        try:
            if time.monotonic() - self._config_loaded_at > _CONFIG_REFRESH_SECONDS:
                self._config_loaded_at = time.monotonic()
                self._zones = self._registry.zones.list_zones(self.id)
                self._excluded_ids = self._registry.streams.find_excluded_animals(self.camera)
            detector = self._detectors.get_camera_detector(self.camera)
            result = self._pipeline.process_frame(partial(self._take_frame, detector))
        except Exception:
            self._failing_since = min(self._failing_since, time.monotonic())
            raise
        self._failing_since = math.inf
        try:
            self._publish_result(result)
        finally:  # each report is made only once
            self._write_reports(result.tracklets)
        max_gap = max(_MAX_FRAME_GAP_SECONDS, 2 / self.camera.fps)
        self._uptime_log.record_frame(result.frame.time, max_gap)
        self._frame_sampler.offer_frame(result.frame.photo.image, result.frame.time)
        self._last_error = None

    def _take_frame(self, detector: Detector) -> Frame:
        buffered = self.frames.take_frame()
        assert buffered is not None
        photo = rotate_photo(buffered.load(), self.camera.rotation)
        frame_time = self._clock.to_epoch_seconds(buffered.arrived_at)
        return Frame(photo, frame_time, detector, self._zones, self._excluded_ids)

    def _publish_result(self, result: FrameResult) -> None:
        photo = result.frame.photo
        self._analyzed_count += 1
        self._analyzed_times.append(time.monotonic())
        detections = [
            replace(detection, sighting=self._writer.get_sighting_id(detection.tracklet))
            for detection in result.detections
        ]
        event = FrameEvent(to_datetime(result.frame.time), photo.width, photo.height, detections)
        self._latest = photo, event
        self.events.send(("detections", event))
        if self.live.listener_count:
            self.live.send(encode_jpeg(annotate_image(photo, detections), _LIVE_VIEW_SIDE))

    def _write_reports(self, reports: Sequence[TrackletReport]) -> None:
        for update in self._writer.write_reports(reports):
            self.events.send(("sighting", {**vars(update.sighting), "replaces": update.replaces}))

    def _report_error(self, error: Exception) -> None:
        is_expected = isinstance(error, PhotoError | ModelError | ConflictError | OperationalError)
        message = f"a frame was skipped: {error}" if is_expected else "analysis failed: see the log"
        if isinstance(error, OperationalError):
            message = f"the database fails: {str(error.orig).splitlines()[0]}"
        if message != self._last_error:
            log.warning("stream %d: %s", self.id, message, exc_info=not is_expected)
        self._last_error = message
