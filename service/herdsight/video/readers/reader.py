"""Reads one camera in-process, so that its password appears in no process list."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial

import av

from herdsight.tracking.decoder_feedback import DecoderFeedback
from herdsight.video.decoding import (
    DecodedFrame,
    create_hwaccel,
    describe_oversized_frames,
    to_photo,
)
from herdsight.video.frame_sampler import FrameSampler
from herdsight.video.readers.errors import CameraBusyError, CameraError, LoginError, describe_error
from herdsight.video.readers.frame_buffer import FrameBuffer
from herdsight.video.readers.http import HttpCamera
from herdsight.video.readers.rtsp import open_rtsp
from herdsight.video.readers.tls import CertificatePin
from herdsight_gallery.activity.streams import Camera
from herdsight_models.imaging.decoding import decode_photo

_MAX_RECONNECT_DELAY_SECONDS = 15
# A few failed logins within half an hour lock a camera's account.
_LOGIN_DELAY_RANGE_SECONDS = (5 * 60, 60 * 60)
_CORRUPTION_MESSAGE = "the camera sends damaged video, which is skipped: check its cable or Wi-Fi"
_NO_KEYFRAME_MESSAGE = (
    "the camera sent no key frame for {:g} seconds: in its settings, switch off the smart codec "
    "(such as H.264+), and set a key-frame interval of one or two seconds"
)
_MAX_BUSY_REPLIES, _MAX_BUSY_DELAY_SECONDS = 3, 0.5  # consecutive ones, and the pause after each

log = logging.getLogger(__name__)


class CameraReader:
    def __init__(
        self,
        label: str,
        camera: Camera,
        frames: FrameBuffer,
        timeout: float,
        get_feedback: Callable[[], DecoderFeedback] = DecoderFeedback,
        device: str | None = None,
        pin: CertificatePin | None = None,
    ) -> None:
        self.pin = pin or CertificatePin(camera)
        self.state = "connecting"
        self.last_error: str | None = None
        self.reconnects = 0
        self.login_refused = False
        self.camera = camera  # `fps` may change
        self.keyframes_only = False
        self.is_paced = False  # it delivers only the frames that are due
        self._get_feedback, self._hwaccel = get_feedback, create_hwaccel(device)
        self._label, self._frames, self._timeout = label, frames, timeout
        self._stopped, self._corrupt_until = threading.Event(), -math.inf

    def start(self) -> None:
        threading.Thread(
            target=self._read_with_reconnect, name=f"read {self._label}", daemon=True
        ).start()

    def stop(self) -> None:
        """Return at once. A reader that is blocked on a silent camera ends at its timeout."""
        self._stopped.set()

    def read_once(self) -> str:
        """Read until the connection ends, and return the cause."""
        self.login_refused = False
        try:
            if str(self.camera.url).startswith("rtsp"):
                self._read_video(open_rtsp(self.camera, self._timeout, self.pin, self._hwaccel))
            else:
                self._read_http()
        except Exception as error:  # any error leads to a reconnect
            self.login_refused = isinstance(error, LoginError)
            return describe_error(error, self._timeout)
        return "the camera ended the stream"

    def _read_with_reconnect(self) -> None:
        delay, refusal_count, logged_cause = 0.5, 0, None
        while not self._stopped.is_set():
            started, cause = time.monotonic(), self.read_once()
            if self._stopped.is_set():
                return
            was_running = self.state == "running"
            was_stable = was_running and time.monotonic() - started > 2
            refusal_count = self.login_refused + (0 if was_running else refusal_count)
            if self.login_refused:
                delay = min(
                    _LOGIN_DELAY_RANGE_SECONDS[0] * 2 ** (refusal_count - 1),
                    _LOGIN_DELAY_RANGE_SECONDS[1],
                )
                cause += f". It is tried again after {delay / 60:g} minutes, or after an edit"
            else:
                delay = 1 if was_stable else min(delay * 2, _MAX_RECONNECT_DELAY_SECONDS)
            if was_stable or cause != logged_cause:
                log.warning("%s: %s; reconnecting", self._label, logged_cause := cause)
            self.state, self.last_error = "reconnecting", cause
            self.reconnects += 1
            self._stopped.wait(delay)

    def _read_http(self) -> None:
        busy_count = 0
        with closing(HttpCamera(self.camera, self._timeout, self.pin)) as source:
            while not self._stopped.is_set():
                requested_at, frame_count = time.monotonic(), 0
                try:
                    with source.fetch() as body:
                        if body.is_flv:
                            return self._read_video(body.open_video(self._hwaccel))
                        for jpeg in self._iterate_until_stopped(body.iterate_jpegs()):
                            self._record_frame(is_paced=False)
                            self._frames.put(partial(decode_photo, jpeg))
                            frame_count, busy_count = frame_count + 1, 0
                except CameraBusyError:
                    if (busy_count := busy_count + 1) > _MAX_BUSY_REPLIES:
                        raise
                    self._stopped.wait(min(1 / self.camera.fps, _MAX_BUSY_DELAY_SECONDS))
                    continue
                if frame_count != 1:  # a single image is a snapshot, which is polled
                    return
                while (remaining := requested_at + 1 / self.camera.fps - time.monotonic()) > 0:
                    if self._stopped.wait(min(remaining, 0.25)):
                        return

    def _read_video(self, container: av.container.InputContainer) -> None:
        with container:
            if not container.streams.video:
                raise CameraError("the stream holds no video")
            video = container.streams.video[0]
            if problem := describe_oversized_frames(video):
                raise CameraError(f"the stream cannot be read, as {problem}")
            sampler = FrameSampler(
                video, self._compute_next_due, self._get_feedback, self._record_corruption
            )
            packets = self._iterate_until_stopped(container.demux(video))
            for sample in sampler.sample_frames((packet, time.monotonic()) for packet in packets):
                self._record_frame(is_paced=True)
                self.keyframes_only = sampler.keyframes_only
                if sample.is_due:
                    if sample.is_backfill:  # copy it: the decoder's frame pool never shrinks
                        sample.frame.make_writable()
                    load = partial(to_photo, DecodedFrame.from_stream(sample.frame, video))
                    self._frames.put(load, sample.time, sample.is_backfill)
                else:
                    self._frames.skip_frame()

    def _compute_next_due(self, due: float, arrived_at: float) -> float:
        """Keep fixed slots, since packets arrive with jitter."""
        return max(due + 1 / self.camera.fps, arrived_at + 0.5 / self.camera.fps)

    def _record_frame(self, is_paced: bool) -> None:
        is_corrupt = time.monotonic() < self._corrupt_until
        self.state, self.last_error, self.is_paced = (
            "running",
            _CORRUPTION_MESSAGE if is_corrupt else None,
            is_paced,
        )

    def _record_corruption(self) -> None:
        if time.monotonic() > self._corrupt_until:
            log.warning("%s: %s", self._label, _CORRUPTION_MESSAGE)
        self._corrupt_until = time.monotonic() + self._timeout

    def _iterate_until_stopped[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        started = received_at = time.monotonic()
        stall_ended_at = keyframe_at = -math.inf
        for item in items:
            if self._stopped.is_set():
                return
            if time.monotonic() - received_at > 0.9 * self._timeout:
                stall_ended_at = time.monotonic()
            received_at = time.monotonic()
            if not isinstance(item, av.Packet) or item.is_keyframe:
                keyframe_at = received_at
            waiting_since, max_wait = max(started, self._frames.last_arrival), 6 * self._timeout
            if received_at - waiting_since > max_wait:
                if keyframe_at < waiting_since:
                    raise CameraError(_NO_KEYFRAME_MESSAGE.format(max_wait))
                raise CameraError("no whole picture arrives: check the camera's cable or Wi-Fi")
            yield item
        # A recorder in between timed out on the camera first.
        if time.monotonic() - stall_ended_at < 1:
            raise TimeoutError
