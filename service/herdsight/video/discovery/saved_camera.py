"""Searches a saved camera's device for streams, with the stored password."""

from dataclasses import replace
from urllib.parse import unquote, urlsplit

from herdsight.video.address import is_same_host, mask_secrets, parse_address
from herdsight.video.discovery.search import RTSP_PORT, DiscoveryResult, find_streams
from herdsight_gallery.activity.streams import Camera


def find_camera_streams(
    camera: Camera, address: str, username: str | None, password: str | None, timeout: float
) -> DiscoveryResult:
    """The password of `camera` is sent only to its own host, and is masked in the result.

    If `address` is the camera's own URL, its whole device is searched.
    """
    parsed = parse_address(address if "://" in address else f"rtsp://{address.strip()}")
    if not camera.url or not is_same_host(parsed.url, camera.url):
        return find_streams(address, username, password, timeout)
    if address == mask_secrets(camera.url, camera.password):
        parts = urlsplit(camera.url)
        address = f"{parts.scheme}://{parts.netloc.removesuffix(f':{RTSP_PORT}')}"
    username = username or parsed.username or camera.username
    if password or parsed.password:
        return find_streams(address, username, password, timeout)
    result = find_streams(address, username, camera.password, timeout, camera.certificate)
    streams = [
        replace(stream, url=mask_secrets(stream.url, camera.password))
        if camera.password and camera.password in unquote(stream.url)
        else stream
        for stream in result.streams
    ]
    return replace(result, streams=streams)
