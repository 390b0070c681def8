"""Fetches from an HTTP camera: MJPEG, snapshots and FLV."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain

import av
import httpx
from av.codec.hwaccel import HWAccel

from herdsight.video.address import is_same_host
from herdsight.video.readers.errors import (
    FORBIDDEN_MESSAGE,
    NOT_FOUND_MESSAGE,
    UNREADABLE_MESSAGE,
    CameraBusyError,
    CameraError,
    LoginError,
)
from herdsight.video.readers.rtsp import FAST_OPEN_OPTIONS
from herdsight.video.readers.tls import CertificatePin
from herdsight_gallery.activity.streams import Camera

_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_MAX_FRAME_BYTES = 32 * 10**6


class ResponseBody:
    """A streamed response."""

    def __init__(self, response: httpx.Response) -> None:
        self._chunks, self._unread = response.iter_bytes(), b""
        self._content_type = response.headers.get("Content-Type", "").lower()
        while len(self._unread) < 3 and (chunk := next(self._chunks, b"")):
            self._unread += chunk
        self.is_flv = self._unread.startswith(b"FLV")
        self.is_multipart = self._content_type.startswith("multipart/")

    def read(self, size: int) -> bytes:
        """Return the available bytes without waiting for `size`, as the demuxer needs."""
        data = self._unread or next(self._chunks, b"")
        self._unread = data[size:]
        return data[:size]

    def open_video(self, hwaccel: HWAccel | None) -> av.container.InputContainer:
        return av.open(self, "r", format="flv", options=FAST_OPEN_OPTIONS, hwaccel=hwaccel)

    def iterate_jpegs(self) -> Iterator[bytes]:
        """Split at JPEG markers, since camera firmware often sends malformed multipart."""
        parser, pending_bytes, has_frames = av.CodecContext.create("mjpeg", "r"), 0, False
        for chunk in chain(filter(None, [self._unread]), self._chunks, [None]):
            if (pending_bytes := pending_bytes + len(chunk or b"")) > _MAX_FRAME_BYTES:
                raise CameraError(UNREADABLE_MESSAGE)
            for data in map(bytes, parser.parse(chunk)):
                if 0 <= (start := data.find(_JPEG_START)) < data.rfind(_JPEG_END):
                    pending_bytes, has_frames = 0, True
                    yield data[start:]
        if not (has_frames or self.is_multipart):
            raise CameraError(UNREADABLE_MESSAGE)


class HttpCamera:
    """Reuses its connection and authentication scheme between snapshots."""

    def __init__(self, camera: Camera, timeout: float, pin: CertificatePin) -> None:
        assert camera.url is not None
        self._url, self._credentials = camera.url, (camera.username or "", camera.password or "")
        # Credentials must not go to a proxy.
        self._client = httpx.Client(
            timeout=timeout, verify=pin.create_context(), trust_env=False, follow_redirects=True
        )

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def fetch(self) -> Iterator[ResponseBody]:
        response = self._send_request()
        if response.status_code == 401 and self._client.auth is None and any(self._credentials):
            response.close()
            if is_same_host(str(response.url), self._url):
                uses_digest = "digest" in response.headers.get("WWW-Authenticate", "").lower()
                self._client.auth = (httpx.DigestAuth if uses_digest else httpx.BasicAuth)(
                    *self._credentials
                )
                self._url = str(response.url)  # the digest includes the request path
                response = self._send_request()
        with closing(response):
            if response.status_code == 401:
                raise LoginError
            if response.status_code == 403:
                raise LoginError(FORBIDDEN_MESSAGE)
            if response.status_code == 404:
                raise CameraError(NOT_FOUND_MESSAGE)
            if not response.is_success:
                is_busy = response.is_server_error or response.status_code == 429
                error_type = CameraBusyError if is_busy else CameraError
                raise error_type(f"the camera answered with HTTP status {response.status_code}")
            yield ResponseBody(response)

    def _send_request(self) -> httpx.Response:
        return self._client.send(self._client.build_request("GET", self._url), stream=True)
