"""Finds the working streams of a device from its address and credentials."""

import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from herdsight.photos.annotation import encode_data_url
from herdsight.video.address import parse_address
from herdsight.video.discovery.onvif_profiles import fetch_stream_urls
from herdsight.video.discovery.vendors import VENDORS, Vendor
from herdsight.video.readers.errors import CameraError, LoginError, describe_error
from herdsight.video.readers.probe import read_first_frame
from herdsight.video.readers.rtsp import fetch_auth_challenges
from herdsight.video.readers.tls import CertificatePin
from herdsight_gallery.activity.streams import Camera

ONVIF_PORTS = (80, 8000, 2020)  # most vendors', Reolink's and Tapo's
RTSP_PORT = 554
_MAX_CHANNELS, _CONCURRENCY = 64, 4
_MAX_EMPTY_CHANNELS = 8  # consecutive ones, after which the search stops
_SEARCH_TIMEOUT_SECONDS = 120
_NO_STREAM_MESSAGE = (
    "the device answers neither ONVIF nor any usual path: switch on ONVIF or RTSP in its settings, "
    "or copy the whole address from its app"
)


@dataclass(frozen=True)
class FoundStream:
    name: str
    url: str
    width: int
    height: int
    picture: str  # a data URL


@dataclass(frozen=True)
class DiscoveryResult:
    streams: list[FoundStream]
    cause: str | None = None  # why the list is empty or incomplete


def find_streams(
    address: str,
    username: str | None,
    password: str | None,
    timeout: float,
    certificate: str | None = None,
) -> DiscoveryResult:
    """A port in `address` limits the search to that port, and a path to that stream."""
    parsed = parse_address(address if "://" in address else f"rtsp://{address.strip()}")
    camera = Camera("", parsed.url, username or parsed.username, password or parsed.password)
    search = _StreamSearch(replace(camera, certificate=certificate), timeout)
    try:
        search.run()
    except CameraError as error:
        return DiscoveryResult(search.found, str(error))
    return DiscoveryResult(search.found)


class _StreamSearch:
    """Requests are sequential until one authenticates, since failures can lock a camera."""

    def __init__(self, camera: Camera, timeout: float) -> None:
        self.found: list[FoundStream] = []
        self._camera, self._timeout = camera, timeout
        self._pin = CertificatePin(camera)
        self._address = urlsplit(str(camera.url))
        name = str(self._address.hostname)
        self._host = f"[{name}]" if ":" in name else name
        self._deadline = time.monotonic() + _SEARCH_TIMEOUT_SECONDS
        self._error = CameraError(_NO_STREAM_MESSAGE)

    def run(self) -> None:
        address = self._address
        if address.path.strip("/") and not address.path.startswith("/onvif/device"):
            self.found.append(self._probe_stream("The given address", address.geturl()))
            return
        self._search_onvif()
        if not self.found:
            self._search_vendor_paths()
        if not self.found:
            raise self._error

    def _search_onvif(self) -> None:
        is_secure, port = self._address.scheme == "https", self._address.port
        ports = [port] if port else [443] if is_secure else ONVIF_PORTS
        for port in (port for port in ports if not self._check_port(port)):
            device = f"{'https' if is_secure else 'http'}://{self._host}:{port}"
            try:
                streams = fetch_stream_urls(device, self._camera, self._timeout, self._pin)
            except LoginError as error:  # ONVIF may have separate users, so try RTSP
                self._error = error
                return
            while streams and not self.found:
                self._add_streams([streams.pop(0)])
            if self.found:
                self._add_streams(streams)
                return

    def _search_vendor_paths(self) -> None:
        port = self._address.port or RTSP_PORT
        if error := self._check_port(port):
            raise self._error if isinstance(self._error, LoginError) else error
        base_url = f"{'rtsps' if self._address.scheme == 'rtsps' else 'rtsp'}://{self._host}:{port}"
        challenge = " ".join(
            fetch_auth_challenges(f"{base_url}/", self._timeout, self._pin)
        ).lower()
        vendors = sorted(
            VENDORS, key=lambda vendor: not (vendor.realm and vendor.realm in challenge)
        )
        for first_channel in range(1, _CONCURRENCY + 1):  # a recorder's first channels may be empty
            for vendor in (
                vendor for vendor in vendors if first_channel == 1 or vendor.has_channels
            ):
                main, sub = _build_stream_urls(vendor, base_url, [first_channel])
                if self._add_streams([main]):
                    self._add_streams([sub])
                    return self._add_channels(vendor, base_url, first_channel)

    def _add_channels(self, vendor: Vendor, base_url: str, first_channel: int) -> None:
        # Some cameras serve the same stream for any channel number.
        if not vendor.has_channels or self._try_stream(
            *_build_stream_urls(vendor, base_url, [99])[0]
        ):
            return
        last_channel = first_channel
        for channel in range(first_channel + 1, _MAX_CHANNELS + 1, _CONCURRENCY):
            if channel > last_channel + _MAX_EMPTY_CHANNELS:
                return
            if self._add_streams(
                _build_stream_urls(vendor, base_url, range(channel, channel + _CONCURRENCY))
            ):
                last_channel = channel + _CONCURRENCY - 1

    def _add_streams(self, streams: Sequence[tuple[str, str]]) -> bool:
        with ThreadPoolExecutor(_CONCURRENCY) as pool:
            previous_count = len(self.found)
            self.found += filter(None, pool.map(lambda stream: self._try_stream(*stream), streams))
        return len(self.found) > previous_count

    def _try_stream(self, name: str, url: str) -> FoundStream | None:
        if time.monotonic() > self._deadline:
            raise CameraError(f"the search was stopped after {_SEARCH_TIMEOUT_SECONDS} seconds")
        try:
            return self._probe_stream(name, url)
        except CameraError as error:
            # After a successful login, a refusal means only that this user may not see the channel.
            if isinstance(error, LoginError) and not self.found:
                raise
            return None

    def _probe_stream(self, name: str, url: str) -> FoundStream:
        photo = read_first_frame(replace(self._camera, url=url), self._timeout)
        return FoundStream(name, url, photo.width, photo.height, encode_data_url(photo.image, 320))

    def _check_port(self, port: int) -> CameraError | None:
        try:
            socket.create_connection((self._address.hostname, port), min(self._timeout, 3)).close()
        except (OSError, UnicodeError) as error:
            return CameraError(describe_error(error, min(self._timeout, 3)))
        return None


def _build_stream_urls(
    vendor: Vendor, base_url: str, channels: Sequence[int]
) -> list[tuple[str, str]]:
    return [
        (f"{vendor.name}, channel {channel}, {kind}", base_url + path.format(channel))
        for channel in channels
        for kind, path in (("main stream", vendor.main_path), ("sub-stream", vendor.sub_path))
    ]
