"""Queries a device's stream URLs over ONVIF's Media or Media2 service."""

import base64
import hashlib
import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

import httpx

from herdsight.video.readers.errors import LoginError
from herdsight.video.readers.tls import CertificatePin
from herdsight_gallery.activity.streams import Camera

_DEVICE = "http://www.onvif.org/ver10/device/wsdl"
_MEDIA, _MEDIA2 = (f"http://www.onvif.org/ver{version}/media/wsdl" for version in (10, 20))
_STREAM_SETUP = {
    _MEDIA: "<StreamSetup><tt:Stream>RTP-Unicast</tt:Stream>"
    "<tt:Transport><tt:Protocol>RTSP</tt:Protocol></tt:Transport></StreamSetup>",
    _MEDIA2: "<Protocol>RTSP</Protocol>",
}
_ENVELOPE = (
    '<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" '
    'xmlns:tt="http://www.onvif.org/ver10/schema">'
    "<s:Header>{header}</s:Header><s:Body>{body}</s:Body></s:Envelope>"
)
_WSS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss"
_SECURITY_HEADER = (
    '<wsse:Security xmlns:wsse="{wss}-wssecurity-secext-1.0.xsd" '
    'xmlns:wsu="{wss}-wssecurity-utility-1.0.xsd"><wsse:UsernameToken>'
    "<wsse:Username>{username}</wsse:Username>"
    '<wsse:Password Type="{wss}-username-token-profile-1.0#PasswordDigest">{digest}</wsse:Password>'
    '<wsse:Nonce EncodingType="{wss}-soap-message-security-1.0#Base64Binary">{nonce}</wsse:Nonce>'
    "<wsu:Created>{created}</wsu:Created></wsse:UsernameToken></wsse:Security>"
)
_MAX_PROFILES, _MAX_REPLY_BYTES = 192, 4 * 10**6
_MAX_TIMEOUTS = 2  # after so many, no further request is sent


class _RequestError(Exception):
    """The reply was a SOAP fault, was no SOAP, or did not arrive."""


def fetch_stream_urls(
    device_url: str, camera: Camera, timeout: float, pin: CertificatePin
) -> list[tuple[str, str]]:
    """Return each profile's name and URL. `device_url` is a base URL such as `http://host:80`.

    The list is empty if no ONVIF service answers. Credentials go only to that host, whatever host
    the device reports, which also works behind NAT.
    """
    with httpx.Client(
        base_url=device_url, timeout=timeout, verify=pin.create_context(), trust_env=False
    ) as client:
        device = _OnvifDevice(client, camera.username or "", camera.password or "")
        device.synchronize_clock()
        for namespace in device.find_media_services():
            with suppress(_RequestError):
                if streams := list(device.iterate_streams(namespace)):
                    return streams
    return []


