"""Camera URLs: credentials are kept apart from the URL, and secrets are masked."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote, unquote, urlsplit

from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.errors import InvalidValueError

SCHEMES = ("rtsp", "rtsps", "http", "https")
_MASK = "***"
_PATH_SEGMENT, _QUERY_PAIR = (
    re.compile(r"[^/&]+"),
    re.compile(r"[^&]+"),
)  # of a path, and of a query
_NAMED_SECRET = re.compile(r"((?:pass|pwd|token|key|secret|auth)\w*[=:]).*", re.IGNORECASE)
_TOKEN = re.compile(r"(?=.*[A-Z0-9])[A-Za-z0-9-]{16,}")


@dataclass(frozen=True)
class Address:
    url: str
    username: str | None
    password: str | None


def parse_address(text: str, schemes: Sequence[str] = SCHEMES) -> Address:
    """No error message quotes `text`, which may contain a password."""
    scheme, _, rest = text.strip().partition("://")
    if scheme.lower() not in schemes:
        raise InvalidValueError(
            f"url must start with {'://, '.join(schemes[:-1])}:// or {schemes[-1]}://"
        )
    credentials, _, location = rest.rpartition("@")
    if re.search(r"[/?]", credentials):
        raise InvalidValueError(
            "url is ambiguous, with a / or ? before an @: "
            "send username and password as their own fields, and write any other @ as %40"
        )
    url = f"{scheme.lower()}://{location}"
    try:
        parts = urlsplit(url)
        is_valid = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"\s", url) or not text.strip().isprintable():
        raise InvalidValueError("url needs a host, a port from 1 to 65535 if any, and no spaces")
    username, _, password = credentials.partition(":")
    return Address(url, unquote(username) or None, unquote(password) or None)


def build_authenticated_url(camera: Camera) -> str:
    """Only for the decoder, never for output."""
    assert camera.url is not None
    if not (camera.username or camera.password):
        return camera.url
    credentials = ":".join(
        quote(part or "", safe="") for part in (camera.username, camera.password)
    )
    return camera.url.replace("://", f"://{credentials}@", 1)


def mask_secrets(url: str, password: str | None = None) -> str:
    """Mask every query value, since vendors give their secrets arbitrary names."""
    parts = urlsplit(url)
    path = _PATH_SEGMENT.sub(lambda segment: _mask_path_segment(segment[0], password), parts.path)
    query = "&".join(_mask_query_pair(pair) for pair in parts.query.split("&") if pair)
    return parts._replace(path=path, query=query, fragment="").geturl()


def mask_path(url: str) -> str:
    """For read-only keys: any path segment may be a password."""
    parts = urlsplit(url)
    has_path = parts.path.strip("/") or parts.query
    return f"{parts.scheme}://{parts.netloc}/{_MASK if has_path else ''}"


def restore_masked_parts(edited: str, camera: Camera) -> str:
    """Replace each `***` in `edited` with the stored part that it masks."""
    if _MASK not in edited:
        return edited
    if not (camera.url and is_same_host(edited, camera.url)):
        raise InvalidValueError(
            f"url has {_MASK} for a hidden part, which is kept only for the same host: "
            "type the whole address"
        )
    new, old = urlsplit(edited), urlsplit(camera.url)
    mask_segment = partial(_mask_path_segment, password=camera.password)
    return new._replace(
        path=_restore_segments(new.path, old.path, _PATH_SEGMENT, mask_segment),
        query=_restore_segments(new.query, old.query, _QUERY_PAIR, _mask_query_pair),
    ).geturl()


def is_same_host(first: str | None, second: str | None) -> bool:
    return urlsplit(first or "").hostname == urlsplit(second or "").hostname


def _mask_path_segment(segment: str, password: str | None) -> str:
    if _TOKEN.fullmatch(segment) or (password and password in unquote(segment)):
        return _MASK
    return _NAMED_SECRET.sub(rf"\1{_MASK}", segment)


def _mask_query_pair(pair: str) -> str:
    key, equals, _ = pair.partition("=")
    return f"{key}={_MASK}" if equals else _MASK


def _restore_segments(
    edited: str, stored: str, pattern: re.Pattern[str], mask: Callable[[str], str]
) -> str:
    originals = defaultdict(list)
    for segment in pattern.findall(stored):
        originals[mask(segment)].append(segment)
    for segment, count in Counter(pattern.findall(edited)).items():
        if _MASK in segment and count != len(originals[segment]):
            raise InvalidValueError(f"it is unclear what {_MASK} in the url stands for: type it")
    return pattern.sub(
        lambda match: originals[match[0]].pop(0) if _MASK in match[0] else match[0], edited
    )
