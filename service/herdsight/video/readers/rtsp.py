"""Opens an RTSP camera."""

import re
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import av
from av.codec.hwaccel import HWAccel

from herdsight.video.address import build_authenticated_url
from herdsight.video.decoding import PIXEL_LIMIT_OPTIONS
from herdsight.video.readers.errors import FORBIDDEN_MESSAGE, LoginError
from herdsight.video.readers.tls import CertificatePin
from herdsight_gallery.activity.streams import Camera

FAST_OPEN_OPTIONS = {"analyzeduration": "100000", "fpsprobesize": "0"} | PIXEL_LIMIT_OPTIONS
_OPTIONS = FAST_OPEN_OPTIONS | {
    # UDP loses packets, so it is only the fallback for a camera that rejects TCP.
    "rtsp_transport": "tcp+udp",
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    "tls_verify": "0",  # FFmpeg cannot pin a certificate, so `open_rtsp` checks it first
    # Playlists and redirects could otherwise lead the decoder to local files.
    "format_whitelist": "rtsp",
    "protocol_whitelist": "rtsp,rtsps,rtp,tcp,udp,tls",
    "http_proxy": "none",  # keeps credentials from the environment's proxy
}


def open_rtsp(
    camera: Camera, timeout: float, pin: CertificatePin, hwaccel: HWAccel | None = None
) -> av.container.InputContainer:
    assert camera.url is not None
    if camera.url.startswith("rtsps"):
        _connect_socket(camera.url, timeout, pin).close()
    try:
        return av.open(
            build_authenticated_url(camera),
            options=_OPTIONS,
            timeout=(timeout, timeout),
            hwaccel=hwaccel,
        )
    except av.HTTPUnauthorizedError:
        raise LoginError from None
    except av.HTTPForbiddenError:
        raise LoginError(FORBIDDEN_MESSAGE) from None


def fetch_auth_challenges(url: str, timeout: float, pin: CertificatePin) -> list[str]:
    """Return the WWW-Authenticate headers. No credentials are sent."""
    response = b""
    with suppress(OSError, UnicodeError), _connect_socket(url, timeout, pin) as connection:
        connection.sendall(f"DESCRIBE {url} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
        while (
            b"\r\n\r\n" not in response
            and len(response) < 2**14
            and (chunk := connection.recv(4096))
        ):
            response += chunk
    return re.findall(r"(?im)^www-authenticate:\s*(.*?)\s*$", response.decode("latin-1"))


def _connect_socket(url: str, timeout: float, pin: CertificatePin) -> socket.socket:
    parts = urlsplit(url)
    is_secure = parts.scheme == "rtsps"
    address = (parts.hostname, parts.port or (322 if is_secure else 554))
    connection = socket.create_connection(address, timeout)
    if is_secure:
        return pin.create_context().wrap_socket(connection, server_hostname=parts.hostname)
    return connection
