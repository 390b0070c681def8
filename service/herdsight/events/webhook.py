"""Posts events, signed as the Standard Webhooks specification describes."""

import base64
import json
import secrets
import ssl
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx
import standardwebhooks

from herdsight_gallery.system.outbox import Destination

_SECRET_PREFIX = "whsec_"
_RETRYABLE_STATUSES = (408, 429, 502, 503, 504)
_MAX_RETRY_AFTER_SECONDS = 3600


class RejectedError(ConnectionError):
    """The receiver is reachable, and rejects this event."""


class BusyError(ConnectionError):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


def generate_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


class WebhookSender:
    def __init__(self, destination: Destination, tls: ssl.SSLContext) -> None:
        self._url = destination.url
        self._signer = standardwebhooks.Webhook(destination.secret or "")
        self._client = httpx.Client(timeout=10, trust_env=False, verify=tls)

    def sync_state(self) -> None:
        """A webhook has no state."""

    def send_event(self, body: str) -> None:
        event_id, now = json.loads(body)["id"], datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(event_id, now, body),
        }
        try:  # streamed, so that the response body is never read
            with self._client.stream("POST", self._url, content=body, headers=headers) as response:
                status, retry_after = response.status_code, response.headers.get("retry-after", "")
        # Its message may contain the URL's token.
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ConnectionError(
                f"the receiver cannot be reached ({type(error).__name__})"
            ) from None
        if not 200 <= status < 300:
            message = f"the receiver answered {status}"
            is_busy = retry_after or status in _RETRYABLE_STATUSES
            raise (
                BusyError(message, _parse_retry_after(retry_after))
                if is_busy
                else RejectedError(message)
            )

    def close(self) -> None:
        self._client.close()


def _parse_retry_after(retry_after: str) -> float:
    """The header holds either seconds or a date."""
    with suppress(ValueError, OverflowError):
        if retry_after.isdigit():
            return min(int(retry_after), _MAX_RETRY_AFTER_SECONDS)
        return min(
            parsedate_to_datetime(retry_after).timestamp() - time.time(), _MAX_RETRY_AFTER_SECONDS
        )
    return 0
