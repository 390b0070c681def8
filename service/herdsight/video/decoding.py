"""Decodes video packets into intact frames, for cameras and files."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import av
import numpy as np
from av.codec.hwaccel import HWAccel

from herdsight_models.arrays import ImageArray
from herdsight_models.imaging.decoding import Photo

MAX_FRAME_MEGAPIXELS = 40  # 8K has 33
# For `av.open`, which decodes frames while it probes a stream.
PIXEL_LIMIT_OPTIONS = {"max_pixels": str(MAX_FRAME_MEGAPIXELS * 10**6)}
_MAX_PIXEL_ASPECT_RATIO = 4
_PLANAR_LUMA_FORMATS = ("yuv420p", "yuvj420p", "nv12")


@dataclass(frozen=True)
class DecodedFrame:
    """A frame with its pixel aspect ratio, for which PyAV's frames have no field.

    `VideoFrame.opaque` cannot hold it: freeing such a frame replaces a propagating exception with
    a `SystemError`.
    """

    frame: av.VideoFrame
    pixel_aspect_ratio: float

    @classmethod
    def from_stream(cls, frame: av.VideoFrame, stream: av.VideoStream) -> DecodedFrame:
        return cls(frame, _get_pixel_aspect_ratio(stream))


class ErrorSkippingDecoder:
    """Drops the gray frames before the first keyframe and after corruption.

    With intra refresh there are no keyframes. Frames are then intact after two uncorrupted refresh
    cycles, since a single one can leave artifacts.
    """

    def __init__(self, stream: av.VideoStream, on_corruption: Callable[[], object]) -> None:
        self._stream, self._codec, self._on_corruption = stream, stream.codec_context, on_corruption
        self._is_intact, self._recovery_points = False, 0
        if not self._codec.is_open:
            self._codec.options = {**self._codec.options, **PIXEL_LIMIT_OPTIONS}
        if self._codec.name == "h264" and not self._codec.is_open:
            self._codec.thread_count = 1  # with more threads, corrupt frames are not flagged

    @property
    def reorders_frames(self) -> bool:
        """Whether frames are output later than their packets are input."""
        return bool(self._codec.has_b_frames)

    def decode(self, packet: av.Packet) -> list[av.VideoFrame]:
        """An empty packet flushes the delayed frames, and must be followed by `reset`."""
        try:
            frames = self._stream.decode(packet)
        except av.InvalidDataError:
            if self._is_intact:
                self._on_corruption()
            self._is_intact, self._recovery_points = False, 0
            return []
        return [frame for frame in frames if self._accept_frame(frame, packet)]

    def reset(self) -> None:
        """Prepare for a keyframe from any position."""
        self._codec.flush_buffers()
        self._is_intact, self._recovery_points = False, 0

    def _accept_frame(self, frame: av.VideoFrame, packet: av.Packet) -> bool:
        is_corrupt = frame.is_corrupt or packet.is_corrupt
        if is_corrupt and (self._is_intact or frame.key_frame):
            self._on_corruption()
        self._recovery_points = 0 if is_corrupt else self._recovery_points + packet.is_keyframe
        self._is_intact = (
            self._is_intact or frame.key_frame or self._recovery_points > 2
        ) and not is_corrupt
        return self._is_intact


def decode_intact_frames(packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    """All `packets` must be of one stream."""
    decoder = None
    for packet in packets:
        assert isinstance(packet.stream, av.VideoStream)
        decoder = decoder or ErrorSkippingDecoder(packet.stream, lambda: None)
        yield from decoder.decode(packet)


def describe_oversized_frames(stream: av.VideoStream) -> str | None:
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > MAX_FRAME_MEGAPIXELS * 10**6:
        return f"its frames are {width}x{height}: the limit is {MAX_FRAME_MEGAPIXELS} megapixels"
    return None


def create_hwaccel(device: str | None) -> HWAccel | None:
    """For `av.open`, from the setting `video_device`."""
    return HWAccel(device) if device else None


def get_luma_plane(frame: av.VideoFrame) -> ImageArray:
    """Return the Y plane, without a conversion or copy for the common formats."""
    if frame.format.name not in _PLANAR_LUMA_FORMATS:
        frame = frame.reformat(format="gray", threads=1)
    plane = frame.planes[0]
    rows = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)
    return rows[: frame.height, : frame.width]


def to_photo(decoded: DecodedFrame) -> Photo:
    """Convert to RGB with square pixels, rotated upright by the frame's metadata."""
    frame, aspect_ratio = decoded.frame, decoded.pixel_aspect_ratio
    width, height = (
        round(frame.width * max(aspect_ratio, 1)),
        round(frame.height / min(aspect_ratio, 1)),
    )
    image = frame.to_ndarray(format="rgb24", width=width, height=height, threads=1)
    return rotate_photo(Photo.from_image(np.asarray(image, np.uint8)), get_upright_rotation(frame))


def get_upright_rotation(frame: av.VideoFrame) -> int:
    return -round(frame.rotation / 90) * 90


def rotate_photo(photo: Photo, degrees: int) -> Photo:
    """Rotate clockwise by a multiple of 90 `degrees`."""
    image = np.ascontiguousarray(np.rot90(photo.image, -degrees // 90))
    width, height = (photo.height, photo.width) if degrees % 180 else (photo.width, photo.height)
    return replace(photo, image=image, width=width, height=height)


def _get_pixel_aspect_ratio(stream: av.VideoStream) -> float:
    """Prefer the codec's value, which follows a change of resolution."""
    aspect_ratio = float(stream.codec_context.sample_aspect_ratio or 1)
    if aspect_ratio == 1:
        aspect_ratio = float(stream.sample_aspect_ratio or 1)
    return (
        aspect_ratio
        if 1 / _MAX_PIXEL_ASPECT_RATIO <= aspect_ratio <= _MAX_PIXEL_ASPECT_RATIO
        else 1
    )
