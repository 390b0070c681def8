"""Tests a camera's connection once, before it is saved."""

from collections.abc import Callable
from dataclasses import dataclass

from herdsight.photos.annotation import encode_data_url
from herdsight.video.decoding import rotate_photo
from herdsight.video.readers.errors import CameraError, LoginError
from herdsight.video.readers.frame_buffer import FrameBuffer
from herdsight.video.readers.reader import CameraReader
from herdsight.video.readers.tls import CertificatePin
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.errors import InvalidValueError
from herdsight_models.imaging.decoding import Photo, PhotoError


@dataclass(frozen=True)
class ProbeResult:
    ok: bool
    cause: str | None = None
    width: int | None = None
    height: int | None = None
    picture: str | None = None


class _FirstFrameBuffer(FrameBuffer):
    reader: CameraReader

    def put(
        self, load: Callable[[], Photo], arrived_at: float | None = None, is_backfill: bool = False
    ) -> None:
        super().put(load, arrived_at, is_backfill)
        self.reader.stop()


def probe_camera(camera: Camera, timeout: float) -> ProbeResult:
    if not camera.url:
        raise InvalidValueError("there is no url to try")
    try:
        photo = read_first_frame(camera, timeout)
    except CameraError as error:
        return ProbeResult(False, str(error))
    return ProbeResult(True, None, photo.width, photo.height, encode_data_url(photo.image, 640))


def read_first_frame(camera: Camera, timeout: float, pin: CertificatePin | None = None) -> Photo:
    frames = _FirstFrameBuffer()
    frames.reader = reader = CameraReader("a camera being tried", camera, frames, timeout, pin=pin)
    cause = reader.read_once()
    if not (frame := frames.take_frame()):
        raise (LoginError if reader.login_refused else CameraError)(cause)
    try:
        return rotate_photo(frame.load(), camera.rotation)
    except PhotoError as error:
        raise CameraError(f"the camera's picture cannot be read: {error}") from error