class _OnvifDevice:
    def __init__(self, client: httpx.Client, username: str, password: str) -> None:
        self._client, self._username, self._password = client, username, password
        self._paths = {_DEVICE: "/onvif/device_service"}  # by the service's namespace
        self._clock_offset, self._timeout_count = timedelta(), 0

    def synchronize_clock(self) -> None:
        """Authentication includes a timestamp, and an offline camera's clock is often wrong."""
        with suppress(_RequestError, LoginError, ValueError, OverflowError):
            reply = self._call_operation(_DEVICE, "GetSystemDateAndTime", authenticate=False)
            year, month, day, hour, minute, second = (
                int(reply.findtext(f".//{{*}}UTCDateTime//{{*}}{name}", ""))
                for name in ("Year", "Month", "Day", "Hour", "Minute", "Second")
            )
            device_time = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
            self._clock_offset = device_time - datetime.now(UTC)

    def find_media_services(self) -> Iterator[str]:
        """Yield their namespaces. Media comes first, since more devices have it."""
        with suppress(_RequestError, ValueError):
            reply = self._call_operation(_DEVICE, "GetCapabilities", "<Category>Media</Category>")
            if address := reply.findtext(".//{*}Media/{*}XAddr"):
                self._paths[_MEDIA] = _get_path(address)
                yield _MEDIA
        with suppress(_RequestError, ValueError):
            arguments = "<IncludeCapability>false</IncludeCapability>"
            reply = self._call_operation(_DEVICE, "GetServices", arguments)
            for service in reply.iterfind(".//{*}Service"):
                namespace = service.findtext("{*}Namespace", "").strip()
                if namespace in _STREAM_SETUP and namespace not in self._paths:
                    self._paths[namespace] = _get_path(service.findtext("{*}XAddr", ""))
                    yield namespace

    def iterate_streams(self, namespace: str) -> Iterator[tuple[str, str]]:
        host = self._client.base_url.host
        host = f"[{host}]" if ":" in host else host
        profiles = self._call_operation(namespace, "GetProfiles").findall(".//{*}Profiles")
        for profile in profiles[:_MAX_PROFILES]:
            token = profile.get("token", "")
            arguments = f"{_STREAM_SETUP[namespace]}<ProfileToken>{escape(token)}</ProfileToken>"
            # A recorder's channel may be empty, or closed to this user.
            with suppress(_RequestError, LoginError, ValueError):
                reply = self._call_operation(namespace, "GetStreamUri", arguments)
                address = urlsplit(reply.findtext(".//{*}Uri", "").strip())
                if address.scheme in ("rtsp", "rtsps"):
                    location = f"{host}:{address.port}" if address.port else host
                    name = profile.findtext("{*}Name") or token
                    yield name, address._replace(netloc=location).geturl()

    def _call_operation(
        self, namespace: str, operation: str, arguments: str = "", authenticate: bool = True
    ) -> Element:
        """Authenticate with a WS-Security token or, once the device asks for it, HTTP Digest."""
        body = f'<{operation} xmlns="{namespace}">{arguments}</{operation}>'
        uses_token = bool(authenticate and self._username and not self._client.auth)
        header = self._build_security_header() if uses_token else ""
        response, content = self._post_envelope(
            namespace, operation, _ENVELOPE.format(header=header, body=body)
        )
        if uses_token and "digest" in response.headers.get("WWW-Authenticate", "").lower():
            self._client.auth = httpx.DigestAuth(self._username, self._password)
            return self._call_operation(namespace, operation, arguments)
        if response.status_code == 401:
            raise LoginError
        try:
            reply = ElementTree.fromstring(content)
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise _RequestError from error
        if (fault := reply.find(".//{*}Fault")) is not None:
            raise LoginError if "authori" in "".join(fault.itertext()).lower() else _RequestError
        return reply

    def _post_envelope(
        self, namespace: str, operation: str, envelope: str
    ) -> tuple[httpx.Response, bytes]:
        if self._timeout_count >= _MAX_TIMEOUTS:
            raise _RequestError
        content_type = f'application/soap+xml; charset=utf-8; action="{namespace}/{operation}"'
        path, content = self._paths[namespace], b""
        try:
            with self._client.stream(
                "POST", path, content=envelope, headers={"Content-Type": content_type}
            ) as response:
                for chunk in response.iter_bytes():
                    if len(content := content + chunk) > _MAX_REPLY_BYTES:
                        raise _RequestError
        except (httpx.HTTPError, httpx.InvalidURL, KeyError, NotImplementedError) as error:
            # httpx raises the last two for a digest challenge that it cannot answer.
            self._timeout_count += isinstance(error, httpx.TimeoutException)
            raise _RequestError from error
        return response, content

    def _build_security_header(self) -> str:
        nonce = secrets.token_bytes(16)
        created = f"{datetime.now(UTC) + self._clock_offset:%Y-%m-%dT%H:%M:%SZ}"
        digest = hashlib.sha1(nonce + (created + self._password).encode()).digest()
        return _SECURITY_HEADER.format(
            wss=_WSS,
            username=escape(self._username),
            digest=base64.b64encode(digest).decode(),
            nonce=base64.b64encode(nonce).decode(),
            created=created,
        )


def _get_path(address: str) -> str:
    return "/" + urlsplit(address.strip()).path.lstrip("/")
