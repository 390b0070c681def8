"""Adds and updates webhooks and brokers, and reports them with their secrets masked."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from herdsight.events.notifications import (
    DEFAULT_NOTIFICATION_EVENTS,
    NOTIFICATION_SCHEMES,
    NotificationSender,
    is_notification_url,
)
from herdsight.events.webhook import generate_secret
from herdsight.video import address
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.system.outbox import EVENT_TYPES, Destination, Outbox

_SCHEMES = ("http", "https", "mqtt", "mqtts", *NOTIFICATION_SCHEMES)
_NO_CREDENTIALS_MESSAGE = "a webhook takes no login: the receiver checks its signature"


@dataclass(frozen=True)
class DestinationStatus:
    id: int
    url: str
    username: str | None
    events: tuple[str, ...]
    waiting: int
    last_error: str | None
    secret: str | None = None  # only in the response that creates a webhook


def add_destination(
    outbox: Outbox,
    url: str,
    username: str | None,
    password: str | None,
    events: Collection[str] | None,
) -> DestinationStatus:
    if is_notification_url(url):
        if username or password:
            raise InvalidValueError("a notification's login is part of its url")
        NotificationSender(url.strip())  # validates it
        added = outbox.add_destination(
            url.strip(), None, None, events or DEFAULT_NOTIFICATION_EVENTS
        )
        return get_destination_status(outbox, added)
    events = events or EVENT_TYPES
    parsed = address.parse_address(url, _SCHEMES)
    username, password = username or parsed.username, password or parsed.password
    if parsed.url.startswith("mqtt"):
        return get_destination_status(
            outbox, outbox.add_destination(parsed.url, username, password, events)
        )
    if username or password:
        raise InvalidValueError(_NO_CREDENTIALS_MESSAGE)
    added = outbox.add_destination(parsed.url, None, generate_secret(), events)
    return replace(get_destination_status(outbox, added), secret=added.secret)


def update_destination(
    outbox: Outbox, destination_id: int, fields: Mapping[str, Any]
) -> DestinationStatus:
    if fields.keys() - {"events"} and not outbox.get_destination(destination_id).is_broker:
        raise InvalidValueError(_NO_CREDENTIALS_MESSAGE)
    stored = {"secret" if name == "password" else name: value for name, value in fields.items()}
    if "events" in stored:
        stored["events"] = sorted(stored["events"])
    outbox.update_destination(destination_id, **stored, last_error=None)
    return get_destination_status(outbox, outbox.get_destination(destination_id))


def get_destination_status(outbox: Outbox, destination: Destination) -> DestinationStatus:
    # A webhook's path is often a secret.
    public_url = (
        destination.url
        if destination.is_broker
        else "/".join([*destination.url.split("?")[0].split("/")[:3], "***"])
    )
    if is_notification_url(destination.url):  # any part can be a token
        public_url = f"{destination.url.partition(':')[0]}://***"
    return DestinationStatus(
        destination.id,
        address.mask_secrets(public_url),
        destination.username,
        destination.events,
        *outbox.get_delivery_state(destination.id),
    )
