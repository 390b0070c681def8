"""Selects the frames of a video to analyze, and decodes as few others as possible.

Packets are buffered until a frame is due. While there is no motion only keyframes are decoded, and
when one differs the packets since the previous one are decoded after all (backfill).
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import av
import cv2
import numpy as np
from av.video.frame import PictureType

from herdsight.tracking.decoder_feedback import DecoderFeedback
from herdsight.video.decoding import ErrorSkippingDecoder, get_luma_plane, get_upright_rotation
from herdsight_models.imaging.motion import (
    GRID,
    MotionDetector,
    downsample_gray,
    has_motion,
)

PacingFunction = Callable[[float, float], float]  # (due time, actual time) to the next due time

_IDLE_DELAY_SECONDS = 1  # without motion, before only keyframes are decoded
MAX_UNDECODED_SECONDS = 2.5
_MAX_BUFFER_SECONDS, _MAX_BUFFER_PACKETS = 5, 600  # a longer backfill would take too long
_BITRATE_SPIKE_RATIO = 1.5  # at a variable bit rate, packets grow as soon as something moves
# In a still scene, a keyframe is 57 to 490 times the size of other packets at x264's constant
# quality, and 7 to 19 times at its constant bit rate.
_MIN_VARIABLE_RATE_RATIO = 30
_MIN_TRANSIT_SECONDS = 0.5  # of a running cow through a narrow view
_ONSET_HISTORY_SIZE, _MAX_SPIKE_LEAD_SECONDS = 5, 1


@dataclass(frozen=True)
class SampledFrame:
    frame: av.VideoFrame
    time: float
    is_due: bool  # other frames are decoded only as references
    is_backfill: bool = False  # newer frames follow at once


class FrameSampler:
    def __init__(
        self,
        stream: av.VideoStream,
        compute_next_due: PacingFunction,
        get_feedback: Callable[[], DecoderFeedback] = DecoderFeedback,
        on_corruption: Callable[[], object] = lambda: None,
    ) -> None:
        self._decoder, self._compute_next_due, self._get_feedback = (
            ErrorSkippingDecoder(stream, on_corruption),
            compute_next_due,
            get_feedback,
        )
        self._buffer: list[tuple[av.Packet, float]] = []  # since the last keyframe
        self._decoded_count = 0
        self._times_by_pts: dict[int | None, float] = {}  # for reordered frames
        self._has_keyframes = False  # intra refresh flags packets as keyframes that are none
        self._motion_detector, self._bitrate = MotionDetector(), _BitrateMonitor()
        self.keyframes_only = False
        self._due = self._last_decoded_at = self._last_motion_at = -math.inf

    def sample_frames(self, packets: Iterable[tuple[av.Packet, float]]) -> Iterator[SampledFrame]:
        """`packets` are pairs of a packet and its time in seconds."""
        for packet, time in packets:
            is_spike, feedback = self._bitrate.is_bitrate_spike(packet, time), self._get_feedback()
            if packet.is_keyframe:
                yield from self._start_gop(packet, time)
            else:
                self._buffer.append((packet, time))
            if feedback.has_viewers or not packet.size:  # an empty packet ends the video
                self._resume_full_decoding(time)
            is_overdue = (
                time - self._last_decoded_at > self._get_max_undecoded_seconds(feedback)
                or len(self._buffer) > _MAX_BUFFER_PACKETS
            )
            if (
                is_overdue
                or not packet.size
                or (is_spike if self.keyframes_only else time >= self._due)
            ):
                yield from self._decode_buffer()
                if (
                    len(self._buffer) > _MAX_BUFFER_PACKETS
                    or time - self._buffer[0][1] > _MAX_BUFFER_SECONDS
                ):
                    self._buffer, self._decoded_count = [], 0

    def _get_max_undecoded_seconds(self, feedback: DecoderFeedback) -> float:
        """In an empty view, a cow can pass between keyframes unless the bit rate reveals her."""
        if not self.keyframes_only:
            return MAX_UNDECODED_SECONDS
        is_empty = feedback.resting_cells is None or not feedback.resting_cells.any()
        if is_empty and not self._bitrate.reveals_motion:
            return _MIN_TRANSIT_SECONDS
        return min(MAX_UNDECODED_SECONDS, feedback.min_transit_seconds)

    def _start_gop(self, keyframe: av.Packet, time: float) -> Iterator[SampledFrame]:
        """Skip the undecoded rest of the previous group of pictures, if `keyframe` allows it."""
        can_backfill = self._has_keyframes and self._buffer and self._buffer[0][0].is_keyframe
        can_skip = self._decoded_count < len(self._buffer) and not self._decoder.reorders_frames
        is_changed = False
        if can_backfill and (self.keyframes_only or can_skip):
            frame = self._decode_keyframe(keyframe)
            is_changed = bool(frame and self.keyframes_only and self._has_motion(frame, time))
            if frame and not is_changed:
                self._buffer, self._decoded_count = (
                    [(keyframe, time)],
                    int(not self._decoder.reorders_frames),
                )
                self._last_decoded_at = time
                yield self._create_sample(frame, time, is_backfill=False)
                return
            self._decoder.reset()
            self._decoded_count = 0
            yield from self._decode_buffer()
            self._has_keyframes = is_changed
        else:
            yield from self._decode_buffer()
        self._buffer, self._decoded_count = [(keyframe, time)], 0
        if is_changed:
            self._resume_full_decoding(time)

    def _decode_keyframe(self, keyframe: av.Packet) -> av.VideoFrame | None:
        self._decoder.reset()
        frames = self._decoder.decode(keyframe)
        if self._decoder.reorders_frames:
            frames += self._decoder.decode(av.Packet())
            self._decoder.reset()
        return next(filter(_is_keyframe, frames), None)

    def _decode_buffer(self) -> Iterator[SampledFrame]:
        is_backfill = self.keyframes_only
        for packet, packet_time in self._buffer[self._decoded_count :]:
            self._decoded_count, self._last_decoded_at = self._decoded_count + 1, packet_time
            self._times_by_pts[packet.pts] = packet_time
            if len(self._times_by_pts) > _MAX_BUFFER_PACKETS:
                del self._times_by_pts[next(iter(self._times_by_pts))]
            for frame in self._decoder.decode(packet):
                self._has_keyframes |= _is_keyframe(frame)
                time = (
                    packet_time
                    if frame.pts is None
                    else self._times_by_pts.get(frame.pts, packet_time)
                )
                yield self._create_sample(frame, time, is_backfill)

    def _create_sample(self, frame: av.VideoFrame, time: float, is_backfill: bool) -> SampledFrame:
        if time < self._due:
            return SampledFrame(frame, time, False)
        self._due = self._compute_next_due(self._due, time)
        if self._has_motion(frame, time):
            if self.keyframes_only:
                self._bitrate.record_motion_onset(time)
            self._motion_detector.update_reference()
            self._resume_full_decoding(time)
        self.keyframes_only = time - self._last_motion_at >= _IDLE_DELAY_SECONDS
        return SampledFrame(frame, time, True, is_backfill)

    def _has_motion(self, frame: av.VideoFrame, time: float) -> bool:
        """Compare with the last frame that showed motion, ignoring the cells of resting cows."""
        changed = self._motion_detector.find_changes(downsample_gray(get_luma_plane(frame)), time)
        if (resting := self._get_feedback().resting_cells) is not None:
            rotated = np.rot90(resting, get_upright_rotation(frame) // 90).astype(np.uint8)
            changed &= cv2.resize(rotated, GRID, interpolation=cv2.INTER_NEAREST) == 0
        return has_motion(changed)

    def _resume_full_decoding(self, time: float) -> None:
        self.keyframes_only, self._last_motion_at = False, max(time, self._last_motion_at)


class _BitrateMonitor:
    def __init__(self) -> None:
        self._mean_size = self._peak = self._previous_peak = 0.0
        self._keyframe_size, self._last_spike_at = 0, -math.inf
        self._onset_spikes: deque[bool] = deque(maxlen=_ONSET_HISTORY_SIZE)

    @property
    def reveals_motion(self) -> bool:
        """Whether packets are tiny now, or have grown at most of the latest onsets of motion."""
        is_variable = self._keyframe_size > _MIN_VARIABLE_RATE_RATIO * self._mean_size
        return is_variable or 2 * sum(self._onset_spikes) > len(self._onset_spikes)

    def record_motion_onset(self, time: float) -> None:
        self._onset_spikes.append(self._last_spike_at > time - _MAX_SPIKE_LEAD_SECONDS)

    def is_bitrate_spike(self, packet: av.Packet, time: float) -> bool:
        """Test whether packets are now well above the peak size of the previous group."""
        if packet.is_keyframe:
            self._previous_peak, self._peak, self._keyframe_size = self._peak, 0, packet.size
            return False
        self._mean_size += 0.2 * (packet.size - self._mean_size)
        self._peak = max(self._peak, self._mean_size)
        is_spike = self._mean_size > _BITRATE_SPIKE_RATIO * self._previous_peak
        if is_spike and self._previous_peak:
            self._last_spike_at = time
        return is_spike


def _is_keyframe(frame: av.VideoFrame) -> bool:
    return frame.key_frame and frame.pict_type == PictureType.I
