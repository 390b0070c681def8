"""Camera errors, with messages that never contain the URL."""

import av
import httpx

UNREADABLE_MESSAGE = "the address gives no readable RTSP, MJPEG or FLV video, and no JPEG snapshot"
NOT_FOUND_MESSAGE = "the camera has no stream at this path"
FORBIDDEN_MESSAGE = (
    "the camera denies access (403): let this user view it, and check that it has not "
    "locked the account or blocked this machine's address"
)


class CameraError(Exception):
    """Its message is safe to show."""


class LoginError(CameraError):
    """An immediate retry would fail too, and may lock the camera's account."""

    def __init__(
        self, cause: str = "the camera refused the login: check username and password"
    ) -> None:
        super().__init__(cause)


class CameraBusyError(CameraError):
    """The camera answered 429 or 5xx, and the next request may succeed."""


class CertificateChangedError(CameraError, ValueError):
    """It is also a `ValueError`, on which `ssl` closes the socket of a failed handshake."""

    def __init__(self) -> None:
        super().__init__(
            "the camera's certificate has changed, so no login was sent: "
            "if the camera was reset or replaced, trust its new certificate"
        )


def describe_error(error: Exception, timeout: float) -> str:
    """Never return a library's message, which may contain the URL and password."""
    timeout_errors = (av.ExitError, TimeoutError, httpx.TimeoutException)
    disconnect_errors = (av.EOFError, httpx.ReadError, httpx.RemoteProtocolError)
    messages: list[tuple[type | tuple[type, ...], str]] = [
        (CameraError, str(error)),
        (timeout_errors, f"the camera sent nothing for {timeout:g} seconds"),
        (ConnectionRefusedError, "the connection was refused: check the address and port"),
        (av.HTTPNotFoundError, NOT_FOUND_MESSAGE),
        (disconnect_errors, "the camera closed the connection"),
        ((ValueError, httpx.UnsupportedProtocol), UNREADABLE_MESSAGE),
    ]
    if message := next((text for types, text in messages if isinstance(error, types)), None):
        return message
    cause = error.__cause__ or error.__context__
    if isinstance(cause, Exception) and not isinstance(error, OSError | av.FFmpegError):
        return describe_error(cause, timeout)  # httpx wraps the system's error twice
    return f"the camera cannot be read: {getattr(error, 'strerror', None) or type(error).__name__}"
