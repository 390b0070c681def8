"""Sends events to a phone or a mailbox as short messages, through Apprise."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from herdsight_gallery.errors import InvalidValueError

NOTIFICATION_SCHEMES = ("ntfy", "ntfys", "tgram", "mailto", "mailtos")
DEFAULT_NOTIFICATION_EVENTS = ("cow_attention", "camera_down", "camera_up")


def is_notification_url(url: str) -> bool:
    return url.strip().partition("://")[0].lower() in NOTIFICATION_SCHEMES


class NotificationSender:
    def __init__(self, url: str) -> None:
        import apprise  # lazily, because it loads slowly and few farms need it

        logging.getLogger("apprise").setLevel(logging.CRITICAL)  # its messages can contain tokens
        self._apprise, self._text_format = apprise.Apprise(), apprise.NotifyFormat.TEXT
        if not (url.isprintable() and self._apprise.add(url)) or len(self._apprise) != 1:
            raise InvalidValueError(
                "url is not one valid ntfy, tgram or mailto address: see docs/events.md"
            )

    def sync_state(self) -> None:
        """A notification service has no state."""

    def send_event(self, body: str) -> None:
        title, text = format_message(json.loads(body))
        if not self._apprise.notify(body=text, title=title, body_format=self._text_format):
            raise ConnectionError(
                "the notification was not accepted: check the address and the network"
            )

    def close(self) -> None:
        """Apprise keeps no connection."""


def format_message(event: Mapping[str, Any]) -> tuple[str, str]:
    """Return the title and the text."""
    animal, camera = event.get("animal"), event.get("stream", {}).get("name")
    cow = " ".join(filter(None, (animal["tag"], animal["name"]))) if animal else "An unknown cow"
    match event["event_type"]:
        case "cow_attention":
            return f"Look at {cow}", event["reason"]
        case "cow_missing":
            return (
                f"{cow} is missing",
                f"She was not named in {event['hours']:.0f} hours of watching.",
            )
        case "camera_down":
            return f"Camera {camera} is down", event["cause"] or "It sends no picture."
        case "camera_up":
            return f"Camera {camera} is back", "It is being analysed again."
        case event_type:
            location = ", ".join(filter(None, (camera, event.get("zone", {}).get("name"))))
            return f"{cow}: {event_type.replace('_', ' ')}", location or cow
